"""`--given-others`: every feature is tested with all the others in its null model."""

import dataclasses
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.errors import InputError
from sqlr_cli.jobs.models import MAIN, Fitted, TraitModels
from sqlr_cli.jobs.observed import Observer, observe
from sqlr_cli.jobs.trait_scan import TraitScan
from sqlr_cli.readers.selection import name_column
from sqlr_cli.readers.source import ROW, Batch, Block, Catalogue, HeldBlock
from sqlr_cli.stats.basis import with_means
from sqlr_cli.stats.frequencies import Thresholds
from sqlr_cli.stats.joint import JointModels
from sqlr_cli.stats.terms import Covariate

MAX_FEATURES = 500
_MAX_BEFORE_THRESHOLDS = 20 * MAX_FEATURES
_FEATURES_PER_TASK = 6


def hold_features(catalogue: Catalogue) -> list[Block]:
    """All the features in memory, in small blocks, with a ROW that runs through them all."""
    features: list[Batch] = []
    for block in catalogue.blocks:
        rows: list[Batch] = []
        for batch in block.read(catalogue.lost):
            if len(features) + len(rows) + len(batch) > _MAX_BEFORE_THRESHOLDS:
                raise _too_many(f"more than {_MAX_BEFORE_THRESHOLDS:,}", MAX_FEATURES)
            rows += [batch.take(np.array([row])) for row in range(len(batch))]
        features += sorted(rows, key=_row)
    features = [_with_row(feature, row) for row, feature in enumerate(features)]
    starts = range(0, len(features), _FEATURES_PER_TASK)
    return [HeldBlock(tuple(features[at : at + _FEATURES_PER_TASK])) for at in starts]


def _row(feature: Batch) -> int:
    return feature.labels[ROW][0].as_py()


def _with_row(feature: Batch, row: int) -> Batch:
    labels = feature.labels.drop_columns(ROW).append_column(ROW, pa.array([row]))
    return dataclasses.replace(feature, labels=labels)


def _too_many(count: str, most: int, reason: str = "") -> InputError:
    return InputError(
        f"--given-others has {count} features, and can take {most:,}{reason}. Narrow them with "
        "--region, --extract or --maf, or choose among them with sqlr screen."
    )


class JointScan(TraitScan):
    """Its batches are those of `hold_features`, of one feature each."""

    def __init__(self, models: TraitModels, thresholds: Thresholds, blocks: list[Block]) -> None:
        super().__init__(models, Observer(thresholds), shape_below=0.0)
        features = [batch for block in blocks for batch in block.read(Counter())]
        self._name = max((str(models.names(feature)[0]) for feature in features), default=MAIN)
        self.fitted = fitted = models.fitted(self._name)
        features = [
            f for f in features if len(observe(f, fitted.view, thresholds, Counter()).batch)
        ]
        self._check_size(len(features))
        self.index_of_row = {_row(feature): index for index, feature in enumerate(features)}
        self.values = _values(features, fitted)
        self._line_only = models.context(self._name).line_only
        self._joint = _joint_models(models, fitted, features)
        self._diploid = _joint_models(models, fitted.diploid, features) if fitted.diploid else None

    def _check_size(self, features: int) -> None:
        cohort = self.fitted.cohort
        supported = _supported(cohort)
        if features > supported:
            reason = f": features and covariates may use half of the {len(cohort):,} samples' df"
            raise _too_many(f"{features:,}", min(supported, MAX_FEATURES), reason)
        if features > MAX_FEATURES:
            raise _too_many(f"{features:,}", MAX_FEATURES)

    def _parts(self, batch: Batch) -> Iterator[tuple[str, Fitted, Batch]]:
        fitted = self.fitted
        if (index := self.index_of_row.get(_row(batch))) is not None:
            fitted = self._given_others(fitted, self._joint, index)
            if fitted.diploid:
                diploid = self._given_others(fitted.diploid, self._diploid, index)
                fitted = dataclasses.replace(fitted, diploid=diploid)
        yield self._name, fitted, batch

    def _given_others(self, fitted: Fitted, joint: JointModels | None, index: int) -> Fitted:
        scanner = joint.scanner(index, fitted.view, self._line_only) if joint else None
        return dataclasses.replace(fitted, scanner=scanner)


def _values(features: list[Batch], fitted: Fitted) -> np.ndarray:
    values = np.empty((len(features), len(fitted.view)))
    for row, feature in zip(values, features):
        row[:] = with_means(fitted.view.dense(feature.values))[0]
    return values


def _joint_models(models: TraitModels, fitted: Fitted, features: list[Batch]) -> JointModels | None:
    """None where the samples cannot support them."""
    cohort = fitted.cohort
    if not fitted.scanner or not 0 < len(features) <= _supported(cohort):
        return None
    names = (feature.labels[name_column(feature.labels)][0].as_py() for feature in features)
    named = list(map(Covariate, names, _values(features, fitted)))
    raw, hidden = models.method.raw_residuals, models.hidden_covariates(cohort)
    return JointModels(cohort.trait.values, cohort.covariates, named, raw, hidden)


def _supported(cohort: Cohort) -> int:
    return max(len(cohort) // 2 - cohort.columns, 0)
