"""`--expr-transform`: the scale on which a matrix is tested."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from sqlr_cli.algebra.scores import doubled_ranks
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import IS_SHALLOW, Batch, Catalogue, ChangedBlock, Source

log = logging.getLogger("sqlr")

_LEAST_FEATURES = 100  # the total of a few is no library size
_LEAST_TOP_COUNT = 100
_WHOLE_SHARE = 0.4  # of the values above zero
_SKEWED, _UNEVEN = 20, 0.1  # the top value over the mean; the totals' SD over theirs
_LEAST_REFERENCES = 50  # features that every sample has
_MOST_REFERENCE_VALUES = 1 << 26
_FEW_READS = 20  # that a feature expects in a shallow library
_PRIOR_COUNT = 2  # in a library of average size
_TOTALS = r"^(__[a-z_]+|N_(unmapped|multimapping|noFeature|ambiguous))$"  # HTSeq's and STAR's

Change = Callable[[np.ndarray], np.ndarray]  # picklable


@dataclass(frozen=True)
class Transformed:
    """`scale` says what was done. `depth` is for the shallow features, by the source's samples."""

    source: Source
    scale: str | None = None
    depth: Covariate | None = None


def transformed(source: Source, asked: str | None) -> Transformed:
    """Unless one is asked for, raw counts alone are changed. No filter affects a library's size."""
    if source.is_genotype:
        return Transformed(source)
    whole = source.catalogue(Selection(Genome()))
    if asked is None:
        looks = _looks_of(whole)
        if looks.are_counts and whole.size >= _LEAST_FEATURES:
            return _per_million(source, whole, "raw counts, taken as ")
        if looks.are_counts or (looks.follow_depth and whole.size >= _LEAST_FEATURES):
            log.warning(
                f"{source.samples.origin} seems to hold raw counts, in which any test will find "
                "library size. Normalise them, or give --expr-transform logcpm if they are of the "
                "whole genome."
            )
    match asked:
        case "logcpm":
            return _per_million(source, whole)
        case "log":
            shift = float(_checked(whole, asked, np.inf) == 0)
            change = functools.partial(_logs, shift)
            return Transformed(_of_values(source, change), "log(x + 1)" if shift else "log(x)")
        case "logit":
            _checked(whole, asked, 1)
            return Transformed(_of_values(source, _logits), "log(x / (1 - x))")
        case "rint":
            return Transformed(_of_values(source, _scores), "normal scores of each feature's ranks")
    return Transformed(source)


class _Looks(NamedTuple):
    are_counts: bool = False
    follow_depth: bool = False


def _looks_of(whole: Catalogue) -> _Looks:
    """Estimated counts, as RSEM's, are whole wherever no read is shared."""
    top, positive, integers, totals = 0.0, 0, 0, 0.0
    for batch in whole.batches():
        if (batch.array < 0).any():
            return _Looks()
        values = np.where(np.isfinite(batch.array), batch.array, 0)
        top, totals = values.max(initial=top), totals + values.sum(axis=0)
        positive += int(np.count_nonzero(values))
        integers += int(np.count_nonzero((values > 0) & (values == np.rint(values))))
    if top <= _LEAST_TOP_COUNT:
        return _Looks()
    is_skewed = top * positive > _SKEWED * np.sum(totals)
    is_uneven = np.std(totals) > _UNEVEN * np.mean(totals)
    return _Looks(integers > _WHOLE_SHARE * positive, bool(is_skewed and is_uneven))


def _checked(whole: Catalogue, transform: str, most: float) -> float:
    """The least value. All must lie from 0 to `most`."""
    least = np.inf
    for batch in whole.batches():
        for row, column in np.argwhere((batch.array < 0) | (batch.array > most))[:1]:
            needs = "shares from 0 to 1" if most == 1 else "values that are not negative"
            raise InputError(
                f"--expr-transform {transform} needs {needs}, and {batch.labels['FEATURE'][row]} "
                f"has {batch.array[row, column]:g}. Is the matrix transformed already?"
            )
        least = np.fmin.reduce(batch.array, axis=None, initial=least)
    return least


def _per_million(source: Source, whole: Catalogue, lead: str = "") -> Transformed:
    _checked(whole, "logcpm", np.inf)
    sizes, logs = np.zeros(len(source.samples)), []
    stride = -(-whole.size * len(sizes) // _MOST_REFERENCE_VALUES)
    for batch in whole.batches():
        is_total = pc.match_substring_regex(batch.labels["FEATURE"], _TOTALS).to_numpy()
        counts = np.where(np.isfinite(batch.array), batch.array, 0)[~is_total]
        sizes += counts.sum(axis=0)
        logs.append(np.log(counts[counts.all(axis=1)][::stride]))
    if not sizes.all():
        raise InputError(
            f"{source.samples.origin}: sample '{source.samples.ids[int(np.argmin(sizes))]}' has no "
            "counts, so it has none per million. Delete its row of the trait table."
        )
    sizes, scale = _effective(sizes, np.concatenate(logs)), f"{lead}log2 counts per million"
    changed = _changed(source, functools.partial(_logs_per_million, sizes))
    return Transformed(changed, scale, Covariate("log library size", np.log(sizes), is_plain=True))


def _effective(totals: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Sizes by the median ratio, so that genes which take more reads do not lower the rest."""
    if len(logs) < _LEAST_REFERENCES:
        return totals
    ratios = logs - logs.mean(axis=1, keepdims=True)
    # Those genes would still shift the median, so it is taken again among the steadier half.
    spreads = np.var(ratios - np.median(ratios, axis=0), axis=1)
    shifts = np.median(ratios[spreads <= np.median(spreads)], axis=0)
    return np.exp(shifts - shifts.mean() + np.log(totals).mean())


def _changed(source: Source, change: Callable[[Batch], Batch]) -> Source:
    def catalogue(selection: Selection) -> Catalogue:
        found = source.catalogue(selection)
        found.blocks = [ChangedBlock(block, change) for block in found.blocks]
        return found

    return dataclasses.replace(source, catalogue=catalogue)


def _of_values(source: Source, change: Change) -> Source:
    return _changed(source, functools.partial(_with_values, change))


def _with_values(change: Change, batch: Batch) -> Batch:
    return dataclasses.replace(batch, values=change(batch.array))


def _logs(shift: float, values: np.ndarray) -> np.ndarray:
    return np.log(values + shift)


def _logs_per_million(sizes: np.ndarray, batch: Batch) -> Batch:
    """As edgeR's: the prior count grows with the library, so a zero is one value in them all."""
    prior, shares = _PRIOR_COUNT / sizes.mean(), batch.array / sizes
    is_shallow = np.nan_to_num(shares).mean(axis=1) * np.quantile(sizes, 0.1) < _FEW_READS
    values = np.log2((shares + prior) / (1 + 2 * prior) * 1e6)
    return Batch(
        batch.labels.append_column(IS_SHALLOW, pa.array(is_shallow)), values, batch.encoding
    )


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
