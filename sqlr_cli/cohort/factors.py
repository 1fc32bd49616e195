"""`--expr-pcs`: a matrix's hidden factors, kept from absorbing the tested effect.

They are the principal components of what the covariates and the predictor leave. A factor may
still go with the predictor, as a batch does with the cases. Its part along that comes from
a robust regression of the features' effects on their loadings, where true effects are outliers.
"""

import numpy as np

from sqlr_cli.algebra.basis import new_directions, project_off, standardise, with_means
from sqlr_cli.algebra.scores import normal_scores
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.source import Catalogue
from sqlr_cli.readers.survey import survey

_MOST_FEATURES = 20_000
_MOST_OVERFIT = 0.05  # of the features' residual variance
_LEVELS_EACH = 4  # of a random factor
_ROUNDS = 30
_REACH = 3.5  # of Tukey's weights, in robust SDs


def hidden_factors(
    whole: Catalogue, view: SampleView, cohort: Cohort, tested: np.ndarray, count: int
) -> list[Covariate]:
    """The `view` gives the cohort's rows of the matrix. No factor absorbs the `tested` columns."""
    for group in (group for group in cohort.groups if count > len(group.levels) // _LEVELS_EACH):
        raise InputError(
            f"--expr-pcs {count}: the {len(group.levels):,} levels of {group.name} support "
            f"{len(group.levels) // _LEVELS_EACH} hidden factor(s). More would use up their df."
        )
    values = np.concatenate([view.dense(batch.values) for batch in survey(whole, _MOST_FEATURES)])
    basis = cohort.basis
    frame = new_directions(basis, tested)[0]
    rows = project_off(basis, normal_scores(with_means(values)))
    effects, rest = rows @ frame.T, project_off(frame, rows)
    sds = np.linalg.norm(rest, axis=1, keepdims=True)
    effects, rest = (part[sds[:, 0] > 1e-6] / sds[sds > 1e-6, None] for part in (effects, rest))
    factors = _leading(rest, count, len(cohort) - len(basis) - len(frame))
    loadings = rest @ factors.T
    noise = np.sqrt(np.maximum(1 - np.sum(loadings**2, axis=1, keepdims=True), 1e-3))
    along = np.array([_robust_slopes(loadings / noise, own) for own in (effects / noise).T])
    rows = factors + along.reshape(len(frame), count).T @ frame
    return [
        Covariate(f"hidden factor {k}", row, is_plain=True)
        for k, row in enumerate(standardise(rows), 1)
    ]


def _leading(rows: np.ndarray, count: int, nu: int) -> np.ndarray:
    """Components of mere noise take more than their df from a feature, and inflate its test."""
    is_tall = len(rows) > rows.shape[1]
    values, vectors = np.linalg.eigh(rows.T @ rows if is_tall else rows @ rows.T)
    values, vectors, ratio = values[::-1], vectors.T[::-1][:count], nu / max(len(rows), 1)
    counts = np.arange(1, min(len(values), nu // 2) + 1)
    noise = (values.sum() - np.cumsum(values)[counts - 1]) / (nu - counts)
    is_real = values[counts - 1] > 1.2 * noise * (1 + np.sqrt(ratio)) ** 2
    overfit = np.cumsum(ratio + 2 * np.sqrt(ratio) * ~is_real) / (nu - counts)
    if count > (most := int(np.count_nonzero(overfit <= _MOST_OVERFIT))):
        raise InputError(
            f"--expr-pcs {count}: {len(rows):,} features of {rows.shape[1]:,} samples support "
            f"{most} hidden factor(s). More would be fitted to noise, and inflate the tests."
        )
    return vectors if is_tall else vectors @ rows / np.sqrt(values[:count, None])


def _robust_slopes(loadings: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Least absolute deviations, and from there Tukey's biweight."""
    weights = np.ones(len(effects))
    for step in range(_ROUNDS):
        weighted = loadings.T * weights
        slopes = np.linalg.lstsq(weighted @ loadings, weighted @ effects, rcond=None)[0]
        sizes = np.abs(effects - loadings @ slopes)
        sizes /= max(np.median(sizes) / 0.6745, 1e-300)
        biweights = np.maximum(1 - (sizes / _REACH) ** 2, 0) ** 2
        weights = 1 / np.maximum(sizes, 0.3) if 2 * step < _ROUNDS else biweights
    return slopes
