"""A saved run's request again, with any of its inputs named anew."""

import logging
import os
from collections.abc import Sequence

from sqlr_cli.cohort.study import Study
from sqlr_cli.commands.recording import WITHHELD
from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.inputs import FEATURE_OPTIONS, Inputs
from sqlr_cli.options.kinds import IN_MEMORY, flag
from sqlr_cli.options.methods import Method, Windows
from sqlr_cli.options.requests import LociRequest, QtlRequest, ScanRequest
from sqlr_cli.results.record import RunRecord

log = logging.getLogger("sqlr")

_GENOTYPES = {*FEATURE_OPTIONS} - {"expr"}
# To name one of a kind anew replaces all of that kind.
_KINDS = (_GENOTYPES, {"kinship", "model", "loco_predictions"})
_OF_GENOTYPES = {"sample", "ref_first", "id_delim"}


def replayed(records: Sequence[RunRecord], request: LociRequest) -> ScanRequest:
    first, is_qtl = records[0], records[0].command == "qtl"
    kind = QtlRequest if is_qtl else ScanRequest
    offered = {option.name for option in kind.options()}
    inputs = {o.name for group in (Inputs, Method, Windows) for o in group.options()} - {
        "threshold"
    }
    anew = request.given().keys() & inputs - {"window"}
    for name in anew - offered:
        raise InputError(f"{flag(name)} does not apply to the results of sqlr {first.command}.")
    replaced = anew.union(*(names for names in _KINDS if names & anew))
    replaced |= _OF_GENOTYPES if anew & _GENOTYPES else set()
    kept = {name: x for name, x in first.arguments.items() if name in inputs & offered - replaced}
    for name, value in kept.items():
        if IN_MEMORY in str(value) or WITHHELD in str(value):
            raise InputError(f"The run record does not hold {flag(name)}. Give it again.")
    if "pheno_name" in kept:
        kept["pheno_name"] = [record.trait.name for record in records]
    if is_qtl and "trans" in kept:
        kept["pfilter"] = first.arguments["pfilter"]
    return kind(**kept, **{name: getattr(request, name) for name in anew})  # type: ignore[arg-type]


def warn_of_changes(study: Study, records: Sequence[RunRecord]) -> None:
    for file in records[0].inputs.files:
        if file.path in study.source.paths and os.path.getsize(file.path) != file.bytes:
            log.warning(f"{file.path} has changed since the scan.")
    for cohort, record in zip(study.cohorts, records):
        if (samples := len(cohort.samples[0])) != record.samples.used:
            log.warning(
                f"The scan had {record.samples.used:,} samples, and now there are {samples:,}."
            )
