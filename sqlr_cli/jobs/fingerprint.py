"""Digests of all that a scan's results depend on, to tell whether two runs are of one scan."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence

import numpy as np

import sqlr_cli
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.jobs.study import Study
from sqlr_cli.jobs.targets import FILE_OPTIONS, input_paths
from sqlr_cli.keywords import as_arguments
from sqlr_cli.options import FEATURE_OPTIONS, ScanRequest

_READ_WHOLE = 1 << 26
_PIECES = 256  # of a larger file, evenly spaced
_PIECE_BYTES = 1 << 14
_PATH_OPTIONS = {*FILE_OPTIONS, *FEATURE_OPTIONS, "sample"}


def scan_fingerprint(request: ScanRequest, study: Study, cohorts: Sequence[Cohort]) -> str:
    """By content, so that jobs may read copies of the inputs from different places."""
    options = as_arguments(request.inputs) | as_arguments(request.method)
    options = {name: name in _PATH_OPTIONS or value for name, value in options.items()}
    selection = study.selection
    lists = [
        None if names is None else sorted(names) for names in (selection.extract, selection.exclude)
    ]
    settings = [sqlr_cli.__version__, options, request.output.pfilter, lists]
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for cohort in cohorts:
        digest.update("\n".join([cohort.trait.name, *cohort.people.ids.to_pylist()]).encode())
        for array in (
            cohort.positions,
            cohort.trait.values,
            *(c.values for c in cohort.covariates),
        ):
            digest.update(np.ascontiguousarray(array).data)
    method = request.method
    for path in (*study.source.paths, method.sets, method.kinship, method.loco_predictions):
        if isinstance(path, str) and os.path.isfile(path):
            for piece in _sampled(path):
                digest.update(piece)
    return digest.hexdigest()


def resume_fingerprint(scan: str, request: ScanRequest, study: Study, more: Sequence[str]) -> str:
    """Stricter: a large file may have changed between the pieces that were read."""
    paths = filter(os.path.isfile, [*input_paths(request, study), *more])
    changed = [
        os.stat(path).st_mtime_ns
        for path in paths
        if os.path.getsize(path) > _READ_WHOLE or path in more
    ]
    return f"{scan} {request.running.shard} {changed}"


def _sampled(path: str) -> Iterator[bytes]:
    size = os.path.getsize(path)
    yield str(size).encode()
    with open(path, "rb") as file:
        if size <= _READ_WHOLE:
            yield file.read()
            return
        for piece in range(_PIECES):
            file.seek((size - _PIECE_BYTES) * piece // (_PIECES - 1))
            yield file.read(_PIECE_BYTES)
