"""Shards, restarts, Dask, and the faults that end cluster jobs."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import sqlr_cli
from sqlr_cli.plans.scan_plan import ScanPlan
from tests.helpers import EXAMPLE, ROOT, SQLR, flags, invoke, run_process
from validation.dask_cluster import dask_cluster

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
STORED = ROOT / "tests" / "stored"
OF_ONE_RUN = ("arguments", "started", "seconds", "peak_memory_mb", "shards")


@pytest.fixture
def options(study):
    """A scan of several blocks, with ties, untested rows, a filter and a second model."""
    counts = study.rng.binomial(2, study.rng.uniform(0, 0.5, (400, 1)), (400, 150))
    chromosomes, sex = [1] * 900 + ["X"] * 300, [1, 2] * 75
    bed = study.bed(counts=[*counts] * 3, chromosomes=chromosomes, sex=sex)
    return study.options(bfile=bed, exclude=study.save("not.txt", "v1\n"), maf=0.002, quiet=True)


def make_shards(options, folder, count, **more):
    paths = [folder / f"{index}-of-{count}.shard" for index in range(1, count + 1)]
    for index, path in enumerate(paths, 1):
        assert (
            invoke("scan", *flags(**options, **more, shard=f"{index}/{count}", out=path)).exit_code
            == 0
        )
    return paths


def lasting_record(out):
    record = json.loads(Path(f"{out}.json").read_text())
    return {name: value for name, value in record.items() if name not in OF_ONE_RUN}


@pytest.mark.parametrize(
    ("count", "name", "more"), [(3, "out.tsv", {}), (9, "out.tsv.gz", {"pfilter": 0.5})]
)
def test_merged_shards_are_the_single_run(options, tmp_path, count, name, more):
    sqlr_cli.scan(**options, **more, out=(single := tmp_path / f"single-{name}"))
    shards = make_shards(options, tmp_path, count, **more)
    assert invoke("merge", *shards[::-1], "--out", merged := tmp_path / name).exit_code == 0
    assert merged.read_bytes() == single.read_bytes()
    assert lasting_record(merged) == lasting_record(single)
    assert not any(b"p001" in shard.read_bytes() for shard in shards)


def test_merge_names_a_bad_shard(study, options, tmp_path):
    first, second, third = make_shards(options, tmp_path, 3)

    def refusal(*shards):
        done = invoke("merge", *shards, "--out", tmp_path / "out.tsv")
        assert done.exit_code == 1
        assert not (tmp_path / "out.tsv").exists()
        return done.output

    assert "Missing shard: 2/3" in refusal(first, third)
    assert "2/3 is given twice" in refusal(first, second, second, third)
    content = second.read_bytes()
    flipped = content[:5000] + bytes([content[5000] ^ 1]) + content[5001:]
    for bad in (content[:-1], flipped, b"", b"RANK\tP\n"):
        assert "bad.shard is damaged" in refusal(first, study.save("bad.shard", bad), third)
    for changed in ({"seed": 2}, {"pheno": study.traits.assign(Y=study.traits.Y[::-1].values)}):
        sqlr_cli.scan(**options | changed, shard="1/3", out=tmp_path / "foreign.shard")
        assert "foreign.shard is not of the same scan" in refusal(
            tmp_path / "foreign.shard", second, third
        )


@pytest.mark.parametrize("name", ["format1", "format2", "format2-traits"])
def test_stored_shards_merge_into_the_table_that_their_release_made(tmp_path, name):
    shards = STORED.glob(f"{name}-?.shard")
    assert invoke("merge", *shards, "--out", tmp_path / "out.tsv").exit_code == 0
    assert (tmp_path / "out.tsv").read_bytes() == (STORED / f"{name}.tsv").read_bytes()


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_stored_results_and_records_still_open(tmp_path, name):
    done = invoke("export", STORED / f"{name}.tsv", "--format", "ldsc", "--out", tmp_path / "ldsc")
    assert done.exit_code == 0
    assert "snp334\tA\tG\t500\t" in (tmp_path / "ldsc").read_text()


@pytest.fixture
def tested_blocks(monkeypatch):
    """Records the blocks that are tested, and fails once, at the fourth."""
    numbers, real = [], ScanPlan.__call__

    def failing_once(plan, task):
        numbers.append(task[0])
        if len(numbers) == 4:
            raise MemoryError
        return real(plan, task)

    monkeypatch.setattr(ScanPlan, "__call__", failing_once)
    return numbers


@pytest.mark.parametrize(
    ("change", "redone"),
    [("nothing", [3, 4]), ("a run", [1, 3, 4]), ("an option", [0, 1, 2, 3, 4]), ("the calls", [0, 1, 2, 3, 4])],
)  # fmt: skip
def test_resume_redoes_only_what_it_must(options, tmp_path, tested_blocks, change, redone):
    options |= {"out": tmp_path / "out.tsv", "resume": True, "threads": 1}
    assert invoke("scan", *flags(**options)).exit_code == 1
    if change == "a run":
        next(tmp_path.glob(".out.tsv.sqlr/*/table0-block1-0.run")).write_bytes(b"cut")
    if change == "the calls":
        (tmp_path / "cohort.bed").write_bytes((tmp_path / "cohort.bed").read_bytes()[:-1] + b"\0")
    options |= {"seed": 2} if change == "an option" else {}
    assert invoke("scan", *flags(**options)).exit_code == 0
    assert tested_blocks[4:] == redone
    assert not list(tmp_path.glob(".*"))
    sqlr_cli.scan(**options | {"resume": False, "out": tmp_path / "fresh.tsv"})
    assert (tmp_path / "out.tsv").read_bytes() == (tmp_path / "fresh.tsv").read_bytes()
    assert lasting_record(tmp_path / "out.tsv") == lasting_record(tmp_path / "fresh.tsv")


@pytest.fixture(scope="module")
def long_scan(tmp_path_factory):
    """The arguments of a scan that lasts long enough to be disturbed, and its result."""
    folder = tmp_path_factory.mktemp("long")
    sizes = {"samples": 3000, "features": 26_000, "covariates": 60, "missing": 0.03}
    invoke("simulate", *flags(design="genotypes", **sizes, out=folder))
    given = {
        "bfile": folder / "cohort",
        "pheno": folder / "traits.tsv",
        "covar": folder / "covariates.tsv",
    }
    arguments = ["scan", *flags(**given, threads=2, quiet=True)]
    return arguments, run_process(*arguments).stdout


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def living_members(group):
    members = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, own_group = path.read_text().rpartition(")")[2].split()[:3]
            members += [int(path.parent.name)] * (int(own_group) == group and state != "Z")
    return members


@contextlib.contextmanager
def midway(arguments, out):
    """A scan in a process group of its own, once it has finished a block."""
    command = [*SQLR, *map(str, arguments), "--out", str(out)]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:  # fmt: skip
        try:
            finished = "block*.json" if "--resume" in command else "*.run"
            wait_until(lambda: any(out.parent.glob(f".*.sqlr/*/{finished}")))
            yield process
        finally:
            process.kill()


FAULTS = {
    "SIGTERM": (lambda pid: os.kill(pid, signal.SIGTERM), 143, "Stopped by SIGTERM"),
    "SIGTERM to all": (lambda pid: os.killpg(pid, signal.SIGTERM), 143, "Stopped by SIGTERM"),
    "Ctrl-C": (lambda pid: os.killpg(pid, signal.SIGINT), 130, "Stopped by SIGINT"),
    "a killed worker": (lambda pid: os.kill(min({*living_members(pid)} - {pid}), 9), 1, "A worker was killed"),
}  # fmt: skip


@on_linux
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_with_one_line_and_leaves_nothing(long_scan, tmp_path, fault):
    strike, status, message = FAULTS[fault]
    (out := tmp_path / "out.tsv").write_text("old")
    with midway(long_scan[0], out) as process:
        strike(process.pid)
        (line,) = process.communicate(timeout=20)[1].splitlines()
    assert (process.returncode, message in line) == (status, True)
    assert living_members(process.pid) == []
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "old")


@on_linux
def test_a_job_that_was_killed_outright_resumes_to_the_same_bytes(long_scan, tmp_path):
    arguments, out = (
        [a for a in long_scan[0] if a != "--quiet"] + ["--resume"],
        tmp_path / "out.tsv",
    )
    with midway(arguments, out) as process:
        process.kill()
    wait_until(lambda: not living_members(process.pid))
    assert not out.exists()
    assert "Resuming: " in run_process(*arguments, "--out", out).stderr
    assert out.read_text() == long_scan[1]


def test_a_second_job_for_the_same_out_is_refused(long_scan, tmp_path):
    with midway(long_scan[0], out := tmp_path / "out.tsv") as process:
        process.send_signal(signal.SIGSTOP)
        second = run_process(*long_scan[0], "--out", out)
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 0
    assert (second.returncode, "Another job is writing" in second.stderr) == (1, True)
    assert out.read_text() == long_scan[1]


def test_a_closed_pipe(options, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen([*SQLR, "scan", *flags(**options)], env=env, **pipes) as process:
        process.stdout.close()
        (line,) = process.stderr.read().splitlines()
    assert (process.returncode, "closed it before the end" in line) == (1, True)
    assert not list(scratch.iterdir())


def test_a_full_device(options):
    if not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    done = run_process("scan", *flags(**options, out="/dev/full"))
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "No space left" in done.stderr


def test_twenty_jobs_on_a_cold_cache_with_no_home_and_a_read_only_install(options, tmp_path):
    install = shutil.copytree(Path(sqlr_cli.__file__).parent, tmp_path / "install" / "sqlr_cli")
    before = set(install.rglob("*"))
    (scratch := tmp_path / "scratch").mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": "/dev/null", "TMPDIR": str(scratch)}
    env |= {"PYTHONDONTWRITEBYTECODE": "1"}
    command = [*SQLR, "scan", *flags(**options)]
    outs = [tmp_path / f"{job}.tsv" for job in range(20)]
    jobs = [subprocess.Popen([*command, "--out", out], env=env, cwd=install.parent) for out in outs]
    assert [job.wait(300) for job in jobs] == [0] * 20
    assert len({out.read_bytes() for out in outs}) == 1
    assert set(install.rglob("*")) == before
    assert any(scratch.glob("sqlr-*/*/*.nbi"))


def test_dask_survives_the_loss_of_a_worker(long_scan, tmp_path):
    with dask_cluster(tmp_path) as (address, workers):
        with midway(
            [*long_scan[0], "--scheduler", address], out := tmp_path / "out.tsv"
        ) as process:
            workers[0].kill()
            assert process.communicate(timeout=120)[1] == ""
    assert process.returncode == 0
    assert out.read_text() == long_scan[1]


def test_qtls_on_dask_and_in_a_pool_are_those_of_one_process(tmp_path):
    given = ["qtl", "--bfile", EXAMPLE / "cohort", "--expr", EXAMPLE / "qtl.bed", "--draws", 1000]
    invoke(*given, "--threads", 1, "--out", tmp_path / "one.tsv")
    invoke(*given, "--threads", 2, "--out", tmp_path / "two.tsv")
    with dask_cluster(tmp_path, workers=1) as (address, _):
        invoke(*given, "--scheduler", address, "--out", tmp_path / "dask.tsv")
    assert len({(tmp_path / f"{name}.tsv").read_text() for name in ("one", "two", "dask")}) == 1


def test_a_lost_dask_scheduler_is_one_line(long_scan, tmp_path):
    with dask_cluster(tmp_path, workers=1) as (address, processes):
        with midway(
            [*long_scan[0], "--scheduler", address], out := tmp_path / "out.tsv"
        ) as process:
            processes[-1].kill()
            (line,) = process.communicate(timeout=90)[1].splitlines()
    assert (process.returncode, "scheduler was lost" in line, out.exists()) == (1, True, False)
