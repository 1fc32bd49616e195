"""The whole-genome regression: each trait on all the variants of a panel at once.

An effect is drawn from one of two normals, so that a few can be large and the rest small. Sweeps
over the blocks set each effect to its posterior mean given the others (variational Bayes). A tenth
of the samples chooses the prior, and then the fits that each leave out a group go on together.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import intercept
from sqlr_cli.algebra.panel import Block, Panel
from sqlr_cli.kernels.effects import update_effects
from sqlr_cli.messages.errors import SqlrError
from sqlr_cli.models.relatives.close import CloseRelatives
from sqlr_cli.models.relatives.priors import Prior, priors_near
from sqlr_cli.models.relatives.probes import NUDGE, Probes

log = logging.getLogger("sqlr")

MOST_SWEEPS = 100
_CHOOSING_SWEEPS = 4
_SETTLED = 4e-4  # of the residual's variance, that one more sweep may still move
_HELD_OUT = 10  # one sample in so many
_TRACE_PROBES = 4


@dataclass(frozen=True)
class Polygenic:
    """One trait's fit. `predictions` has a row for each group left out, and last one for none.

    A person's own trait is taken out of their prediction. Distant relatives' predictions hold some
    of a variant's effect: its slope shrinks to `attenuation`, and the variance of its score changes
    by `distant`, for each row. With no prediction, the variants' mean chi-square is `inflation`.
    Relatives share more of X, so `on_x` has its own `distant` and `attenuation`.
    """

    predictions: np.ndarray
    prior: Prior
    attenuation: float
    distant: np.ndarray
    inflation: float
    on_x: tuple[float, float]


@dataclass
class _Fits:
    """Regressions side by side. `used` is 1 for a fit's samples; `left_out` is a group, or -1."""

    residuals: np.ndarray  # [sample, fit]
    used: np.ndarray
    effects: np.ndarray  # [fit, variant]
    priors: np.ndarray
    left_out: np.ndarray


class WholeGenome:
    """The variants are taken without their `ancestry`, which the traits must lack too."""

    def __init__(
        self, panel: Panel, of_x: Panel, groups: int, ancestry: np.ndarray, close: CloseRelatives
    ) -> None:
        self._panel, self._groups, self._additive = panel, groups, close.matrix(close.additive)
        self._basis = np.vstack([intercept(panel.samples), ancestry]).astype(np.float32)
        self._grams, self._loadings = [], []
        for block, gram in zip(panel.blocks, panel.grams(self._basis)):
            own, loadings = gram[: len(block), : len(block)], gram[: len(block), len(block) :]
            self._grams.append((own - loadings @ loadings.T).astype(np.float32))
            self._loadings.append(loadings.astype(np.float32))
        self._variance = sum(map(float, map(np.trace, self._grams))) / panel.samples
        rng = np.random.default_rng(0)
        self._signs = rng.choice(np.array([-1, 1], np.float32), (panel.samples, _TRACE_PROBES))
        self._is_held_out = rng.permutation(panel.samples) % _HELD_OUT == 0
        self._probes = Probes.of(panel, of_x, self._basis)

    def fit(self, traits: dict[str, np.ndarray]) -> list[Polygenic]:
        """The traits are standardised, with NaN for a sample that one lacks."""
        known = ~np.isnan(values := np.array(list(traits.values()), np.float32))
        values[~known] = 0
        inflations, heritabilities = self._first_look(values, known)
        priors = list(map(priors_near, heritabilities))
        trials = list(map(self._trials, values, known, priors))
        for sweep in range(_CHOOSING_SWEEPS):
            log.info(f"Choosing the prior: sweep {sweep + 1} of {_CHOOSING_SWEEPS}.")
            self._sweep(trials)
        held = self._is_held_out
        best = [int(np.argmin(k[held] @ t.residuals[held] ** 2)) for k, t in zip(known, trials)]
        fits = list(map(self._left_out, trials, best, known))
        del trials
        self._converge(dict(zip(traits, fits)))
        return [
            self._described(own, trait, among[chosen], inflation)
            for own, trait, among, chosen, inflation in zip(fits, values, priors, best, inflations)
        ]

    def _without_basis(self, block: Block, products: np.ndarray) -> np.ndarray:
        return products[: len(block)] - self._loadings[block.number] @ products[len(block) :]

    def _with_basis(self, block: Block, effects: np.ndarray) -> np.ndarray:
        return np.vstack([effects, -self._loadings[block.number].T @ effects])

    def _first_look(self, values: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each trait's mean chi-square, and its heritability by Haseman and Elston's moments."""

        def respond(block: Block, products: np.ndarray) -> np.ndarray:
            return self._with_basis(block, self._without_basis(block, products) / self._variance)

        images = self._panel.sweep(np.hstack([self._signs, values.T]), respond, self._basis)
        of_signs, of_traits = np.split(images, [_TRACE_PROBES], axis=1)
        inflations = np.sum(of_traits.T * values, axis=1, dtype=float) / known.sum(axis=1)
        squares = np.mean((of_signs - self._signs) ** 2, dtype=float) * known.mean(axis=1)
        return inflations, (inflations - 1) / squares

    def _trials(self, trait: np.ndarray, known: np.ndarray, priors: Sequence[Prior]) -> _Fits:
        count = len(priors)
        return _Fits(
            np.repeat(trait[:, None], count, axis=1),
            np.repeat((known & ~self._is_held_out)[:, None], count, axis=1),
            np.zeros((count, len(self._panel)), np.float32),
            np.array([prior.row(self._variance) for prior in priors]),
            np.full(count, -1),
        )

    def _left_out(self, trials: _Fits, best: int, known: np.ndarray) -> _Fits:
        """From the best trial: without each group, with all, and some again with a probe added."""
        left_out = np.r_[: self._groups, -1, self._probes.left_out]
        same = np.full(len(left_out), best)
        residuals = np.ascontiguousarray(trials.residuals[:, same])
        residuals[:, self._groups + 1 :] += NUDGE * self._probes.columns
        used = np.repeat(known[:, None], len(same), axis=1)
        return _Fits(residuals, used, trials.effects[same], trials.priors[same], left_out)

    def _converge(self, waiting: dict[str, _Fits]) -> None:
        """Each trait stops when it has settled, so that the others do not affect it."""
        for sweep in range(1, MOST_SWEEPS + 1):
            moves = dict(zip(waiting, self._sweep(list(waiting.values()))))
            name = max(moves, key=lambda name: np.nan_to_num(moves[name], nan=np.inf))
            log.info(f"Fitting: sweep {sweep} moved {moves[name]:.3%}; done below {_SETTLED:.3%}.")
            if not np.isfinite(moves[name]):
                break
            if not (waiting := {key: f for key, f in waiting.items() if moves[key] >= _SETTLED}):
                return
        raise SqlrError(
            f"The whole-genome model of {name} did not converge: sweep {sweep} still moved "
            f"{moves[name]:.2%} of the residual. Very strong LD between distant variants, as "
            "from variants out of order or few founders, slows it. Sort the variants, prune them "
            "(plink2 --indep-pairwise 1000 100 0.9), and give those to sqlr fit."
        )

    def _sweep(self, each: list[_Fits]) -> list[float]:
        """Gives the share of each trait's residual that has moved."""
        residuals, used = np.hstack([f.residuals for f in each]), np.hstack([f.used for f in each])
        effects, priors = np.vstack([f.effects for f in each]), np.vstack([f.priors for f in each])
        left_out, shares = np.concatenate([f.left_out for f in each]), used.mean(axis=0)

        def respond(block: Block, products: np.ndarray) -> np.ndarray:
            scores = np.ascontiguousarray(self._without_basis(block, products).T)
            new, gram = effects[:, block.variants].copy(), self._grams[block.number]
            # Of variants in LD the first takes the effect and keeps it, so the likeliest go first.
            order = np.argsort(-np.abs(scores + new * gram.diagonal()), axis=1)
            update_effects(gram, shares * (left_out != block.group), priors, order, scores, new)
            change, effects[:, block.variants] = effects[:, block.variants] - new, new
            return self._with_basis(block, change.T)

        counted = None if used.all() else used
        residuals = self._panel.sweep(residuals, respond, self._basis, counted, in_place=True)
        ends, moves = np.cumsum([len(fits.left_out) for fits in each])[:-1], []
        for fits, after, own in zip(each, np.split(residuals, ends, 1), np.split(effects, ends)):
            rows = fits.used[:, 0]
            moves.append(float(np.var((after - fits.residuals)[rows]) / np.var(after[rows])))
            fits.residuals, fits.effects = after, own
        return moves

    def _described(
        self, fits: _Fits, trait: np.ndarray, prior: Prior, inflation: float
    ) -> Polygenic:
        known = fits.used[:, 0]
        own, nudged = np.split(known[:, None] * fits.residuals.astype(float), [self._groups + 1], 1)
        squares = np.sum(own**2, axis=0)
        # A fit leans towards each sample by a common factor, which this undoes.
        factors = trait @ own / squares
        kept = self._probes.kept(nudged - own[:, self._probes.left_out], known, self._additive)
        # What close relatives share through the group that is left out is signal, and no nuisance.
        shared = np.sum(self._additive @ own * own, axis=0) / squares
        linkage = np.maximum(shared - max(shared[-1], shared[:-1].min()), 0)
        return Polygenic(
            predictions=(trait[:, None] - factors * own).T.astype(np.float32),
            prior=prior,
            attenuation=float(np.mean(factors[:-1]) * kept.of_lines),
            distant=(kept.of_lines - kept.of_close) / kept.of_noise - linkage,
            inflation=float(inflation),
            on_x=((kept.of_x - kept.of_close) / kept.of_noise, float(factors[-1] * kept.of_x)),
        )
