"""What a high lambda means, in the words that the summary and the report share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sqlr_cli.stats.laws import inflation

Record = Mapping[str, Any]

_HIGH = 1.2
_CHANCE = 1e-3  # of a lambda that counts as high, among few tests
_LEAST_TESTS = 10
_LEAST_SMALL = 0.06  # the share below 0.05; a discrete trait's median p-value can stray alone
_NAMES = {"sqlr": "P", "nonlinear": "P_NONLIN"}
_MENDS = {
    "matrix": "batch, cell mix or another cause that they share with the trait is missing from "
    "the covariates",
    "genotypes": "the samples hold relatives or several ancestries: use --kinship or "
    "--loco-predictions, or principal components as covariates",
}


class Advice(NamedTuple):
    """With `casts_doubt`, the hits may be false."""

    text: str
    casts_doubt: bool


def advice(record: Record) -> Advice | None:
    high = [test for test in _NAMES if _is_high(record, test)]
    if not high:
        return None
    values = " and ".join(f"{record['lambda'][test]:.2f} for {_NAMES[test]}" for test in high)
    reason, casts_doubt = _reason(record, "nonlinear" in high)
    return Advice(f"Lambda is high: {values}, where null features give 1. {reason}", casts_doubt)


def _reason(record: Record, bends: bool) -> tuple[str, bool]:
    arguments, inputs = record["arguments"], record["inputs"]
    if record.get("one_region"):
        return "These variants are one region, where LD spreads a real signal to most.", False
    if arguments.keys() & {"kinship", "loco_predictions"}:
        if bends:
            return (
                "Relatedness is allowed for, but not a shared cage, litter or household, nor "
                "dominance across the genome. Replicate the curved hits."
            ), True
        return "Relatedness is allowed for, so this is what many true effects give.", False
    mend = _MENDS["matrix" if "expr" in arguments or inputs["kind"] == "matrix" else "genotypes"]
    return f"Either very many features have real effects, or {mend}.", True


def _is_high(record: Record, test: str) -> bool:
    """Records of format 1 have neither P_NONLIN's lambda nor the counts of p-values."""
    tested = record["features"]["tested"]
    counts = record.get("p_values", {}).get(test, {"all": tested, "small": tested})
    if counts["all"] < _LEAST_TESTS or counts["small"] < _LEAST_SMALL * counts["all"]:
        return False
    half = (counts["all"] + 1) / 2
    by_chance = inflation(np.log([special.betaincinv(half, half, _CHANCE)]))
    return (record["lambda"].get(test) or 0) > max(_HIGH, by_chance)
