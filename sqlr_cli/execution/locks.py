"""File locks that hold across a cluster's nodes.

They are POSIX locks, not those of `flock` and the filelock library: GPFS keeps an flock to one
node, and forked workers would hold it on after their job was killed.
"""

import errno
import fcntl
from typing import IO, Any


def take_lock(file: IO[Any], wait: bool = False) -> bool:
    """False if another process has it. A file that is open only for reading gets a shared lock.

    The lock ends when this process closes any handle of the file.
    """
    kind = fcntl.LOCK_EX if file.writable() else fcntl.LOCK_SH
    try:
        fcntl.lockf(file, kind if wait else kind | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.EACCES, errno.EAGAIN)  # the others: no locks on this disk
    return True
