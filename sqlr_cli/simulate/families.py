"""Genotypes in LD, of two populations in which many people have siblings, and their traits."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import standardise
from sqlr_cli.options.simulation import Simulation

SIBLINGS = 4
_IN_SIBSHIPS = 0.4
_HERITABILITY = 0.5
_POPULATION_GAP = 0.2  # between their environments, in SDs of a trait
_FST = 0.02
_HAPLOTYPES = 2048  # of a population, in each stretch
_STRETCH = 64  # variants; LD ends with it
_NEIGHBOURS = 0.95  # the correlation of the hidden values behind two neighbouring variants
_CROSSOVERS = 1.6  # in one meiosis of one chromosome


class Families:
    """The sibships come first. In a share of them, `twins`, the siblings are two identical pairs.

    Who is related to whom depends on these two arguments alone.
    """

    def __init__(self, samples: int, twins: float = 0.0) -> None:
        self._related = related = int(_IN_SIBSHIPS * samples) // SIBLINGS * SIBLINGS
        people = np.arange(samples)
        self.household = np.where(people < related, people // SIBLINGS * SIBLINGS, people)
        self.population = np.where(people < related, people // SIBLINGS, people) % 2
        are_twins = self.household[:related] < twins * related
        self._zygote = np.where(are_twins, people[:related] // 2 * 2, people[:related])

    def chromosome(self, rng: np.random.Generator, frequency: np.ndarray) -> Iterator[np.ndarray]:
        """Allele counts [variant, sample], a stretch at a time."""
        related, n = self._related, len(self.household)
        inherited = rng.integers(2, size=(2, related))
        for start in range(0, len(frequency), _STRETCH):
            haplotypes = _haplotypes(rng, frequency[start : start + _STRETCH])
            inherited ^= rng.random((2, related)) < _CROSSOVERS * _STRETCH / len(frequency)
            copies = rng.integers(_HAPLOTYPES, size=(2, n)) + _HAPLOTYPES * self.population
            # A sibship's first two draws on each side stand for that parent's haplotypes.
            places = self.household[:related] + inherited[:, self._zygote]
            copies[:, :related] = np.take_along_axis(copies, places, axis=1)
            yield np.ascontiguousarray((haplotypes[copies[0]] + haplotypes[copies[1]]).T)


def _haplotypes(rng: np.random.Generator, frequency: np.ndarray) -> np.ndarray:
    """[haplotype, variant], of one population and then of the other."""
    hidden = rng.standard_normal((len(frequency), 2, _HAPLOTYPES), np.float32)
    for before, row in zip(hidden, hidden[1:]):
        row[:] = _NEIGHBOURS * before + (1 - _NEIGHBOURS**2) ** 0.5 * row
    limit = special.ndtri(frequency)
    # The drift of a frequency, sqrt(Fst p q), on the scale of the hidden values.
    drift = np.sqrt(_FST * frequency * (1 - frequency) * 2 * np.pi) * np.exp(limit**2 / 2)
    limits = limit[:, None] + np.minimum(drift, 0.3)[:, None] * rng.normal(size=(len(limit), 2))
    alleles = (hidden < limits[:, :, None]).reshape(len(frequency), -1)
    return np.ascontiguousarray(alleles.T).view(np.int8)


class PolygenicTraits:
    """Standardised variants have normal effects. `candidates` are those that may have one."""

    def __init__(
        self, rng: np.random.Generator, settings: Simulation, candidates: np.ndarray, variants: int
    ) -> None:
        count = int(np.clip(round(settings.causal * variants), 1, len(candidates)))
        self._settings = settings
        self._effects = np.zeros((2, settings.traits, variants), np.float32)
        for own in self._effects.swapaxes(0, 1):
            own[:, rng.choice(candidates, count, replace=False)] = rng.normal(size=(2, count))
        self.additive = self._effects[0]
        self._sums = np.zeros((2, settings.traits, settings.samples))

    def add(self, first: int, counts: np.ndarray) -> None:
        effects = self._effects[:, :, first : first + len(counts)]
        rows = np.flatnonzero(effects[0].any(axis=0))
        lines = standardise(counts[rows].astype(np.float32))
        self._sums[0] += effects[0][:, rows] @ lines
        if self._settings.dominance:
            curves = (counts[rows] == 1) - lines * np.mean(lines * (counts[rows] == 1), 1)[:, None]
            self._sums[1] += effects[1][:, rows] @ standardise(np.round(curves, 4))

    def finished(self, rng: np.random.Generator, families: Families) -> tuple[np.ndarray, float]:
        """Each trait without its noise, and the SD of that noise."""
        shares = np.array([_HERITABILITY, self._settings.dominance, self._settings.household])
        households = rng.normal(size=self._sums[0].shape)[:, families.household]
        parts = np.tensordot(np.sqrt(shares), [*standardise(self._sums), households], 1)
        return parts + _POPULATION_GAP * families.population, float(np.sqrt(1 - shares.sum()))
