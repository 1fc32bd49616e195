"""The start of a trait's run record, without the IDs that options and factors can hold."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.cohort.cohort import MIN_GROUP, Cohort
from sqlr_cli.jobs.study import Study
from sqlr_cli.results.record import new_record

WITHHELD = "(withheld)"
_ID_COLUMNS = {"FID", "IID", "SID", "PAT", "MAT", "ID", "ID_1", "ID_2"}
_CODE = r"\d\d?"  # a visit or a sex, also where the samples are numbered from 1


def start_record(command: str, request: Any, study: Study, cohort: Cohort) -> dict[str, Any]:
    record = new_record(command, request, study.describe(), cohort.describe())
    id_columns = _ID_COLUMNS | {_plain(table["id_column"]) for table in study.tables}
    if rules := record["arguments"].get("where"):
        record["arguments"]["where"] = _without_ids(rules, study, id_columns, len(cohort))
    for factor in (covariate for covariate in record["covariates"] if "levels" in covariate):
        if _plain(factor["name"]) in id_columns or _has_id(factor["levels"], study):
            counts = enumerate(factor["levels"].values(), 1)
            factor["levels"] = {f"level {number}": count for number, count in counts}
    return record


def _plain(column: str) -> str:
    return column.strip().lstrip("#").upper()


def _without_ids(rules: list[str], study: Study, id_columns: set[str], samples: int) -> list[str]:
    """Values that pick fewer than five samples each name people, in whatever column."""
    pairs = [rule.split("=", 1) for rule in rules]
    private = {
        column
        for column, count in Counter(column.strip() for column, _ in pairs).items()
        if _plain(column) in id_columns
        or samples < MIN_GROUP * count
        or _has_id((value.strip() for name, value in pairs if name.strip() == column), study)
    }
    return [f"{name}={WITHHELD if name.strip() in private else value}" for name, value in pairs]


def _has_id(texts: Iterable[str], study: Study) -> bool:
    wanted = pa.array([text for text in texts if not re.fullmatch(_CODE, text)], pa.string())
    lists = (
        ids for s in (study.source.samples, study.table_samples) for ids in (s.ids, s.families)
    )
    return any(ids is not None and pc.any(pc.is_in(ids, wanted)).as_py() for ids in lists)
