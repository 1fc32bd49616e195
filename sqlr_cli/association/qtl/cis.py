"""Each gene against the variants of its window: its lead, and a p-value for the whole window."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.law_of_best import LawOfBest, independent_copies
from sqlr_cli.algebra.null_draws import Laws, NullDraws, usual_draws
from sqlr_cli.algebra.status import Status
from sqlr_cli.association.fitters import TraitModel
from sqlr_cli.association.protocol import Ledger, Tested
from sqlr_cli.association.qtl.common import Pairs, Setting, joined
from sqlr_cli.association.qtl.gene_models import GeneModels, in_parts, test_pairs
from sqlr_cli.association.qtl.leads import Lead, Search, find_leads, with_line_alone
from sqlr_cli.association.qtl.rough import depth_of
from sqlr_cli.association.qtl.stretch import Outcome, Stretch
from sqlr_cli.association.qtl.units import GeneBlock, Variants, distances
from sqlr_cli.readers.source import ROW, VARIANT_LABELS
from sqlr_cli.results.genes import OF_LEAD, PAIR_COLUMNS, PAIR_SCHEMA
from sqlr_cli.results.record import GeneCounts
from sqlr_cli.results.store import sort_key

GENES, PAIRS = 0, 1  # the outlets
_MANY_PAIRS = 1 << 17


@dataclass(frozen=True)
class _Best:
    """Of one row of the matrix. `linear` is the best by the line alone."""

    outcome: Outcome
    lead: Lead
    linear: Lead | None
    shape: str


@dataclass(frozen=True)
class _Row:
    """Of the table of genes."""

    labels: dict[str, object]
    statistics: dict[str, np.ndarray]
    shape: str | None = None

    @classmethod
    def untested(cls, status: Status, variants: int) -> _Row:
        statistics = {name: np.full(1, np.nan) for name in PAIR_COLUMNS}
        return cls({"N_VARIANTS": variants}, statistics | {"STATUS": np.full(1, status)})


@dataclass
class CisTest:
    setting: Setting
    draws: int | None
    seed: int
    wants_pairs: bool
    _drawn: dict[str, NullDraws] = field(default_factory=dict)
    columns: Sequence[str] = PAIR_COLUMNS

    def _draws(self, models: GeneModels) -> NullDraws:
        if models.name not in self._drawn:
            order, count = models.context.cohort.people.id_order, usual_draws(len(models.view))
            draws = NullDraws(models.design, order, self.draws or count, self.seed)
            self._drawn = {models.name: draws}
        return self._drawn[models.name]

    def run(self, units: GeneBlock, ledgers: Sequence[Ledger]) -> Iterator[Tested]:
        setting, models = self.setting, self.setting.models(units.model)
        is_testable = models.context.cohort.is_testable
        if not (batches := list(setting.passing(units, ledgers[GENES]))) or not is_testable:
            status = Status.empty if is_testable else Status.too_few_samples
            ledgers[GENES].count(GeneCounts(untested={status.name: units.size}))
            yield _table(units, [_Row.untested(status, 0)] * len(units.rows))
            return
        variants, (names, values) = (
            Variants(batches, models.view, setting.contigs),
            units.outcomes(),
        )
        batches.clear()
        stretch = Stretch(units, values, variants, models, self._draws(models), setting.window)
        ledgers[GENES].count(stretch.counts)
        pairs, rows = Pairs(units, names, setting, PAIRS), []
        for gene, outcomes in enumerate(stretch.outcomes):
            found = [self._best(stretch, own, pairs) for own in outcomes]
            rows.append(_row(stretch, gene, list(filter(None, found)), names, units))
            if pairs.waiting >= _MANY_PAIRS:
                yield from pairs.taken(variants.labels, variants.places)
        yield from pairs.taken(variants.labels, variants.places)
        yield _table(units, rows)

    def _best(self, stretch: Stretch, outcome: Outcome, pairs: Pairs) -> _Best | None:
        model, first = outcome.gene.model(), stretch.windows[outcome.owner].start
        searches = [
            Search(model, "LOG_P", outcome.depths[0], outcome.sqlr),
            Search(model, "LOG_P_LIN", outcome.depths[1], outcome.linear),
        ]
        if not outcome.is_normal:
            searches += [Search(with_line_alone(model), "LOG_P", outcome.depths[2], outcome.sqlr)]
        lead, linear, *line = find_leads(searches, lambda x: stretch.variants.dosages(first + x))
        if linear and line and line[0]:  # a few carriers of wild values would pass for a hit
            linear = dataclasses.replace(linear, log_p=max(linear.log_p, line[0].log_p))
        if self.wants_pairs:
            wanted = searches[0].candidates(depth_of(self.setting.log_pfilter))
            wanted |= np.isinf(self.setting.log_pfilter)
            for rows in in_parts(first + np.flatnonzero(wanted), model.view.width):
                pairs.add(outcome.row, rows, test_pairs(model, stretch.variants.dosages(rows)))
        outcome.gene.held = None
        return _Best(outcome, lead, linear, _shape(model, stretch, first, lead)) if lead else None


def _shape(model: TraitModel, stretch: Stretch, first: int, lead: Lead) -> str:
    dosages = model.view.dense(stretch.variants.dosages(np.array([first + lead.variant])))[0]
    return json.dumps(model.shape(dosages, int(lead.statistics["DF"][0]), True))


def _row(
    stretch: Stretch, gene: int, found: list[_Best], names: pa.Array, block: GeneBlock
) -> _Row:
    tests, variants, first = stretch.tests(gene), stretch.variants, stretch.windows[gene].start
    if not found:
        return _Row.untested(stretch.statuses[gene], tests)
    best = min(found, key=lambda own: own.lead.log_p)
    linear = min(filter(None, (own.linear for own in found)), key=lambda x: x.log_p, default=None)
    variant, statistics = first + best.lead.variant, best.lead.statistics
    labels = variants.labels.slice(variant, 1).to_pylist()[0] | {
        "N_VARIANTS": tests,
        "DISTANCE": distances(variants.places[variant], *(end[gene] for end in block.ends())),
        "SNP_LIN": linear and variants.labels["SNP"][first + linear.variant].as_py(),
        "LEAD_FEATURE": names[best.outcome.row].as_py(),
        "N_FEATURES": len(found),
        **{label: statistics[name][0] for name, label in OF_LEAD.items()},
    }
    least = best.lead.log_p, linear.log_p if linear else np.nan, statistics["LOG_P_NONLIN"][0]
    return _Row(labels, statistics | _of_window(stretch.laws(gene), least, found), best.shape)


def _of_window(laws: Laws, least: Sequence[float], found: list[_Best]) -> dict[str, np.ndarray]:
    """A gene's own p-values stand where a scan's rows have theirs, since it is ranked by them."""
    scores = np.concatenate([own.outcome.sqlr.scores for own in found]).astype(float)
    copies = np.array([independent_copies(scores, x) for x in least]) / [1, 1, laws.bends]
    log_p = map(LawOfBest.log_p, laws[:3], least, copies)
    return dict(zip(OF_LEAD, sort_key(np.array([*log_p])[:, None])))


_SCHEMA = pa.schema([
    ("N_VARIANTS", pa.int64()),
    *map(PAIR_SCHEMA.field, (*VARIANT_LABELS, "DISTANCE")),
    ("SNP_LIN", pa.string()),
    ("LEAD_FEATURE", pa.string()),
    ("N_FEATURES", pa.int64()),
    *((label, pa.float64()) for label in OF_LEAD.values()),
])  # fmt: skip


def _table(block: GeneBlock, rows: list[_Row]) -> Tested:
    labels = pa.Table.from_pylist([row.labels for row in rows], _SCHEMA)
    labels = labels.add_column(0, "FEATURE", block.labels["FEATURE"])
    statistics = joined([{name: row.statistics[name] for name in PAIR_COLUMNS} for row in rows])
    statistics["STATUS"] = statistics["STATUS"].astype(np.int8)
    shapes = {number: row.shape for number, row in enumerate(rows) if row.shape}
    return Tested(GENES, labels.append_column(ROW, block.labels[ROW]), statistics, shapes)
