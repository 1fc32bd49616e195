"""A command under `ulimit -v` or `-d` runs in a child, so that someone is left to say why it ended.

When such a limit refuses them memory, LLVM and Arrow abort, and OpenBLAS exits or tries for ever,
deaf to signals. No Python code in the same process can step in.
"""

import contextlib
import ctypes
import mmap
import os
import select
import signal
import sys
from collections.abc import Callable, Iterable
from typing import NoReturn

from sqlr_cli.execution import memory
from sqlr_cli.execution.allocator import reserve_little
from sqlr_cli.messages.errors import SqlrError

_PR_SET_PDEATHSIG = 1
_LOOK_SECONDS = 0.25
_LOOKS_AT_THE_LIMIT = 8  # in a row; a child that can fail by itself has then cleaned up
_PENDING, _SUCCEEDED, _FAILED = range(3)


def supervised(command: Callable[[], int], signals: Iterable[int]) -> int:
    """The command's exit status. `signals` are passed on to it."""
    outcome, (noise, into_noise) = mmap.mmap(-1, 1), os.pipe()
    if not (child := os.fork()):
        _be_the_child(command, into_noise, outcome)
    os.close(into_noise)
    for number in signals:
        signal.signal(number, lambda number, _: _send(child, number))
    said, is_stuck = _watch(child, noise)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if outcome[0] == _PENDING:
        cause = (
            "Out of memory." if is_stuck else "The run was cut off, probably for lack of memory."
        )
        raise SqlrError(f"{cause} {memory.advice()}")
    if outcome[0] == _SUCCEEDED:
        sys.stderr.buffer.write(said)
    return status


def _be_the_child(command: Callable[[], int], into_noise: int, outcome: mmap.mmap) -> NoReturn:
    """Our messages go out at once. What libraries and workers write waits for a success."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    reserve_little()
    sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
    os.register_at_fork(after_in_child=lambda: setattr(sys, "stderr", sys.__stderr__))
    os.dup2(into_noise, 2)
    try:
        status = command()
    except BaseException as error:
        if memory.is_lack_of_memory(error):
            os._exit(1)
        sys.excepthook(*sys.exc_info())
        status = 1
    outcome[0] = _FAILED if status else _SUCCEEDED
    os._exit(status)


def _send(child: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(child, number)


def _watch(child: int, noise: int) -> tuple[bytes, bool]:
    """What the child and its workers wrote until they ended, and whether we had to end them."""
    said, looks = b"", 0
    while looks < _LOOKS_AT_THE_LIMIT:
        if select.select([noise], [], [], _LOOK_SECONDS)[0]:
            if not (more := os.read(noise, 1 << 16)):
                return said, False
            said += more
        reached = (x.is_reached(pid) for pid in memory.family(child) for x in memory.limits())
        looks = looks + 1 if any(reached) else 0
    for process in list(memory.family(child)):
        _send(process, signal.SIGKILL)
    return said, True
