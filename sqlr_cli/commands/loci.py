"""`sqlr loci`: the independent signals behind saved results."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.association.adjustments.base import MAIN
from sqlr_cli.association.fitters import Fitter
from sqlr_cli.cohort.study import Study, open_study
from sqlr_cli.commands.delivery import Delivered
from sqlr_cli.commands.loci_delivery import deliver_loci
from sqlr_cli.commands.replay import replayed, warn_of_changes
from sqlr_cli.commands.targets import scratch_beside
from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.execution.workers import Workers
from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.requests import LociRequest, ScanRequest
from sqlr_cli.pages.reading import SavedTable
from sqlr_cli.plans.scan_setup import fitters_of
from sqlr_cli.readers.opened import watching
from sqlr_cli.readers.tabular.masks import requested_sets
from sqlr_cli.readers.tabular.places import read_places
from sqlr_cli.results import files
from sqlr_cli.results.record import QtlRecord, ScanRecord, Stopwatch
from sqlr_cli.signals.asking import Asker
from sqlr_cli.signals.findings import Finding
from sqlr_cli.signals.questions import Answerer, Question

Ranked = ScanRecord | QtlRecord


@watching()
def run_loci(path: str, request: LociRequest) -> Delivered:
    stopwatch, threads = Stopwatch(), request.threads or allotted_cpus()
    saved = SavedTable(path)
    records = _of_genotypes(saved)
    levels = [float(request.threshold or record.significant.threshold) for record in records]
    with limited_to(threads), files.writing([request.out], saved.inputs, True) as space:
        genes = request.genes and read_places(request.genes, "--genes", pa.array([], pa.string()))
        hits, lost, findings = _significant(saved, records, levels), Counter[str](), list[Finding]()
        if len(hits):
            scan = replayed(records, request)
            study = _reopened(scan, records, scratch_beside(request.out))
            space.claims.spare_inputs()
            asker, fitters = (
                Asker(study, scan, request.window, hits, lost),
                _fitters(study, scan, records),
            )
            tasks = list(enumerate(_questions(asker, fitters, records, levels)))
            answers = Workers(threads, request.quiet).run(
                Answerer(asker.atlas, fitters), tasks, "hits", [len(q.hits) for _, q in tasks]
            )
            found = [own for _, each in sorted(answers, key=lambda x: x[0]) for own in each]
            lost["loci that are not significant now"] += found.count(None)
            findings = list(filter(None, found))
        counts = len(hits), max(levels), dict(+lost)
        return deliver_loci(findings, genes or None, saved, request, counts, space, stopwatch)


def _of_genotypes(saved: SavedTable) -> list[Ranked]:
    first = saved.records[0]
    if first.command not in ("scan", "qtl") or (
        first.command == "scan" and "expr" in first.arguments
    ):
        held = "a scan of a matrix" if first.command == "scan" else f"sqlr {first.command}"
        raise InputError(
            f"{saved.path} is of {held}. sqlr loci reads genotypes again, so it takes the results "
            "of a scan of genotypes, or of sqlr qtl."
        )
    return [record for record in saved.records if isinstance(record, ScanRecord | QtlRecord)]


def _significant(saved: SavedTable, records: Sequence[Ranked], levels: Sequence[float]) -> pa.Table:
    """For QTLs the level is of Q."""
    first = records[0]
    score, wanted = "Q" if first.command == "qtl" else "P", ["MLOG10P", "P_NONLIN"]
    wanted += ["SET"] if first.inputs.kind == "sets" else ["CHR", "BP", "SNP"]
    wanted += ["MASK"] * ("masks" in first.arguments) + ["FEATURE"] * (score == "Q")
    if score == "Q" and "trans" not in first.arguments:
        wanted += ["MLOG10P_GENE", *["LEAD_FEATURE"] * ("groups" in first.arguments)]
    if score == "P" and max(levels) > float(str(first.arguments.get("pfilter", 1))):
        raise InputError(
            f"{saved.path} holds only the rows with P <= {first.arguments['pfilter']}. Give a "
            "--threshold no larger than that."
        )
    return saved.passing(score, levels, wanted)


def _reopened(scan: ScanRequest, records: Sequence[Ranked], scratch: str | None) -> Study:
    try:
        study = open_study(scan, requested_sets(scan), scratch)
    except InputError as error:
        raise InputError(
            f"{error} sqlr loci reads the inputs that the run record names: run it from the "
            "scan's folder, or name them anew."
        ) from error
    warn_of_changes(study, records)
    return study if scan.model else study.with_own_components(scan)


def _fitters(study: Study, scan: ScanRequest, records: Sequence[Ranked]) -> list[Fitter]:
    """With what the chromosomes' models took from the main one in the scan."""
    fitters = fitters_of(study, scan)
    if len(fitters) != len(records):
        raise InputError(
            f"The results are of {len(records)} trait(s), but {len(fitters)} are named."
        )
    return [fitter.beside(record.null_model) for fitter, record in zip(fitters, records)]


def _questions(
    asker: Asker, fitters: Sequence[Fitter], records: Sequence[Ranked], levels: Sequence[float]
) -> Iterator[Question]:
    scan, hits = asker.request, asker.hits
    for number, (fitter, record, level) in enumerate(zip(fitters, records, levels)):
        owner = {"TRAIT": record.trait.name} if len(records) > 1 else {}
        own = hits.filter(pc.equal(hits["TRAIT"], record.trait.name)) if owner else hits
        ask = asker.given_others if scan.given_others else asker.of_variants
        ask, bound = asker.of_sets if scan.sets is not None else ask, math.log(level)
        if isinstance(record, QtlRecord):  # Benjamini and Hochberg's own cut
            tests = record.ranked_rows if record.lambdas or not record.genes else record.genes.pairs
            ask, bound = asker.of_genes, bound + math.log(len(own) / tests)
        yield from ask(Question(owner, number, MAIN, bound, np.empty(0, np.int64)), own, fitter)
