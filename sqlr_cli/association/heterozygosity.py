"""Each sample's heterozygosity, where it varies across the whole genome.

Inbreeding, or a few outcrossed lines in an inbred panel, makes a sample heterozygous everywhere or
nowhere. A trait that goes with that would bend at every variant.
"""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.basis import standardise, with_means
from sqlr_cli.algebra.carriers import Carriers
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.cohort.study import Study
from sqlr_cli.kernels.heterozygotes import count_by_sample
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import Batch, Catalogue, Encoding
from sqlr_cli.readers.survey import survey

HETEROZYGOSITY = "heterozygosity"

_FIRST_LOOK = 320, 1024  # variants; many samples need fewer
_FIRST_GENOTYPES = 1 << 23
_MOST_VARIANTS = 20_000
_LEAST_VARIANTS = 100  # in each half of the genome; among fewer, one locus would weigh too much
_AGREEMENT = 3.5  # in standard errors
_FOR_LD = 1000  # samples
_LINKED, _BY_CHANCE = 0.1, 25  # an r^2, and a chi-square
_ONE_REGION = 0.02  # a mean r^2; ancestry gives about the square of Fst


def hidden_covariates(study: Study) -> list[Covariate | None]:
    """For each trait, the `Fitter`'s: the heterozygosity, where that varies."""
    if not study.source.is_genotype:
        return [None] * len(study.cohorts)
    measured = _Heterozygosity(study)
    shares = (measured.if_it_varies(c.positions[c.samples[0]]) for c in study.cohorts)
    return [None if values is None else Covariate(HETEROZYGOSITY, values) for values in shares]


class _Heterozygosity:
    """It is measured on variants that no filter or shard affects."""

    def __init__(self, study: Study) -> None:
        self._study = study
        variants = int(np.clip(_FIRST_GENOTYPES // len(study.source.samples), *_FIRST_LOOK))
        self._looked_at = list(self._halves(self._first_look(variants), variants))
        self._first = self._count(self._looked_at)
        self._whole: np.ndarray | None = None

    @functools.cached_property
    def _catalogue(self) -> Catalogue:
        study, everything = self._study, Selection(self._study.genome)
        return (
            study.catalogue if study.selection == everything else study.source.catalogue(everything)
        )

    def _first_look(self, variants: int) -> Iterator[Batch]:
        """To survey a file that does not list its variants would be to read it once more."""
        if self._study.catalogue.exact:
            return survey(self._catalogue, variants)
        excerpts = self._study.excerpts
        return (Batch(pa.table({"CHR": x.chromosomes}), x.calls, Encoding.CALLS) for x in excerpts)

    def if_it_varies(self, positions: np.ndarray) -> np.ndarray | None:
        """That of all samples, if two halves of the genome agree on which of these have more."""
        first = self._first[:, :, positions]
        if first[1].max(axis=1).min() < _LEAST_VARIANTS or not _halves_agree(*first):
            return None
        if not _halves_agree(*self._unlinked[:, :, positions]):
            return None
        if self._whole is None:
            halves = self._halves(survey(self._catalogue, _MOST_VARIANTS), _MOST_VARIANTS)
            self._whole = _shares(*self._count(halves).sum(axis=1))
        return self._whole

    @property
    def _is_unplaced(self) -> bool:
        return self._study.catalogue.exact and self._catalogue.chromosomes == {"0"}

    @functools.cached_property
    def _unlinked(self) -> np.ndarray:
        """Without variants in LD with the other half: a few loci would pass for the genome."""
        n, (batches, own) = len(self._study.source.samples), zip(*self._looked_at)
        view, halves = SampleView(np.arange(0, n, -(-n // _FOR_LD)), n), np.concatenate(own)
        rows = standardise(with_means(np.concatenate([view.dense(x.values) for x in batches])))
        first, second = (np.flatnonzero(halves == half) for half in (0, 1))
        squares = (rows[first] @ rows[second].T / len(view)) ** 2
        is_linked = squares > max(_LINKED, _BY_CHANCE / len(view))
        halves[first[is_linked.any(axis=1)]] = halves[second[is_linked.any(axis=0)]] = -1
        if self._is_unplaced and squares.mean() > 1 / len(view) + _ONE_REGION:
            halves[:] = -1
        return self._count(zip(batches, np.split(halves, np.cumsum([*map(len, own)]))))

    def _count(self, halved: Iterable[tuple[Batch, np.ndarray]]) -> np.ndarray:
        """[heterozygous or called, half, sample]."""
        n = len(self._study.source.samples)
        counts = np.zeros((2, 2, n))
        for batch, halves in halved:
            for half in {*halves.tolist()} - {-1}:
                counts[:, half] += _by_sample(batch.take(np.flatnonzero(halves == half)), n)
        return counts

    def _halves(
        self, batches: Iterator[Batch], variants: int
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """Autosomes go to the halves in turns, and other contigs to -1.

        Variants that are all unplaced, as a DataFrame's are, are divided in the middle.
        """
        genome, turns, seen = self._study.genome, dict[str, int](), 0
        middle = min(variants, self._catalogue.size) / 2 if self._is_unplaced else 0
        for batch in batches:
            names, codes = genome.canonical_column(batch.labels["CHR"])
            halves = [
                turns.setdefault(name, len(turns)) % 2 if genome.is_autosome(name) else -1
                for name in names.tolist()
            ]
            by_order = 1 * (seen + np.arange(len(batch)) >= middle)
            yield batch, by_order if self._is_unplaced else np.array(halves)[codes]
            seen += len(batch)


def _halves_agree(heterozygous: np.ndarray, called: np.ndarray) -> bool:
    first, second = map(_shares, heterozygous, called)
    together = (first - first.mean()) @ (second - second.mean())
    return bool(together > _AGREEMENT * first.std() * second.std() * np.sqrt(len(first)))


def _by_sample(batch: Batch, n: int) -> np.ndarray:
    if isinstance(listed := batch.values, Carriers):
        heterozygous = 1 - np.abs(listed.copies - 1)
        parts = np.nan_to_num(heterozygous), np.isnan(heterozygous)
        heterozygous, missing = (np.bincount(listed.samples, part, n) for part in parts)
        return np.array([heterozygous, len(batch) - missing])
    if batch.encoding is Encoding.DOSAGES:
        heterozygous = 1 - np.abs(batch.array - 1)
        return np.array([np.nansum(heterozygous, 0, float), np.sum(~np.isnan(heterozygous), 0)])
    counts = np.zeros((2, 4, batch.array.shape[1]), np.uint16)  # a batch is shorter than 2^16
    count_by_sample(np.ascontiguousarray(batch.array), counts)
    heterozygous, missing = counts.swapaxes(1, 2).reshape(2, -1)[:, :n]
    return np.array([heterozygous, len(batch) - missing], float)


def _shares(heterozygous: np.ndarray, called: np.ndarray) -> np.ndarray:
    """A sample with hardly a call takes nearly the mean."""
    return (heterozygous + heterozygous.sum() / max(called.sum(), 1)) / (called + 1)
