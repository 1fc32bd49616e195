"""Orthonormal bases, and what enters them. Vectors are rows, so that one is contiguous."""

import numpy as np

from sqlr_cli.kernels.elimination import eliminate


def intercept(n: int) -> np.ndarray:
    return np.full((1, n), n**-0.5)


def project_off(basis: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    spanned = (vectors @ basis.T) @ basis
    return np.subtract(vectors, spanned, out=spanned)


def orthonormalise(
    vectors: np.ndarray, norms: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormalise well-conditioned vectors in order, and mark those that added rank."""
    gram = vectors @ vectors.T
    eliminate(gram, gram.diagonal().copy() if norms is None else norms, len(gram))
    kept = gram.diagonal() > 0
    inverse = np.linalg.inv(np.tril(gram)[np.ix_(kept, kept)])
    return inverse @ (vectors if kept.all() else vectors[kept]), kept


def new_directions(basis: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What `vectors` add to a basis, and which of them added anything."""
    norms = np.einsum("ij,ij->i", vectors, vectors)
    rough, kept = orthonormalise(project_off(basis, vectors), norms)
    # A second pass removes what rounding left of nearly dependent vectors.
    return orthonormalise(project_off(basis, rough))[0], kept


def frame_of(basis: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The unit vector that each adds to the basis and to those before it; zero if it adds none."""
    norms = np.einsum("ij,ij->i", vectors, vectors)
    units, kept = orthonormalise(project_off(basis, vectors), norms)
    frame = np.zeros(vectors.shape)
    frame[kept] = units
    return frame


def with_means(values: np.ndarray) -> np.ndarray:
    """Rows in which what is missing or infinite takes the mean of the rest."""
    filled, absent = values.astype(float), ~np.isfinite(values)
    for row in np.flatnonzero(absent.any(axis=1)):
        known = filled[row, ~absent[row]]
        # Measured from one of them, so that rounding cannot make a constant vary.
        filled[row, absent[row]] = known[0] + np.mean(known - known[0]) if len(known) else 0
    return filled


def standardise(values: np.ndarray) -> np.ndarray:
    """Mean 0 and SD 1 along the last axis, safe at any scale. Constants become 0."""
    shifted = values - values.min(axis=-1, keepdims=True)
    shifted /= np.maximum(shifted.max(axis=-1, keepdims=True), np.finfo(float).tiny)
    shifted -= shifted.mean(axis=-1, keepdims=True)
    shifted /= np.maximum(shifted.std(axis=-1, keepdims=True), np.finfo(float).tiny)
    return shifted
