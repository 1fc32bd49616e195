"""`--train`: a second pass that trains the paper's network on the best features."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.execution.workers import Workers
from sqlr_cli.jobs.joint_scan import JointScan
from sqlr_cli.jobs.models import Fitted
from sqlr_cli.jobs.scan_plan import ROW_BITS
from sqlr_cli.jobs.trait_scan import TraitScan
from sqlr_cli.options import Training
from sqlr_cli.readers.selection import name_column
from sqlr_cli.readers.source import ROW, Batch, Block
from sqlr_cli.results.columns import ORIGIN, TRAINED
from sqlr_cli.results.store import Ranking
from sqlr_cli.stats.basis import standardise
from sqlr_cli.stats.network import AloneTest, GivenOthersTest, Recipe, trained_statistics

_ALONE = Recipe(steps=30_000, step_size=0.8)
_GIVEN_OTHERS = Recipe(steps=30_000, step_size=0.1)
_TASKS_PER_WORKER = 4


def recipe_for(options: Training, given_others: bool) -> Recipe:
    default = _GIVEN_OTHERS if given_others else _ALONE
    return Recipe(
        options.train_steps or default.steps,
        options.train_step_size or default.step_size,
        options.hidden_units,
        options.train_v or default.bound_v,
        options.train_m or default.bound_m,
    )


@dataclass(frozen=True)
class _Trainer:
    scan: TraitScan
    recipe: Recipe
    permutations: int

    def __call__(self, task: tuple[Block, dict[int, int]]) -> dict[int, tuple[float, ...]]:
        """The statistics by rank, from a block and the rank of each ROW that is wanted."""
        block, ranks = task
        found = {}
        for batch in block.read(Counter()):
            for name, part in self.scan.models.parts(batch):
                joint = self.scan.fitted if isinstance(self.scan, JointScan) else None
                fitted = joint or self.scan.models.fitted(name)
                for index, row in enumerate(part.labels[ROW].to_pylist()):
                    found[ranks[row]] = self._train(fitted, part.take(np.array([index])), row)
        return found

    def _train(self, fitted: Fitted, feature: Batch, row: int) -> tuple[float, ...]:
        values = fitted.view.dense(feature.values)[0].astype(float)
        # In ID order, so that neither the permutations nor rounding depend on the files' order.
        by_id = fitted.cohort.people.id_order
        samples = by_id[~np.isnan(values[by_id])]
        name = feature.labels[name_column(feature.labels)][0].as_py()
        rng = np.random.default_rng([self.scan.models.method.seed, zlib.crc32(name.encode())])
        test: AloneTest | GivenOthersTest
        if isinstance(self.scan, JointScan) and len(self.scan.values) > 1:
            others = np.delete(self.scan.values, self.scan.index_of_row[row], axis=0)[:, samples]
            test = GivenOthersTest(_oriented(values[samples]), _oriented(others), self.recipe, rng)
        else:
            test = AloneTest(_oriented(values[samples]), self.recipe)
        response = _oriented(standardise(fitted.cohort.adjusted[1][samples]))
        return trained_statistics(test, response, self.permutations, rng)


def _oriented(values: np.ndarray) -> np.ndarray:
    """With the sign that skews it to the right, so that the counted allele does not matter."""
    skew = np.sum(standardise(values) ** 3, axis=-1, keepdims=True)
    return np.where(skew < 0, -values, values)


def train_best(
    scan: TraitScan, blocks: Sequence[Block], ranking: Ranking, options: Training, workers: Workers
) -> dict[str, np.ndarray]:
    """The trained columns of the first ranks."""
    count = (
        ranking.tested if options.train == "all" else min(int(options.train or 0), ranking.tested)
    )
    origins = ranking.in_rank_order(ORIGIN, count)
    tasks = []
    size = max(1, -(-count // (workers.count * _TASKS_PER_WORKER)))
    by_origin = np.argsort(origins)
    numbers, starts = np.unique(origins[by_origin] >> ROW_BITS, return_index=True)
    for number, ranks in zip(numbers, np.split(by_origin, starts[1:])):
        for part in np.array_split(ranks, -(-len(ranks) // size)):
            rows = origins[part] & (2**ROW_BITS - 1)
            tasks.append((blocks[number].pick(rows), dict(zip(rows.tolist(), part.tolist()))))
    trainer = _Trainer(scan, recipe_for(options, isinstance(scan, JointScan)), options.permutations)
    columns = np.empty((count, len(TRAINED)))
    for found in workers.run(trainer, tasks, "networks", [len(ranks) for _, ranks in tasks]):
        columns[list(found)] = list(found.values())
    return dict(zip(TRAINED if options.permutations else TRAINED[:-1], columns.T))
