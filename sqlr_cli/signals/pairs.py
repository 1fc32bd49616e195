"""Signals that no step of one variant reaches: two can hide each other, or behind one tag."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import project_off, with_means
from sqlr_cli.algebra.design import Design

_ROUNDS, _MOST_ADDED = 3, 2
_PROXY = 0.8  # an r^2
_DISTINCT = 5e-3  # of a line's variance; the difference of near copies is a few wrong calls


class Lines:
    """The products of some variants' lines, with one another and, last, with the trait."""

    def __init__(self, design: Design, dosages: np.ndarray) -> None:
        lines = project_off(design.basis, design.weigh(with_means(dosages)))
        rows = np.vstack([lines, design.residual])
        self._products, self._nu = rows @ rows.T, len(design.residual) - design.rank

    def rearranged(self, signals: list[int], cost: float) -> list[int]:
        """The best set that exchanges of two lead to. Each signal has its `cost` in log p."""
        best = {len(signals): (self._given(signals)[-1, -1], signals)}
        tried: list[list[int]] = []
        for _ in range(_ROUNDS):
            for start in [own for _, own in best.values() if own not in tried]:
                tried.append(start)
                for left, found in self._exchanges(start, len(signals) + _MOST_ADDED):
                    if left < best.get(len(found), (np.inf,))[0] * (1 - 1e-9):
                        best[len(found)] = left, found

        def loss(size: int) -> float:
            return float(self._nu / 2 * np.log(max(best[size][0], 1e-300)) + cost * size)

        return best[min(best, key=loss)][1]

    def _given(self, kept: list[int]) -> np.ndarray:
        cross = self._products[kept]
        return self._products - cross.T @ np.linalg.pinv(cross[:, kept], hermitian=True) @ cross

    def _exchanges(self, signals: list[int], most: int) -> Iterator[tuple[float, list[int]]]:
        """Up to two go, and the best pair comes. Gives what each set leaves unexplained."""
        for size in range(max(len(signals) - 2, 0), min(len(signals), most - 2) + 1):
            for kept in map(list, itertools.combinations(signals, size)):
                left = self._given(kept)
                if (gains := self._gains(left)).any():
                    pair = divmod(int(gains.argmax()), len(gains))
                    yield left[-1, -1] - gains[pair], [*kept, *pair]

    def _gains(self, left: np.ndarray) -> np.ndarray:
        """What each pair of distinct lines explains, from the products that are `left`."""
        gram, cross, own = left[:-1, :-1], left[-1, :-1], left.diagonal()[:-1]
        own = np.where(own > _DISTINCT * self._products.diagonal()[:-1], own, np.inf)
        slopes = gram / own[:, None]
        rest = own - slopes * gram
        rest[rest <= _DISTINCT * own] = np.inf
        gains = (cross**2 / own)[:, None] + (cross - slopes * cross[:, None]) ** 2 / rest
        return np.where(np.isinf(rest) | np.isinf(own)[:, None], 0, gains)

    def in_place_of(self, lead: int) -> np.ndarray:
        """[stronger, weaker]: the share that a pair explains, if neither is a proxy of the lead."""
        products, own = self._products, np.maximum(self._products.diagonal(), 1e-300)
        is_other = (products[lead] ** 2 < _PROXY * own * own[lead])[:-1]
        alone = (products[-1] ** 2 / own)[:-1]
        is_wanted = np.outer(is_other, is_other) & (alone[:, None] > alone)
        return self._gains(products) * is_wanted / own[-1]

    def with_another(self, lead: int, other: int) -> np.ndarray:
        """For each variant in the `lead`'s place, the log evidence of any third in the other's.

        It is relative to that of the two as they stand.
        """
        products, own = self._products, np.sqrt(np.maximum(self._products.diagonal()[:-1], 1e-300))
        to_lead, to_other = (np.abs(products[at, :-1]) / own / own[at] for at in (lead, other))
        left = np.maximum(products[-1, -1] - self._gains(products), 1e-300)
        ratios = self._nu / 2 * np.log(left[lead, other] / left)
        in_order = (to_lead - to_other)[:, None] >= to_lead - to_other
        in_order[:, other] = False
        return special.logsumexp(np.where(in_order, ratios, -np.inf), axis=1)
