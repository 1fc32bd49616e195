"""Lists of carriers, beside the arrays that they stand for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgenlib import PgenWriter

from sqlr_cli.algebra.carriers import Carriers
from sqlr_cli.kernels.calls import pack, unpack
from sqlr_cli.readers.genotypes import dosages
from tests.helpers import assert_same
from validation.cohorts import scan
from validation.rare import write_genes


@given(st.integers(1, 200), st.integers(0, 2**32), st.booleans())
def test_a_list_gives_back_its_array(n, seed, are_calls):
    rng = np.random.default_rng(seed)
    values = rng.choice([0, 1, 2, np.nan, 1 if are_calls else 0.25], (6, n)).astype("f4")
    stored = pack(np.nan_to_num(values, nan=3)) if are_calls else values
    listed = Carriers.of(stored, n, rng.random(6) < 0.5)
    back = listed[rows := rng.permutation(6)[:4]].array()
    np.testing.assert_array_equal(unpack(back)[:, :n] if are_calls else back, values[rows])
    assert np.array_equal(listed.moments()[0], np.sum(values == values, axis=1))


TRAITS = {
    "skewed": lambda rng, mean: np.exp(rng.normal(mean) * (1 + (mean > 0) / 2)),
    "cases": lambda rng, mean: 1.0 * (rng.logistic(mean) > 2),
    "zeros": lambda rng, mean: np.maximum(rng.normal(mean), 0),
}


@pytest.mark.parametrize("trait", TRAITS)
@pytest.mark.parametrize("kind", ["calls", "dosages"])
@pytest.mark.parametrize("options", [{}, {"interaction": "age"}])
def test_a_scan_of_lists_equals_one_of_arrays(tmp_path, monkeypatch, trait, kind, options):
    rng, n, m = np.random.default_rng(0), 1500, 150
    values = rng.binomial(2, np.geomspace(2e-4, 0.012, m)[:, None], (m, n)).astype("f4")
    values[rng.random((m, n)) < 0.0003] = 2
    if kind == "dosages":
        values = np.abs(values - rng.random((m, n), "f4") * (rng.random((m, n)) < 0.01))
    values[::7] = 2 - values[::7]
    values[rng.random((m, n)) < 0.001] = -9
    prefix = write_genes(tmp_path / "rare", [m], n, rng)["pfile"]
    is_imputed = kind == "dosages"
    with PgenWriter(bytes(prefix) + b".pgen", n, m, False, dosage_present=is_imputed) as file:
        if is_imputed:
            file.append_dosages_batch(values)
        else:
            file.append_biallelic_batch(values.astype(np.int8))
    age = rng.normal(size=n)
    y = np.where(rng.random(n) < 0.05, np.nan, TRAITS[trait](rng, age + 2 * (values[-1] > 0.5)))
    listed = scan(y, {"age": age}, pfile=prefix, **options)
    monkeypatch.setattr(dosages, "short_lists", lambda x, *_: ([], np.zeros(len(x), bool)))
    assert_same(listed, scan(y, {"age": age}, pfile=prefix, **options), tolerance=1e-3)
