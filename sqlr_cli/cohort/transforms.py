"""`--expr-transform`: the scale on which a matrix is tested."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from scipy import special

from sqlr_cli.algebra.scores import doubled_ranks
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import Batch, Catalogue, ChangedBlock, Source

log = logging.getLogger("sqlr")

_LEAST_FEATURES = 100  # the total of a few is no library size
_LEAST_TOP_COUNT = 100
_PRIOR_COUNT = 2  # in a library of average size
_TOTALS = r"^(__[a-z_]+|N_(unmapped|multimapping|noFeature|ambiguous))$"  # HTSeq's and STAR's

Change = Callable[[np.ndarray], np.ndarray]  # picklable


@dataclass(frozen=True)
class Transformed:
    """`scale` says what was done. `hidden` is for SQLR's null model, by the source's samples."""

    source: Source
    scale: str | None = None
    hidden: Covariate | None = None


def transformed(source: Source, asked: str | None) -> Transformed:
    """Unless one is asked for, raw counts alone are changed. No filter affects a library's size."""
    if source.is_genotype:
        return Transformed(source)
    whole = source.catalogue(Selection(Genome()))
    if asked is None and _are_counts(whole):
        if whole.size >= _LEAST_FEATURES:
            return _per_million(source, whole, "raw counts, taken as ")
        log.warning(
            f"{source.samples.origin} seems to hold raw counts, of too few features to tell each "
            "library's size. Normalise them first, or add library size as a covariate."
        )
    match asked:
        case "logcpm":
            return _per_million(source, whole)
        case "log":
            shift = float(_checked(whole, asked, np.inf) == 0)
            change = functools.partial(_logs, shift)
            return Transformed(_changed(source, change), "log(x + 1)" if shift else "log(x)")
        case "logit":
            _checked(whole, asked, 1)
            return Transformed(_changed(source, _logits), "log(x / (1 - x))")
        case "rint":
            return Transformed(_changed(source, _scores), "normal scores of each feature's ranks")
    return Transformed(source)


def _are_counts(whole: Catalogue) -> bool:
    top = 0.0
    for batch in whole.batches():
        values = batch.values[np.isfinite(batch.values)]
        if (values < 0).any() or (values != np.rint(values)).any():
            return False
        top = values.max(initial=top)
    return top > _LEAST_TOP_COUNT


def _checked(whole: Catalogue, transform: str, most: float) -> float:
    """The least value. All must lie from 0 to `most`."""
    least = np.inf
    for batch in whole.batches():
        for row, column in np.argwhere((batch.values < 0) | (batch.values > most))[:1]:
            needs = "shares from 0 to 1" if most == 1 else "values that are not negative"
            raise InputError(
                f"--expr-transform {transform} needs {needs}, and {batch.labels['FEATURE'][row]} "
                f"has {batch.values[row, column]:g}. Is the matrix transformed already?"
            )
        least = np.fmin.reduce(batch.values, axis=None, initial=least)
    return least


def _per_million(source: Source, whole: Catalogue, lead: str = "") -> Transformed:
    """A rare gene's log still follows the depth, so SQLR's null model gets that too."""
    _checked(whole, "logcpm", np.inf)
    sizes = np.zeros(len(source.samples))
    for batch in whole.batches():
        is_total = pc.match_substring_regex(batch.labels["FEATURE"], _TOTALS).to_numpy()
        sizes += np.sum(batch.values, axis=0, where=np.isfinite(batch.values) & ~is_total[:, None])
    if not sizes.all():
        raise InputError(
            f"{source.samples.origin}: sample '{source.samples.ids[int(np.argmin(sizes))]}' has no "
            "counts, so it has none per million. Delete its row of the trait table."
        )
    changed = _changed(source, functools.partial(_logs_per_million, sizes))
    scale = f"{lead}log2 counts per million"
    return Transformed(changed, scale, Covariate("log library size", np.log(sizes)))


def _changed(source: Source, change: Change) -> Source:
    def catalogue(selection: Selection) -> Catalogue:
        found, of_batch = source.catalogue(selection), functools.partial(_with_values, change)
        found.blocks = [ChangedBlock(block, of_batch) for block in found.blocks]
        return found

    return dataclasses.replace(source, catalogue=catalogue)


def _with_values(change: Change, batch: Batch) -> Batch:
    return dataclasses.replace(batch, values=change(batch.values))


def _logs(shift: float, values: np.ndarray) -> np.ndarray:
    return np.log(values + shift)


def _logs_per_million(sizes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """As edgeR's: the prior count grows with the library, so a zero is one value in them all."""
    prior = _PRIOR_COUNT / sizes.mean()
    return np.log2((values / sizes + prior) / (1 + 2 * prior) * 1e6)


def _logits(values: np.ndarray) -> np.ndarray:
    """0 and 1 move inwards by half the distance of the feature's nearest other value to an end."""
    distances = np.minimum(values, 1 - values)
    margin = np.min(distances, axis=1, keepdims=True, where=distances > 0, initial=0.5) / 2
    return special.logit(np.clip(values, margin, 1 - margin))


def _scores(values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    ranks = doubled_ranks(np.where(known, values, np.nan))
    shares = (ranks + 1) / np.maximum(2 * known.sum(axis=1, keepdims=True), 1)
    return np.where(known, special.ndtri(np.where(known, shares, 0.5)), values)
