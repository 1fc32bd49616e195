"""`--dry-run` refuses what the run refuses, and its forecast follows the work that was asked for."""

import itertools
import time
from collections import Counter

import numpy as np
import pytest

from sqlr_cli.cohort.study import open_study
from sqlr_cli.commands.preview import rehearse
from sqlr_cli.commands.rehearsal import kinship, sample, sets
from sqlr_cli.options.requests import ScanRequest, ScreenRequest
from sqlr_cli.plans.scan_plan import ScanPlan
from tests.commands.test_whole_results import contents, with_kinship, with_predictions
from tests.helpers import flags, invoke


def wide_bed(study, **options):
    return study.bed(counts=study.rng.binomial(2, 0.3, (1200, 150)), **options)


def indefinite(study):
    options, noise = with_kinship(study)[0], study.rng.normal(size=(150, 150))
    np.savetxt(options["kinship"], noise + noise.T + 3 * np.eye(150), delimiter="\t")
    return options


REFUSED = {
    "an absent kinship": lambda s: {"kinship": s.folder / "absent"},
    "an indefinite kinship": indefinite,
    "loco on one chromosome": lambda s: {"kinship": "loco", "bfile": s.bed(chromosomes=[1] * 40)},
    "no predictions for the last chromosome": lambda s: with_predictions(s)[0] | {"bfile": wide_bed(s, chromosomes=[1] * 1199 + [3])},
    "too many to give": lambda s: {"given_others": True, "bfile": wide_bed(s)},
    "sets of other features": lambda s: {"sets": s.save("sets.txt", "a x1\na x2\n")},
    "all filtered out": lambda s: {"mac": 151, "bfile": wide_bed(s)},
    "all constant": lambda s: {"bfile": s.bed(counts=s.counts * 0)},
    "an output that is an unnamed input": lambda s: with_kinship(s)[0] | {"out": s.folder / "k.rel.id"},
    "screen: all constant": lambda s: {"bfile": s.bed(counts=s.counts * 0)},
    "screen: all filtered out": lambda s: {"mac": 151, "bfile": wide_bed(s)},
}  # fmt: skip


@pytest.fixture
def one_batch(monkeypatch):
    """The rehearsal's time is over at once, as it would be for a large input."""
    monkeypatch.setattr(sample.Sample, "_is_over", lambda _: True)


@pytest.mark.parametrize("case", REFUSED)
def test_it_refuses_what_the_run_refuses(study, one_batch, monkeypatch, case):
    monkeypatch.setattr(kinship, "_MOST_SAMPLES", 100)
    command = "screen" if case.startswith("screen") else "scan"
    arguments = study.arguments(**REFUSED[case](study), quiet=True)
    run, dry = invoke(command, *arguments), invoke(command, *arguments, "--dry-run")
    assert (run.exit_code, dry.exit_code, dry.output) == (1, 1, run.output)


@pytest.mark.parametrize("command", ["scan", "screen"])
def test_one_testable_feature_beyond_the_sample_is_enough(study, one_batch, command):
    counts = np.r_[np.zeros((1199, 150)), study.counts[:1]]
    done = invoke(command, *study.arguments(bfile=study.bed(counts=counts), dry_run=True))
    assert (done.exit_code, "Forecast" in done.output) == (0, True)


def test_it_leaves_the_blocks_of_a_broken_off_run(study, monkeypatch):
    options = study.options(bfile=wide_bed(study), resume=True, out=study.folder / "out", threads=1)
    real = ScanPlan.__call__
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(ScanPlan, "__call__", lambda plan, x: 1 / 0 if x[0] else real(plan, x))
        invoke("scan", *flags(**options))
    before = contents(study.folder)
    assert invoke("scan", *flags(**options, dry_run=True)).exit_code == 0
    assert contents(study.folder) == before and any(study.folder.rglob("block0.json"))


@pytest.fixture
def forecast(study, monkeypatch):
    """On a clock that ticks a millisecond each time it is read."""
    ticks = itertools.count()
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks) / 1000)

    def of(kind=ScanRequest, **options):
        return vars(rehearse(kind(**study.options(**options, threads=1)))[1])

    return of


def test_a_screen_is_forecast_for_the_steps_that_it_takes(study, forecast):
    study.traits["Y"] = study.genes.to_numpy()[:3].sum(axis=0) + study.rng.normal(0, 0.2, 150)
    given = {"expr": study.matrix(), "bootstraps": 200}
    steps = len(invoke("screen", *study.arguments(**given, quiet=True)).stdout.splitlines()) - 1
    assert forecast(ScreenRequest, **given)["steps"] == steps >= 4


def test_each_network_and_each_permutation_counts(forecast, monkeypatch):
    def timed(work):
        return work(), next(seconds)

    monkeypatch.setattr("sqlr_cli.commands.rehearsal.training.timed", timed)
    seconds = itertools.chain([0, 0], itertools.repeat(100))
    few, many, permuted = (
        forecast(train=count, permutations=more, train_steps=30)["seconds"]
        for count, more in ((1, 0), (20, 0), (1, 99))
    )
    np.testing.assert_allclose([few, many, permuted], [100, 2000, 10_000], rtol=0.05)


def test_a_large_kinship_is_tried_on_some_samples_and_forecast_for_all(study, monkeypatch):
    monkeypatch.setattr(kinship, "_MOST_SAMPLES", 50)
    request = ScanRequest(**study.options(kinship="loco"))
    setup, shortfall = kinship.affordable_set_up(open_study(request), request, [range(1)])
    assert (len(setup.cohorts[0]), shortfall.factor) == (50, 3)
    assert shortfall.fit_bytes > 8 * 150**2


def test_a_set_too_large_to_try_costs_at_least_its_values(study, forecast, monkeypatch):
    monkeypatch.setattr(sets, "_MOST_FEATURES", 4)
    lines = [f"{'large' if i > 5 else i // 2} v{i}\n" for i in range(40)]
    assert forecast(sets=study.save("sets.txt", "".join(lines)))["memory_mb"] > 0
    trials = [sets._Trial(500, 1.0, 0, None)]
    seconds, held = sets._costs(np.array([5000]), trials, 20_000, 1)
    assert seconds > 10 and held > 8 * 5000 * 20_000


def test_a_sample_knows_its_share_of_the_blocks(study, one_batch):
    opened = open_study(ScanRequest(**study.options(bfile=wide_bed(study))))
    tried = sample.Sample(opened, opened.catalogue.blocks, 0, piece=99)
    features = sum(len(batch) for _, part in tried.parts() for batch in part.read(Counter()))
    assert (features, tried.shares.sum()) == (100, pytest.approx(12))
