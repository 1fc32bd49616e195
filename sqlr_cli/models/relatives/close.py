"""A cohort's ancestry and its pairs of close relatives, from a few thousand common variants."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sqlr_cli.algebra.basis import intercept, project_off, standardise
from sqlr_cli.algebra.components import principal_components
from sqlr_cli.algebra.panel import Panel
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.kernels.calls import unpack
from sqlr_cli.kernels.pairs import WORDS, add_pair_products, count_differences

_MARKERS = 4096
_MARKERS_AT_ONCE = 64 * WORDS
_ROWS_AT_ONCE = 64
_MOST_COMPONENTS, _COMPONENTS_TRIED = 12, 16
_STANDS_OUT, _OF_POPULATIONS = 1.3, 5.0  # an eigenvalue, over the last that is tried
_LOCAL_SHARE = 0.5  # of a component, on one group of chromosomes
_CLOSE = 0.1  # a relationship; first cousins have 0.125
_CLEAR = 4.0  # SDs of the relationships of random pairs
_ALIKE = 3.5  # SDs of the count of agreeing signs, were the markers independent
_MOST_RELATIVES = 100  # for each sample, on average
_RANDOM_PAIRS = 1 << 15
_STEPS_PER_SD = 16
_SQUARE = 1024  # samples on each side that are compared at once


@dataclass(frozen=True)
class CloseRelatives:
    """`pairs` are [first or second, pair] among `size` people, each pair once.

    `additive` is the correlation of their allele counts and `dominance` that of the departures
    from the line: 1/2 and 1/4 for siblings, 1/2 and 0 for parent and child.
    """

    size: int
    pairs: np.ndarray
    additive: np.ndarray
    dominance: np.ndarray

    def __len__(self) -> int:
        return len(self.additive)

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """With a value for each pair, and ones on the diagonal."""
        half = sparse.csr_array((values, tuple(self.pairs)), (self.size, self.size))
        return half + half.T + sparse.eye_array(self.size, format="csr")

    @classmethod
    def in_kinship(cls, matrix: np.ndarray) -> CloseRelatives:
        """Without genotypes, the dominance is taken to be that of siblings and twins."""
        usual = np.median(random := matrix[tuple(_random_pairs(len(matrix)))])
        own = np.mean(matrix.diagonal()) - usual
        first, second = np.nonzero(
            np.tril(matrix > usual + own * _least((random - usual) / own), -1)
        )
        additive = np.minimum((matrix[first, second] - usual) / own, 1)
        return cls(len(matrix), np.array([first, second]), additive, additive**2)


class Markers:
    """Common variants of a panel, spread over it."""

    def __init__(self, panel: Panel) -> None:
        minor = np.minimum(panel.frequency, 1 - panel.frequency)
        common = np.flatnonzero(minor >= min(0.2, np.median(minor)))
        chosen = common[np.unique(np.arange(_MARKERS) * len(common) // _MARKERS)]
        self._calls, self._n = panel.calls(chosen), panel.samples
        self._frequency, self._groups = panel.frequency[chosen], panel.groups[chosen]

    @functools.cached_property
    def _components(self) -> tuple[np.ndarray, np.ndarray]:
        """The components that stand out, but for those of one region's LD; and how far."""
        with contextlib.closing(Panel(self._n)) as panel:
            panel.append(self._calls, self._frequency, 0)
            found = principal_components(panel, _COMPONENTS_TRIED, passes=5, budget=0)
        ratios = found.values[:_MOST_COMPONENTS] / found.values[-1]
        vectors = found.vectors[: np.count_nonzero(ratios > _STANDS_OUT)]
        rows = np.arange(len(self._calls))
        squares = np.vstack([standardise(x) @ vectors.T for x in self._dosages(rows)]) ** 2
        by_group = np.array([squares[self._groups == g].sum(axis=0) for g in set(self._groups)])
        fair = np.bincount(self._groups).max() / len(rows)
        kept = np.flatnonzero(by_group.max(axis=0) <= (fair + _LOCAL_SHARE) * by_group.sum(axis=0))
        return vectors[kept], ratios[kept]

    @property
    def ancestry(self) -> np.ndarray:
        return self._components[0]

    @property
    def are_populations(self) -> np.ndarray:
        """Marks the components that stand out further than those of large families do."""
        return self._components[1] > _OF_POPULATIONS

    def close_relatives(self) -> CloseRelatives:
        """All pairs are compared by the signs of some markers, and the likeliest by them all."""
        turns, everyone = -(-len(self._calls) // _MARKERS_AT_ONCE), np.arange(self._n)
        codes, random = self._codes(np.arange(0, len(self._calls), turns)), _random_pairs(self._n)
        pairs = np.hstack([[everyone, everyone], random, _alike_pairs(codes[0] > 0)])
        sums = _pair_products(codes, pairs)
        del codes
        for turn in range(1, turns):
            sums += _pair_products(self._codes(np.arange(turn, len(self._calls), turns)), pairs)
        sums /= np.maximum(sums[:, : self._n].mean(axis=1, keepdims=True), 1)
        first = self._n + random.shape[1]
        kept = first + np.flatnonzero(sums[0, first:] > _least(sums[0, self._n : first]))
        additive, dominance = np.minimum(sums[:, kept], 1)
        return CloseRelatives(self._n, pairs[:, kept], additive, dominance)

    def _dosages(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        return map(self._imputed, np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)))

    def _imputed(self, rows: np.ndarray) -> np.ndarray:
        dosages = unpack(self._calls[rows])[:, : self._n]
        return np.where(np.isnan(dosages), 2 * self._frequency[rows, None], dosages)

    def _codes(self, rows: np.ndarray) -> np.ndarray:
        """[line or departure, sample, marker], without the ancestry and in small steps."""
        basis = np.vstack([intercept(self._n), self.ancestry]).astype(np.float32)
        codes = np.empty((2, self._n, len(rows)), np.int8)

        def fill(at: int) -> None:
            dosages = self._imputed(rows[at : at + _ROWS_AT_ONCE])
            line = _of_unit_variance(project_off(basis, dosages))
            curve = project_off(basis, (dosages == 1).astype(np.float32))
            curve = _of_unit_variance(curve - line * np.mean(line * curve, axis=1, keepdims=True))
            for out, values in zip(codes, (line, curve)):
                steps = np.clip(np.rint(_STEPS_PER_SD * values), -127, 127).astype(np.int8)
                out[:, at : at + _ROWS_AT_ONCE] = steps.T

        list(map_in_order(fill, range(0, len(rows), _ROWS_AT_ONCE)))
        return codes


def _of_unit_variance(rows: np.ndarray) -> np.ndarray:
    """Rows that hardly vary, as the departures in an inbred line, become zero."""
    variances = np.einsum("ij,ij->i", rows, rows)[:, None] / rows.shape[1]
    return rows / np.sqrt(np.where(variances > 0.01, variances, np.inf), dtype=np.float32)


def _pair_products(codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    sums = np.zeros((2, pairs.shape[1]))
    list(map_in_order(lambda kind: add_pair_products(codes[kind], pairs, sums[kind]), range(2)))
    return sums


def _random_pairs(n: int) -> np.ndarray:
    if n * n <= 2 * _RANDOM_PAIRS:
        return np.array(np.tril_indices(n, -1))
    first, gap = np.random.default_rng(0).integers([[0], [1]], n, (2, _RANDOM_PAIRS))
    return np.array([first, (first + gap) % n])


def _least(of_random_pairs: np.ndarray) -> float:
    """The least relationship that counts as close. Few markers, or strong LD, blur them all."""
    low, high = np.quantile(of_random_pairs, [0.16, 0.5])
    return max(_CLOSE, _CLEAR * (high - low))


def _alike_pairs(marks: np.ndarray) -> np.ndarray:
    """The pairs of rows that agree beyond chance; in a herd, only those that agree the most."""
    n, markers = marks.shape
    signs = np.zeros((n, 8 * WORDS), np.uint8)
    signs[:, : -(-markers // 8)] = np.packbits(marks, axis=1)
    first, second = _random_pairs(n)
    random = np.unpackbits(signs[first] ^ signs[second], axis=1).sum(axis=1)
    by_chance = np.median(random) - _ALIKE * np.sqrt(markers) / 2
    limit = min(by_chance, np.quantile(random, min(2 * _MOST_RELATIVES / n, 1)))

    def before(start: int) -> np.ndarray:
        found = []
        for other in range(0, start + 1, _SQUARE):
            counts = np.empty((min(_SQUARE, n - start), min(_SQUARE, n - other)), np.uint16)
            count_differences(signs.view(np.uint64), start, other, counts)
            rows, columns = np.divmod(np.flatnonzero(counts <= int(limit)), counts.shape[1])
            found.append([rows + start, columns + other])
        pairs = np.hstack(found)
        return pairs[:, pairs[0] > pairs[1]]

    return np.hstack(list(map_in_order(before, range(0, n, _SQUARE))))
