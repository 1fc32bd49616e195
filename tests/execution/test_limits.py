"""A node's limits on memory and on space end in a working run, or in one true line."""

import errno
import os
import resource
import signal
import subprocess
import sys

import pytest

from sqlr_cli.commands import scan
from sqlr_cli.execution import memory
from sqlr_cli.messages.errors import InputError
from tests.helpers import SQLR, invoke, run_process

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limits")


def limited(megabytes, kind=resource.RLIMIT_AS):
    return lambda: resource.setrlimit(kind, (megabytes << 20, megabytes << 20))


@on_linux
@pytest.mark.parametrize(
    ("flag", "megabytes"), [*(("-v", size) for size in (150, 300, 440, 488, 520, 550)), ("-d", 130)]
)
def test_a_tight_limit_gives_the_result_or_one_line(study, flag, megabytes):
    arguments = study.arguments(quiet=True)
    expected = invoke("scan", *arguments).stdout
    kind = resource.RLIMIT_AS if flag == "-v" else resource.RLIMIT_DATA
    done = run_process("scan", *arguments, preexec_fn=limited(megabytes, kind))
    if done.returncode:
        (line,) = done.stderr.splitlines()
        assert (done.returncode, f"`ulimit {flag}` allows {megabytes} MB" in line) == (1, True)
    else:
        assert (done.stdout, done.stderr) == (expected, "")


@on_linux
def test_an_ample_limit_changes_neither_a_result_nor_a_message(study):
    arguments = study.arguments()
    free, held = (run_process("scan", *arguments, preexec_fn=x) for x in (None, limited(1000)))
    assert (held.returncode, held.stdout, held.stderr) == (0, free.stdout, free.stderr)
    done = run_process("scan", *arguments, "--chr", 9, preexec_fn=limited(1000))
    assert (done.returncode, "no feature to test" in done.stderr) == (1, True)


@on_linux
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_reaches_a_command_under_a_limit(study, number):
    os.mkfifo(pipe := study.folder / "pipe")
    command = [*SQLR, "scan", *study.arguments(pheno=pipe, quiet=True)]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=limited(1000))
    with open(pipe, "w"):  # returns once the command waits for its table
        process.send_signal(number)
        said = process.communicate(timeout=60)[1]  # ends when no process is left to write
    expected = (143, True) if number == signal.SIGTERM else (-9, False)
    assert (process.returncode, "Stopped by SIGTERM" in said) == expected


@pytest.mark.parametrize(
    "cause", [ImportError("x.so: failed to map segment"), OSError(errno.ENOMEM, "fork")]
)
def test_no_file_or_library_is_blamed_for_a_lack_of_memory(study, monkeypatch, cause):
    def fail(_):
        raise InputError("The file is damaged.") from cause

    monkeypatch.setattr(scan, "run_scan", fail)
    monkeypatch.setattr(memory, "limits", lambda: [memory.Limit("-v", 1 << 50, "VmSize")])
    assert invoke("scan", *study.arguments()).output.startswith("Error: Out of memory.")


# Compiles one kernel, in a process in which the writes that match a pattern find no space.
ON_A_FULL_DISK = """
import errno, logging, os, re, sys

def refuse(event, arguments):
    writes = event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and re.search(sys.argv[1], str(arguments[0])):
        raise OSError(errno.ENOSPC, "No space left on device")

sys.addaudithook(refuse)
logging.basicConfig(level=logging.INFO)
import numpy as np
from kernel import fill

fill(values := np.zeros(1))
print(values[0])
"""
KERNEL = """
from sqlr_cli.kernels.jit import kernel, writes

@kernel(writes("float64"))
def fill(values):
    values[0] = 7
"""


@pytest.fixture
def compiles(tmp_path):
    """Runs the kernel, and tells whether it had to be compiled."""
    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "scratch").mkdir()
    folders = {"XDG_CACHE_HOME": tmp_path / "house", "TMPDIR": tmp_path / "scratch"}
    env = os.environ | folders | {"NUMBA_CACHE_DIR": ""}
    env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])

    def run(full="^$"):
        command = [sys.executable, "-c", ON_A_FULL_DISK, full]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.stdout == "7.0\n", done.stderr
        return "Compiling" in done.stderr

    return run


@pytest.mark.parametrize("full", ["/house", r"/house/.*\.nbc"])
def test_a_full_home_folder_costs_one_compilation(compiles, full):
    assert [compiles(full), compiles(full)] == [True, False]


def test_with_no_room_for_any_cache_a_kernel_still_runs(compiles):
    assert compiles(r"/sqlr-\d")


def test_a_cache_that_was_cut_short_is_passed_over(compiles, tmp_path):
    compiles()
    (stored,) = tmp_path.glob("house/*/*/*.nbc")
    stored.write_bytes(b"")
    assert [compiles(), compiles()] == [True, False]
