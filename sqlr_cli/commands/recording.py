"""The start of each trait's run record, without the IDs that options and factors can hold."""

import os
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

import sqlr_cli
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.cohort.cohort import MIN_GROUP, Cohort
from sqlr_cli.cohort.sheets import Sheet
from sqlr_cli.cohort.study import Study
from sqlr_cli.options.inputs import Inputs
from sqlr_cli.plans.scan_setup import kind_of
from sqlr_cli.results import record
from sqlr_cli.results.record import Coding, RunRecord

WITHHELD = "(withheld)"
_ID_COLUMNS = {"FID", "IID", "SID", "PAT", "MAT", "ID", "ID_1", "ID_2"}
_CODE = r"\d\d?"  # a visit or a sex, also where the samples are numbered from 1


class Recorder:
    def __init__(self, command: str, request: Inputs, study: Study) -> None:
        self._command, self._request, self._study = command, request, study
        self._inputs, self._arguments = _inputs(study), request.given()
        self._id_columns = _ID_COLUMNS | {_plain(sheet.table.id_name) for sheet in study.sheets}

    def start(self, cohort: Cohort) -> RunRecord:
        rules = self._without_ids(self._request.where, len(cohort.samples[0]))
        return RunRecord(
            format_version=record.FORMAT_VERSION,
            version=sqlr_cli.__version__,
            command=self._command,
            arguments=self._arguments | ({"where": rules} if rules else {}),
            inputs=self._inputs,
            trait=self._trait_coding(cohort),
            samples=_sample_counts(cohort),
            covariates=[self._coding(c, cohort.least_group) for c in cohort.covariates],
            redundant_covariates=list(cohort.redundant),
        )

    def _trait_coding(self, cohort: Cohort) -> Coding:
        trait = cohort.trait
        own = self._coding(Covariate(trait.name, trait.values, trait.levels), cohort.least_group)
        return replace(own, coding=trait.coding)

    def _coding(self, covariate: Covariate, least: int) -> Coding:
        if not covariate.levels:
            return Coding(covariate.name, "numeric")
        counts = np.bincount(covariate.values.astype(int)).tolist()
        levels = {name: n for name, n in zip(covariate.levels, counts) if n >= least}
        if _plain(covariate.name) in self._id_columns or self._has_id(levels):
            levels = {f"level {number}": n for number, n in enumerate(levels.values(), 1)}
        return Coding(covariate.name, "factor", levels, [n for n in counts if n < least])

    def _without_ids(self, rules: Iterable[str], samples: int) -> list[str]:
        """Values that pick fewer than five samples each name people, in whatever column."""
        pairs = [rule.split("=", 1) for rule in rules]
        private = {
            column
            for column, count in Counter(column.strip() for column, _ in pairs).items()
            if _plain(column) in self._id_columns
            or samples < MIN_GROUP * count
            or self._has_id(value.strip() for name, value in pairs if name.strip() == column)
        }
        return [f"{name}={WITHHELD if name.strip() in private else value}" for name, value in pairs]

    def _has_id(self, texts: Iterable[str]) -> bool:
        wanted = pa.array([text for text in texts if not re.fullmatch(_CODE, text)], pa.string())
        people = self._study.source.samples, self._study.table_samples
        lists = (ids for samples in people for ids in (samples.ids, samples.families))
        return any(ids is not None and pc.any(pc.is_in(ids, wanted)).as_py() for ids in lists)


def _sample_counts(cohort: Cohort) -> record.SampleCounts:
    trait, used = cohort.trait, len(cohort.samples[0])
    counts = record.SampleCounts(
        used, cohort.lost, rows=len(cohort) if used < len(cohort) else None
    )
    if not trait.is_binary:
        return counts
    cases = int(trait.values.sum())
    if trait.follow_up is not None:
        return replace(counts, events=cases)
    return replace(counts, cases=cases, controls=len(cohort) - cases)


def _plain(column: str) -> str:
    return column.strip().lstrip("#").upper()


def _inputs(study: Study) -> record.InputsRead:
    source = study.source
    return record.InputsRead(
        kind_of(study),
        source.format,
        [record.InputFile(path, os.path.getsize(path)) for path in source.paths],
        len(source.samples) + len(source.unmatched or ()),
        [_table(sheet, study) for sheet in study.sheets],
        study.genome.autosomes,
        dict(sorted(sum(study.passed_over.values(), Counter[str]()).items())),
        study.scale,
    )


def _table(sheet: Sheet, study: Study) -> record.InputTable:
    table, unmatched = sheet.table, ~sheet.everyone.contained_in(study.source.samples)
    rows = len(sheet.everyone), int(unmatched.sum())
    return record.InputTable(table.origin, table.description, table.id_name, *rows)
