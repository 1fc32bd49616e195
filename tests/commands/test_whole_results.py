"""Exit 0 means that every file is whole, of one version of the inputs, and of this job alone."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sqlr_cli
from sqlr_cli.commands import scan
from sqlr_cli.commands.delivery import Stored
from sqlr_cli.execution.workers import Workers
from sqlr_cli.pages.reading import SavedResults
from sqlr_cli.plans.scan_plan import ScanPlan
from sqlr_cli.plans.screen_plan import ScreenPlan
from sqlr_cli.results.files import Workspace
from tests.helpers import flags, invoke, run_process
from validation.dask_cluster import dask_cluster

CHANGED = "was changed, replaced or removed during the run"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def once_before(monkeypatch, owner, name, action):
    real, pending = getattr(owner, name), [action]

    def disturbed(*arguments):
        while pending:
            pending.pop()()
        return real(*arguments)

    monkeypatch.setattr(owner, name, disturbed)


def with_kinship(study):
    factors = study.rng.normal(size=(150, 200))
    np.savetxt(matrix := study.folder / "k.rel", factors @ factors.T / 200, delimiter="\t")
    ids = study.save("k.rel.id", "".join(f"{name}\t{name}\n" for name in study.ids))
    return {"kinship": matrix}, ids, "".join(ids.read_text().splitlines(True)[::-1])


def with_predictions(study):
    def text():
        rows = [f"{c} {' '.join(map(str, study.rng.normal(size=150)))}" for c in (1, 2)]
        return "\n".join([" ".join(["FID_IID", *(f"{i}_{i}" for i in study.ids)]), *rows]) + "\n"

    loco = study.save("y.loco", text())
    return {"loco_predictions": study.save("pred.list", f"Y {loco}\n")}, loco, text()


@pytest.mark.parametrize("inputs", [with_kinship, with_predictions])
def test_a_file_that_no_option_names_tells_shards_apart_and_is_never_overwritten(study, inputs):
    options, unnamed, other = inputs(study)
    options, parts = study.options(**options), [study.folder / f"{i}.shard" for i in (1, 2)]
    assert "overwrite the input" in invoke("scan", *flags(**options, out=unnamed)).output
    for index, part in enumerate(parts, 1):
        sqlr_cli.scan(**options, shard=f"{index}/2", out=part)
    assert invoke("merge", *parts).exit_code == 0
    unnamed.write_text(other)
    sqlr_cli.scan(**options, shard="2/2", out=parts[1])
    assert "not of the same scan" in invoke("merge", *parts).output


def test_shards_may_read_copies_and_piped_tables_but_no_other_pipe(study, tmp_path_factory):
    options, parts = study.options(**with_kinship(study)[0]), [study.folder / n for n in "12"]
    copy = shutil.copytree(study.folder, tmp_path_factory.mktemp("node") / "copy")
    piped = {"pheno": "/dev/stdin", "quiet": True}
    for given, part in zip([options, {k: copy / v.name for k, v in options.items()}], parts):
        arguments = flags(**given | piped, shard=f"{part.name}/2", out=part)
        assert run_process("scan", *arguments, input=options["pheno"].read_text()).stderr == ""
    assert invoke("merge", *parts).exit_code == 0
    arguments = study.arguments(sets="/dev/stdin", resume=True, out=copy / "out")
    assert "is a pipe" in run_process("scan", *arguments, input="a v1\na v2\n").stderr


def altered(path):
    return path.read_bytes()[:-30] + b"\xff" * 30


def by_mv(path):
    (new := path.with_name("new")).write_bytes(altered(path))
    shutil.copystat(path, new)
    new.replace(path)


def in_place_with_the_old_date(path):
    was = path.stat()
    path.write_bytes(altered(path))
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))


def cut_short(path):
    os.truncate(path, 100)


@pytest.mark.parametrize("change", [by_mv, in_place_with_the_old_date, cut_short, os.remove])
@pytest.mark.parametrize(("command", "plan"), [("scan", ScanPlan), ("screen", ScreenPlan)])
def test_an_input_that_changes_stops_the_run(study, monkeypatch, command, plan, change):
    options = study.options(out=study.save("out.tsv", "old"), threads=1)
    once_before(monkeypatch, plan, "__call__", lambda: change(study.folder / "cohort.bed"))
    with pytest.raises(sqlr_cli.InputError, match=f"cohort.bed {CHANGED}"):
        getattr(sqlr_cli, command)(**options)
    assert options["out"].read_text() == "old" and not list(study.folder.glob(".*"))


def test_a_new_link_or_mode_is_no_change(study, monkeypatch):
    options, bed = study.options(), study.folder / "cohort.bed"
    once_before(monkeypatch, Workers, "holding", lambda: os.link(bed, study.folder / "link"))
    once_before(monkeypatch, Stored, "ranking", lambda: bed.chmod(0o400))
    assert len(sqlr_cli.scan(**options)) == 40


@pytest.mark.parametrize("on_dask", [False, True])
def test_resume_keeps_no_block_that_workers_read_from_a_passing_file(study, monkeypatch, on_dask):
    monkeypatch.setattr(scan, "worker_count", lambda *_: 2)
    bed = study.bed(counts=study.rng.binomial(2, 0.3, (600, 150))).with_suffix(".bed")
    options, original = study.options(bfile=bed.with_suffix("")), bed.read_bytes()
    expected = sqlr_cli.scan(**options)

    def check(**more):
        more |= {"resume": True, "out": study.folder / "out.tsv"}
        other = original[:3] + original[41:] + original[3:41]
        once_before(monkeypatch, Workers, "holding", lambda: bed.write_bytes(other))
        with pytest.raises(sqlr_cli.InputError, match=CHANGED):
            sqlr_cli.scan(**options, **more)
        bed.write_bytes(original)
        assert sqlr_cli.scan(**options, **more).equals(expected)

    if not on_dask:
        return check()
    with dask_cluster(study.folder, workers=1) as (address, _):
        check(scheduler=address)


@pytest.mark.parametrize("command", ["merge", "export", "report"])
def test_the_other_commands_stop_too(study, monkeypatch, command):
    if command == "report":
        pytest.importorskip("matplotlib")
    given, out = study.folder / "given", study.folder / "out"
    study.scan(out=given, shard="1/1" if command == "merge" else None)
    owner, name = (Stored, "ranking") if command == "merge" else (SavedResults, "chunks")
    once_before(monkeypatch, owner, name, lambda: os.replace(shutil.copy(given, out), given))
    done = invoke(command, given, "--out", out, *["--format", "ldsc"] * (command == "export"))
    assert (done.exit_code, CHANGED in done.output, out.exists()) == (1, True, False)


def with_traits(study, *names, **more):
    for name in names:
        study.traits[name] = study.rng.normal(size=150)
    return study.arguments(pheno_name=",".join(["Y", *names]), **more)


@pytest.mark.parametrize("dry_run", [None, True])
@pytest.mark.parametrize(
    ("command", "trait", "targets", "message"),
    [
        ("scan", "Y.json", {"out": "{trait}"}, "would both be"),
        ("scan", "z" * 300, {"out": "{trait}"}, "too long"),
        ("scan", "é" * 126, {"out": "{trait}"}, "too long"),  # only the record's name is
        ("scan", "traits.tsv", {"out": "{trait}"}, "overwrite the input"),
        ("scan", "link", {"out": "{trait}"}, "would both be"),
        ("screen", "Y2", {"out": "{trait}", "marginal": "{trait}2"}, "would both be"),
        ("screen", "z" * 250, {"out": "{trait}", "marginal": "{trait}.first"}, "too long"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_every_target_is_checked_before_the_work(study, monkeypatch, command, trait, targets, message, dry_run):  # fmt: skip
    monkeypatch.delattr(Workers, "holding")
    (study.folder / "link").symlink_to(study.save("Y", "old"))
    targets = {option: study.folder / name for option, name in targets.items()}
    arguments, before = (
        with_traits(study, trait, **targets, dry_run=dry_run),
        contents(study.folder),
    )
    done = invoke(command, *arguments)
    assert (done.exit_code, message in done.output) == (1, True)
    assert contents(study.folder) == before


def test_long_names_and_many_traits_need_few_open_files(study):
    names = ["é" * 120 + str(i) for i in range(40)]
    with_traits(study, *names)
    arguments = study.arguments(pheno_name=",".join(names), out=study.folder / "{trait}")
    command = ["sh", "-c", 'ulimit -n 40; exec "$@"', "sh", sys.executable, "-m", "sqlr_cli"]
    subprocess.run([*command, "scan", *arguments, "--quiet"], check=True)
    assert all((study.folder / f"{name}.json").exists() for name in names)


def in_a_thread(*arguments):
    options = {a[2:].replace("-", "_"): b for a, b in zip(arguments[1::2], arguments[2::2])}
    with ThreadPoolExecutor() as pool:
        return str(pool.submit(sqlr_cli.scan, **options).exception())


@pytest.mark.parametrize("run", [in_a_thread, lambda *arguments: run_process(*arguments).stderr])
def test_every_target_is_held_against_other_jobs(study, monkeypatch, run):
    arguments, said = with_traits(study, "Z", out=study.folder / "{trait}"), {}
    names = ("Z", "Y.json", "W", "Y")
    rivals = {name: study.arguments(pheno_name="Y", out=study.folder / name) for name in names}

    def try_rivals():
        said.update({name: run("scan", *rival) for name, rival in rivals.items()})

    once_before(monkeypatch, Workers, "holding", try_rivals)
    assert invoke("scan", *arguments).exit_code == 0
    assert [name for name, text in said.items() if "Another job" in text] == ["Z", "Y.json", "Y"]
    assert (study.folder / "W").exists() and not list(study.folder.glob(".*"))


def test_a_file_that_cannot_be_put_in_place_brings_the_others_back(study, monkeypatch):
    arguments = with_traits(study, "X", "Z", out=study.folder / "{trait}", threads=1)
    study.save("Z", "old")
    before = contents(study.folder) | {study.folder / "Y": False}
    once_before(monkeypatch, Workspace, "publish", (study.folder / "Y").mkdir)
    done = invoke("scan", *arguments)
    assert (done.exit_code, f"{study.folder / 'Y'}: Is a directory" in done.output) == (1, True)
    assert contents(study.folder) == before


def test_a_page_and_a_figure_cannot_share_a_name(study):
    pytest.importorskip("matplotlib")
    study.scan(out=(results := study.folder / "results.tsv"))
    done = invoke("report", results, "--out", study.folder / "qq.svg", "--figures", study.folder)
    assert "would both be" in done.output and not list(study.folder.glob("*.png"))


def test_the_advice_for_an_oversized_set_helps(study, monkeypatch):
    monkeypatch.setattr("sqlr_cli.association.set_test.MAX_SET_SIZE", 30)
    sets = study.save("sets.txt", "".join(f"all v{i}\n" for i in range(40)))
    with pytest.raises(sqlr_cli.InputError, match="with --extract"):
        study.scan(sets=sets)
    assert study.scan(sets=sets, extract=[f"v{i}" for i in range(30)]).SIZE[0] == 30
