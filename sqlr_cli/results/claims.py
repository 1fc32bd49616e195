"""The files that a job will write: checked, and held against other jobs, before the work starts.

In each folder that it writes to, a job locks one hidden folder, which has an empty file for each
name that it claims. So a thousand traits need one open file, and the file system itself says
which names are the same, as `Y` and `y` are on some.
"""

import contextlib
import errno
import hashlib
import os
import shutil
import threading
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from sqlr_cli.execution.locks import take_lock
from sqlr_cli.messages.errors import InputError, SqlrError
from sqlr_cli.readers.opened import opened_files

CLAIM = "claim"  # within a hidden folder: the names, and the files that will take them
_ENDING = ".sqlr"
_LONGEST_STEM = 200  # bytes

# A process's own locks do not keep its threads apart.
_held: set[Path] = set()
_holding = threading.Lock()


def check_file(path: str, option: str) -> None:
    """Refuse a path at which no file can be put."""
    if not path or path.endswith(os.sep) or os.path.isdir(path):
        raise InputError(f"{option} '{path}' names a folder. Give the name of a file.")
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise InputError(f"{option} {path}: the folder {folder} does not exist. Create it first.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"{option} {path}: the folder {folder} cannot be written to.")
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{option}: {path} is a pipe or a device. Choose another name.")
    try:
        os.lstat(path)
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise InputError(f"{option}: the name {path} is too long for a file.") from None


class Claims(contextlib.ExitStack):
    """`spared` are files that must not be overwritten, beyond those that the command reads."""

    def __init__(self, spared: Iterable[str] = ()) -> None:
        super().__init__()
        self._spared = list(spared)
        self._roots: dict[Path, Path] = {}
        self._options: dict[str, str] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._options

    def add(self, paths: Iterable[str], option: str) -> None:
        for path in paths:
            check_file(path, option)
            try:
                (self.root_for(path) / CLAIM / "names" / _real(path).name).touch(exist_ok=False)
            except FileExistsError:
                raise InputError(
                    f"Two of this run's files would both be {path}. Choose another {option}, or "
                    "rename the trait that is in that name."
                ) from None
            self._options[path] = option
        self.spare_inputs()
        # Each job claims before it looks, so of two rivals at least one sees the other.
        for root in self._roots.values():
            _refuse_rivals(root)

    def spare_inputs(self) -> None:
        inputs = set(map(_inode, filter(os.path.exists, [*self._spared, *opened_files()])))
        for path, option in self._options.items():
            if os.path.exists(path) and _inode(path) in inputs:
                raise InputError(f"{option} would overwrite the input {path}. Choose another name.")

    def root_for(self, path: str) -> Path:
        """Our hidden folder beside `path`. It is named after the first file that goes there."""
        target = _real(path)
        if target.parent not in self._roots:
            self._roots[target.parent] = self.enter_context(_locked(_hidden_folder(target), path))
        return self._roots[target.parent]

    def scratch_for(self, path: str) -> Path:
        """A new name on the file system of `path`, since a rename cannot leave it."""
        return self.root_for(path) / CLAIM / uuid.uuid4().hex


def _real(path: str) -> Path:
    return Path(os.path.realpath(path))


def _inode(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _hidden_folder(target: Path) -> Path:
    name = os.fsencode(target.name)
    stem = target.name if len(name) <= _LONGEST_STEM else hashlib.sha256(name).hexdigest()
    return target.with_name(f".{stem}{_ENDING}")


def _busy(path: str | Path) -> SqlrError:
    return SqlrError(f"Another job is writing {path}. Wait for it, or choose another name.")


@contextlib.contextmanager
def _locked(root: Path, path: str) -> Iterator[Path]:
    """The folder is removed at the end, unless the job leaves something of its own in it."""
    with contextlib.ExitStack() as stack:
        with _holding:
            if root in _held:
                raise _busy(path)
            _held.add(root)
            stack.callback(_held.discard, root)
        root.mkdir(exist_ok=True)
        stack.callback(_remove_if_empty, root)
        try:
            lock = stack.enter_context(open(root / "lock", "a"))
        except FileNotFoundError:  # the other job is removing the folder just now
            raise _busy(path) from None
        # A file with no link left was removed by the other job before it let go.
        if not take_lock(lock) or not os.fstat(lock.fileno()).st_nlink:
            raise _busy(path)
        stack.callback((root / "lock").unlink, missing_ok=True)
        stack.callback(shutil.rmtree, root / CLAIM, ignore_errors=True)
        shutil.rmtree(root / CLAIM, ignore_errors=True)  # that of a job that was killed
        (root / CLAIM / "names").mkdir(parents=True)
        yield root


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _refuse_rivals(root: Path) -> None:
    for other in (root.with_name(name) for name in _names(root.parent) if name.endswith(_ENDING)):
        for name in _names(other / CLAIM / "names") if other != root else ():
            if (root / CLAIM / "names" / name).exists() and _is_in_use(other):
                raise _busy(root.with_name(name))


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:  # its job has just ended, or is another user's
        return []


def _is_in_use(root: Path) -> bool:
    with _holding, contextlib.suppress(FileNotFoundError):
        if root in _held:
            return True
        with open(root / "lock") as lock:
            return not take_lock(lock)
    return False
