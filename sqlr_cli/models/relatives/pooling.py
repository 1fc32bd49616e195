"""A trait that hardly varies within its groups, as a donor's diagnosis does.

Whitening would leave little but the contrasts within groups, which rest on the few rows that
change, and would miss all that differs between groups. So the rows are pooled as they are, and each
score gets the variance that the groups give it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from sqlr_cli.algebra.basis import frame_of
from sqlr_cli.algebra.design import Design, Fit
from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.models.null_model import NullModel, Outcome
from sqlr_cli.models.relatives.covariance import Shares
from sqlr_cli.models.relatives.intercepts import Intercepts, members
from sqlr_cli.models.relatives.scaling import ScaledLinearTest, ScaledSieveTest


@dataclass(frozen=True)
class PooledIfStable:
    """The trait is stable if the `groups` explain more than `most_share` of its variance."""

    whitened: Outcome
    apart: Outcome
    groups: Sequence[Covariate]
    most_share: float

    def fit(self, basis: np.ndarray, start: GrowingBasis) -> NullModel:
        model = self.apart.fit(basis, start)
        factors = _ByGroups(model.sqlr.design, self.groups)
        if sum(factors.shares.values()) <= self.most_share:
            return self.whitened.fit(basis, start)
        linear = ScaledLinearTest(model.linear, _ByGroups(model.linear.design, self.groups))
        summary = replace(model.summary, random_shares=factors.shares, is_pooled=True)
        most = min(model.most_columns, max(len(group.levels) for group in self.groups) // 2)
        return NullModel(linear, ScaledSieveTest(model.sqlr, factors), summary, most, model.counted)


class _ByGroups:
    def __init__(self, design: Design, groups: Sequence[Covariate]) -> None:
        self._design = design
        self.shares: Shares = Intercepts(groups).fitted(design.basis, design.residual, True)[1]
        self._members = {group.name: members(group.values) for group in groups}
        n = len(design.residual)
        # The covariates take more of the residual's variance than their df, by this much.
        self._left = max(n - self._variances(design.basis).sum(), 1) / (n - design.rank)

    def _variances(self, units: np.ndarray) -> np.ndarray:
        sums = (
            s * np.sum((self._members[g] @ units.T) ** 2, axis=0) for g, s in self.shares.items()
        )
        return sum(sums, np.full(len(units), 1 - sum(self.shares.values())))

    def of(self, fit: Fit, lines: int, columns: Columns | None) -> np.ndarray:
        assert columns is not None
        weighed = self._design.weigh(columns.values[:, : fit.size])
        frames = np.vstack([frame_of(self._design.basis, own) for own in weighed])
        # A column that varies within groups alone would again rest on the few rows that change.
        return np.maximum(self._variances(frames).reshape(-1, fit.size).T / self._left, 1)

    def need_columns(self, fit: Fit) -> np.ndarray:
        return np.ones(fit.pivots.shape, bool)
