"""The process around a command: its start, its messages, and how it ends."""

import contextlib
import errno
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import NoReturn

import click

from sqlr_cli.execution import memory
from sqlr_cli.messages.errors import SqlrError
from sqlr_cli.results import files

log = logging.getLogger("sqlr")

_PLACES_WRITTEN = "where the result goes (and in TMPDIR, if that is a pipe or standard output)"


class Stopped(BaseException):
    """A signal arrived. It unwinds the job like an error, so that its files are cleaned up."""


def run(command: Callable[[], object]) -> NoReturn:
    """Exits without unloading the numerical libraries, which takes a tenth of a second."""
    _prepare()
    if sys.platform != "linux" or not memory.limits():
        os._exit(_status_of(command))
    from sqlr_cli.cli.supervision import supervised

    def supervise() -> None:
        try:
            raise SystemExit(supervised(lambda: _status_of(command), _heeded_signals()))
        except SqlrError as error:
            _fail(str(error))

    os._exit(_status_of(supervise))


def _prepare() -> None:
    """Settings that only a process of our own can have."""
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = "1"  # or BLAS starts a thread for every core of the node
    gc.set_threshold(500_000)  # importing numba would set off many useless collections
    sys.setswitchinterval(2e-4)  # or a thread in a Python loop starves those that call NumPy
    for number in _heeded_signals():
        signal.signal(number, _stop)


def _heeded_signals() -> list[signal.Signals]:
    """All that ask us to stop, but for one that is ignored, as under nohup."""
    asking = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    return [number for number in asking if signal.getsignal(number) is not signal.SIG_IGN]


def _stop(number: int, frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_IGN)  # a second one must not break off the clean-up
    if not files.published.is_set():
        raise Stopped(signal.Signals(number))


def _status_of(command: Callable[[], object]) -> int:
    status = 0
    try:
        command()
    except SystemExit as exit:
        status = int(exit.code or 0)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    return status


class _WithoutPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _load_arrow_without_pandas() -> None:
    """Arrow's first array looks for pandas, and importing that takes 0.3 s. No command needs it.

    Arrow remembers the answer, and looks again only when it is asked for a DataFrame.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage())


def say(text: str) -> None:
    """Write to standard error. Control characters from users' files stay text."""
    shown = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    with contextlib.suppress(OSError):
        click.echo(shown, err=True)


@contextlib.contextmanager
def reporting(quiet: bool = False) -> Iterator[None]:
    """Show the log, and turn every expected failure into one line and an exit status."""
    handler, level = _Messages(), log.level
    log.addHandler(handler)
    log.propagate = False  # the bgen library gives the root logger a handler
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        _load_arrow_without_pandas()
        yield
    except Stopped as stopped:
        _fail(
            f"Stopped by {stopped.args[0].name}. The result was not written.", 128 + stopped.args[0]
        )
    except Exception as error:
        if memory.is_lack_of_memory(error):
            _fail(f"Out of memory. {memory.advice()}")
        if not isinstance(error, SqlrError | OSError):
            raise
        _fail(_explain(error) if isinstance(error, OSError) else str(error))
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = True


def _explain(error: OSError) -> str:
    if error.errno == errno.EPIPE:
        return "The program reading the output closed it before the end."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        place = f"for {error.filename}" if error.filename else _PLACES_WRITTEN
        return (
            f"Cannot write: {os.strerror(error.errno)}. Free some space {place}. "
            "The result was not written."
        )
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error}."


def _fail(message: str, status: int = 1) -> NoReturn:
    say(f"Error: {message}")
    raise SystemExit(status)
