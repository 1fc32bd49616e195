"""The examples in the docs run as they stand, and every option is described."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sqlr_cli.cli.main import sqlr
from tests.helpers import EXAMPLE, ROOT
from validation.findings import program

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WALK_THROUGHS = ROOT / "docs/walk-throughs.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def run(tmp_path):
    (tmp_path / "example_data").symlink_to(EXAMPLE)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(*command, **variables):
        env = {**os.environ, "PATH": path, **variables}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "example_data" in "".join(blocks(p, "sh"))], ids=lambda p: p.name
)
def test_shell_examples(page, run, tmp_path):
    script = "".join(
        block for block in blocks(page, "sh") if "example_data" in block or "sqlr report" in block
    )
    if "sqlr report" in script:
        pytest.importorskip("matplotlib")
    run("bash", "-ec", script)
    assert all((tmp_path / name).stat().st_size for name in re.findall(r"--out (\S+)", script))


@pytest.mark.parametrize("job", range(len(blocks(WALK_THROUGHS, "sh"))))
def test_walk_throughs_find_what_they_promise(job, run, tmp_path):
    pytest.importorskip("matplotlib")
    script, shown = (blocks(WALK_THROUGHS, language)[job] for language in ("sh", "text"))
    assert run("bash", "-ec", script).split() == shown.split()
    assert all((tmp_path / name).stat().st_size for name in re.findall(r"--out (\S+)", script))


def test_the_python_example(run):
    (code,) = blocks(ROOT / "docs/python.md", "python")
    assert "snp334" in run(sys.executable, "-c", code)


def test_the_makefile_and_the_array_give_one_result(run, tmp_path):
    page = ROOT / "docs/clusters.md"
    (tmp_path / "Makefile").write_text(*blocks(page, "make"))
    run(program("make"))
    (tmp_path / "Y.tsv").rename(tmp_path / "by-make.tsv")
    scan, merge = blocks(page, "bash")
    for task in "1234":
        run("bash", "-c", scan, SLURM_ARRAY_TASK_ID=task, SLURM_ARRAY_TASK_COUNT="4")
    run("bash", "-c", merge)
    assert (tmp_path / "Y.tsv").read_bytes() == (tmp_path / "by-make.tsv").read_bytes()


def test_every_option_is_in_the_docs_and_every_link_leads_somewhere():
    text = "".join(page.read_text() for page in PAGES)
    commands = [command for name, command in sqlr.commands.items() if name != "simulate"]
    options = {name for c in commands for p in c.params for name in p.opts if name.startswith("--")}
    assert {name for name in options if not re.search(rf"{name}\b", text)} == set()
    links = [(p.parent / x) for p in PAGES for x in re.findall(r"\]\(([^)#:]+)[)#]", p.read_text())]
    assert [link for link in links if not link.exists()] == []
