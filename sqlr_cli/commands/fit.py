"""`sqlr fit`: the whole-genome model of each trait, stored for `scan --model`."""

import dataclasses
from collections import Counter

from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.adjustments.base import MAIN
from sqlr_cli.association.adjustments.choice import from_fits
from sqlr_cli.association.adjustments.stored import write_model
from sqlr_cli.association.adjustments.transfer import Transferred, as_stored
from sqlr_cli.association.adjustments.whole_genome import fit_whole_genome
from sqlr_cli.association.fitters import Fitter
from sqlr_cli.association.heterozygosity import hidden_covariates
from sqlr_cli.association.observed import observe, thresholds_of
from sqlr_cli.cohort.background import Background
from sqlr_cli.cohort.study import Study, open_study
from sqlr_cli.commands.recording import Recorder
from sqlr_cli.commands.targets import scratch_beside
from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.requests import FitRequest
from sqlr_cli.readers.opened import watching
from sqlr_cli.readers.source import Batch
from sqlr_cli.results import files
from sqlr_cli.results.record import FitRecord, Stopwatch, as_json, extended


def run_fit(request: FitRequest) -> list[FitRecord]:
    stopwatch, out = Stopwatch(), str(request.out)
    threads = request.threads or allotted_cpus()
    with limited_to(threads), watching(), files.writing([out], (), with_records=True) as space:
        study = _filtered(open_study(request), request).with_own_components(request)
        space.claims.spare_inputs()
        if lost := [
            c.trait.name for c, t in zip(study.cohorts, study.as_tabled) if len(c) < len(t)
        ]:
            raise InputError(
                f"--condition would cost {lost[0]} samples. Give it to the scan alone."
            )
        fitted = Transferred(study, list(fit_whole_genome(study)), hidden_covariates(study))
        records = stopwatch.stamped(_records(fitted, request))
        with open(space.stage(out), "wb") as file:
            write_model(file, as_stored(fitted))
        space.stage_record(out, lambda: as_json(records))
    return records


def _filtered(study: Study, request: FitRequest) -> Study:
    """Here nothing is tested, so the filters choose the variants of the model."""
    view = SampleView.of_rows(study.assembly.matched, len(study.source.samples))

    def passing(batch: Batch) -> Batch:
        return observe(batch, view, thresholds_of(request), Counter()).batch

    background = Background(study.source, study.selection, scratch_beside(request.out), passing)
    return dataclasses.replace(study, background=background)


def _records(fitted: Transferred, request: FitRequest) -> list[FitRecord]:
    """The main models are fitted too, so that a trait that has none fails now."""
    study, recorder = fitted.study, Recorder("fit", request, fitted.study)
    width = len(study.source.samples)
    fitters = [
        Fitter(cohort, width, study.genome, adjustment, hidden=hidden)
        for (cohort, adjustment), hidden in zip(from_fits(fitted.fits, study), fitted.hidden)
    ]
    summaries = map_in_order(lambda fitter: fitter.fit(MAIN).summary, fitters)
    return [
        extended(recorder.start(cohort), FitRecord, null_model=summary)
        for cohort, summary in zip(study.cohorts, summaries)
    ]


def described(record: FitRecord) -> dict[str, object]:
    model, genome = record.null_model, record.null_model.genome
    assert genome is not None
    return {
        "TRAIT": record.trait.name,
        "N": record.samples.used,
        "METHOD": "exact" if genome.heritability is None else "regression",
        "N_VARIANTS": genome.variants,
        "N_CLOSE_PAIRS": genome.close_pairs,
        "HERITABILITY": genome.heritability or model.heritability,
    }
