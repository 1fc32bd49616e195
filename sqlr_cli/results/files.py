"""Where results go. A file appears by rename, whole, or not at all."""

import contextlib
import errno
import fcntl
import hashlib
import json
import logging
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from sqlr_cli.errors import InputError, SqlrError

log = logging.getLogger("sqlr")

STANDARD_OUTPUT = "-"


def is_stream(out: str | None) -> bool:
    """Whether `out` is no regular file: it then gets no run record and cannot be renamed."""
    if out is None or out == STANDARD_OUTPUT:
        return True
    return out.startswith(("/dev/fd/", "/dev/std", "/proc/")) or (
        os.path.exists(out) and not os.path.isfile(out) and not os.path.isdir(out)
    )


def record_path(out: str) -> str:
    return f"{out}.json"


def check_target(out: str | None, inputs: Iterable[str] = (), option: str = "--out") -> None:
    """Refuse, before the work starts, a target that cannot be written or that is an input."""
    if out is None or is_stream(out):
        return
    folder = os.path.dirname(os.path.realpath(out))
    if not out or out.endswith(os.sep) or os.path.isdir(out) or os.path.isdir(record_path(out)):
        raise InputError(f"{option} '{out}' names a folder. Give the name of a file.")
    if not os.path.isdir(folder):
        raise InputError(f"{option} {out}: the folder {folder} does not exist. Create it first.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"{option} {out}: the folder {folder} cannot be written to.")
    for target in filter(os.path.exists, (out, record_path(out))):
        if any(os.path.exists(path) and os.path.samefile(path, target) for path in inputs):
            raise InputError(f"{option} would overwrite the input {target}. Choose another name.")


class Workspace:
    """A folder for a job's unfinished files. `publish` moves the finished ones into place."""

    def __init__(self, root: Path) -> None:
        self._root = root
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
        for folder in self._root.iterdir():
            if folder.is_dir() and folder != self.folder:
                shutil.rmtree(folder, ignore_errors=True)
        for pattern in ("*.partial", "output-*", "*.pickle"):
            for path in self.folder.glob(pattern):
                path.unlink(missing_ok=True)

    def stage(self, target: str) -> Path:
        """Where to write what will become `target`."""
        target = os.path.realpath(target)
        name = f"output-{uuid.uuid4().hex}"
        staged = self.folder / name
        if os.stat(os.path.dirname(target)).st_dev != self.folder.stat().st_dev:
            staged = Path(f"{target}.{name}.partial")  # a rename cannot cross file systems
        self._staged.append((staged, target))
        return staged

    def stage_record(self, out: str | None, record: dict[str, Any]) -> None:
        if out is None or is_stream(out):
            return
        text = json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False)
        self.stage(record_path(out)).write_text(text + "\n", "utf-8", "backslashreplace")

    def publish(self) -> None:
        """Last staged first: a result, which is what make looks at, follows its record."""
        while self._staged:
            os.replace(*self._staged.pop())

    def discard(self) -> None:
        for staged, _ in self._staged:
            staged.unlink(missing_ok=True)


@contextlib.contextmanager
def workspace(out: str | None, resumable: bool = False) -> Iterator[Workspace]:
    """Beside `out`, and locked against other jobs; a temporary folder for a stream.

    It is removed at the end, unless a `resumable` job fails with finished blocks in it.
    """
    with contextlib.ExitStack() as stack:
        if out is None or is_stream(out):
            root, resumable = Path(tempfile.mkdtemp(prefix="sqlr-")), False
        else:
            target = Path(os.path.realpath(out))
            root = target.with_name(f".{target.name[:200]}.sqlr")
            stack.enter_context(_locked(root, out))
        space, done = None, False
        try:
            space = Workspace(root)
            if not resumable:
                space.remove_leftovers()
            yield space
            space.publish()
            done = True
        finally:
            if space:
                space.discard()
            if done or not (resumable and any(root.glob("resume-*/*.json"))):
                shutil.rmtree(root, ignore_errors=True)


def _locked(folder: Path, out: str) -> IO[str]:
    busy = SqlrError(f"Another job is writing {out}. Wait for it, or choose another --out.")
    folder.mkdir(exist_ok=True)
    try:
        lock = open(folder / "lock", "a")  # noqa: SIM115
    except FileNotFoundError:  # the other job is removing the folder just now
        raise busy from None
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):  # other errors: no locks on this system
            lock.close()
            raise busy from None
    if not os.fstat(lock.fileno()).st_nlink:  # the other job removed it before it let go
        lock.close()
        raise busy
    return lock


def write_chunks(space: Workspace, out: str | None, chunks: Iterable[Any]) -> None:
    """Without `out`, the chunks are only drawn."""
    if out == STANDARD_OUTPUT:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
        return
    target = out or os.devnull
    with open(target, "ab") if is_stream(target) else open(space.stage(target), "wb") as file:
        file.writelines(chunks)
