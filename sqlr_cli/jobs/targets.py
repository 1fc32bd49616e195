"""The files that a run writes, checked against those that it reads."""

import re
from typing import Any

from sqlr_cli.errors import InputError
from sqlr_cli.jobs.study import Study, open_study
from sqlr_cli.keywords import as_arguments
from sqlr_cli.options import ScanRequest, ScreenRequest
from sqlr_cli.readers.sets import read_sets
from sqlr_cli.results import files

FILE_OPTIONS = (
    "pheno", "covar", "keep", "remove", "extract", "exclude", "sets", "kinship", "loco_predictions",
)  # fmt: skip
_TRAIT = "{trait}"


def open_with_targets(request: ScanRequest | ScreenRequest) -> tuple[Study, list[str | None]]:
    """The study, and the file that each trait's results go to."""
    out = request.output.out
    if out is not None and _TRAIT not in out:
        files.check_target(out)
    sets = request.method.sets if isinstance(request, ScanRequest) else None
    study = open_study(request.inputs, None if sets is None else read_sets(sets))
    return study, targets_for(out, study, request, "--out")


def targets_for(pattern: str | None, study: Study, request: Any, option: str) -> list[str | None]:
    traits = [cohort.trait.name for cohort in study.cohorts]
    if pattern is None:
        return [None] * len(traits)
    if len(traits) > 1 and _TRAIT not in pattern:
        raise InputError(f"With several traits, {option} must hold {_TRAIT}, as in {_TRAIT}.tsv.")
    names = [re.sub(r"[/\\\x00-\x1f]|^\.", "_", trait) for trait in traits]
    if len(set(names)) < len(names):
        raise InputError("Two traits would get the same file name. Rename one.")
    targets = [pattern.replace(_TRAIT, name) for name in names]
    for target in targets:
        files.check_target(target, input_paths(request, study), option)
    return [*targets]


def input_paths(request: Any, study: Study) -> list[str]:
    """Every file that a run reads."""
    named = (value for name, value in as_arguments(request).items() if name in FILE_OPTIONS)
    return [*study.source.paths, *named]
