"""A run's study, and the files that it will write."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sqlr_cli.cohort.study import Study, open_study
from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.requests import QtlRequest, ScanRequest, ScreenRequest
from sqlr_cli.readers.opened import watching
from sqlr_cli.readers.tabular.masks import requested_sets
from sqlr_cli.results import files
from sqlr_cli.results.claims import Claims, check_file

PER_TRAIT = "{trait}"


@dataclass(frozen=True)
class Targets:
    """For each table, the numbers of its traits, where it goes, and a screen's first step."""

    tables: list[range]
    outs: list[str | None]
    marginals: list[str | None]
    claims: Claims


@contextlib.contextmanager
def open_with_targets(request: ScanRequest | ScreenRequest) -> Iterator[tuple[Study, Targets]]:
    """Until the end, the inputs are watched and every target is held against other jobs."""
    out = request.out
    if isinstance(request, ScanRequest):
        marginal, has_record, has_components = None, not request.shard, request.model is not None
    else:
        marginal, has_record, has_components = request.marginal, True, False
    pairs = request.pairs if isinstance(request, QtlRequest) else None
    for pattern, option in ((out, "--out"), (marginal, "--marginal"), (pairs, "--pairs")):
        if pattern is not None and PER_TRAIT not in pattern and not files.is_stream(pattern):
            check_file(pattern, option)  # a typing error need not wait for the inputs to be read
    with watching(), Claims() as claims:
        sets = requested_sets(request) if isinstance(request, ScanRequest) else None
        study = open_study(request, sets, scratch_beside(out), lambda: _scratch_file(out, claims))
        traits = [cohort.trait.name for cohort in study.cohorts]
        tables = [range(number, number + 1) for number in range(len(traits))]
        if isinstance(request, ScanRequest) and out is not None and PER_TRAIT not in out:
            tables, traits = [range(len(traits))], traits[:1]
        outs, marginals = _named(out, traits, "--out"), _named(marginal, traits, "--marginal")
        claims.add(files.files_among(outs, has_record), "--out")
        claims.add(files.files_among(marginals), "--marginal")
        claims.add(files.files_among([pairs]), "--pairs")
        study = study if has_components else study.with_own_components(request)
        yield study, Targets(tables, outs, marginals, claims)


def scratch_beside(out: str | None) -> str | None:
    """The folder of the result, which is likelier to have room than the temporary one."""
    folder = os.path.dirname(os.path.realpath(str(out).partition(PER_TRAIT)[0] + "_"))
    return None if files.is_stream(out) or not os.access(folder, os.W_OK) else folder


def _scratch_file(out: str | None, claims: Claims) -> Path:
    """Where a later job clears it away, if this one is killed and its result has one name."""
    if out is not None and PER_TRAIT not in out and not files.is_stream(out):
        return claims.scratch_for(out)
    folder = tempfile.TemporaryDirectory(prefix="sqlr-", dir=scratch_beside(out))
    return Path(claims.enter_context(folder), "matrix").absolute()


def _named(pattern: str | None, traits: list[str], option: str) -> list[str | None]:
    if pattern is None:
        return [None] * len(traits)
    if len(traits) > 1 and PER_TRAIT not in pattern:
        raise InputError(
            f"With several traits, {option} must hold {PER_TRAIT}, as in {PER_TRAIT}.tsv."
        )
    # Neither a path, a hidden file nor standard output comes of a trait's name.
    names = (re.sub(r"[/\\\x00-\x1f]|^\.|^-$", "_", trait) for trait in traits)
    return [pattern.replace(PER_TRAIT, name) for name in names]
