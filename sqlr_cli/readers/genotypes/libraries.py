"""What the readers built on other libraries share."""

import contextlib
import os
import threading
from collections.abc import Iterator

from sqlr_cli.messages.errors import InputError, SqlrError

OPEN_FILES = 8  # that a process keeps, since a Dask worker has several threads


@contextlib.contextmanager
def blaming(path: str) -> Iterator[None]:
    """Report a library's failure as damage to the file. They raise any kind of exception."""
    try:
        yield
    except SqlrError, MemoryError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path} is damaged, cut short or of another format ({reason})."
        ) from error


def identity(path: str) -> tuple[int, ...]:
    """A cache key for an open file: no fork or thread may share it, and it may be replaced."""
    status = os.stat(path)
    return os.getpid(), threading.get_ident(), status.st_size, status.st_mtime_ns
