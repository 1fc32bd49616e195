"""Where results go. A job's files appear by rename: all of them, each whole, or none."""

import contextlib
import hashlib
import logging
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from sqlr_cli.readers.opened import check_unchanged
from sqlr_cli.results.claims import CLAIM, Claims

log = logging.getLogger("sqlr")

STANDARD_OUTPUT = "-"

published = threading.Event()  # from then on, it is too late to stop a command


def is_stream(out: str | None) -> bool:
    """Whether `out` is no regular file: it then gets no run record and cannot be renamed."""
    if out is None or out == STANDARD_OUTPUT:
        return True
    return out.startswith(("/dev/fd/", "/dev/std", "/proc/")) or (
        os.path.exists(out) and not os.path.isfile(out) and not os.path.isdir(out)
    )


def record_path(out: str) -> str:
    return f"{out}.json"


def files_among(outs: Iterable[str | None], with_records: bool = False) -> list[str]:
    named = [out for out in outs if out is not None and not is_stream(out)]
    return named + [record_path(out) for out in named if with_records]


class Workspace:
    """A folder for a job's unfinished files. `publish` moves the finished ones into place."""

    def __init__(self, root: Path, claims: Claims) -> None:
        self._root, self.claims = root, claims
        # No late worker of an earlier job knows this name.
        self.folder = Path(tempfile.mkdtemp(dir=root))
        self._staged: list[tuple[Path, str]] = []

    def continue_if(self, identity: str) -> None:
        """Take over what a job of the same identity left, and remove what any other did."""
        folder = self._root / f"resume-{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
        if not folder.exists() and any(self._root.glob("resume-*/*.json")):
            log.info("The inputs or options have changed, so the scan starts again.")
        folder.mkdir(mode=0o700, exist_ok=True)
        self.folder = folder
        self.remove_leftovers()

    def remove_leftovers(self) -> None:
        _remove_folders(self._root, but=[self.folder])
        for pattern in ("*.partial", "*.pickle"):
            for path in self.folder.glob(pattern):
                path.unlink(missing_ok=True)

    def stage(self, target: str) -> Path:
        """Where to write what will become `target`."""
        if target not in self.claims:
            self.claims.add([target], "--out")
        self._staged.append((staged := self.claims.scratch_for(target), os.path.realpath(target)))
        return staged

    def stage_record(self, out: str | None, text: Callable[[], str]) -> None:
        if out is not None and not is_stream(out):
            self.stage(record_path(out)).write_text(text(), "utf-8", "backslashreplace")

    def publish(self) -> None:
        """Last staged first: a result, which is what make looks at, follows its record."""
        check_unchanged()
        self.claims.spare_inputs()
        with contextlib.ExitStack() as undo:
            for staged, target in reversed(self._staged):
                _replace(staged, target, undo)
            published.set()
            undo.pop_all()


def _replace(staged: Path, target: str, undo: contextlib.ExitStack) -> None:
    """The old file keeps a second name, so that a later failure can put it back."""
    old, is_new = staged.with_suffix(".old"), not os.path.lexists(target)
    with contextlib.suppress(OSError):  # there is none, or this disk has no hard links
        os.link(target, old)

    @undo.callback
    def put_back() -> None:
        with contextlib.suppress(OSError):
            os.unlink(target) if is_new else os.replace(old, target)

    try:
        os.replace(staged, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, target) from None


def _remove_folders(root: Path, but: Iterable[Path] = ()) -> None:
    for folder in {*root.glob("*")} - {root / CLAIM, *but}:
        if folder.is_dir():
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def workspace(
    out: str | None, claims: Claims | None = None, resumable: bool = False
) -> Iterator[Workspace]:
    """Beside `out`, and locked against other jobs; a temporary folder for a stream.

    It is removed at the end, unless a `resumable` job fails with finished blocks in it. A file that
    is not among the `claims` is claimed when it is staged.
    """
    with contextlib.ExitStack() as stack:
        claims = claims or stack.enter_context(Claims())
        if out is None or is_stream(out):
            scratch = tempfile.TemporaryDirectory(prefix="sqlr-", ignore_cleanup_errors=True)
            root = Path(stack.enter_context(scratch))
        else:
            root = claims.root_for(out)
        try:
            space = Workspace(root, claims)
            if not resumable:
                space.remove_leftovers()
            yield space
            space.publish()
            resumable = False
        finally:
            _remove_folders(root, but={f.parent for f in root.glob("resume-*/*.json") if resumable})


@contextlib.contextmanager
def writing(
    outs: list[str | None], spared: Iterable[str], with_records: bool = False
) -> Iterator[Workspace]:
    """The workspace of a command that knows its targets from the start."""
    with Claims(spared) as claims:
        claims.add(files_among(outs, with_records), "--out")
        with workspace(outs[0], claims) as space:
            yield space


def write_chunks(space: Workspace, out: str | None, chunks: Iterable[Any]) -> None:
    """Without `out`, the chunks are only drawn."""
    if is_stream(out):
        check_unchanged()  # what has gone into a stream cannot be taken back
    if out == STANDARD_OUTPUT:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
        return
    target = out or os.devnull
    with open(target, "ab") if is_stream(target) else open(space.stage(target), "wb") as file:
        file.writelines(chunks)
