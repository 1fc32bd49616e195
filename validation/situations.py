"""Ordinary studies, drawn at random, in which no feature has an effect.

Trait and features may both follow the covariates, and are independent given those.
"""

from dataclasses import dataclass, fields

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import standardise
from sqlr_cli.simulate.draws import draw_counts
from validation.cohorts import scan
from validation.survival import draw_times, scan_times

COVARIATES = {
    "normal": lambda rng, n: rng.normal(size=(4, n)),
    "age and sex": lambda rng, n: np.array([rng.integers(20, 85, n), rng.integers(2, size=n)]),
    "log-normal": lambda rng, n: rng.lognormal(size=(3, n)),
    "cell fractions": lambda rng, n: rng.dirichlet([0.6, 1, 1.5, 3, 6], n).T[:4],
    "mixed": lambda rng, n: np.array(
        [rng.uniform(20, 80, n), rng.random(n) < 0.2, rng.gamma(2, size=n), rng.poisson(2, n)]
    ),
    "twelve": lambda rng, n: np.vstack([rng.uniform(40, 70, n), rng.standard_t(8, (11, n))]),
}
# Each is a function of the first two covariates, standardised.
BENDS = {
    "none": lambda first, second: 0 * first,
    "square": lambda first, second: first**2,
    "logarithm": lambda first, second: np.log(first - first.min() + 0.5),
    "product": lambda first, second: first * second,
}
NOISES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "t with 3 df": lambda rng, size: rng.standard_t(3, size) / 1.5,
    "exponential": lambda rng, size: rng.exponential(size=size) - 1,
    "log-normal": lambda rng, size: (rng.lognormal(size=size) - 1.65) / 2,
    "outliers": lambda rng, size: rng.normal(size=size) * np.where(rng.random(size) < 0.02, 6, 1),
}
# The log SD, from the first covariate and the mean.
VARIANCES = {
    "equal": lambda first, mean: 0 * first,
    "two groups": lambda first, mean: 0.5 * (first > np.median(first)),
    "a covariate": lambda first, mean: 0.25 * np.clip(first, -2, 2),
    "the mean": lambda first, mean: 0.25 * np.clip(standardise(mean), -2, 2),
}


def _above(share):
    return lambda rng, y: 1.0 * (y > np.quantile(y, 1 - share))


def _floored(share):
    return lambda rng, y: np.maximum(y - np.quantile(y, share), 0)


# What is recorded of a standardised value.
TRAITS = {
    "as it is": lambda rng, y: y,
    "exponential": lambda rng, y: np.exp(np.minimum(y, 20)),
    "proportion": lambda rng, y: special.expit(y - 1),
    "rounded": lambda rng, y: np.rint(3 * y) + 100,
    "30% at a floor": _floored(0.3),
    "80% at a floor": _floored(0.8),
    "three grades": lambda rng, y: 1 + np.searchsorted(np.quantile(y, [0.7, 0.9]), y),
    "five grades": lambda rng, y: np.searchsorted(np.quantile(y, [0.1, 0.3, 0.6, 0.85]), y),
    "small counts": lambda rng, y: rng.poisson(np.exp(0.7 * np.minimum(y, 5) - 0.5)),
    "large counts": lambda rng, y: rng.poisson(np.exp(0.7 * np.minimum(y, 5) + 3)),
    "half are cases": _above(0.5),
    "15% are cases": _above(0.15),
}
VALUES = {
    "normal": lambda rng, x: x,
    "log-normal": lambda rng, x: np.exp(0.7 * np.minimum(x, 10)),
    "counts": lambda rng, x: np.log1p(rng.poisson(np.exp(0.7 * np.minimum(x, 5) + 1))),
    "methylation": lambda rng, x: special.expit(x + 1),
}
FEATURES = ("calls", "calls", "calls", "dosages", *VALUES)
STRUCTURES = ("none", "none", "sites", "populations", "inbreeding", "sibships")
QUESTIONS = (*["any effect"] * 4, "interaction", "time to event", "rare sets")
_MOST_RELATIVES = 1200


@dataclass(frozen=True)
class Situation:
    """`explained` is the covariates' share of the trait, and `shared` that of each feature."""

    n: int
    covariates: str
    explained: float
    bend: str
    noise: str
    variance: str
    trait: str
    features: str
    shared: float
    missing: float
    structure: str
    question: str = "any effect"

    def __str__(self):
        return ", ".join(f"{field.name} {getattr(self, field.name)}" for field in fields(self))

    @classmethod
    def draw(cls, rng):
        def any_of(choices):
            return list(choices)[rng.integers(len(choices))]

        n = int(np.exp(rng.uniform(np.log(70), np.log(5000))))
        trait, features = any_of(["as it is"] * 3 + list(TRAITS)), any_of(FEATURES)
        structure = any_of(STRUCTURES if features == "calls" else STRUCTURES[:3])
        if structure == "sibships" and (n > _MOST_RELATIVES or trait.endswith("cases")):
            structure = "none"
        return cls(
            n,
            any_of(COVARIATES),
            any_of([0, 0.1, 0.3, 0.3] + [0.6, 0.9] * (not trait.endswith("cases"))),
            any_of(["none", *BENDS]),
            any_of(["normal", *NOISES]),
            any_of(["equal", "equal", *VARIANCES]),
            trait,
            features,
            any_of([0, 0.1, 0.4, 0.8] if features in VALUES else [0, 0.05, 0.1]),
            any_of([0, 0, 0.03]),
            structure,
            any_of(QUESTIONS if features in ("calls", "dosages") else QUESTIONS[:-1]),
        )

    def scan(self, rng, traits, features):
        study = Study(self, rng)
        options = {"kinship": study.kinship} if self.structure == "sibships" else {}
        kind = "values" if self.features in VALUES else self.features
        options[kind] = getattr(study, kind)(features)
        if self.question == "time to event":
            hazards = (np.clip(standardise(1.0 * study.trait()), -3, 3) for _ in range(traits))
            drawn = [draw_times(rng, own, 0.4, self.n % 2) for own in hazards]
            return scan_times(drawn, study.covariates, **options)
        if self.question == "interaction":
            options["interaction"] = str(rng.choice([*study.covariates]))
        if self.question == "rare sets":
            sets = {first: [f"v{first + i}" for i in range(6)] for first in range(0, features, 6)}
            options |= {"sets": sets, "max_maf": 0.05}
        options["trait_type"] = "binary" if self.trait.endswith("cases") else "quantitative"
        return scan([study.trait() for _ in range(traits)], study.covariates, **options)


class Study:
    def __init__(self, situation, rng):
        self._of, self._rng, n = situation, rng, situation.n
        given = COVARIATES[situation.covariates](rng, n).astype(float)
        self.covariates = {f"c{i}": values for i, values in enumerate(given)}
        self._causes = standardise(given)
        self._group = rng.integers(
            {"sites": 6, "populations": 3}.get(situation.structure, 1), size=n
        )
        if self._group.any():
            self.covariates["group"] = [f"g{group}" for group in self._group]
        self._inbreeding = rng.beta(0.5, 6, n) * (situation.structure == "inbreeding")
        self._family = np.arange(n) // 4
        self.kinship = (
            (np.eye(n) + (self._family == self._family[:, None])) / 2
            if (situation.structure == "sibships")
            else None
        )

    def followers(self, count):
        """Standardised rows that are linear in the covariates."""
        by_group = self._rng.normal(size=(count, self._group.max() + 1))[:, self._group]
        return standardise(
            self._rng.normal(size=(count, len(self._causes))) @ self._causes + by_group
        )

    def trait(self):
        of, rng = self._of, self._rng
        mean = standardise(
            self.followers(1)[0] + 0.5 * standardise(BENDS[of.bend](*self._causes[:2]))
        )
        noise = NOISES[of.noise](rng, of.n) * np.exp(VARIANCES[of.variance](self._causes[0], mean))
        noise -= 0.4 * standardise(self._inbreeding)
        if self.kinship is not None:
            noise += 0.6 * rng.normal(size=of.n)[self._family]
        hidden = np.sqrt(of.explained) * mean + np.sqrt(1 - of.explained) * noise
        return TRAITS[of.trait](rng, hidden)

    def values(self, count):
        of, rng = self._of, self._rng
        noise = rng.normal(size=(count, of.n))
        hidden = np.sqrt(of.shared) * self.followers(count) + np.sqrt(1 - of.shared) * noise
        return np.where(
            rng.random(noise.shape) < of.missing, np.nan, VALUES[of.features](rng, hidden)
        )

    def calls(self, count):
        of, rng = self._of, self._rng
        maf = np.exp(rng.uniform(np.log(0.01), np.log(0.5), (count, 1)))
        if self.kinship is not None:
            parents = rng.random((2, count, self._family[-1] + 1, 2)) < maf[..., None]
            passed = rng.random((2, count, of.n)) < 0.5
            return np.where(
                passed, parents[:, :, self._family, 0], parents[:, :, self._family, 1]
            ).sum(0)
        drift = 2 * np.sqrt(of.shared) * np.clip(self.followers(count), -3, 3)
        frequency = special.expit(special.logit(maf) + drift).astype(np.float32)
        counts = draw_counts(rng, frequency, of.n, of.missing)
        if self._inbreeding.any():
            alike = rng.random(counts.shape) < self._inbreeding
            counts[alike] = 2 * (rng.random(counts.shape) < frequency)[alike]
        return counts

    def dosages(self, count):
        calls = self.calls(count)
        blurred = np.clip(calls + self._rng.laplace(0, 0.08, calls.shape), 0, 2).round(3)
        return np.where(calls == 3, np.nan, blurred)
