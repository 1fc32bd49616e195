"""The process around a command: its start, its messages, and how it ends."""

import contextlib
import errno
import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator
from types import FrameType
from typing import NoReturn

import click

from sqlr_cli.errors import SqlrError
from sqlr_cli.results import files

log = logging.getLogger("sqlr")


class Stopped(BaseException):
    """A signal arrived. It unwinds the job like an error, so that its files are cleaned up."""


class _WithoutPandas:
    """Arrow imports pandas if it can, which takes 0.3 s. No command needs it."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def prepare() -> None:
    """Settings that only a process of our own can have."""
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = "1"  # or BLAS starts a thread for every core of the node
    sys.meta_path.insert(0, _WithoutPandas())  # type: ignore[arg-type]
    gc.set_threshold(500_000)  # importing numba would set off many useless collections
    sys.setswitchinterval(2e-4)  # or a thread in a Python loop starves those that call NumPy
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)


def _stop(number: int, frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_IGN)  # a second one must not break off the clean-up
    if not files.published.is_set():
        raise Stopped(signal.Signals(number))


def leave(status: int) -> NoReturn:
    """Exit without unloading the numerical libraries, which takes a tenth of a second."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)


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
        yield
    except Stopped as stopped:
        _fail(
            f"Stopped by {stopped.args[0].name}. The result was not written.", 128 + stopped.args[0]
        )
    except SqlrError as error:
        _fail(str(error))
    except MemoryError:
        _fail("Out of memory. Ask for more, or use fewer --threads.")
    except OSError as error:
        _fail(_explain(error))
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = True


def _explain(error: OSError) -> str:
    if error.errno == errno.EPIPE:
        return "The program reading the output closed it before the end."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"Cannot write: {os.strerror(error.errno)}. Free some space beside --out "
            "(or in TMPDIR, without --out). The result was not written."
        )
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error}."


def _fail(message: str, status: int = 1) -> NoReturn:
    say(f"Error: {message}")
    raise SystemExit(status)
