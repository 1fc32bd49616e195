"""A run's study, and the files that it will write."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from sqlr_cli.errors import InputError
from sqlr_cli.jobs.study import Study, open_study
from sqlr_cli.options import ScanRequest, ScreenRequest
from sqlr_cli.readers.opened import watching
from sqlr_cli.readers.sets import read_sets
from sqlr_cli.results import files
from sqlr_cli.results.claims import Claims, check_file

_TRAIT = "{trait}"


@dataclass(frozen=True)
class Targets:
    """For each trait, where its results go, and a screen's first step."""

    outs: list[str | None]
    marginals: list[str | None]
    claims: Claims


@contextlib.contextmanager
def open_with_targets(request: ScanRequest | ScreenRequest) -> Iterator[tuple[Study, Targets]]:
    """Until the end, the inputs are watched and every target is held against other jobs."""
    out = request.output.out
    if isinstance(request, ScanRequest):
        marginal, sets, has_record = None, request.method.sets, not request.running.shard
    else:
        marginal, sets, has_record = request.screening.marginal, None, True
    for pattern, option in ((out, "--out"), (marginal, "--marginal")):
        if pattern is not None and _TRAIT not in pattern and not files.is_stream(pattern):
            check_file(pattern, option)  # a typing error need not wait for the inputs to be read
    with watching(), Claims() as claims:
        study = open_study(request.inputs, None if sets is None else read_sets(sets))
        traits = [cohort.trait.name for cohort in study.cohorts]
        outs, marginals = _named(out, traits, "--out"), _named(marginal, traits, "--marginal")
        claims.add(files.files_among(outs, has_record), "--out")
        claims.add(files.files_among(marginals), "--marginal")
        yield study, Targets(outs, marginals, claims)


def _named(pattern: str | None, traits: list[str], option: str) -> list[str | None]:
    if pattern is None:
        return [None] * len(traits)
    if len(traits) > 1 and _TRAIT not in pattern:
        raise InputError(f"With several traits, {option} must hold {_TRAIT}, as in {_TRAIT}.tsv.")
    # Neither a path, a hidden file nor standard output comes of a trait's name.
    names = (re.sub(r"[/\\\x00-\x1f]|^\.|^-$", "_", trait) for trait in traits)
    return [pattern.replace(_TRAIT, name) for name in names]
