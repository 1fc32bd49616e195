"""What a scan's tasks have left, added up."""

from collections.abc import Iterable
from pathlib import Path

from sqlr_cli.association.protocol import Ledger
from sqlr_cli.cohort.study import Study
from sqlr_cli.commands.delivery import Stored
from sqlr_cli.commands.recording import Recorder
from sqlr_cli.options.running import parse_shard
from sqlr_cli.plans.scan_plan import BlockReport
from sqlr_cli.plans.scan_setup import ScanSetup
from sqlr_cli.results.record import Losses, TestedRecord, extended, joined_spans
from sqlr_cli.results.remainder import Remainder


class Totals:
    """The reports may come in any order. They give up their remainders, to spare the memory."""

    def __init__(self, reports: Iterable[BlockReport], setup: ScanSetup, folder: Path) -> None:
        self._setup, self._folder = setup, folder
        self._remainders = [Remainder() for _ in setup.cohorts]
        self._reports: list[BlockReport] = []
        for report in reports:
            for whole, part in zip(self._remainders, report.remainders):
                whole.absorb(part)
            report.remainders = []
            self._reports.append(report)
        self._reports.sort(key=lambda report: report.number)
        self._span = joined_spans(*(report.span for report in self._reports))

    def stored(self, outlet: int, recorder: Recorder, study: Study, shard: str | None) -> Stored:
        traits = self._setup.outlets[outlet].traits
        # Every shard knows the catalogue's losses, and only the first reports them.
        unlisted = Ledger(dict(+study.catalogue.lost), genes=self._setup.genes)
        unlisted = unlisted if parse_shard(shard)[0] == 1 else Ledger()
        return Stored(
            [self._folder / name for report in self._reports for name in report.runs[outlet]],
            [self._record(trait, recorder, unlisted) for trait in traits],
            [self._remainders[trait] for trait in traits],
        )

    def _record(self, trait: int, recorder: Recorder, unlisted: Ledger) -> TestedRecord:
        ledger = Ledger()
        ledger.absorb(unlisted)
        for report in self._reports:
            ledger.lose(report.lost)
            ledger.absorb(report.ledgers[trait])
        return extended(
            recorder.start(self._setup.cohorts[trait]),
            TestedRecord,
            null_model=self._setup.main_models[trait],
            chromosome_models=ledger.models,
            features=Losses(ledger.lost),
            span=self._span,
            genes=ledger.genes,
        )
