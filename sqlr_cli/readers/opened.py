"""The gate through which every input file is opened, and the watch that a command keeps on them.

Workers open their blocks by path, so a file that is replaced or rewritten during a run would give
rows from both versions. What passes the gate is also what identifies a scan, and what no output
may overwrite.
"""

import contextlib
import itertools
import operator
import os
import stat
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

from sqlr_cli.messages.errors import InputError

_LOOKS_PER_RESULT = 100  # or a run of many files and many blocks would cost their product
_content = operator.attrgetter("st_ino", "st_size", "st_mtime_ns")
_attributes = operator.attrgetter("st_mode", "st_uid", "st_gid", "st_nlink")
_watched: ContextVar[dict[str, os.stat_result]] = ContextVar("watched")


def require_file(path: str) -> None:
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder, not a file.")
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist. Check the path.")
    opened_files().setdefault(os.fspath(path), os.stat(path))


def opened_files() -> dict[str, os.stat_result]:
    """What this command has read so far, in that order, as each was when it was first opened."""
    return _watched.get({})


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Around a whole command. If it fails after an input has changed, that is the cause."""
    token = _watched.set({})
    try:
        yield
    except Exception:
        check_unchanged()
        raise
    finally:
        _watched.reset(token)


def check_unchanged() -> None:
    for path, before in list(opened_files().items()):
        if stat.S_ISREG(before.st_mode) and not _is_as_before(path, before):
            raise InputError(
                f"{path} was changed, replaced or removed during the run, so the result could mix "
                "two versions of it. Run again, and leave it as it is until the end."
            ) from None


def from_unchanged_files[T](results: Iterable[T]) -> Iterator[T]:
    """Hands on each result once it is sure that no input changed before that was finished."""
    for finished in itertools.batched(results, 1 + len(opened_files()) // _LOOKS_PER_RESULT):
        check_unchanged()
        yield from finished


def _is_as_before(path: str, before: os.stat_result) -> bool:
    try:
        file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # on NFS, a stat may come from a cache
    except FileNotFoundError, NotADirectoryError:
        return False
    now = os.fstat(file)
    os.close(file)
    # No program can set ctime back, as `cp -p` does with mtime. But chmod and ln move it too.
    is_touched = now.st_ctime_ns != before.st_ctime_ns and _attributes(now) == _attributes(before)
    if is_touched or _content(now) != _content(before):
        return False
    opened_files()[path] = now
    return True
