"""The priors of the whole-genome regression, from equal effects to a few large ones."""

from dataclasses import dataclass

import numpy as np

_HERITABILITIES = 0.01, 0.85


@dataclass(frozen=True)
class Prior:
    """A share `large` of the variants explains a share `of_large` of the heritability."""

    heritability: float
    large: float = 0.5
    of_large: float = 0.5

    def row(self, variance: float) -> list[float]:
        """For `update_effects`. `variance` is the sum of the variants' variances."""
        each = self.heritability / (1 - self.heritability) / variance
        large, small = self.of_large / self.large, (1 - self.of_large) / (1 - self.large)
        log_odds = np.log(self.large / (1 - self.large))
        return [each * large, each * small, log_odds, 1 - self.heritability]


def priors_near(estimate: float) -> list[Prior]:
    """`estimate` is a rough one of the heritability."""
    low, usual, high = np.clip(estimate * np.array([0.5, 1, 1.5]), *_HERITABILITIES).tolist()
    sparse = [Prior(usual, large, 0.98) for large in (0.1, 0.03, 0.01, 0.003, 0.0005)]
    mixed = [Prior(usual, large, 0.5) for large in (0.01, 0.0005)]
    others = [prior for h in (low, high) for prior in (Prior(h), Prior(h, 0.005, 0.9))]
    return [Prior(usual), *sparse, *mixed, *others]
