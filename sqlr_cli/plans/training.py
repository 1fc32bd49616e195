"""`--train`: a second pass that trains the paper's network on the best features."""

import zlib
from collections import Counter
from dataclasses import dataclass
from typing import cast

import numpy as np

from sqlr_cli.algebra.basis import standardise
from sqlr_cli.association.feature_test import FeatureTest
from sqlr_cli.association.fitters import TraitModel
from sqlr_cli.association.network import AloneTest, GivenOthersTest, Recipe, trained_statistics
from sqlr_cli.execution.workers import Workers
from sqlr_cli.options.methods import Training
from sqlr_cli.options.requests import ScanRequest
from sqlr_cli.plans.scan_plan import ROW_BITS
from sqlr_cli.plans.scan_setup import ScanSetup
from sqlr_cli.readers.selection import name_column
from sqlr_cli.readers.source import ROW, Batch, Block, Readable
from sqlr_cli.results.columns import ORIGIN, TRAINED, TRAIT
from sqlr_cli.results.ranking import Ranking

_STEP_SIZE_ALONE, _STEP_SIZE_GIVEN_OTHERS = 0.8, 0.1
_TASKS_PER_WORKER = 4


def recipe_for(options: Training, given_others: bool) -> Recipe:
    size = options.train_step_size or (
        _STEP_SIZE_GIVEN_OTHERS if given_others else _STEP_SIZE_ALONE
    )
    return Recipe(options.train_steps, size, options.hidden_units, options.train_v, options.train_m)


@dataclass(frozen=True)
class _Trainer:
    """`tests` go by the traits' numbers."""

    tests: dict[int, FeatureTest]
    recipe: Recipe
    permutations: int
    seed: int

    def __call__(self, task: tuple[int, Readable, dict[int, int]]) -> dict[int, tuple[float, ...]]:
        """The statistics by rank, from a trait, a block and the rank of each ROW that is wanted."""
        trait, block, ranks = task
        test, found = self.tests[trait], {}
        for _, models, part in (x for batch in block.read(Counter()) for x in test.parts(batch)):
            for index, row in enumerate(part.labels[ROW].to_pylist()):
                feature = part.take(np.array([index]))
                found[ranks[row]] = self._train(
                    models.by_trait[trait], feature, test.others(feature)
                )
        return found

    def _train(
        self, model: TraitModel, feature: Batch, others: np.ndarray | None
    ) -> tuple[float, ...]:
        values = model.view.dense(feature.values)[0].astype(float)
        # In ID order, so that neither the permutations nor rounding depend on the files' order.
        by_id = model.cohort.people.id_order
        samples = by_id[~np.isnan(values[by_id])]
        name = feature.labels[name_column(feature.labels)][0].as_py()
        rng = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        own = _oriented(values[samples])
        test = (
            AloneTest(own, self.recipe)
            if others is None
            else GivenOthersTest(own, _oriented(others[:, samples]), self.recipe, rng)
        )
        response = _oriented(standardise(model.cohort.adjusted[1][samples]))
        return trained_statistics(test, response, self.permutations, rng)


def _oriented(values: np.ndarray) -> np.ndarray:
    """With the sign that skews it to the right, so that the counted allele does not matter."""
    skew = np.sum(standardise(values) ** 3, axis=-1, keepdims=True)
    return np.where(skew < 0, -values, values)


def train_best(
    setup: ScanSetup, outlet: int, ranking: Ranking, options: ScanRequest, workers: Workers
) -> dict[str, np.ndarray]:
    """The trained columns of the first ranks."""
    most, traits = ranking.stored_tests, setup.outlets[outlet].traits
    count = most if options.train == "all" else min(int(options.train or 0), most)
    origins = ranking.in_rank_order(ORIGIN, count)
    places = ranking.in_rank_order(TRAIT, count) if len(traits) > 1 else np.zeros(count, int)
    order, size = np.lexsort((origins, places)), -(-count // (workers.count * _TASKS_PER_WORKER))
    is_new = np.diff([places[order], origins[order] >> ROW_BITS]).any(axis=0)
    tasks = []
    for ranks in np.split(order, np.flatnonzero(is_new) + 1) if count else ():
        block = cast(Block, setup.blocks[origins[ranks[0]] >> ROW_BITS])
        for part in np.array_split(ranks, -(-len(ranks) // size)):
            rows = origins[part] & (2**ROW_BITS - 1)
            wanted = dict(zip(rows.tolist(), part.tolist()))
            tasks.append((traits[places[part[0]]], block.pick(rows), wanted))
    tests = {
        t: test
        for test, group in zip(cast(list[FeatureTest], setup.tests), setup.groups)
        for t in group.fitters
    }
    recipe = recipe_for(options, options.given_others)
    trainer = _Trainer(tests, recipe, options.permutations, options.seed)
    columns = np.empty((count, len(TRAINED)))
    for found in workers.run(trainer, tasks, "networks", [len(task[-1]) for task in tasks]):
        columns[list(found)] = list(found.values())
    return dict(zip(TRAINED if options.permutations else TRAINED[:-1], columns.T))
