"""A results file with its run record, each checked against the other."""

import contextlib
import json
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import STAND_IN, listing
from sqlr_cli.pages.hits import Hit
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.opened import require_file
from sqlr_cli.results.files import record_path
from sqlr_cli.results.reading import column_type, read_columns
from sqlr_cli.results.record import (
    FORMAT_VERSION,
    SEVERAL,
    LociRecord,
    QtlRecord,
    ScanRecord,
    ScreenRecord,
)
from sqlr_cli.results.summary import summary_lines

_ROUNDING = 2e-5  # the results have six digits


Saved = ScanRecord | ScreenRecord | QtlRecord | LociRecord
_KINDS: dict[str, type[Saved]] = {"screen": ScreenRecord, "qtl": QtlRecord, "loci": LociRecord}


class SavedTable:
    """A results file, and the record of each of its traits."""

    def __init__(self, path: str) -> None:
        require_file(path)
        self.path, self.record_path = path, _find_record(path)
        require_file(self.record_path)
        with self.blaming_the_record():
            self.records = _typed(json.loads(Path(self.record_path).read_bytes()), path)
        self.inputs = self.records[0].inputs.paths

    @contextlib.contextmanager
    def blaming_the_record(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            msgspec.ValidationError,
        ) as error:
            raise InputError(
                f"{self.record_path} is not the run record of a finished sqlr scan or screen, "
                f"or is damaged ({type(error).__name__}: {error}). Restore it, or run again."
            ) from error

    def chunks(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Those of one trait are checked against its record."""
        if len(self.records) == 1:
            return SavedResults(self).chunks(names)
        return read_columns(self.path, list(dict.fromkeys(names)))

    def passing(self, score: str, levels: Sequence[float], names: Sequence[str]) -> pa.Table:
        """The rows whose `score` is within their trait's level."""
        traits = pa.array([record.trait.name for record in self.records])
        names = [*dict.fromkeys([*names, score, *["TRAIT"] * (len(traits) > 1)])]
        kept = [pa.schema({name: column_type(name) for name in names}).empty_table()]
        for chunk in self.chunks(names):
            owners = pc.index_in(chunk["TRAIT"], traits).fill_null(0) if len(traits) > 1 else 0
            kept += [chunk.select(names).filter(chunk[score].to_numpy() <= np.take(levels, owners))]
        return pa.concat_tables(kept)


class SavedResults:
    """Of one trait. What the record says is read at once; the rows come a chunk at a time."""

    def __init__(self, table: SavedTable) -> None:
        self.path, self.record_path = table.path, table.record_path
        if len(table.records) > 1:
            raise InputError(
                f"{self.path} holds {len(table.records):,} traits, and an export is of one. "
                "Scan those that you want with {trait} in --out."
            )
        with table.blaming_the_record():
            self._take(table.records[0])

    def _take(self, record: Saved) -> None:
        self.record = record
        arguments, self.is_screen = record.arguments, record.command == "screen"
        self.summary = list(summary_lines(record))
        self.kind, self.inputs = record.inputs.kind, record.inputs.paths
        self.trait = "Expression" if record.trait.name == STAND_IN else record.trait.name
        self.is_case_control = record.samples.cases is not None
        self.is_timed = record.samples.events is not None
        if isinstance(record, LociRecord) and record.trait_count > 1:
            self.trait, self.is_case_control = f"{record.trait_count:,} traits", False
        self.is_predictor, self.levels = "predictor" in arguments, [*(record.trait.levels or ())]
        levels = len(self.levels) + len(record.trait.small_levels or ())
        self.has_slopes = self.kind != "sets" and "period" not in arguments and levels <= 2
        self.software = f"sqlr {record.version}"
        stated = msgspec.convert(arguments.get("chr_set", Genome.autosomes), int)
        self.genome = Genome(record.inputs.autosomes or stated)
        self.pfilter: float | None = msgspec.convert(arguments.get("pfilter"), float | None)
        self.hits = list(map(Hit.of, record.top_hits))
        self.is_of_genes = isinstance(record, QtlRecord) and record.lambdas is not None
        self.linear_only_hits = list(
            map(Hit.of, record.linear_only_hits if isinstance(record, ScanRecord) else ())
        )
        self.curved_hits = [
            *map(Hit.of, record.curved_hits if isinstance(record, ScanRecord) else ())
        ]
        self._order = {"screen": ["STEP"], "qtl": [], "loci": []}.get(record.command, ["RANK"])
        self._score = "CD" if self.is_screen else "MLOG10P_GENE" if self.is_of_genes else "MLOG10P"
        self._scores = {hit.number: float(hit.row[self._score]) for hit in self.hits}

    @property
    def scan(self) -> ScanRecord:
        assert isinstance(self.record, ScanRecord)
        return self.record

    @property
    def ranked(self) -> ScanRecord | QtlRecord:
        assert isinstance(self.record, ScanRecord | QtlRecord)
        return self.record

    @property
    def linear_test(self) -> str:
        return self.ranked.null_model.linear_test

    @property
    def is_cut(self) -> bool:
        return self.pfilter is not None and self.pfilter < 1 and not self.is_of_genes

    @property
    def tested(self) -> int:
        """The rows that have a p-value, and for a scan those that were dropped."""
        if isinstance(record := self.record, LociRecord):
            return len(record.top_hits)
        return record.ranked_rows if isinstance(record, QtlRecord) else record.features.tested

    @property
    def threshold(self) -> float:
        return self.ranked.significant.threshold

    def is_significant(self, hit: Hit) -> bool:
        if isinstance(self.record, ScreenRecord | LociRecord):
            return True
        return (hit.row["Q"] if isinstance(self.record, QtlRecord) else hit.p) <= self.threshold

    def trait_of(self, hit: Hit) -> str:
        is_signal = isinstance(self.record, LociRecord)
        return str(
            hit.row.get("TRAIT", hit.row.get("FEATURE", self.trait)) if is_signal else self.trait
        )

    def share_of_cases(self, hit: Hit) -> float | None:
        """Where the outcome is case/control."""
        if hit.row.get("N_CASES") is not None and not self.is_predictor:
            return float(hit.row["N_CASES"] / hit.row["N"])
        samples = self.record.samples
        is_known = self.is_case_control and not self.is_predictor
        return (samples.cases or 0) / samples.used if is_known else None

    def ratio_of(self, hit: Hit) -> str | None:
        """What a slope is the log of."""
        return "hazard" if self.is_timed else None if self.share_of_cases(hit) is None else "odds"

    def hits_named(self, names: Sequence[str]) -> list[Hit]:
        others = self.record.other_hits if isinstance(self.record, QtlRecord) and names else []
        hits = [hit for hit in [*self.hits, *self.curved_hits, *map(Hit.of, others)] if hit.shape]
        hits = [*{hit.number: hit for hit in hits}.values()]
        for name in {*names} - {hit.name for hit in hits}:
            raise InputError(
                f"The run record has no shape of '{name}' to show. It has those of "
                f"{listing([hit.name for hit in hits], 5) or 'none'}. For another, scan again "
                "with --extract."
            )
        return [hit for hit in hits if hit.name in names]

    def check_rows(self) -> None:
        for _ in self.chunks([]):
            pass

    def chunks(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """The named columns. A file that was cut short raises only after its last chunk."""
        rows = 0
        wanted = list(dict.fromkeys([*self._order, self._score, *names]))
        for chunk in read_columns(self.path, wanted):
            self._check_chunk(chunk, rows)
            rows += len(chunk)
            yield chunk
        least, most = self._expected_rows()
        if not least <= rows <= most:
            expected = f"at most {most:,}" if rows > most else f"at least {least:,}"
            expected = f"{least:,}" if least == most else expected
            raise self._mismatch(f"it has {rows:,} rows, not {expected}")

    def _check_chunk(self, chunk: pa.Table, before: int) -> None:
        numbers = np.arange(before, before + len(chunk)) + 1
        ranked = numbers <= (math.inf if self.is_screen else self.tested)
        scores = chunk[self._score].to_numpy()
        wrong = ~(scores >= 0)
        for name in self._order:
            wrong |= chunk[name].to_numpy() != numbers
        if self.record.command not in ("screen", "loci"):
            wrong[1:] |= scores[1:] > scores[:-1]
        for number, score in self._scores.items():
            if 0 <= (row := number - 1 - before) < len(chunk):
                wrong[row] |= not math.isclose(scores[row], score, rel_tol=_ROUNDING)
        for number in numbers[wrong & ranked][:1]:
            raise self._mismatch(
                f"line {number + 1:,} has another {' or '.join([*self._order, self._score])}"
            )

    def _expected_rows(self) -> tuple[int, float]:
        if isinstance(self.record, ScreenRecord):
            return len(self.hits), math.inf
        if isinstance(self.record, QtlRecord):
            return self.record.rows or 0, self.record.rows or 0
        if isinstance(self.record, LociRecord):
            return self.tested, self.tested
        if not self.is_cut:
            untested = sum(self.record.features.untested.values())
            rows = self.tested + untested * (self.pfilter is None)
            return rows, rows
        assert self.pfilter is not None
        known = [hit.number for hit in self.hits + self.linear_only_hits if hit.p <= self.pfilter]
        known.append(self.scan.significant.by_sqlr * (self.threshold <= self.pfilter))
        return max(known), self.tested

    def _mismatch(self, reason: str) -> InputError:
        return InputError(
            f"{self.path} does not match its run record {self.record_path}: {reason}. It was "
            "edited or cut short, or they are of different runs. Use both as sqlr wrote them."
        )


def _typed(plain: dict[str, Any], path: str) -> list[Saved]:
    if plain["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"The run record of {path} has format {plain['format_version']}, and this sqlr reads "
            f"format {FORMAT_VERSION}. Upgrade sqlr."
        )
    kind = _KINDS.get(plain["command"], ScanRecord)
    return [msgspec.convert(plain | own, kind) for own in plain.get(SEVERAL) or [{}]]


def _find_record(path: str) -> str:
    """Results may have been compressed or unpacked since the run."""
    for name in (path, path.removesuffix(".gz"), f"{path}.gz"):
        if os.path.isfile(record_path(name)):
            return record_path(name)
    raise InputError(
        f"{path} has no run record: {record_path(path)} is missing. Name the file that "
        "sqlr scan or screen wrote with --out, and keep its .json beside it."
    )
