"""Digests of all that a scan's results depend on, to tell whether two runs are of one scan."""

import hashlib
import json
import stat
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import sqlr_cli
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.study import Study
from sqlr_cli.commands.targets import PER_TRAIT
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.inputs import FEATURE_OPTIONS, Inputs
from sqlr_cli.options.methods import Method, Windows
from sqlr_cli.options.requests import ScanRequest
from sqlr_cli.readers.opened import opened_files

_READ_WHOLE = 1 << 26
_LABEL_BYTES = 128  # a file with less than this for each variant lists them, and is read whole
_PIECES = 256  # of a larger file of genotypes, evenly spaced
_PIECE_BYTES = 1 << 14
# What these options give is digested as it was understood, so they may be pipes or in memory.
_TABLES = ("pheno", "covar", "keep", "remove", "extract", "exclude")


def scan_fingerprint(request: ScanRequest, study: Study, cohorts: Sequence[Cohort]) -> str:
    """Of the options and of every file that has been opened, so it follows the scan's set-up.

    It goes by content, so that jobs may read copies of the inputs from different places.
    """
    given = request.given(Inputs, Method, *[Windows] * isinstance(request, Windows))
    tables = {path for name in _TABLES for path in _listed(given.get(name))}
    contents = _contents(_sampled_files(study), tables)
    options = {
        name: name in FEATURE_OPTIONS or [contents.get(item, item) for item in _listed(value)]
        for name, value in given.items()
    }
    names = (study.selection.extract, study.selection.exclude)
    lists = [None if listed is None else sorted(listed) for listed in names]
    settings = [sqlr_cli.__version__, options, request.pfilter, lists, [*contents.values()]]
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for cohort in cohorts:
        digest.update("\n".join([cohort.trait.name, *cohort.people.ids.to_pylist()]).encode())
        covariates = (covariate.values for covariate in (*cohort.covariates, *cohort.groups))
        times = () if cohort.trait.follow_up is None else cohort.trait.follow_up
        for array in (cohort.positions, cohort.trait.values, *covariates, *times):
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def resume_fingerprint(scan: str, request: ScanRequest, study: Study) -> str:
    """Stricter: a large file may have changed between the pieces that were read."""
    changed = [opened_files()[path].st_mtime_ns for path in _sampled_files(study)]
    return f"{scan} {request.shard} {PER_TRAIT in str(request.out)} {changed}"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _sampled_files(study: Study) -> list[str]:
    """The large files of genotypes. They alone are not read whole by every shard."""
    features = study.catalogue.size + study.catalogue.lost.total()
    paths = study.source.paths if study.source.is_genotype else ()
    most = max(_READ_WHOLE, _LABEL_BYTES * features // max(len(paths), 1))
    return [path for path, was in opened_files().items() if path in paths and was.st_size > most]


def _contents(sampled: list[str], tables: set[str]) -> dict[str, str]:
    def content(path: str) -> str:
        if stat.S_ISREG(opened_files()[path].st_mode):
            digest = hashlib.sha256()
            for piece in _pieces(path, path in sampled):
                digest.update(piece)
            return digest.hexdigest()
        if path not in tables:
            raise InputError(
                f"{path} is a pipe, so --shard and --resume could not tell whether it has "
                "changed. Save it as a file."
            )
        return "a pipe"

    paths = list(opened_files())
    return dict(zip(paths, map_in_order(content, paths)))


def _pieces(path: str, is_sampled: bool) -> Iterator[bytes]:
    size = opened_files()[path].st_size
    yield str(size).encode()
    with open(path, "rb") as file:
        if not is_sampled:
            yield from iter(lambda: file.read(1 << 20), b"")
            return
        for piece in range(_PIECES):
            file.seek((size - _PIECE_BYTES) * piece // (_PIECES - 1))
            yield file.read(_PIECE_BYTES)
