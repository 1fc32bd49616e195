"""`sqlr meta`: several cohorts' results as one."""

import filecmp
import itertools
import logging
import os
from collections.abc import Sequence

import sqlr_cli
from sqlr_cli.combining.parts import Combined, combine
from sqlr_cli.combining.reading import CohortFile, ratio_of_units
from sqlr_cli.commands.delivery import Delivered, Delivery, Stored
from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import listing
from sqlr_cli.models.description import META, ModelSummary
from sqlr_cli.options.requests import MetaRequest
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.opened import watching
from sqlr_cli.results import files, record
from sqlr_cli.results.record import CohortUse, Stopwatch, TestedRecord
from sqlr_cli.results.remainder import Remainder

log = logging.getLogger("sqlr")

MAX_COHORTS = 500
_KINDS = {"genotypes": "variants", "matrix": "a matrix", "sets": "sets"}
_FEW_SHARED = 0.3  # of a cohort's rows, or of the largest other's


@watching()
def run_meta(paths: Sequence[str], request: MetaRequest, in_memory: bool = False) -> Delivered:
    stopwatch, cohorts = Stopwatch(), _opened(paths)
    genome, spared = Genome(request.chr_set or Genome.autosomes), map(files.record_path, paths)
    writing = files.writing([request.out], spared, with_records=True)
    with limited_to(request.threads or allotted_cpus()), writing as space:
        combined = combine(cohorts, genome, space.folder)
        _check_overlap(cohorts, combined)
        if ratio := ratio_of_units(cohorts):
            log.warning(
                f"The cohorts' slopes differ {ratio:.2g}-fold in their units, so the linear "
                "columns and P_HET are NA. P and P_NONLIN hold. For slopes, scan on one scale."
            )
        stored = Stored(combined.runs, [_record(cohorts, combined, request, genome)], [Remainder()])
        delivery = Delivery(request.out, request.pfilter, in_memory, space, stopwatch)
        return delivery.ranked(stored, stored.ranking(), {})


def _opened(paths: Sequence[str]) -> list[CohortFile]:
    if not 2 <= len(paths) <= MAX_COHORTS:
        raise InputError(f"sqlr meta takes the results of 2 to {MAX_COHORTS} cohorts.")
    cohorts = list(map(CohortFile.open, paths))
    for first, second in itertools.combinations(cohorts, 2):
        names = f"{first.path} and {second.path}"
        if first.labels != second.labels:
            raise InputError(
                f"Of {names}, one is of {_what(first)} and the other of {_what(second)}."
            )
        if first.counted != second.counted:
            kind = "case/control" if "N_CASES" in (first.counted, second.counted) else "of times"
            raise InputError(f"Of {names}, only one is {kind}, so their slopes do not compare.")
        if filecmp.cmp(first.path, second.path, shallow=False):
            raise InputError(f"{names} are the same results. Give each cohort once.")
    for cohort in cohorts:
        cohort.with_interaction = any("P_INT" in other.columns for other in cohorts)
    if older := [cohort.path for cohort in cohorts if not cohort.has_curves]:
        log.warning(
            f"These combine for the line alone, by their P_LIN, since they have no Z_CURVE: "
            f"{listing(older)}. They are of sqlr 0.2.0, or of --given-others. A new scan would "
            "add the curves, and be safer and stronger for a skewed trait."
        )
    return cohorts


def _what(cohort: CohortFile) -> str:
    return _KINDS[cohort.kind] + " with masks" * ("MASK" in cohort.labels)


def _check_overlap(cohorts: Sequence[CohortFile], combined: Combined) -> None:
    what = "build, chromosomes and alleles" if "CHR" in cohorts[0].labels else "features' names"
    for number, cohort in enumerate(cohorts):
        if not (shared := combined.shared[number]):
            raise InputError(f"{cohort.path} shares no row with another cohort. Check the {what}.")
        others = max(count for other, count in combined.used.items() if other != number)
        if shared < _FEW_SHARED * min(combined.used[number], others):
            log.warning(f"{cohort.path} shares only {shared:,} rows with others. Check the {what}.")


def _record(
    cohorts: Sequence[CohortFile], combined: Combined, request: MetaRequest, genome: Genome
) -> TestedRecord:
    samples, cases = sum(c.samples for c in cohorts), sum(c.cases for c in cohorts)
    given = [record.InputFile(cohort.path, os.path.getsize(cohort.path)) for cohort in cohorts]
    counts, coding = record.SampleCounts(samples, {}), "quantitative"
    if cohorts[0].counted == "N_EVENTS":
        counts, coding = record.SampleCounts(samples, {}, events=cases), "time to event"
    elif cases:
        counts, coding = record.SampleCounts(samples, {}, cases, samples - cases), "case/control"
    uses = [
        CohortUse(
            cohort.path,
            cohort.samples,
            combined.used[number],
            cohort.has_curves,
            dict(+cohort.lost),
            {note: n for (owner, note), n in sorted(combined.notes.items()) if owner == number},
        )
        for number, cohort in enumerate(cohorts)
    ]
    return TestedRecord(
        format_version=record.FORMAT_VERSION,
        version=sqlr_cli.__version__,
        command="meta",
        arguments=request.given(),
        inputs=record.InputsRead(cohorts[0].kind, "results", given, samples, [], genome.autosomes),
        trait=record.Coding(f"{len(cohorts)} cohorts", coding),
        samples=counts,
        covariates=[],
        redundant_covariates=[],
        null_model=ModelSummary(samples=samples, kind=META),
        chromosome_models={},
        features=record.Losses({}),
        cohorts=uses,
    )
