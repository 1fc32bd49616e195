"""What a whole-genome fit takes of a variant's own effect, through the relatives who share it.

A probe is added to the trait in a copy of a fit. The change in the residual is what the fit leaves
of it. A probe is a random sum of the variants of the group that the fit leaves out, or noise, or a
random sum of variants of X.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sqlr_cli.algebra.basis import project_off, standardise
from sqlr_cli.algebra.panel import Panel

NUDGE = 0.25  # of the trait's SD

_OF_NOISE, _OF_X = 2, 4
_OF_GROUPS = 2, 16
_GENOTYPES = 3e9  # a smaller panel affords more probes


class Kept(NamedTuple):
    """The shares of a probe that a fit leaves. `of_close` is of noise that relatives share."""

    of_lines: float
    of_noise: float
    of_close: float
    of_x: float


@dataclass(frozen=True)
class Probes:
    """Each kind is [sample, probe]. The `lines` are of these `groups`."""

    groups: np.ndarray
    lines: np.ndarray
    noise: np.ndarray
    on_x: np.ndarray

    @classmethod
    def of(cls, panel: Panel, of_x: Panel, basis: np.ndarray) -> Probes:
        count = int(np.clip(_GENOTYPES / len(panel) / panel.samples, *_OF_GROUPS))
        groups = np.resize(np.argsort(-np.bincount(panel.groups), kind="stable"), count)
        noise = np.random.default_rng(1).choice([-1.0, 1.0], (panel.samples, _OF_NOISE))
        on_x = _random_sums(of_x, np.zeros(_OF_X, int), basis) if len(of_x) else noise[:, :0]
        return cls(groups, _random_sums(panel, groups, basis), noise, on_x)

    @property
    def columns(self) -> np.ndarray:
        return np.hstack([self.lines, self.noise, self.on_x])

    @property
    def left_out(self) -> np.ndarray:
        """The group that each probe's fit leaves out, or -1."""
        return np.r_[self.groups, self.groups[:_OF_NOISE], np.full(self.on_x.shape[1], -1)]

    def kept(self, changes: np.ndarray, known: np.ndarray, additive: sparse.csr_array) -> Kept:
        """Without variants of X, it is taken to be like the autosomes."""
        ends = np.cumsum([len(self.groups), _OF_NOISE])
        lines, noise, on_x = np.split(changes / NUDGE, ends, axis=1)

        def slope(probes: np.ndarray, left: np.ndarray) -> float:
            return float(np.sum(probes[known] * left[known]) / np.sum(probes[known] ** 2))

        of_lines = slope(self.lines, lines)
        of_x = slope(self.on_x, on_x) if on_x.size else of_lines
        return Kept(of_lines, slope(self.noise, noise), slope(self.noise, additive @ noise), of_x)


def _random_sums(panel: Panel, groups: np.ndarray, basis: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    sums = panel.sweep(
        np.zeros((panel.samples, len(groups))),
        lambda block, products: rng.normal(size=products.shape) * (groups == block.group),
    )
    return standardise(project_off(basis, sums.T)).T
