"""One trait's samples, with nothing missing."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import project_off
from sqlr_cli.algebra.modifier import Modifier
from sqlr_cli.algebra.terms import Covariate, linear_basis
from sqlr_cli.cohort.coding import Trait
from sqlr_cli.readers.samples import Samples

MIN_GROUP = 5  # smaller groups are shown by their count alone, since results get shared
_SPARE_SAMPLES = 3  # beyond the null model's columns


@dataclass(frozen=True)
class Cohort:
    """`positions` place the samples among the source's; `people` are the trait table's IDs.

    `sex` is 1 for a male, 2 for a female and 0 if unknown. `lost` counts by cause. `groups` are the
    factors with random intercepts; with those, a sample may have several rows, side by side.
    """

    trait: Trait
    covariates: tuple[Covariate, ...]
    positions: np.ndarray
    people: Samples
    sex: np.ndarray
    lost: dict[str, int]
    redundant: tuple[str, ...] = ()
    groups: tuple[Covariate, ...] = ()

    def __len__(self) -> int:
        return len(self.positions)

    def without(self, dropped: np.ndarray, cause: str) -> Cohort:
        if not dropped.any():
            return self
        rows = np.flatnonzero(~dropped)
        return Cohort(
            self.trait.take(rows),
            tuple(covariate.take(rows) for covariate in self.covariates),
            self.positions[rows],
            self.people.take(rows),
            self.sex[rows],
            {**self.lost, cause: len(self) - len(rows)},
            self.redundant,
            tuple(group.take(rows) for group in self.groups),
        )

    @functools.cached_property
    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        """The first row of each sample, and each row's sample."""
        is_first = np.diff(self.positions, prepend=-1) > 0
        return np.flatnonzero(is_first), np.cumsum(is_first) - 1

    @functools.cached_property
    def modifier(self) -> Modifier | None:
        return Modifier.among(self.covariates)

    @property
    def least_group(self) -> int:
        """So many rows are sure to be of enough people to be shown."""
        return MIN_GROUP * int(np.bincount(self.samples[1]).max(initial=1))

    def adjusted_for(self, *covariates: Covariate) -> Cohort:
        """With these covariates too, and without any that those before it already span."""
        every = (*self.covariates, *covariates)
        dfs = linear_basis(every, len(self))[1]
        return dataclasses.replace(
            self,
            covariates=tuple(covariate for covariate, df in zip(every, dfs) if df),
            redundant=self.redundant + tuple(c.name for c, df in zip(every, dfs) if not df),
        )

    @property
    def columns(self) -> int:
        """An upper bound on the rank of the intercept and the covariates."""
        return 1 + sum(max(1, len(covariate.levels) - 1) for covariate in self.covariates)

    @property
    def is_testable(self) -> bool:
        return len(self) >= self.columns + _SPARE_SAMPLES and self.trait.varies

    def with_values(self, values: np.ndarray) -> Cohort:
        """Of another, quantitative trait, which may lack some."""
        other = dataclasses.replace(
            self,
            trait=dataclasses.replace(self.trait, values=values, is_binary=False, follow_up=None),
        )
        vars(other)["basis"] = self.basis
        return other

    @functools.cached_property
    def basis(self) -> np.ndarray:
        return linear_basis(self.covariates, len(self))[0]

    @functools.cached_property
    def adjusted(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariates' basis, and the trait projected off it."""
        return self.basis, project_off(self.basis, self.trait.values)
