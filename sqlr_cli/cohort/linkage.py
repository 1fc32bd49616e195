"""Which contigs are sex-linked, from their genotypes in the two sexes.

A contig's name decides only where its genotypes do not.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import bdtr

from sqlr_cli.algebra.call_layout import CallLayout
from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.chromosomes import FEMALE, MALE, Copies, Genome, number_of
from sqlr_cli.readers.excerpts import Excerpt

_BY_CHANCE = 1e-8
_SCARCE, _NEARLY_NONE = 1 / 4, 1 / 20  # a class's rate in one sex, over its rate in the other
_LINKED_SHARE = 1 / 5  # of the variants; the rest may be pseudo-autosomal
_FEWEST_PEOPLE = 5  # one person's heterozygous stretch is no evidence, however long
_FEWEST_HETEROZYGOTES = 10
_DIPLOID_SHARE = 0.7  # of the heterozygotes that Hardy-Weinberg equilibrium gives


@dataclass(frozen=True)
class _Classes:
    """[group, variant] for males, females and everyone. `contigs` numbers each variant's."""

    sizes: np.ndarray
    n: np.ndarray
    het: np.ndarray
    hom: np.ndarray
    contigs: np.ndarray

    @classmethod
    def of(cls, excerpts: list[Excerpt], sexes: np.ndarray, contigs: np.ndarray) -> _Classes:
        groups = np.array([sexes == MALE, sexes == FEMALE, sexes >= 0])
        layouts = [CallLayout(np.flatnonzero(group), len(sexes)) for group in groups]
        counts = [[layout.count(excerpt.calls) for excerpt in excerpts] for layout in layouts]
        n, het, hom = (
            np.array([np.concatenate([getattr(part, name) for part in parts]) for parts in counts])
            for name in ("n", "het", "hom")
        )
        return cls(groups.sum(axis=1)[:, None], n, het, hom, contigs)

    def _summed(self, values: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self.contigs, row) for row in values])

    def lacking(self, counts: np.ndarray, among: np.ndarray) -> np.ndarray:
        """[sex, contig]: whether that sex lacks what the other has, overall or at many variants."""
        counts, among = counts[:2], np.broadcast_to(among[:2], counts[:2].shape)
        total = np.broadcast_to(counts.sum(axis=0), counts.shape)
        expected = total * among / np.maximum(among.sum(axis=0), 1)
        summed = self._summed
        overall = _is_scarce(summed(counts), summed(expected), summed(total), _SCARCE)
        overall &= summed(counts[::-1] >= _FEWEST_PEOPLE) > 0
        lacks = summed(_is_scarce(counts, expected, total, _NEARLY_NONE))
        could_lack = summed(_is_scarce(0 * counts, expected, total, _NEARLY_NONE))
        return overall | (lacks >= np.maximum(_LINKED_SHARE * could_lack, 2))

    def heterozygosity(self) -> tuple[np.ndarray, np.ndarray]:
        """[group, contig]: whether the calls are plainly diploid, and whether plainly haploid."""
        frequency = (self.het + 2 * self.hom) / np.maximum(2 * self.n, 1)
        het, hom = self._summed(self.het), self._summed(self.hom)
        expected = self._summed(2 * frequency * (1 - frequency) * self.n)
        # Males who are coded 0 or 1 seem heterozygous, but have no homozygotes.
        has_homozygotes = hom + 1 >= _SCARCE * self._summed(frequency**2 * self.n)
        is_diploid = het >= np.maximum(_DIPLOID_SHARE * expected, _FEWEST_HETEROZYGOTES)
        return is_diploid & has_homozygotes, het <= _SCARCE * expected

    def like_autosomes(self) -> tuple[np.ndarray, np.ndarray]:
        """By contig: whether both sexes are diploid, and whether the females are.

        Males speak alone in a study without females, and everyone where no male is known.
        """
        males, females, everyone = self.heterozygosity()[0]
        no_males, no_females = self.sizes[:2, 0] == 0
        return males & (females | no_females), everyone if no_males else females


def _is_scarce(
    count: np.ndarray, expected: np.ndarray, total: np.ndarray, ratio: float
) -> np.ndarray:
    share = np.minimum(expected / np.maximum(total, 1), 1)
    is_rarer = count * (1 - share) < ratio * (total - count) * share
    return is_rarer & (bdtr(count, total.astype(np.int64), share) < _BY_CHANCE)


def with_linkage(genome: Genome, excerpts: list[Excerpt], sexes: np.ndarray, origin: str) -> Genome:
    """The genome, with the copies that each sex has wherever the genotypes show them."""
    if not excerpts:
        return genome
    column = pa.chunked_array([c for excerpt in excerpts for c in excerpt.chromosomes.chunks])
    written = column.unique().to_pylist()
    _check_numbers(genome, written, origin)
    canonical, codes = genome.canonical_column(column)
    classes, names = _Classes.of(excerpts, sexes, codes), canonical.tolist()
    shown = _shown_copies(classes)
    is_autosomal, is_diploid = classes.like_autosomes()
    found = {}
    for index, (raw, name) in enumerate(zip(written, names)):
        named = genome.copies(name)
        # A name still says whether one sex has no copy at all.
        if (copies := shown.get(index)) and (not named or (0 in named) == (0 in copies)):
            found[name] = copies
        elif named:
            # Whatever the males show, heterozygotes rule out a Y, or a 23 beside an X.
            is_spare = name == "Y" or names.count(name) > 1
            if is_autosomal[index] or (is_spare and is_diploid[index]):
                _check_is_no_number(raw, name, origin)
            if is_autosomal[index] and min(named):
                found.setdefault(name, Copies(2, 2))
    return dataclasses.replace(genome, shown=found)


def _shown_copies(classes: _Classes) -> dict[int, Copies]:
    """By contig. Two copies in both sexes mark a difference whose cause is unclear."""
    is_haploid = classes.heterozygosity()[1]
    no_calls = classes.lacking(classes.n, classes.sizes)
    no_heterozygotes = classes.lacking(classes.het, classes.n)
    no_homozygotes = classes.lacking(classes.hom, classes.n)
    # Those who have no Y are missing on it, or are all given the reference allele.
    has_none = (no_calls | no_homozygotes & is_haploid[:2]) & is_haploid[1::-1]
    shown: dict[int, Copies] = {}
    for evidence, copies in (
        (has_none, (0, 1)),
        (no_heterozygotes, (1, 2)),
        (no_homozygotes, (2, 2)),
    ):
        for sex, contig in np.argwhere(evidence).tolist():
            shown.setdefault(contig, Copies(*(copies[::-1] if sex else copies)))
    return shown


def _check_numbers(genome: Genome, written: list[str], origin: str) -> None:
    if (last := max(number_of(name) or 0 for name in written)) > genome.last_number:
        raise InputError(
            f"{origin} has a chromosome {last}, but with {genome.autosomes} autosomes the numbers "
            f"end at {genome.last_number}, and the last four mean X, Y, XY and MT. Give the "
            f"species' number of autosomes with --chr-set: {last}, if every number is one."
        )


def _check_is_no_number(raw: str, name: str, origin: str) -> None:
    if number_of(raw) is not None:
        raise InputError(
            f"{origin}: chromosome {raw} would be taken for {name}, but its heterozygotes say "
            f"otherwise. Give the species' number of autosomes with --chr-set. If it is {name}, "
            f"check the samples' sexes, or rename it {name}."
        )
