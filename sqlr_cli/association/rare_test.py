"""`--sets` with `--max-maf`: one test for each set of rare variants."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sqlr_cli.algebra.carriers import Carriers, Values
from sqlr_cli.algebra.frequencies import Tally
from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.algebra.status import Status
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.fitters import TraitModel
from sqlr_cli.association.protocol import OF_EVERY_TEST, Ledger, Tested
from sqlr_cli.association.rare_sieve import RareScanner, RareSets
from sqlr_cli.association.set_test import Place, SetBatch, SetTest
from sqlr_cli.readers.source import Batch
from sqlr_cli.results.store import KEY, sort_key

_OWN = (
    "Z_LINE", "Z_CURVE", "LOG_P_BURDEN", "BETA_BURDEN", "LOG_P_BIALLELIC", "SE_BURDEN",
    "LOG_P_APART", "N_CARRIERS", "N_BIALLELIC",
)  # fmt: skip
_NEARLY_ALL = 0.99
_LEAST_DOSAGE = 0.05  # less is the noise of imputation, which would make everyone a carrier


@dataclass(frozen=True)
class RareSetTest(SetTest):
    columns: Sequence[str] = ("SIZE", *OF_EVERY_TEST, *_OWN)
    _scanners: dict[tuple[int, bool], RareScanner] = field(default_factory=dict)

    def run(self, units: SetBatch, ledgers: Sequence[Ledger]) -> Iterator[Tested]:
        present, names = self.present(units, lost := Counter[str]())
        sizes, found = np.array(list(map(len, present))), dict[int, Statistics]()
        for name in sorted({*names}):
            indices, models = np.flatnonzero(np.array(names) == name), self.group.models(name)
            listed = _Listed(units.features, [present[index] for index in indices])
            for trait, model in models.by_trait.items():
                ledgers[trait].serve(name, model.summary, len(indices))
                whole = found.setdefault(trait, {})
                for column, values in self._test(trait, model, listed).items():
                    whole.setdefault(column, np.full(len(sizes), np.nan))[indices] = values
        for trait, statistics in found.items():
            status = np.where(sizes, statistics["STATUS"], Status.empty).astype(np.int8)
            statistics |= {"SIZE": sizes, "STATUS": status, KEY: sort_key(statistics[KEY])}
            ledgers[trait].lose(lost)
            yield self.tested(trait, units, statistics)

    def _test(self, trait: int, model: TraitModel, listed: _Listed) -> Statistics:
        if model.scanner is None:
            return {"STATUS": np.array(model.untested), KEY: np.array(np.nan)}
        statistics = self._scanner(trait, model, False).test(listed.among(model.view))
        if model.diploid or model.scanner.line_only:  # one copy may act as one or as two
            curves = dict.fromkeys(("LOG_P_BIALLELIC", "Z_CURVE"), np.array(np.nan))
            if model.diploid and model.diploid.scanner:
                own = self._scanner(trait, model.diploid, True).test(
                    listed.among(model.diploid.view)
                )
                curves = {name: own[name] for name in curves}
            statistics |= curves
        counts = {name: np.array(len(v)) for name, v in {"N": model.view, **model.counted}.items()}
        return statistics | counts | {"LOG_P_NONLIN": statistics["LOG_P_BIALLELIC"]}

    def _scanner(self, trait: int, model: TraitModel, is_diploid: bool) -> RareScanner:
        """Each trait keeps that of its last model."""
        assert model.scanner is not None
        known = self._scanners.get(key := (trait, is_diploid))
        if known is None or known.model is not model.scanner.model:
            self._scanners[key] = known = RareScanner(model.scanner.model)
        return known


class _Listed:
    """Some sets of a block, as they stand among any view's samples."""

    def __init__(self, features: list[Batch], sets: list[list[Place]]) -> None:
        places = sorted({(place.batch, place.row) for own in sets for place in own})
        numbers = {place: number for number, place in enumerate(places)}
        self._members = [np.array([numbers[p.batch, p.row] for p in own], int) for own in sets]
        batches, rows = np.array(places, int).reshape(-1, 2).T
        self._values = [features[i].values[rows[batches == i]] for i in np.unique(batches)]
        self._sets: dict[bytes, RareSets] = {}

    def among(self, view: SampleView) -> RareSets:
        if view.key not in self._sets:
            self._sets[view.key] = rare_sets(self._values, self._members, view)
        return self._sets[view.key]


def rare_sets(parts: Sequence[Values], members: Sequence[np.ndarray], view: SampleView) -> RareSets:
    listed = [_minor(values, view) for values in parts or [np.empty((0, view.width), np.float32)]]
    copies = _without_gaps(Carriers.joined(listed)).matrix()
    return RareSets(copies if view.rows is None else copies[:, view.rows], members)


def _without_gaps(carriers: Carriers) -> Carriers:
    """A missing call takes the mean, or a batch that lacks a gene would seem to lack its carriers.

    Where few are missing, they count as the common genotype, which costs nothing.
    """
    is_gap, is_kept = np.isnan(carriers.copies), carriers.copies >= _LEAST_DOSAGE
    if is_gap.any():
        variants, (n, *_) = carriers.variants, carriers.moments()
        means = np.bincount(variants[is_kept], carriers.copies[is_kept], len(n)) / np.maximum(n, 1)
        is_kept |= is_gap & ((n < _NEARLY_ALL * carriers.width) & (means > 0))[variants]
        copies = np.where(is_gap, means.astype(np.float32)[variants], carriers.copies)
        carriers = replace(carriers, copies=copies)
    return carriers.keeping(is_kept)


def _minor(values: Values, view: SampleView) -> Carriers:
    narrowed = view.narrow(values)
    return view.listed(narrowed, Tally.of_genotypes(narrowed, view).a1_is_major)
