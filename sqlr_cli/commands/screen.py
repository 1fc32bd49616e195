"""`sqlr screen`: forward selection by cumulative divergence, with a bootstrap for the stop."""

import functools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.basis import new_directions, standardise, with_means
from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.curves import describe_shape
from sqlr_cli.association.divergence import Divergence
from sqlr_cli.association.observed import thresholds_of
from sqlr_cli.cohort.cohort import MIN_GROUP, Cohort
from sqlr_cli.cohort.study import Study, no_features_error
from sqlr_cli.commands.delivery import Delivered
from sqlr_cli.commands.forecast import worker_count
from sqlr_cli.commands.recording import Recorder
from sqlr_cli.commands.targets import open_with_targets
from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.execution.workers import Run, Workers
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import describe_losses
from sqlr_cli.models.continuous.normal import basis_for_ranks
from sqlr_cli.options.requests import ScreenRequest
from sqlr_cli.plans.screen_plan import Candidate, ScreenPlan, StepReport
from sqlr_cli.readers.opened import from_unchanged_files
from sqlr_cli.readers.source import ROW, Encoding
from sqlr_cli.results import files, tsv
from sqlr_cli.results.columns import label_columns, minus_log10, p_value, status_names
from sqlr_cli.results.record import FeatureCounts, Row, ScreenRecord, Stopwatch, as_json, extended

_SHAPE_DF = 4
_SPARE_DF = 3


@dataclass(frozen=True)
class _Step:
    best: Candidate
    cutoff: float
    p: float
    selected: bool
    divergence: Divergence
    reports: list[StepReport]


def run_screen(request: ScreenRequest) -> list[Delivered]:
    stopwatch, threads = Stopwatch(), request.threads or allotted_cpus()
    with (
        limited_to(threads),
        open_with_targets(request) as (study, targets),
        files.workspace(targets.outs[0], targets.claims) as space,
    ):
        workers = Workers(worker_count(study, request, threads), request.quiet)
        recorder, results = Recorder("screen", request, study), []
        for cohort, out, marginal in zip(study.cohorts, targets.outs, targets.marginals):
            plan = plan_screen(study, cohort, request)
            with workers.holding(plan, len(study.catalogue.blocks)) as run:
                steps = list(forward_steps(study, cohort, plan, request, run))
            if marginal:
                tsv.write_table(space, marginal, _marginal_table(steps[0]))
            table = _step_table(steps)
            record = extended(
                recorder.start(cohort),
                ScreenRecord,
                features=_features(steps[0].reports, study.catalogue.lost),
                top_hits=list(_hits(steps, table, cohort, plan.view)),
            )
            tsv.write_table(space, out, table)
            records = stopwatch.stamped([record])
            space.stage_record(out, functools.partial(as_json, records))
            results.append(Delivered(records, table))
    return results


def plan_screen(study: Study, cohort: Cohort, request: ScreenRequest) -> ScreenPlan:
    by_id = cohort.people.id_order
    order = by_id[np.argsort(cohort.trait.values[by_id], kind="stable")]
    view = SampleView(cohort.positions, len(study.source.samples))
    keys = cohort.people.hashes(request.seed, order)
    thresholds = thresholds_of(request)
    return ScreenPlan(view, order, keys, thresholds, request.bootstraps)


def forward_steps(
    study: Study, cohort: Cohort, plan: ScreenPlan, options: ScreenRequest, run: Run
) -> Iterator[_Step]:
    n, blocks = len(cohort), study.catalogue.blocks
    basis = basis_for_ranks(cohort.trait.values, GrowingBasis.of(cohort.covariates, n))[
        :, plan.order
    ]
    most = options.max_features or max(1, int(n / math.log(n)))
    for number in range(max(1, min(most, n - len(basis) - _SPARE_DF))):
        divergence = Divergence(cohort.trait.values[plan.order], basis)
        marginal = number == 0 and options.marginal is not None
        tasks = [(i, block, divergence, marginal) for i, block in enumerate(blocks)]
        finished = run(tasks, f"features, step {number + 1}", [block.size for block in blocks])
        best, maxima, reports = _combined(from_unchanged_files(finished), options.bootstraps)
        if best is None:
            if number == 0:
                raise _nothing_to_screen(_features(reports, study.catalogue.lost))
            return
        p = (1 + np.count_nonzero(maxima >= best.divergence)) / (options.bootstraps + 1)
        # One more than the number of draws that may reach CD.
        allowed = int(options.alpha * (options.bootstraps + 1) + 1e-9)
        cutoff = float(np.sort(maxima)[-allowed])
        yield _Step(best, cutoff, float(p), best.divergence > cutoff, divergence, reports)
        if best.divergence <= cutoff:
            return
        line = standardise(with_means(plan.sorted_values(best.feature)))
        basis = np.vstack([basis, new_directions(basis, line)[0]])


def _combined(
    finished: Iterator[StepReport], draws: int
) -> tuple[Candidate | None, np.ndarray, list[StepReport]]:
    """The best candidate and each draw's maximum. The reports give theirs up, to save memory."""
    best, maxima, reports = None, np.zeros(draws), []
    for report in finished:
        maxima = np.maximum(maxima, report.maxima)
        best = min(filter(None, (best, report.best)), key=lambda c: c.rank, default=None)
        report.best, report.maxima = None, maxima[:0].copy()
        reports.append(report)
    return best, maxima, sorted(reports, key=lambda report: report.number)


def _features(reports: list[StepReport], unlisted: Counter[str]) -> FeatureCounts:
    statuses = sum((report.statuses for report in reports), Counter[str]())
    lost = sum((report.lost for report in reports), unlisted)
    return FeatureCounts(dict(+lost), statuses.pop("ok", 0), dict(statuses))


def _nothing_to_screen(features: FeatureCounts) -> InputError:
    if not features.untested:
        return no_features_error(features.lost)
    return InputError(f"No feature could be screened: {describe_losses(features.untested)}.")


def _step_table(steps: list[_Step]) -> pa.Table:
    labels = pa.concat_tables(pa.table(label_columns(step.best.feature.labels)) for step in steps)
    return pa.table({
        "STEP": np.arange(1, len(steps) + 1),
        **dict(zip(labels.column_names, labels.columns)),
        "CD": [step.best.divergence for step in steps],
        "CUTOFF": [step.cutoff for step in steps],
        "P": [step.p for step in steps],
        "SELECTED": ["yes" if step.selected else "no" for step in steps],
    })  # fmt: skip


def _marginal_table(first: _Step) -> pa.Table:
    parts = (pa.concat_tables(r.marginal).sort_by(ROW) for r in first.reports if r.marginal)
    table = pa.concat_tables(parts)
    table = table.take(np.argsort(-table["_CD"].to_numpy(), kind="stable"))
    divergences = table["_CD"].to_numpy()
    log_p = np.where(
        np.isnan(divergences), np.nan, first.divergence.log_p(np.nan_to_num(divergences))
    )
    return pa.table({
        "RANK": pa.array(np.arange(1, len(table) + 1), mask=np.isnan(divergences)),
        **label_columns(table),
        "N": table["_N"],
        "CD": divergences,
        "P": p_value(log_p),
        "MLOG10P": minus_log10(log_p),
        "STATUS": status_names(table["_STATUS"]),
    })  # fmt: skip


def _hits(steps: list[_Step], table: pa.Table, cohort: Cohort, view: SampleView) -> Iterator[Row]:
    for step, row in zip(steps, table.drop_columns("SELECTED").to_pylist()):
        if step.selected:
            feature = step.best.feature
            values = view.dense(feature.values)[0]
            is_genotype = feature.encoding is not Encoding.VALUES
            shape = describe_shape(*cohort.adjusted, values, _SHAPE_DF, is_genotype, MIN_GROUP)
            yield row | {"shape": shape}
