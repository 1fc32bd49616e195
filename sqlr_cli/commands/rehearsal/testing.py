"""The pass of a scan that tests its blocks."""

from dataclasses import dataclass

import numpy as np

from sqlr_cli.association.protocol import UnitBlock
from sqlr_cli.cohort.study import Study
from sqlr_cli.commands.rehearsal.costs import BUDGET_SECONDS, Costs
from sqlr_cli.commands.rehearsal.sample import Sample
from sqlr_cli.execution import memory
from sqlr_cli.plans.scan_plan import BlockReport, ScanPlan
from sqlr_cli.readers.source import Batch


@dataclass(frozen=True)
class Testing:
    """`reports` are those of the sample, whose rows times `scale` are the scan's.

    `start_seconds` are not in the `costs`: a worker spends them on each model that it meets.
    """

    costs: Costs
    reports: list[BlockReport]
    scale: float
    start_seconds: float = 0.0


def rehearse_blocks(study: Study, blocks: list[UnitBlock[Batch]], plan: ScanPlan) -> Testing:
    sample = Sample(study, blocks, BUDGET_SECONDS)
    reports = list(map(plan, sample.parts()))
    costs = Costs(sample.task_seconds, np.full(len(blocks), memory.private_peak()))
    return Testing(costs, reports, sample.shares.sum(), float(np.median(sample.starts or 0)))
