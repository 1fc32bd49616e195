"""The leading principal components of a panel, by the block Lanczos method."""

from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import new_directions
from sqlr_cli.algebra.panel import Panel

_SPARE = 10  # columns, which speed up the last components
_SETTLED = 1e-3  # a residual, relative to its eigenvalue
_MOST_PASSES = 30


@dataclass(frozen=True)
class Components:
    """Unit vectors, as rows, and their eigenvalues in the matrix of relationships."""

    vectors: np.ndarray
    values: np.ndarray


def principal_components(
    panel: Panel, count: int, passes: int = 10, budget: float = 3e9
) -> Components:
    """More `passes` are made while they take no more genotypes in all than the `budget`.

    Only components that are no larger than those of noise need more, and any others serve as well.
    """
    passes = int(np.clip(budget / len(panel) / panel.samples, passes, _MOST_PASSES))
    basis = images = np.empty((0, panel.samples))
    start = np.random.default_rng(0).normal(size=(count + _SPARE, panel.samples))
    new = new_directions(basis, start)[0]
    for _ in range(passes):
        basis, images = np.vstack([basis, new]), np.vstack([images, _times_kinship(panel, new)])
        values, axes = np.linalg.eigh(basis @ images.T)
        values, axes = values[::-1][:count], axes.T[::-1][:count]
        vectors = axes @ basis
        errors = np.linalg.norm(axes @ images - values[:, None] * vectors, axis=1)
        new = new_directions(basis, images[-len(new) :])[0][: panel.samples - len(basis)]
        if not len(new) or (errors < _SETTLED * values).all():
            break
    real = values > 1e-5 * values[0]
    signs = np.where(np.sum(vectors**3, axis=1) < 0, -1, 1)
    return Components((vectors * signs[:, None])[real], values[real])


def _times_kinship(panel: Panel, rows: np.ndarray) -> np.ndarray:
    return panel.sweep(rows.T, lambda _, products: products).T / len(panel)
