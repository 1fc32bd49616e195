"""Each pair's evidence, roughly. It is a depth, sqrt(-2 log p), which is near a z-score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import project_off
from sqlr_cli.algebra.design import Design
from sqlr_cli.algebra.levels import GENOTYPE
from sqlr_cli.algebra.variant_frames import BOTH, LINE, LONE_LINE, VariantFrames, score_rows
from sqlr_cli.association.fitters import TraitModel

_ERROR, _RELATIVE_ERROR = 0.15, 0.04  # of a depth
_ROUGHER = 2.0  # times those, where a model differs from the frames' in more than its terms
_LOW_PRECISION = 0.1  # a quantile over the samples; few variants rest on the noisiest alone
_LINE_COST, _CURVE_COST = -np.log(GENOTYPE.weights) - 0.2  # the levels' overlap gives some back


def depth_of(log_p: float) -> float:
    return math.sqrt(-2 * log_p) if log_p < 0 else 0.0


@dataclass(frozen=True)
class Residuals:
    """[gene, sample] for the frames' samples. `precisions` are relative to the frames' design."""

    scores: np.ndarray
    precisions: np.ndarray
    nu: np.ndarray
    roughness: np.ndarray
    low_precision: np.ndarray

    @classmethod
    def of(cls, model: TraitModel, design: Design, probes: VariantFrames | None) -> "Residuals":
        """Of one of a gene's designs. The `probes` measure what its whitening does to variants."""
        samples, (scores, precisions) = model.view.samples, np.zeros((2, 1, model.view.width), "f4")
        scores[0, samples] = score_rows(design, design.residual)
        precisions[0, samples] = 1 if design.weight is None else design.weight**2
        if probes is not None and design.whitening is not None and probes.varies.any():
            lines = probes.units[probes.varies, 0][:, samples]
            found = np.sum(project_off(design.basis, design.weigh(lines)) ** 2)
            precisions *= found / np.sum(probes.bearings[:, 0] @ precisions[0])
        is_rough = design.whitening or model.summary.is_ordered or model.summary.sd_ratio > 2
        roughness = _ROUGHER if is_rough or len(samples) < model.view.width else 1
        low = np.sort(precisions[0, samples])[int(_LOW_PRECISION * len(samples))]
        numbers = len(samples) - design.rank, roughness, low * len(samples) / model.view.width
        return cls(scores, precisions, *np.array(numbers, np.float32)[:, None])

    @classmethod
    def joined(cls, parts: Sequence["Residuals"]) -> "Residuals":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts))))

    def take(self, genes: np.ndarray) -> "Residuals":
        return Residuals(*(values[genes] for values in vars(self).values()))

    def within_reach(self, depth: float) -> np.ndarray:
        """For each gene, the least rough depth of a pair that may truly have this one."""
        return depth - self.roughness * (_ERROR + _RELATIVE_ERROR * depth)

    def depths(self, frames: VariantFrames, rows: slice, line_only: bool = False) -> np.ndarray:
        """[gene, variant], and -1 for a variant that does not vary."""
        units = frames.units[rows, : 2 - line_only]
        shares = (self.scores @ units.reshape(-1, units.shape[2]).T) ** 2
        if len(uneven := np.flatnonzero((self.precisions != 1).any(axis=1))):
            bearings = frames.bearings[rows, : 2 - line_only].reshape(-1, units.shape[2])
            shares[uneven] /= np.maximum(self.precisions[uneven] @ bearings.T, 1e-6)
        line, nu = shares[:, :: 2 - line_only], self.nu[:, None]
        evidence = _of_line(line, nu)
        if not line_only:
            curved = _of_levels(evidence, line + shares[:, 1::2], nu)
            evidence = np.where(frames.bends[rows], curved, evidence)
        return np.where(frames.varies[rows], np.sqrt(2 * np.maximum(evidence, 0)), np.float32(-1))

    def bounds(self, maxima: np.ndarray) -> np.ndarray:
        """[segment, gene]: about the most that its `depths` can be, from the frames' maxima."""
        shares = maxima[:, :, : len(self.nu)] / self.low_precision
        line, nu = np.maximum(shares[:, LINE], shares[:, LONE_LINE]), self.nu
        evidence = _of_line(line, nu)
        return np.sqrt(2 * np.maximum(evidence, _of_levels(evidence, shares[:, BOTH], nu)))


def _of_line(share: np.ndarray, nu: np.ndarray) -> np.ndarray:
    """-log p, within about 0.2."""
    share = np.minimum(share, np.float32(0.9999))
    return (np.log1p(np.float32(1.4) * nu * share) - (nu - 1) * np.log1p(-share)) / 2


def _of_levels(of_line: np.ndarray, share: np.ndarray, nu: np.ndarray) -> np.ndarray:
    of_both = -(nu - 2) / 2 * np.log1p(-np.minimum(share, np.float32(0.9999)))
    return np.maximum(of_line - np.float32(_LINE_COST), of_both - np.float32(_CURVE_COST))
