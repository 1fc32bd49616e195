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
_LOW_PRECISION = 0.1  # a quantile over the samples; few variants rest on the noisiest alone
_LINE_COST, _CURVE_COST = -np.log(GENOTYPE.weights) - 0.15  # the levels' overlap gives some back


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
    def of(cls, model: TraitModel, design: Design, probes: VariantFrames | None) -> Residuals:
        """Of one of a gene's designs. The `probes` measure what its whitening does to variants."""
        samples, (scores, precisions) = model.view.samples, np.zeros((2, 1, model.view.width), "f4")
        scores[0, samples] = score_rows(design, design.residual)
        precisions[0, samples] = 1 if design.weight is None else design.weight**2
        if probes is not None and design.whitening is not None and probes.varies.any():
            lines = probes.units[probes.varies, 0][:, samples]
            found = np.sum(project_off(design.basis, design.weigh(lines)) ** 2)
            precisions *= found / np.sum(probes.bearings[:, 0] @ precisions[0])
        low = np.sort(precisions[0, samples])[int(_LOW_PRECISION * len(samples))]
        numbers = (
            len(samples) - design.rank,
            _roughness(model, design),
            low * len(samples) / model.view.width,
        )
        return cls(scores, precisions, *np.array(numbers, np.float32)[:, None])

    @classmethod
    def joined(cls, parts: Sequence[Residuals]) -> Residuals:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts))))

    def take(self, genes: np.ndarray) -> Residuals:
        return Residuals(*(values[genes] for values in vars(self).values()))

    def within_reach(self, depth: float) -> np.ndarray:
        """For each gene, the least rough depth of a pair that may truly have this one."""
        return depth - self.roughness * (_ERROR + _RELATIVE_ERROR * depth)

    def depths(self, frames: VariantFrames, rows: slice) -> np.ndarray:
        """[both levels or the line, gene, variant], and -1 for a variant that does not vary."""
        samples, nu = self.scores.shape[1], self.nu[:, None]
        shares = (self.scores @ frames.units[rows].reshape(-1, samples).T) ** 2
        if len(uneven := np.flatnonzero((self.precisions != 1).any(axis=1))):
            bearings = frames.bearings[rows].reshape(-1, samples)
            shares[uneven] /= np.maximum(self.precisions[uneven] @ bearings.T, 1e-6)
        line = _of_line(shares[:, ::2], nu)
        curved = _of_levels(line, shares[:, ::2] + shares[:, 1::2], nu)
        evidence = np.array([np.where(frames.bends[rows], curved, line), line])
        return np.where(frames.varies[rows], np.sqrt(2 * np.maximum(evidence, 0)), np.float32(-1))

    def bounds(self, maxima: np.ndarray) -> np.ndarray:
        """[segment, gene]: about the most that its `depths` can be, from the frames' maxima."""
        shares = maxima[:, :, : len(self.nu)] / self.low_precision
        line, nu = np.maximum(shares[:, LINE], shares[:, LONE_LINE]), self.nu
        evidence = _of_line(line, nu)
        return np.sqrt(2 * np.maximum(evidence, _of_levels(evidence, shares[:, BOTH], nu)))


def _roughness(model: TraitModel, design: Design) -> float:
    """A multiple of the errors, by how far the model is from the frames' design."""
    summary, is_partial = model.summary, len(model.view) < model.view.width
    if design.whitening or summary.is_ordered or summary.sd_ratio > 2 or is_partial:
        return 2.0
    return 1.0 if summary.mean_terms or summary.variance_terms else 0.25


def _of_line(share: np.ndarray, nu: np.ndarray) -> np.ndarray:
    """-log p, within about 0.1."""
    share = np.minimum(share, np.float32(0.9999))
    return (np.log1p(np.float32(1.7) * nu * share) - (nu - 1) * np.log1p(-share)) / 2


def _of_levels(of_line: np.ndarray, share: np.ndarray, nu: np.ndarray) -> np.ndarray:
    of_both = -(nu - 2) / 2 * np.log1p(-np.minimum(share, np.float32(0.9999)))
    return np.maximum(of_line - np.float32(_LINE_COST), of_both - np.float32(_CURVE_COST))
