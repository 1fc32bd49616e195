"""What is significant, and which hits are one locus."""

import numpy as np
import pyarrow as pa
import pytest

from sqlr_cli.results.peaks import distinct_peaks, locus_numbers
from tests.helpers import assert_met, flags, invoke, read_results
from validation import thresholds


def level_of(results):
    return results.attrs["record"]["significant"]["threshold"]


@pytest.mark.parametrize("kind", ["genotypes", "matrix", "predictor"])
def test_independent_features_have_sidaks_level(study, kind):
    given = {} if kind == "genotypes" else {"expr": study.matrix()}
    found = study.scan(
        threshold="auto", **given, **{"predictor": "Y"} if kind == "predictor" else {}
    )
    assert level_of(found) == pytest.approx(1 - 0.95 ** (1 / len(found)), rel=0.25)
    assert ((found.P_ADJ <= 0.05) == (found.P <= level_of(found))).all()
    assert found.P_ADJ.is_monotonic_increasing and (found.P_ADJ >= found.P).all()


def test_copies_of_a_variant_count_once(study):
    alone = level_of(study.scan(threshold="auto"))
    study.counts = np.repeat(study.counts, 10, axis=0)
    assert level_of(study.scan(threshold="auto")) == pytest.approx(alone, rel=0.15)


def test_shards_and_a_filter_give_the_same_adjusted_p(study):
    whole, given = study.scan(threshold="auto"), study.arguments(threshold="auto", pfilter=0.1)
    parts, out = [study.folder / f"part{i}" for i in (1, 2)], study.folder / "all.tsv"
    for number, part in enumerate(parts, 1):
        assert invoke("scan", *given, *flags(shard=f"{number}/2", out=part)).exit_code == 0
    assert invoke("merge", *parts, "--out", out).exit_code == 0
    merged = read_results(out).P_ADJ
    np.testing.assert_allclose(np.log(merged), np.log(whole.P_ADJ[: len(merged)]), 1e-3, 1e-3)


def test_a_number_is_taken_as_it_is(study):
    found = study.scan(threshold=0.2)
    significant = found.attrs["record"]["significant"]
    assert significant["both"] + significant["sqlr_only"] == (found.P <= 0.2).sum()


def test_significant_variants_in_a_chain_are_one_locus():
    megabases = np.array([10, 14.5, 11.5, 13, 10, 16, 20, 0, 0])
    labels = pa.table({"CHR": [*"111121111"], "BP": (1e6 * megabases).astype(int)})
    assert distinct_peaks(labels, np.arange(9), labels[:5]).tolist() == [0, 4, 6, 7, 8]
    assert distinct_peaks(labels, np.arange(9)).tolist() == [0, 1, 4, 6, 7, 8]
    assert len({*locus_numbers(labels)[[0, 1, 2, 3, 5]]}) == 1
    assert len({*locus_numbers(labels)}) == 5


def test_the_level_is_that_of_permutations():
    assert_met(thresholds.linked(samples=200, variants=1000))
