import base64
import functools
import gzip
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import sqlr_cli
from benchmarks.reports import enlarge
from sqlr_cli.pages import points
from sqlr_cli.pages.hits import Hit
from sqlr_cli.pages.reading import SavedResults, SavedTable
from sqlr_cli.pages.words import caution, verdict
from sqlr_cli.results.record import as_plain
from tests.helpers import EXAMPLE, flags, invoke, read_results, run_process
from validation.findings import Skipped, program

TABLES = flags(pheno=EXAMPLE / "traits.tsv", covar=EXAMPLE / "covariates.tsv")
GENOTYPES = ["--bfile", EXAMPLE / "cohort", *TABLES]
GENES = ["--expr", EXAMPLE / "expression.tsv", *TABLES]


class Page(HTMLParser):
    """The page's text, its tags, the addresses that it names, and the text of each figure."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.addresses, self.figures = "", set(), [], {}
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.tags.add(tag)
        self.addresses += [given[key] for key in ("src", "srcset", "href") if key in given]
        if tag == "img":
            self.figures[given["alt"]] = svg_text(base64.b64decode(given["src"].split(",")[1]))

    def handle_data(self, data):
        self.text += data


def svg_text(svg):
    return "\n".join(
        "".join(t.itertext()) for t in ElementTree.fromstring(svg).findall(".//{*}text")
    )


def need_matplotlib():
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise Skipped("matplotlib is not installed") from None


def ran(folder, *arguments, command="scan", name="results.tsv"):
    result = invoke(command, *arguments, "--out", folder / name)
    assert result.exit_code == 0, result.output
    return folder / name


def report(results, *options):
    need_matplotlib()
    return Page(ran(results.parent, results, *options, command="report", name="page.html"))


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return ran(tmp_path_factory.mktemp("example"), *GENOTYPES)


@pytest.fixture
def example(scan, tmp_path):
    shutil.copy(f"{scan}.json", tmp_path)
    return Path(shutil.copy(scan, tmp_path))


def test_a_scan_of_genotypes_shows_calibration_and_the_planted_shapes(example, tmp_path):
    need_matplotlib()
    out, folder = tmp_path / "page.html", tmp_path / "new" / "figures"
    done = run_process("report", example, "--out", out, "--figures", folder, "--quiet")
    assert (done.returncode, done.stderr) == (0, "")
    page, record = Page(out), as_plain(SavedResults(SavedTable(str(example))).record)
    assert list(page.figures) == [
        "Manhattan plot: Y", "Bends: Y", "QQ plot", "SQLR against the F-test",
        "QQ plot of the bends", "snp334: additive", "snp1667: overdominant", "snp1001: recessive (A)",
    ]  # fmt: skip
    lambdas = {test: f"{value:.3f}" for test, value in record["lambda"].items()}
    assert all(value in page.text for value in lambdas.values())
    assert all(lambdas[test] in page.figures["QQ plot"] for test in ("sqlr", "linear"))
    assert f"SQLR only ({record['significant']['sqlr_only']})" in page.figures["Manhattan plot: Y"]
    assert f"A/A\nn = {read_results(example)['N_HOM'][0]}" in page.figures["snp334: additive"]
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    stems = ["manhattan", "qq", "comparison", "hit-1-snp334", "hit-2-snp1667", "hit-3-snp1001"]
    stems += ["manhattan-nonlinear", "qq-nonlinear"]
    assert set(os.listdir(folder)) == {f"{s}.{end}" for s in stems for end in ("png", "svg")}
    assert (folder / "qq.png").read_bytes().startswith(b"\x89PNG")


def test_a_scan_of_genes_has_a_volcano_and_names_the_curves(tmp_path):
    figures = set(report(ran(tmp_path, *GENES)).figures)
    assert {"Volcano plot: Y", "gene51: U-shaped", "gene84: wavy"} < figures
    assert figures & {"gene17: rising", "gene17: falling"}


def test_a_scan_of_sets(study):
    sets = study.save("sets.txt", "".join(f"set{i // 4} v{i}\n" for i in range(40)))
    page = report(ran(study.folder, *study.arguments(sets=sets)))
    assert list(page.figures) == [
        "Top sets: Y",
        "QQ plot",
        "SQLR against the F-test",
        "QQ plot of the bends",
    ]
    assert "set0" in page.figures["Top sets: Y"] and "of 10 sets" in page.text


@pytest.mark.parametrize("inputs, best", [(GENOTYPES, "snp334"), (GENES, "gene17")])
def test_a_screen_shows_its_steps_and_the_shapes_of_the_selected(tmp_path, inputs, best):
    results = ran(tmp_path, *inputs, command="screen")
    steps, *shapes = report(results).figures.items()
    assert f"1. {best}" in steps[1] and shapes[0][0].startswith(f"{best}: ")
    assert len(shapes) == sum(read_results(results)["SELECTED"] == "yes")


def test_a_screen_that_selects_nothing(study):
    study.traits["Y"] = study.rng.normal(size=150)
    page = report(ran(study.folder, *study.arguments(), command="screen"))
    assert "selected 0 feature" in page.text and list(page.figures) == ["Forward screen: Y"]


def test_a_case_control_trait_is_drawn_as_a_share_of_cases(study):
    study.traits["Y"] = (study.traits["Y"].rank() > 90).astype(int)
    figures = report(ran(study.folder, *study.arguments())).figures
    assert "Share of cases" in list(figures.values())[-1]


def test_names_stay_text_in_the_page_and_the_figures(study):
    gene, trait = "<b>$x^$&\"'../漢", "$a_$<script>&amp;"
    study.genes = study.genes.rename(index={"g2": gene, "g3": "NA", "g4": "bell\a"})
    study.traits = study.traits.rename(columns={"Y": trait})
    folder = study.folder / "figures"
    page = report(ran(study.folder, *study.arguments(expr=study.matrix())), "--figures", folder)
    assert gene in page.text and trait in page.text and not page.tags & {"b", "script"}
    (saved,) = folder.glob("hit-1-*.svg")
    for text in (page.figures[f"{gene}: U-shaped"], svg_text(saved.read_bytes())):
        assert gene in text and trait in text
    assert not any(sample in page.text for sample in study.ids)


def test_a_bend_made_by_three_people_is_called_so(study):
    study.counts[3] = np.r_[2, 2, 2, np.arange(147) % 2]
    study.traits.loc[:2, "Y"] += 30
    page = report(ran(study.folder, *study.arguments(raw_residuals=True)))
    assert "A/A\nn = 3\n(not drawn)" in page.figures["v3: too few to tell"]
    assert "Few samples: 3 in A/A." in page.text


def variant(rank=1, place=("1", 1), means=(0, 1, 2), se=0.05, **more):
    groups = [{"copies": i, "n": 50, "x": i, "mean": m, "se": se} for i, m in enumerate(means)]
    shape = {"groups": groups, "line": {"slope": means[2] - means[0], "intercept": 0}}
    labels = dict(zip(("CHR", "BP", "SNP", "A1", "A2"), (*place, "v", "A", "G")))
    return Hit.of({**labels, "RANK": rank, "P": 1e-9, "shape": shape, **more})


@pytest.mark.parametrize(
    "means, word",
    [
        ((0, 0, 1), "recessive"), ((0, 0.05, -1), "recessive"), ((0, 1, 1), "dominant"),
        ((0, -1.05, -1), "dominant"), ((0, 2, 1), "overdominant"), ((0, -1, 0), "underdominant"),
        ((0, 1.4, 2), "partly dominant"), ((0, 0.6, 2), "partly recessive"),
    ],
)  # fmt: skip
def test_words_for_genotypes(means, word):
    assert verdict(variant(means=means, P_NONLIN=1e-5)).word == word
    assert verdict(variant(means=means, se=0)).word  # groups of one value
    assert verdict(variant(means=means)).word == word  # a screen has no P_NONLIN
    assert verdict(variant(means=means, P_NONLIN=0.3)).word == "additive"
    assert caution(variant(means=means)) == ""


def test_the_qq_plot_of_filtered_results_is_the_top_of_the_whole(example, tmp_path):
    cut = ran(tmp_path, *GENOTYPES, "--pfilter", 0.05, name="cut.tsv.gz")
    whole, top = (
        np.array(points.quantiles(points.read_points(results).sqlr, results.tested))
        for results in (SavedResults(SavedTable(str(example))), SavedResults(SavedTable(str(cut))))
    )
    assert 50 < top.shape[1] < 200
    np.testing.assert_array_equal(top, whole[:, : top.shape[1]])
    page = report(cut)
    assert "--pfilter" in page.text and "F-test" not in page.figures["QQ plot"]


def test_a_filter_that_left_no_rows(study):
    page = report(ran(study.folder, *study.arguments(pfilter=1e-200)))
    assert "40 tested" in page.text and "QQ plot" not in page.figures


@pytest.mark.parametrize(
    "chromosomes, axis",
    [
        (["scaffold_10", "chrX", "10", "2", "scaffold_9"] * 8, "2\n10\nX\n"),
        (["5"] * 40, "Position on chromosome 5"),
    ],
)
def test_any_chromosomes_and_untested_rows_are_laid_out(study, chromosomes, axis):
    study.counts[9] = 1
    results = ran(study.folder, *study.arguments(bfile=study.bed(chromosomes=chromosomes)))
    assert axis in report(results).figures["Manhattan plot: Y"]


def test_thinning_keeps_lone_points_and_few_of_a_crowd():
    x, y = np.random.default_rng(1).random((2, 1_200_000))
    y[[5, -1]], y[7] = (100, 50), np.nan
    kept = points.thinned(x, y)
    assert {5, len(x) - 1} < set(kept) and 7 not in kept and len(kept) < 5000


def test_the_page_of_a_large_scan_is_small(example, tmp_path):
    enlarge(example, tmp_path / "large.tsv", 300_000)
    assert "300,000 tested" in report(tmp_path / "large.tsv").text
    assert (tmp_path / "page.html").stat().st_size < 2e6


def in_lines(change):
    return lambda path: path.write_text("".join(change(path.read_text().splitlines(True))))


def in_record(change):
    def edit(path):
        record = Path(f"{path}.json")
        record.write_text(json.dumps(change(json.loads(record.read_text()))))

    return edit


def other_run(record):
    record["top_hits"][1]["MLOG10P"] += 0.01
    return record


@pytest.mark.parametrize(
    "damage, message",
    [
        (Path.unlink, "results.tsv"),
        (lambda path: Path(f"{path}.json").unlink(), "has no run record"),
        (lambda path: Path(f"{path}.json").write_text('{"form'), "not the run record"),
        (in_record(lambda record: [1]), "not the run record"),
        (in_record(lambda record: record | {"top_hits": [{}]}), "not the run record"),
        (in_record(lambda record: record | {"format_version": 99}), "Upgrade sqlr"),
        (in_record(other_run), "line 3 has another"),
        (in_lines(lambda lines: lines[:-1]), "1,999 rows, not 2,000"),
        (in_lines(lambda lines: [*lines[:-1], lines[-1][:30]]), "cut short"),
        (in_lines(lambda lines: lines[:50] + lines[51:]), "line 51 has another"),
        (in_lines(lambda lines: [line.replace("\t", ",") for line in lines]), "lacks one of"),
        (in_lines(lambda lines: []), "cut short"),
    ],
)
def test_damaged_input_gets_one_message_and_no_page(example, tmp_path, damage, message):
    need_matplotlib()
    damage(example)
    result = invoke("report", example, "--out", tmp_path / "page.html")
    assert result.exit_code == 1 and message in result.output
    assert len(result.output.splitlines()) == 1 and not list(tmp_path.glob("*page*"))


def test_results_that_were_compressed_later_find_their_record(example, tmp_path):
    packed = tmp_path / "results.tsv.gz"
    packed.write_bytes(gzip.compress(example.read_bytes()))
    assert sum(map(len, SavedResults(SavedTable(str(packed))).chunks([]))) == 2000
    packed.write_bytes(packed.read_bytes()[:-2000])
    with pytest.raises(ValueError, match="cut short"):
        list(SavedResults(SavedTable(str(packed))).chunks([]))


def test_no_input_is_overwritten(example):
    need_matplotlib()
    for out in (example, f"{example}.json"):
        assert "overwrite the input" in invoke("report", example, "--out", out).output
    result = invoke("report", example, "--out", f"{example}.html", "--figures", example)
    assert "is not a folder" in result.output


def test_without_matplotlib_the_extra_is_named(example, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = invoke("report", example, "--out", f"{example}.html")
    assert result.exit_code == 1 and 'pip install ".[plots]"' in result.output


def browse(folder, name):
    """Open a page in Chromium: its document, its console's lines, and what it asked for."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    command = [
        program("chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
        "--disable-background-networking", "--disable-component-update", "--disable-sync",
        f"--user-data-dir={folder / f'profile-{name}'}", "--enable-logging=stderr", "--dump-dom",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]  # fmt: skip
    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/{name}"
        try:
            done = subprocess.run([*command, address], capture_output=True, text=True, timeout=120)
        finally:
            server.shutdown()
    return done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line], requests


def test_a_browser_opens_the_page_with_no_errors_and_no_requests(example, tmp_path):
    report(example)
    document, console, requests = browse(tmp_path, "page.html")
    assert "overdominant" in document and console == [] and requests == ["/page.html"]
    # The page's policy turns any request into an error, and this test would see that error.
    page = (tmp_path / "page.html").read_text("utf-8")
    (tmp_path / "leaky.html").write_text(page.replace("<main>", '<main><img src="x.png">'), "utf-8")
    assert "x.png" in "".join(browse(tmp_path, "leaky.html")[1])


def test_a_gene_that_bends_is_drawn_among_many_stronger_straight_ones(tmp_path):
    need_matplotlib()
    rng = np.random.default_rng(0)
    age = rng.normal(size=200)
    values = np.vstack([0.5 * age**2, *[2 * age] * 30]) + rng.normal(size=(31, 200))
    genes, ids = pd.DataFrame(values).rename("g{}".format).add_prefix("s"), range(200)
    traits = pd.DataFrame({"age": age}, [f"s{i}" for i in ids])
    found = sqlr_cli.scan(expr=genes, pheno=traits, predictor="age")
    sqlr_cli.report(found, out=tmp_path / "page.html")
    assert "g0: U-shaped" in Page(tmp_path / "page.html").figures
    assert found.attrs["record"]["curved"] == np.sum(found.Q_NONLIN <= 0.05)
