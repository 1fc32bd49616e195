"""Variants against many residuals at once, in single precision.

This is exact for residuals of the variants' own design. For those of other designs it is near
enough to say which pairs need an exact fit.
"""

import functools

import numpy as np

from sqlr_cli.algebra.design import Design
from sqlr_cli.algebra.sieves import has_three_classes
from sqlr_cli.kernels.carriers import RECENT, TILE, list_entries, raise_shares, split_dosages
from sqlr_cli.kernels.vectors import aligned_zeros

LINE, BOTH, CURVE, LONE_LINE = KINDS = range(4)  # of the maxima, as in `raise_shares`
_NO_RANK = 1e-6  # a share of a column's sum of squares
_PIECE_CELLS, _LEAST_PIECE = 1 << 18, 64


def piece_size(samples: int) -> int:
    """So many variants' entries stay in cache."""
    return max(_PIECE_CELLS // samples // _LEAST_PIECE, 1) * _LEAST_PIECE


def in_tiles(scores: np.ndarray) -> np.ndarray:
    """Rows as [tile, sample and lane]; rows of zeros fill the last."""
    tiles = aligned_zeros((-(-len(scores) // TILE), scores.shape[1], TILE), np.float32)
    for tile, at in zip(tiles, range(0, len(scores), TILE)):
        tile[:, : len(scores) - at] = scores[at : at + TILE].T
    return tiles.reshape(len(tiles), -1)


def no_maxima(segments: int, tiles: np.ndarray) -> np.ndarray:
    return aligned_zeros((segments, len(KINDS), len(tiles) * TILE), np.float32)


def score_rows(design: Design, residuals: np.ndarray) -> np.ndarray:
    """Their product with a variant's unit vector is the root of the share that it explains."""
    lengths = np.linalg.norm(residuals, axis=-1, keepdims=True)
    return design.unweigh(residuals / np.maximum(lengths, 1e-300)).astype(np.float32)


class VariantFrames:
    """`mixes` [variant, line or curve, class] give the unit vectors; zeros where there is none."""

    def __init__(self, dosages: np.ndarray, design: Design, line_only: bool = False) -> None:
        self._classes = np.empty((len(dosages), 2, dosages.shape[1]), np.float32)
        split_dosages(np.ascontiguousarray(dosages, np.float32), self._classes)
        weighed = design.weigh(self._classes).astype(np.float32, copy=False)
        basis, flat = design.basis.astype(np.float32), weighed.reshape(-1, dosages.shape[1])
        self._adjusted = (flat - (flat @ basis.T) @ basis).reshape(weighed.shape)
        can_bend = has_three_classes(dosages) & (not line_only)
        self.mixes = _mixes(self._adjusted, np.einsum("vcs,vcs->v", weighed, weighed), can_bend)

    def __len__(self) -> int:
        return len(self.mixes)

    @property
    def varies(self) -> np.ndarray:
        return self.mixes[:, 0, 0] != 0

    @property
    def bends(self) -> np.ndarray:
        return self.mixes[:, 1, 1] != 0

    @functools.cached_property
    def units(self) -> np.ndarray:
        """[variant, line or curve, sample], before any weighing."""
        return self.mixes @ self._classes

    @functools.cached_property
    def bearings(self) -> np.ndarray:
        """How much each sample bears on each of the `units`."""
        return (self.mixes @ self._adjusted) ** 2

    def raise_maxima(self, tiles: np.ndarray, segments: np.ndarray, maxima: np.ndarray) -> None:
        """Of the shares of `score_rows` that are `in_tiles`, within each variant's segment."""
        rows = self._classes.reshape(2 * len(self), -1).copy()
        size, recent = rows.size + len(rows) + 1, aligned_zeros((RECENT + 1, TILE), np.float32)
        entries = (
            *np.empty((2, len(rows) + 1), np.int64),
            np.empty(size, "i4"),
            np.empty(size, "f4"),
        )
        list_entries(rows, *entries)
        raise_shares(*entries, self.mixes.reshape(-1, 4), segments, tiles, recent, maxima)


def _mixes(classes: np.ndarray, sizes: np.ndarray, can_bend: np.ndarray) -> np.ndarray:
    """The line is het + 2 hom, and the curve is what hom adds to that."""
    het, both, hom = (
        np.einsum("vs,vs->v", classes[:, i], classes[:, j]).astype(float)
        for i, j in ((0, 0), (0, 1), (1, 1))
    )
    line = het + 4 * both + 4 * hom
    line[line <= _NO_RANK * sizes] = np.inf
    along = (both + 2 * hom) / line
    curve = hom - along * (both + 2 * hom)
    curve[~can_bend | np.isinf(line) | (curve <= _NO_RANK * (sizes + 100 * hom))] = np.inf
    mixes = np.stack([np.ones(len(line)), np.full(len(line), 2), -along, 1 - 2 * along], axis=1)
    return (mixes.reshape(-1, 2, 2) / np.sqrt([line, curve]).T[:, :, None]).astype(np.float32)
