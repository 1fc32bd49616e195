"""Which of the cohorts' rows are of one feature, and which allele each of them counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.readers.chromosomes import Contigs, Genome
from sqlr_cli.readers.samples import index_in

# A feature's note is the last of these that holds for any of its rows.
NOTES = (
    None,
    "ambiguous strand, taken as given",
    "strand flipped",
    "ambiguous strand, aligned by frequency",
    "frequencies differ",
    "other alleles in another cohort",
    "ambiguous strand, a cohort left out",
    "listed twice, a cohort left out",
)
_AS_GIVEN, _FLIPPED, _BY_FREQUENCY, _FAR, _MISMATCH, _UNRESOLVED, _TWICE = range(1, len(NOTES))
_MANY_FLIPS = 0.005  # of a cohort's unambiguous variants
_TELLING_MAF, _FAR_APART = 0.4, 0.4
_BASES = "ACGT"  # each one's complement is as far from the other end


@dataclass(frozen=True)
class Matched:
    """For each row: its feature, its sign towards the feature's `first` row, and its note.

    The sign is 0 for a row that is left out.
    """

    feature: np.ndarray
    first: np.ndarray
    signs: np.ndarray
    notes: np.ndarray


def match_names(rows: pa.Table, labels: Sequence[str]) -> Matched:
    names = pc.binary_join_element_wise(*rows.select(labels).columns, "\t")
    _, first, feature = np.unique(_codes(names), return_index=True, return_inverse=True)
    twice = _are_repeated(feature, rows["COHORT"].to_numpy())
    return Matched(feature, first, 1.0 * ~twice, _TWICE * twice)


def match_variants(rows: pa.Table, genome: Genome) -> Matched:
    """The rows are in the order of their cohorts."""
    site, cohort, (counted, other) = _sites(rows, genome), rows["COHORT"].to_numpy(), _alleles(rows)
    is_base, size = np.maximum(counted, other) < len(_BASES), max(counted.max(), other.max()) + 4
    pair = np.minimum(counted, other) * size + np.maximum(counted, other)
    turned = np.where(is_base, 3 * size + 3 - pair % size * size - pair // size, pair)
    alleles = np.unique(np.minimum(pair, turned), return_inverse=True)[1]
    _, first, feature = np.unique(site * (alleles.max() + 1) + alleles, True, True)
    reference = first[feature]
    is_flipped, is_ambiguous = pair != pair[reference], is_base & (pair == turned)
    signs = np.where(np.where(is_flipped, 3 - counted, counted) == counted[reference], 1.0, -1.0)
    notes, is_later = _FLIPPED * is_flipped, cohort != cohort[reference]
    compared = np.bincount(cohort, is_later & is_base & ~is_ambiguous)
    has_flips = np.bincount(cohort, is_flipped) > _MANY_FLIPS * compared
    own, theirs = (rows["EAF"].to_numpy()[which] - 0.5 for which in (slice(None), reference))
    notes[np.abs(signs * own - theirs) > _FAR_APART] = _FAR
    doubtful = np.flatnonzero(is_ambiguous & is_later)
    unsure = (has_flips[cohort] | has_flips[cohort[reference]])[doubtful]
    signs[doubtful], notes[doubtful] = _strands(
        signs[doubtful], own[doubtful], theirs[doubtful], unsure
    )
    notes = np.maximum(notes, _MISMATCH * _are_mismatched(site, feature, cohort))
    twice = _are_repeated(feature, cohort)
    return Matched(feature, first, signs * ~twice, np.where(twice, _TWICE, notes))


def _strands(
    signs: np.ndarray, own: np.ndarray, theirs: np.ndarray, unsure: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The signs and notes of A/T and C/G variants, from their frequencies less a half.

    The strand is `unsure` in a cohort whose other variants are often on the opposite one.
    """
    is_telling = np.minimum(np.abs(own), np.abs(theirs)) > 0.5 - _TELLING_MAF
    contradicts = np.abs(signs * own - theirs) - np.abs(signs * own + theirs) > _FAR_APART
    signs = np.where(unsure, np.sign(own * theirs) * is_telling, signs * ~contradicts)
    return signs, np.select([signs == 0, unsure], [_UNRESOLVED, _BY_FREQUENCY], _AS_GIVEN)


def _codes(texts: pa.ChunkedArray) -> np.ndarray:
    return texts.combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)


def _sites(rows: pa.Table, genome: Genome) -> np.ndarray:
    """Numbered from 0. A variant without a position goes by its name."""
    positions = rows["BP"].to_numpy()
    places = Contigs.of(genome, rows["CHR"]).places(rows["CHR"], rows["BP"])
    places[positions <= 0] = -1 - _codes(rows["SNP"].filter(positions <= 0))
    return np.unique(places, return_inverse=True)[1]


def _alleles(rows: pa.Table) -> np.ndarray:
    """[A1 or A2, row], as numbers, of which the first four are the bases."""
    both = pc.ascii_upper(pa.concat_arrays([*rows["A1"].chunks, *rows["A2"].chunks]))
    known = pa.concat_arrays([pa.array([*_BASES]), both.unique()])
    return index_in(both, known).reshape(2, -1)


def _are_repeated(feature: np.ndarray, cohort: np.ndarray) -> np.ndarray:
    """To keep the first of two would be to choose by the p-value."""
    _, each, counts = np.unique(feature * (cohort.max() + 1) + cohort, False, True, True)
    return counts[each] > 1


def _are_mismatched(site: np.ndarray, feature: np.ndarray, cohort: np.ndarray) -> np.ndarray:
    """Whether some cohort has a row's site, but not with its alleles."""
    width = cohort.max() + 1
    at_site = np.bincount(np.unique(site * width + cohort) // width)
    return np.bincount(feature)[feature] < at_site[site]
