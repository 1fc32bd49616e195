import os
import pty
import subprocess
import sys

import pytest

from tests.helpers import SQLR, invoke, run_process


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "sqlr_cli", "scan", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "scipy", "pandas", "numba", "pyarrow"}
    assert "Filters:" in done.stdout


def test_results_go_to_standard_output_and_the_summary_to_standard_error(study):
    done = run_process("scan", *study.arguments())
    assert done.returncode == 0
    assert len(done.stdout.splitlines()) == 41
    for part in ("150 of 150 used", "site, a factor: north", "Lambda", "Top hits     v3 "):
        assert part in done.stderr
    assert "\r" not in done.stderr
    assert run_process("scan", *study.arguments(quiet=True)).stderr == ""


def test_a_terminal_gets_a_progress_bar(study):
    ours, theirs = pty.openpty()
    command = [*SQLR, "scan", *study.arguments(out=study.folder / "out.tsv")]
    subprocess.run(
        command,
        stderr=theirs,
        check=True,
        env={**os.environ, "TQDM_NCOLS": "80", "TQDM_NROWS": "24"},
    )
    assert b"features/s" in os.read(ours, 10_000)


def test_a_pipe_serves_as_a_table(study):
    text = study.traits.to_csv(index=False)
    piped = run_process("scan", *study.arguments(pheno="/dev/stdin"), input=text)
    assert piped.stdout == invoke("scan", *study.arguments(quiet=True)).stdout


def test_a_dry_run_explains_and_writes_nothing(study):
    study.traits.loc[0, "Y"] = None
    arguments = study.arguments(out=study.folder / "out.tsv", dry_run=True, chr="1")
    before = set(study.folder.iterdir())
    shown = invoke("scan", *arguments).output
    for part in ("PLINK .bed", "149 of 150", "1 (Y missing)", "numeric: age", "20 (--chr)", "MB"):
        assert part in shown
    assert set(study.folder.iterdir()) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expr": "a.tsv", "bfile": "b"}, "--bfile cannot be combined with --expr"),
        ({"expr": "a.tsv", "maf": 0.1}, "--maf applies to genotypes"),
        ({"maf": 0.7}, "--maf must be from 0 to 0.5"),
        ({"pfilter": "nan"}, "--pfilter must be"),
        ({"threads": 0}, "--threads must be from 1"),
        ({"region": "1:5"}, "not CHR:START-END"),
        ({"where": "visit"}, "not COLUMN=VALUE"),
        ({"pheno_name": "y"}, "Did you mean 'Y'?"),
        ({"covar_name": "age,weight"}, "no column 'weight'"),
        ({"id_col": "PTID"}, "no column 'PTID'"),
        ({"bfile": "absent"}, "absent.bed does not exist"),
        ({"pheno": ["a", "b"]}, "--pheno is given more than once"),
        ({"chr": "9"}, "no feature to test. Lost: 40 (--chr)"),
        ({"pheno": None}, "Name a trait table with --pheno"),
    ],
)
def test_a_mistake_is_named(study, options, message):
    done = invoke("scan", *study.arguments(**options))
    assert done.exit_code != 0
    assert message in done.output


def test_an_input_is_never_overwritten(study):
    arguments = study.arguments(out=(traits := study.folder / "traits.tsv"))
    before = traits.read_bytes()
    assert "would overwrite the input" in invoke("scan", *arguments).output
    assert traits.read_bytes() == before


def test_a_scan_that_tests_nothing_fails_and_leaves_the_old_result(study):
    out = study.save("out.tsv", "old")
    done = invoke("scan", *study.arguments(bfile=study.bed(counts=study.counts * 0), out=out))
    assert (done.exit_code, out.read_text()) == (1, "old")
    assert "No feature could be tested for Y: 40 (constant)" in done.output
    assert not list(study.folder.glob(".*")) + list(study.folder.glob("*.json"))


@pytest.mark.parametrize(
    ("option", "module", "extra"),
    [("pfile", "pgenlib", "pgen"), ("vcf", "cyvcf2", "vcf"), ("bgen", "bgen", "bgen")],
)
def test_a_missing_extra_gets_its_install_command(study, monkeypatch, option, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    done = invoke("scan", *study.arguments(**{option: study.save("file", "##\n")}))
    assert f'pip install ".[{extra}]"' in done.output


def test_a_command_loads_no_pandas_and_leaves_it_importable(study):
    code = """
import sys
from sqlr_cli.cli import main, process

def command():
    main.sqlr(sys.argv[1:], standalone_mode=False)
    was_loaded = "pandas" in sys.modules
    import pandas, pyarrow
    print(was_loaded, pyarrow.table({"a": [7]}).to_pandas().a[0])

process.run(command)
"""
    arguments = study.arguments(out=study.folder / "out.tsv")
    command = [sys.executable, "-c", code, "scan", *arguments]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "False 7\n"
