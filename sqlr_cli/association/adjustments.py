"""How a trait's null models allow for relatives: not at all, by a kinship, or by predictions."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.matching import check_overlap
from sqlr_cli.cohort.study import Study
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import describe_losses
from sqlr_cli.models.kinship import Kinship, relationship_sum
from sqlr_cli.options.methods import LOCO, Method
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.lookup import Lookup
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import Readable
from sqlr_cli.readers.tabular.kinship import KinshipReader, check_kinship_size
from sqlr_cli.readers.tabular.predictions import read_predictions

_MAX_KINSHIP_VARIANTS = 200_000  # evenly spaced; more would add nothing but time
_VARIANTS_AT_ONCE = 1024


class Adjustment:
    """What relatives do to a chromosome's model: here, nothing. The main model's name is empty."""

    by_chromosome = False
    adds_covariate = False

    def adjusted(self, cohort: Cohort, chromosome: str) -> Cohort:
        return cohort

    def kinship(self, cohort: Cohort, chromosome: str) -> Kinship | None:
        return None


@dataclass
class _Matrix(Adjustment):
    """A kinship of the samples at `positions`."""

    matrix: np.ndarray
    positions: np.ndarray

    def kinship(self, cohort: Cohort, chromosome: str) -> Kinship:
        rows = np.searchsorted(self.positions, cohort.positions)
        return Kinship(self._without(chromosome)[np.ix_(rows, rows)])

    def _without(self, chromosome: str) -> np.ndarray:
        return self.matrix


@dataclass
class _LeaveOneOut(_Matrix):
    """`matrix` is the sum over all autosomes; one's own part is made again when it is left out."""

    variants: dict[str, Readable]
    view: SampleView
    by_chromosome = True

    def _without(self, chromosome: str) -> np.ndarray:
        if chromosome not in self.variants:
            return self.matrix
        return self.matrix - sum(
            map(relationship_sum, _dense_parts(self.variants[chromosome], self.view))
        )


def _dense_parts(variants: Readable, view: SampleView) -> Iterator[np.ndarray]:
    for batch in variants.read(Counter()):
        for start in range(0, len(batch), _VARIANTS_AT_ONCE):
            yield view.dense(batch.values[start : start + _VARIANTS_AT_ONCE])


@dataclass
class _Predictions(Adjustment):
    """As a covariate they need no common scale with the trait, which an offset would."""

    origin: str
    values: dict[str, np.ndarray]
    genome: Genome
    by_chromosome = True
    adds_covariate = True

    def adjusted(self, cohort: Cohort, chromosome: str) -> Cohort:
        if not chromosome:  # each chromosome is in all predictions but one
            whole = np.mean(list(self.values.values()), axis=0)
            return cohort.adjusted_for(Covariate("LOCO prediction", whole))
        # REGENIE files every chromosome past the autosomes under X.
        is_filed = chromosome in self.values or self.genome.is_autosome(chromosome)
        if (values := self.values.get(chromosome if is_filed else "X")) is None:
            raise InputError(f"{self.origin} has no predictions for chromosome {chromosome}.")
        return cohort.adjusted_for(Covariate("LOCO prediction", values))


def allow_for_relatives(study: Study, method: Method) -> list[tuple[Cohort, Adjustment]]:
    """Each trait's cohort, less the samples that the relatives' file lacks, and its allowance."""
    if method.loco_predictions:
        return [_from_predictions(method.loco_predictions, c, study) for c in study.cohorts]
    if method.kinship == LOCO:
        variants = _kinship_variants(study)
        return [(cohort, _leave_one_out(variants, cohort, study)) for cohort in study.cohorts]
    if method.kinship:
        return _from_file(method.kinship, study)
    return [(cohort, Adjustment()) for cohort in study.cohorts]


def _kinship_variants(study: Study) -> dict[str, Readable]:
    """The variants of each autosome, whatever the filters."""
    for cohort in study.cohorts:
        check_kinship_size(len(cohort))
    lookup = Lookup(study.source.catalogue(Selection(study.genome)))
    names, codes = study.genome.canonical_column(lookup.labels["CHR"])
    numbers = np.flatnonzero(np.array([*map(study.genome.is_autosome, names)], bool)[codes])
    numbers = numbers[:: max(1, -(-len(numbers) // _MAX_KINSHIP_VARIANTS))]
    chromosomes = names[codes[numbers]]
    if len(distinct := np.unique(chromosomes).tolist()) < 2:
        raise InputError(
            "--kinship loco needs variants on at least two autosomes. Give every chromosome's "
            "file, and choose what to test with --chr; or pass a matrix with --kinship FILE."
        )
    return dict(zip(distinct, lookup.pick([numbers[chromosomes == name] for name in distinct])))


def _leave_one_out(variants: dict[str, Readable], cohort: Cohort, study: Study) -> Adjustment:
    view = SampleView(cohort.positions, len(study.source.samples))
    parts = (part for chromosome in variants.values() for part in _dense_parts(chromosome, view))
    total = np.zeros((len(view), len(view)))
    for part in map_in_order(relationship_sum, parts):
        total += part
    return _LeaveOneOut(total, cohort.positions, variants, view)


def _from_file(path: str, study: Study) -> list[tuple[Cohort, Adjustment]]:
    source = study.source
    in_one_order = not source.is_matrix or study.table_samples.ids.equals(source.samples.ids)
    reader = KinshipReader(path, source.samples, in_one_order)
    named, matrix = reader.read()
    study.passed_over[path] = reader.passed_over
    check_overlap(source.samples, named, None, {})
    allowed: list[tuple[Cohort, Adjustment]] = []
    for cohort in study.cohorts:
        rows = source.samples.take(cohort.positions).rows_in(named)
        cohort, rows = _left(cohort.without(rows < 0, "not in the kinship")), rows[rows >= 0]
        allowed.append((cohort, _Matrix(matrix[np.ix_(rows, rows)], cohort.positions)))
    return allowed


def _from_predictions(path: str, cohort: Cohort, study: Study) -> tuple[Cohort, Adjustment]:
    people = study.source.samples.take(cohort.positions)
    people = people if people.families is not None else cohort.people
    origin, values = read_predictions(path, cohort.trait.name, people, study.genome)
    absent = ~np.isfinite(list(values.values())).all(axis=0) | np.zeros(len(cohort), bool)
    kept = {name: row[~absent] for name, row in values.items()}
    return _left(cohort.without(absent, "no LOCO prediction")), _Predictions(
        origin, kept, study.genome
    )


def _left(cohort: Cohort) -> Cohort:
    if not cohort.is_testable:
        raise InputError(f"Too few samples are left. Lost: {describe_losses(cohort.lost)}.")
    return cohort.adjusted_for()
