"""What a process holds, and the limits that `ulimit` puts on it. Sizes are in bytes."""

import contextlib
import errno
import re
import resource
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sqlr_cli.messages.errors import SqlrError

MB = 1 << 20
_LIMITS = {"-v": (resource.RLIMIT_AS, "VmSize"), "-d": (resource.RLIMIT_DATA, "VmData")}
_LEAST_ROOM = 36 * MB  # OpenBLAS maps 32 MB at a time
_SYMPTOMS = re.compile(
    "failed to map segment|cannot map zero-fill|cannot allocate memory|out of memory|bad_alloc"
    "|can't start new thread|failed to launch worker thread",
    re.IGNORECASE,
)


def accounts(name: str, process: int | str = "self") -> dict[str, int]:
    """The numbers of a file in /proc. There are none elsewhere than on Linux."""
    try:
        text = Path(f"/proc/{process}/{name}").read_text(errors="replace")
    except OSError:
        return {}
    found = re.findall(r"^(\w+):\s+(\d+)( kB)?$", text, re.MULTILINE)
    return {key: int(number) * (1024 if unit else 1) for key, number, unit in found}


def family(process: int) -> Iterator[int]:
    """A process and all that descend from it."""
    yield process
    with contextlib.suppress(OSError):
        for child in Path(f"/proc/{process}/task/{process}/children").read_text().split():
            yield from family(int(child))


def largest_resident(who: int) -> int:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def resident_peak() -> int:
    """Linux's own count comes first, since getrusage starts from the size of the parent."""
    return accounts("status").get("VmHWM") or largest_resident(resource.RUSAGE_SELF)


def resident() -> int:
    return accounts("status").get("VmRSS") or resident_peak()


def private_peak() -> int:
    """The most that this worker has held beyond the pages that it shares with its parent."""
    now = resident()
    return resident_peak() - now + accounts("smaps_rollup").get("Private_Dirty", now)


@dataclass(frozen=True)
class Limit:
    flag: str
    size: int
    account: str

    def is_reached(self, process: int | str = "self") -> bool:
        return accounts("status", process).get(self.account, 0) > self.size - _LEAST_ROOM


def limits() -> list[Limit]:
    found = (Limit(flag, resource.getrlimit(k)[0], name) for flag, (k, name) in _LIMITS.items())
    return [limit for limit in found if limit.size != resource.RLIM_INFINITY]


def is_lack_of_memory(error: BaseException) -> bool:
    """Libraries report it as a missing module, a damaged file or an internal error."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    is_foreign = not isinstance(error, SqlrError) and getattr(error, "errno", None) is None
    if is_foreign and limits() and _SYMPTOMS.search(str(error)):
        return True
    if is_foreign and any(limit.is_reached() for limit in limits()):
        return True
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return cause is not None and is_lack_of_memory(cause)


def advice() -> str:
    named = [f"`ulimit {limit.flag}` allows {limit.size // MB:,} MB" for limit in limits()]
    if not named:
        return "Ask for more, or use fewer --threads."
    return f"{' and '.join(named)}, which is too little for this run. Raise that limit."
