"""Sets, whose cost goes by their size: a few are tested for each doubling of it."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sqlr_cli.association.set_test import SetBatch, SetBlock
from sqlr_cli.commands.rehearsal.costs import Costs, eigen_seconds, timed
from sqlr_cli.commands.rehearsal.testing import Testing
from sqlr_cli.execution import memory
from sqlr_cli.plans.scan_plan import BlockReport, ScanPlan
from sqlr_cli.readers.source import ROW

_MOST_FEATURES, _MOST_VALUES = 700, 1 << 23  # of a set that is tried; a larger one is cut to that
_VALUES_PER_TRIAL = 1 << 21
_QUICK_SECONDS = 0.5
_BYTES_PER_VALUE = 34  # of a set that is being fitted
_SQUARES_HELD = 4  # matrices, while a set's lines or curves are decomposed
_PRODUCT_SHARE = 1 / 8  # of a decomposition's time, to multiply matrices of that order


class _Trial(NamedTuple):
    """The mean size of some sets; and the seconds and the bytes that one took."""

    size: float
    seconds: float
    memory: float
    report: BlockReport


@dataclass(frozen=True)
class _Held:
    sets: SetBatch

    @property
    def size(self) -> int:
        return len(self.sets)

    def read(self, lost: Counter[str]) -> Iterator[SetBatch]:
        yield self.sets


def rehearse_sets(blocks: list[SetBlock], plan: ScanPlan, samples: int) -> Testing:
    sizes = [np.array([len(rows) for rows in block.members]) for block in blocks]
    every, owners = np.concatenate(sizes), np.repeat(range(len(blocks)), list(map(len, sizes)))
    order = np.argsort(every, kind="stable")[np.count_nonzero(every == 0) :]
    classes = np.log2(np.minimum(every[order], _most_features(samples))).astype(int)
    largest = order[np.flatnonzero(np.diff(classes, append=-1))]
    trials = [_try(blocks[owners[i]], every[i], plan, n, samples) for n, i in enumerate(largest)]
    costs = [_costs(own, trials, samples, plan.outlets[-1].traits.stop) for own in sizes]
    reports = [trial.report for trial in trials]
    return Testing(Costs(*np.transpose(costs)), reports, len(every) / len(trials))


def _most_features(samples: int) -> int:
    return max(1, min(_MOST_FEATURES, _MOST_VALUES // samples))


def _try(block: SetBlock, size: int, plan: ScanPlan, number: int, samples: int) -> _Trial:
    """On those of a block's sets that have about this size. Smaller sizes must be tried first."""
    sets, reading = timed(lambda: next(block.read(Counter())))
    alike = [i for i, rows in enumerate(sets.members) if size / 2 < len(rows) <= size]
    alike.sort(key=lambda index: -len(sets.members[index]))
    chosen = sorted(alike[: max(1, _VALUES_PER_TRIAL // (size * samples))])
    few = _only(sets, chosen, _most_features(samples))
    report, seconds = timed(lambda: plan((number, _Held(few))))
    if seconds < _QUICK_SECONDS:  # much of it went into laws, which are computed once
        seconds = timed(lambda: plan((number, _Held(few))))[1]
    features = sum(map(len, few.members))
    seconds += reading * features / max(block.features.size, 1)
    return _Trial(features / len(few), seconds / len(few), memory.private_peak(), report)


def _only(sets: SetBatch, chosen: list[int], most: int) -> SetBatch:
    members = [sets.members[index][:most] for index in chosen]
    wanted = np.concatenate(members)
    rows = (np.flatnonzero(np.isin(b.labels[ROW].to_numpy(), wanted)) for b in sets.features)
    features = [batch.take(at) for batch, at in zip(sets.features, rows) if len(at)]
    return dataclasses.replace(
        sets, labels=sets.labels.take(chosen), members=members, features=features
    )


def _costs(sizes: np.ndarray, trials: list[_Trial], samples: int, traits: int) -> list[float]:
    """Of a block. Beyond the trials, a set costs in proportion, and its decompositions on top."""
    tried, seconds, held = np.transpose([trial[:3] for trial in trials])
    total = np.sum(sizes * np.interp(sizes, tried, seconds / tried))
    most = np.interp(sizes.max(), tried, held)
    for size in sizes[sizes > _most_features(samples)]:
        short, long = sorted((size, samples))
        total += 2 * traits * eigen_seconds(short) * (1 + _PRODUCT_SHARE * long / short)
        more = _BYTES_PER_VALUE * (size - tried[-1]) * samples + _SQUARES_HELD * 8 * short**2
        most = max(most, held[-1] + more)
    return [total, most]
