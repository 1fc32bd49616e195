"""From saved results to the questions that they raise."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.fitters import Fitter
from sqlr_cli.association.observed import thresholds_of
from sqlr_cli.cohort.genes import find_genes
from sqlr_cli.cohort.study import Study, no_features_error
from sqlr_cli.messages.wording import BENT_BELOW
from sqlr_cli.options.requests import QtlRequest, ScanRequest
from sqlr_cli.readers.chromosomes import Contigs, Region
from sqlr_cli.readers.lookup import Lookup
from sqlr_cli.readers.samples import index_in
from sqlr_cli.readers.selection import Selection
from sqlr_cli.signals.grouping import Atlas
from sqlr_cli.signals.questions import GivenOthers, OfSet, OfWindow, Question


@dataclass
class Asker:
    """`hits` are significant rows, the best first. `lost` counts those that are not found again."""

    study: Study
    request: ScanRequest
    window: int
    hits: pa.Table
    lost: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        genome, selection = self.study.genome, self.study.selection
        names = (
            genome.canonical_column(self.hits["CHR"])[0] if "CHR" in self.hits.column_names else ()
        )
        # A neighbour may explain a hit although the scan left it out.
        around = Selection(genome, None, selection.exclude, tuple(map(Region, map(str, names))))
        if not len(lookup := Lookup(catalogue := self.study.source.catalogue(around))):
            raise no_features_error(catalogue.lost)
        self._contigs = Contigs.of(genome, lookup.labels["CHR"])
        places = self._contigs.places(lookup.labels["CHR"], lookup.labels["BP"])
        order, thresholds = np.argsort(places, kind="stable"), thresholds_of(self.request)
        if self.study.sets is not None:  # a common variant may be what a gene's rare ones tag
            thresholds = dataclasses.replace(thresholds, max_maf=None)
        self.atlas = Atlas(lookup, places, order, places[order], selection, thresholds, self.window)

    def _numbers(self, hits: pa.Table, lost: Counter[str]) -> np.ndarray:
        """Each hit's variants: those at its place, and of its name if any has that."""
        atlas, names, found = self.atlas, self.atlas.lookup.labels["SNP"], []
        places = self._contigs.places(hits["CHR"], hits["BP"])
        firsts, stops = (np.searchsorted(atlas.sorted_places, places, s) for s in ("left", "right"))
        for first, stop, name in zip(firsts.tolist(), stops.tolist(), hits["SNP"].to_pylist()):
            numbers = atlas.order[first:stop]
            named = (
                numbers[pc.equal(names.take(numbers), name).to_numpy()] if stop > first + 1 else []
            )
            found += list(named if len(named) else numbers)
            lost["not in the genotypes"] += first == stop
        return np.array([*dict.fromkeys(found)], np.int64)

    def _model(self, fitter: Fitter, numbers: np.ndarray) -> str:
        names = self.study.genome.canonical_column(self.atlas.lookup.labels["CHR"].take(numbers))[0]
        return fitter.common_name(map(fitter.model_name, names.tolist()))

    def of_variants(self, base: Question, hits: pa.Table, fitter: Fitter) -> Iterator[Question]:
        numbers = self._numbers(hits, self.lost)
        contigs = self._contigs.numbers_of(self.atlas.places[numbers])
        for own in (numbers[contigs == contig] for contig in np.unique(contigs)):
            yield dataclasses.replace(base, model=self._model(fitter, own), hits=own)

    def given_others(self, base: Question, hits: pa.Table, fitter: Fitter) -> Iterator[Question]:
        if len(numbers := self._numbers(hits, self.lost)):
            is_bent = hits["P_NONLIN"].to_numpy() < BENT_BELOW
            bent = self._numbers(hits.filter(is_bent), Counter())
            model = self._model(fitter, numbers)
            yield GivenOthers(base.owner, base.trait, model, base.bound, numbers, bent=bent)

    def of_sets(self, base: Question, hits: pa.Table, fitter: Fitter) -> Iterator[Question]:
        sets, labels = self.study.sets, self.atlas.lookup.labels
        assert sets is not None
        chosen = self.study.selection.rows(labels, Counter())
        members = sets.members(labels.take(chosen), self.study.genome)
        numbers = {tuple(row.values()): i for i, row in enumerate(sets.labels.to_pylist())}
        for names in hits.select(sets.labels.column_names).to_pylist():
            index = numbers.get(tuple(names.values()))
            if index is None or not len(own := chosen[members[index]]):
                self.lost["not in the sets"] += 1
                continue
            question = base.owner | names, base.trait, self._model(fitter, own), base.bound, own
            yield OfSet(*question, max_maf=self.request.max_maf)

    def of_genes(self, base: Question, hits: pa.Table, fitter: Fitter) -> Iterator[Question]:
        """In a window, the bound is the weakest eGene's, for as many tests as this one has."""
        study, request = self.study, self.request
        assert isinstance(request, QtlRequest) and study.matrix is not None
        genes = find_genes(study.matrix, request, study.selection, study.passed_over)
        columns = study.source.samples.take(fitter.cohort.positions).rows_in(study.matrix.samples)
        view = SampleView(np.arange(width := len(study.matrix.samples)), width, rows=columns)
        starts, ends = (
            self._contigs.places(genes.table["CHR"], genes.table[x]) for x in ("START", "END")
        )
        owners = index_in(hits["FEATURE"], genes.table["FEATURE"].combine_chunks())
        self.lost["not in the matrix"] += int(np.count_nonzero(owners < 0))
        for gene in dict.fromkeys(owners[owners >= 0].tolist()):
            own = hits.filter(owners == gene)
            best = own.slice(0, 1).to_pylist()[0]
            rows = genes.lookup.pick([genes.rows[gene]])[0].read(Counter())
            values = {
                name: row
                for batch in rows
                for name, row in zip(batch.labels["FEATURE"].to_pylist(), view.dense(batch.values))
            }.get(best.get("LEAD_FEATURE", best["FEATURE"]))
            asked = dataclasses.replace(base, owner={"FEATURE": best["FEATURE"]}, values=values)
            if request.trans:
                yield from self.of_variants(asked, own, fitter)
            elif len(lead := self._numbers(own[:1], self.lost)):
                window = self.atlas.between(
                    starts[gene] - request.window, ends[gene] + request.window
                )
                bound = base.bound - math.log(10) * (best["MLOG10P"] - best["MLOG10P_GENE"])
                model = self._model(fitter, lead)
                yield OfWindow(asked.owner, 0, model, bound, lead, values, window=window)
