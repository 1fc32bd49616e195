"""What a high lambda or a small sample means, in the words of the summary and the report."""

from typing import NamedTuple

import numpy as np
from scipy import special

from sqlr_cli.algebra.laws import inflation
from sqlr_cli.results.record import PValueCounts, ScanRecord

_HIGH = 1.2
_CHANCE = 1e-3  # of a lambda that counts as high, among few tests
_FEW_SAMPLES = 30
_LEAST_TESTS = 10
_LEAST_SMALL = 0.06  # the share below 0.05; a discrete trait's median p-value can stray alone
_REGION = 25_000_000  # bases; every human chromosome is longer
_NAMES = {"sqlr": "P", "nonlinear": "P_NONLIN", "interaction": "P_INT"}
_OF_A_MATRIX = (
    "batch, cell mix or another cause that they share with the trait is missing from the "
    "covariates; see --expr-pcs"
)
_OF_GENOTYPES = (
    "the samples hold relatives or several ancestries: use --kinship loco, or --pcs for "
    "the ancestry alone"
)
_OF_INTERACTION = (
    "Either many effects change with the column, or that of a covariate, cage, site or batch does. "
    "Allow for any of those that you have not, with --random or --kinship, and replicate the hits."
)

CURVE_OF_A_TAG = (
    "A lead that only tags one or two additive variants can bend too, so a curve is no proof of "
    "dominance."
)


class Advice(NamedTuple):
    """With `casts_doubt`, the hits may be false."""

    finding: str
    reason: str
    casts_doubt: bool

    @property
    def text(self) -> str:
        return f"{self.finding} {self.reason}"


def advice(record: ScanRecord) -> Advice | None:
    return high_lambda(record) or _of_few_samples(record)


def high_lambda(record: ScanRecord) -> Advice | None:
    high = {test: value for test in _NAMES if (value := _if_high(record, test))}
    if not high:
        return None
    values = " and ".join(f"{value:.2f} for {_NAMES[test]}" for test, value in high.items())
    finding = f"Lambda is high: {values}, where null features give 1."
    if "interaction" in high and not _is_one_region(record):
        return Advice(finding, _OF_INTERACTION, True)
    return Advice(finding, *_reason(record, "nonlinear" in high))


def _of_few_samples(record: ScanRecord) -> Advice | None:
    found, samples = record.significant, record.samples.used
    if samples >= _FEW_SAMPLES or found.linear_only <= found.by_sqlr:
        return None
    finding = f"P works on ranks, and those of {samples} samples can hardly reach the threshold."
    return Advice(finding, "Go by P_LIN if the values are nearly normal, or by Q.", False)


def _is_one_region(record: ScanRecord) -> bool:
    span = record.span
    return bool(span and len(span.chromosomes) == 1 and 0 < span.last - span.first <= _REGION)


def _reason(record: ScanRecord, bends: bool) -> tuple[str, bool]:
    arguments = record.arguments
    if _is_one_region(record):
        return "These variants are one region, where LD spreads a real signal to most.", False
    if record.cohorts:
        return (
            "Either very many features have real effects, or cohorts overlap or are inflated.",
            True,
        )
    if arguments.keys() & {"kinship", "model", "loco_predictions"}:
        if bends and record.null_model.curve_factor:
            return (
                "What close relatives share is allowed for. So either many effects bend, or a "
                "shared cage, batch or site belongs in --random."
            ), True
        if bends:
            return (
                "Relatedness is allowed for, but not a shared cage, litter or household, nor "
                "dominance across the genome. Replicate the curved hits."
            ), True
        return "Relatedness is allowed for, so this is what many true effects give.", False
    cause = _OF_A_MATRIX if "expr" in arguments else _OF_GENOTYPES
    return f"Either very many features have real effects, or {cause}.", True


def _if_high(record: ScanRecord, test: str) -> float | None:
    """Records of format 1 lack the counts of p-values."""
    tested, value = record.features.tested, getattr(record.lambdas, test)
    counts = (record.p_values or {}).get(test, PValueCounts(tested, tested))
    if not value or counts.all < _LEAST_TESTS or counts.small < _LEAST_SMALL * counts.all:
        return None
    half = (counts.all + 1) / 2
    by_chance = inflation(np.log([special.betaincinv(half, half, _CHANCE)]))
    return value if value > max(_HIGH, by_chance) else None
