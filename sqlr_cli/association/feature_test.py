"""The test of single features."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.frequencies import Thresholds
from sqlr_cli.algebra.genotype_sieve import Statistics, Summed
from sqlr_cli.association.fitters import TraitModel
from sqlr_cli.association.observed import Observed, observe
from sqlr_cli.association.protocol import OF_EVERY_TEST, Ledger, Tested
from sqlr_cli.association.trait_group import GroupModels, TraitGroup
from sqlr_cli.readers.source import Batch, Encoding
from sqlr_cli.results.columns import SCORES
from sqlr_cli.results.peaks import worth_a_shape
from sqlr_cli.results.store import KEY, sort_key

_OF_CURVES = ("LOG_P_NONLIN", "BETA_DOM", "SE_DOM", "Z_CURVE")
_OF_INTERACTION = ("LOG_P_INT", "BETA_INT", "SE_INT", "Z_INT")
_OF_GENOTYPES = ("EAF", "N_HET", "N_HOM", "BETA_DOM", "SE_DOM")


@dataclass
class FeatureTest:
    """Only rows whose log p is below `shape_below` can be top hits, so only they get a shape."""

    group: TraitGroup
    is_genotype: bool
    thresholds: Thresholds
    shape_below: float

    @property
    def columns(self) -> Sequence[str]:
        own = (*_OF_GENOTYPES, *SCORES[:2]) if self.is_genotype else SCORES
        crossed = _OF_INTERACTION if self.group.has_modifier else ()
        return (*OF_EVERY_TEST, "BETA_LIN", "SE_LIN", *own, *crossed)

    def parts(self, batch: Batch) -> Iterator[tuple[str, GroupModels, Batch]]:
        return ((name, self.group.models(name), part) for name, part in self.group.parts(batch))

    def others(self, feature: Batch) -> np.ndarray | None:
        """The values of the features that this one is tested beside."""
        return None

    def run(self, units: Batch, ledgers: Sequence[Ledger]) -> Iterator[Tested]:
        for name, models, part in self.parts(units):
            observed = observe(part, models.view, self.thresholds, lost := Counter[str]())
            for trait in models.by_trait:
                ledgers[trait].lose(lost)
            if not len(part := observed.batch):
                continue
            sums = models.sieve(observed.values, observed.tally) if models.sieve else None
            for trait, model in models.by_trait.items():
                ledgers[trait].serve(name, model.summary, len(part))
                summed = sums.of(trait) if sums and trait in sums else None
                statistics = test_observed(model, observed, summed)
                yield Tested(trait, part.labels, statistics, self._shapes(model, part, statistics))

    def _shapes(self, model: TraitModel, batch: Batch, statistics: Statistics) -> dict[int, str]:
        if not len(peaks := worth_a_shape(batch.labels, statistics, self.shape_below)):
            return {}
        dense, dfs = model.view.dense(batch.values[peaks]), statistics["DF"][peaks]
        shapes = (model.shape(x, int(df), self.is_genotype) for x, df in zip(dense, dfs))
        return dict(zip(peaks.tolist(), map(json.dumps, shapes)))


def test_observed(model: TraitModel, observed: Observed, summed: Summed | None) -> Statistics:
    if model.scanner is None:
        untested = np.full(len(observed.batch), model.untested, np.int8)
        return {"STATUS": untested, KEY: np.full(len(untested), np.nan)}
    if observed.batch.encoding is not Encoding.VALUES:
        tally = observed.tally
        statistics = model.scanner.test_genotypes(observed.values, tally, summed)
        statistics |= {"N_HET": np.rint(tally.het), "N_HOM": np.rint(tally.hom)}
        statistics["EAF"] = tally.frequency
    else:
        statistics = model.scanner.test_values(np.asarray(observed.values))
    if model.view.rows is not None:  # like the other counts, it is of samples
        statistics["N"] = observed.tally.n
    if model.diploid:
        statistics |= _curves_among(model.diploid, observed.batch, statistics[KEY])
    statistics |= {name: observed.count_among(some) for name, some in model.counted.items()}
    return statistics | {KEY: sort_key(statistics[KEY])}


def _curves_among(diploid: TraitModel, batch: Batch, log_p: np.ndarray) -> Statistics:
    """One copy may act as one or as two, so only samples with two can tell a line from a curve."""
    tested = np.where(np.isnan(log_p), np.nan, 1.0)
    if diploid.scanner is None:
        return dict.fromkeys(_OF_CURVES, tested * np.nan)
    statistics = diploid.scanner.test_genotypes(batch.values)
    return {name: statistics[name] * tested for name in _OF_CURVES}
