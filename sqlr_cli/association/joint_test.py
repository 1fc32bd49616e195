"""`--given-others`: every feature is tested with all the others in its null model."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.basis import with_means
from sqlr_cli.algebra.frequencies import Thresholds
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.association.feature_test import FeatureTest
from sqlr_cli.association.fitters import Fitter, TraitModel
from sqlr_cli.association.joint_models import JointModels
from sqlr_cli.association.observed import observe
from sqlr_cli.association.trait_group import GroupModels, TraitGroup
from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.selection import name_column
from sqlr_cli.readers.source import ROW, Batch, Block, Catalogue, HeldBlock
from sqlr_cli.results.columns import SCORES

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


class JointTest(FeatureTest):
    """Of a group of one trait. Its batches are those of `hold_features`, of one feature each."""

    def __init__(
        self, group: TraitGroup, is_genotype: bool, thresholds: Thresholds, blocks: list[Block]
    ) -> None:
        super().__init__(group, is_genotype, thresholds, shape_below=0.0)
        ((self._trait, fitter),) = group.fitters.items()
        features = [batch for block in blocks for batch in block.read(Counter())]
        self._name = name = group.common_name(str(group.names(f)[0]) for f in features)
        self._model = model = group.models(name).by_trait[self._trait]
        features = [f for f in features if len(observe(f, model.view, thresholds, Counter()).batch)]
        _check_size(len(features), model)
        self._index_of_row = {_row(feature): index for index, feature in enumerate(features)}
        self._values = _values(features, model)
        self._joint, self._diploid = (
            _joint_models(fitter, name, own, features) if own else None
            for own in (model, model.diploid)
        )

    @property
    def columns(self) -> Sequence[str]:
        """Its sieves depend on the other features, so cohorts could not add up their scores."""
        return [name for name in super().columns if name not in SCORES]

    def others(self, feature: Batch) -> np.ndarray | None:
        others = np.delete(self._values, self._index_of_row[_row(feature)], axis=0)
        return others if len(others) else None

    def parts(self, batch: Batch) -> Iterator[tuple[str, GroupModels, Batch]]:
        for row in range(len(batch)):
            feature, model = batch.take(np.array([row])), self._model
            if (index := self._index_of_row.get(_row(feature))) is not None:
                diploid = (
                    _given_others(model.diploid, self._diploid, index) if model.diploid else None
                )
                model = dataclasses.replace(
                    _given_others(model, self._joint, index), diploid=diploid
                )
            yield self._name, GroupModels(model.view, {self._trait: model}), feature


def _given_others(model: TraitModel, joint: JointModels | None, index: int) -> TraitModel:
    if joint is None or model.scanner is None:
        return dataclasses.replace(model, scanner=None)
    return dataclasses.replace(
        model, scanner=joint.scanner(index, model.view, model.scanner.line_only)
    )


def _check_size(features: int, model: TraitModel) -> None:
    if model.scanner and features > (supported := _supported(model)):
        most = model.scanner.model.most_columns
        reason = f": these samples support {most:,} columns of features and covariates"
        raise _too_many(f"{features:,}", min(supported, MAX_FEATURES), reason)
    if features > MAX_FEATURES:
        raise _too_many(f"{features:,}", MAX_FEATURES)


def _values(features: list[Batch], model: TraitModel) -> np.ndarray:
    values = np.empty((len(features), len(model.cohort)))
    for row, feature in zip(values, features):
        row[:] = with_means(model.view.dense(feature.values))[0]
    return values


def _joint_models(
    fitter: Fitter, name: str, model: TraitModel, features: list[Batch]
) -> JointModels | None:
    """None where the samples cannot support them."""
    if not 0 < len(features) <= _supported(model):
        return None
    names = (feature.labels[name_column(feature.labels)][0].as_py() for feature in features)
    named, cohort = list(map(Covariate, names, _values(features, model))), model.cohort
    outcome, hidden = fitter.outcome(cohort, name), fitter.hidden_covariates(cohort)
    return JointModels(outcome, cohort.covariates, named, hidden)


def _supported(model: TraitModel) -> int:
    return max(model.scanner.model.most_columns - model.cohort.columns, 0) if model.scanner else 0
