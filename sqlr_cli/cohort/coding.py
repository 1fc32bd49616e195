"""Columns of text as traits and covariates."""

import dataclasses
import logging
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.algebra.predictor import PredictorSieve
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.inputs import Phenotypes
from sqlr_cli.readers.tabular.headers import CASE_CONTROL, FACTOR, MEASURED
from sqlr_cli.readers.tabular.missing import (
    MissingCodes,
    code_among_levels,
    code_in_column,
    doubt_about,
)
from sqlr_cli.readers.tabular.numbers import (
    Locate,
    as_mask,
    cell_kinds,
    parse_numbers,
    plain_numbers,
)
from sqlr_cli.readers.tabular.tables import Table

log = logging.getLogger("sqlr")

_MANY_ZEROS = 0.2  # of a trait's values
MAX_COVARIATE_COLUMNS = 2000
_FREE_LEVELS = 10  # a text column may always have this many
_FORMATTED_NUMBER = (
    r"^[(+\-\x{2212}]*[$€£]\s*[\d.,]+\)?$|^[+\-]?[\d.,]+\s*[%$€£]$|^\x{2212}[\d.,]+$"
)
_STATED_KINDS = {CASE_CONTROL: "binary", MEASURED: "quantitative"}
_CASE = re.compile(
    r"(?i)cases?|affected|yes|y|true|t|pos(itive)?|diseased?|patients?|tumou?r|"
    r"events?|dea(d|th)|died|deceased|relapsed?|1:.+"
)
_EARLIER = re.compile(r"(?i)pre([ _-].*)?|before|baseline|untreated|placebo|vehicle|wt|wild.?type")
_CONTROL = re.compile(
    r"(?i)controls?|ctrl|ctl|hc|cn|healthy|normal|unaffected|no|n|false|f|neg(ative)?"
    r"|censor(ed)?|alive|living"
    r"|no[nt]?[ _-].+"
)


@dataclass(frozen=True)
class Trait:
    """NaN is missing. A case/control trait is 1 for a case and 0 for a control.

    A predictor may be a factor, whose values are places among its `levels`, or have a `period`.
    With a `follow_up`, [entry or exit, sample], the cases are those who had the event.
    """

    name: str
    values: np.ndarray
    is_binary: bool
    coding: str
    is_predictor: bool = False
    levels: tuple[str, ...] = ()
    period: float | None = None
    follow_up: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Trait:
        follow_up = None if self.follow_up is None else self.follow_up[:, rows]
        return dataclasses.replace(self, values=self.values[rows], follow_up=follow_up)

    @property
    def varies(self) -> bool:
        if self.follow_up is None:
            return bool(np.ptp(self.values) > 0)
        return bool(self.values.any() and np.ptp(self.values) + np.ptp(self.follow_up[1]) > 0)

    def sieve(self) -> PredictorSieve:
        return PredictorSieve.of(self.values, bool(self.levels), self.period)


def can_be_a_trait(table: Table, name: str, options: Phenotypes) -> bool:
    """Whether a column varies, and holds numbers or two labels."""
    labels = _without_minus_nine(_labels(table, name, options))
    distinct = len(labels.drop_null().unique())
    return distinct == 2 or (distinct > 2 and not _is_text(labels))


def code_trait(table: Table, name: str, options: Phenotypes) -> Trait:
    labels = _without_minus_nine(_labels(table, name, options))
    kind = options.trait_type
    kind = _STATED_KINDS.get(table.types.get(name, ""), kind) if kind == "auto" else kind
    if kind != "quantitative" and _is_text(labels):
        distinct = _levels(table, name, labels, options).to_pylist()
        if len(distinct) == 2:
            return _from_labels(name, labels, distinct, options)
    if options.case_label is not None:
        raise InputError(f"--case-label needs a trait of two text labels, which {name} is not.")
    values = numbers_in(table, name, options)
    present = set(np.unique(values[~np.isnan(values)])[:4].tolist())
    if options.time:
        return _events(table, name, values, present)
    if kind != "quantitative":
        if present == {0, 1}:
            return Trait(name, values, True, "case/control: 1 is a case, 0 a control")
        if present - {0} == {1, 2}:
            if kind == "auto" and options.pheno is not None and "PAT" not in table.names:
                _check_zero_is_missing(values, f"{table.origin}, {name}")
            coding = "case/control: 2 is a case, 1 a control, 0 missing"
            return Trait(name, np.where(values == 0, np.nan, values - 1), True, coding)
    if kind == "binary" and len(present) > 1:
        raise InputError(
            f"{table.origin}, {name}: a case/control trait must hold 0 and 1, or 1 and 2, or two "
            f"labels. It holds {', '.join(f'{value:g}' for value in sorted(present))}."
        )
    return Trait(name, values, False, "quantitative")


def _events(table: Table, name: str, values: np.ndarray, present: set[float]) -> Trait:
    if present <= {0, 1} or present == {1, 2}:
        mark = max(present | {1})
        return Trait(name, values - (mark - 1), True, f"time to event: {mark:g} is an event")
    raise InputError(
        f"{table.origin}, {name}: with --time, the trait marks who had the event, by 0 and 1, 1 "
        f"and 2, or two labels. It holds {', '.join(f'{x:g}' for x in sorted(present))}. Code any "
        "competing event as censored."
    )


def _check_zero_is_missing(values: np.ndarray, place: str) -> None:
    """PLINK's coding would throw away the lowest of three grades or counts."""
    zeros, others = np.count_nonzero(values == 0), np.count_nonzero(values > 0)
    if zeros >= _MANY_ZEROS * (zeros + others):
        raise InputError(
            f"{place} holds 0, 1 and 2, and {zeros:,} of {zeros + others:,} are 0. If they are "
            "grades or counts, give --trait-type quantitative. If 1 is a control, 2 a case and 0 "
            "missing, give --trait-type binary."
        )


def _from_labels(name: str, labels: pa.Array, distinct: list[str], options: Phenotypes) -> Trait:
    control, case = _case_last(name, distinct, stated := options.case_label)
    if _likeness(control, stated) == _likeness(case, stated):
        log.warning(f"{name}: '{case}' is taken for the cases. Choose with --case-label.")
    values = pc.equal(labels, case).cast(pa.float64()).to_numpy(zero_copy_only=False)
    if options.time:
        return Trait(name, values, True, f"time to event: '{case}' is an event")
    return Trait(name, values, True, f"case/control: '{case}' is a case, '{control}' a control")


def _likeness(label: str, stated: str | None) -> int:
    if stated is not None:
        return label == stated
    return bool(_CASE.fullmatch(label)) - bool(_CONTROL.fullmatch(label))


def _case_last(name: str, labels: Sequence[str], stated: str | None) -> tuple[str, str]:
    control, case = sorted(sorted(labels), key=lambda label: _likeness(label, stated))
    if stated is not None and case != stated:
        raise InputError(f"--case-label: {name} holds '{control}' and '{case}', not '{stated}'.")
    return control, case


def code_predictor(table: Table, name: str, options: Phenotypes) -> Trait:
    """It is read as a covariate is. Of two levels, the one like `case` comes second."""
    is_factor = name in options.categorical or table.types.get(name) == FACTOR
    column = code_covariate(table, name, options, is_factor and options.period is None)
    if not (levels := column.levels):
        cycle = f"cyclic, of period {options.period:g}" if options.period else "numeric"
        return Trait(name, column.values, False, cycle, True, period=options.period)
    if options.period is not None:
        raise InputError(
            f"--period needs numbers, and {name} holds '{levels[0]}'. Write 13:30 as 13.5."
        )
    if len(levels) != 2:
        return Trait(
            name, column.values, False, f"a factor of {len(levels):,} levels", True, levels
        )
    pair = _case_last(name, levels, options.case_label)
    if options.case_label is None and _EARLIER.fullmatch(pair[1]):
        pair = pair[::-1]
    values = column.values if pair == levels else 1 - column.values
    return Trait(
        name, values, False, "a factor; slopes are its second level less its first", True, pair
    )


def code_covariate(table: Table, name: str, options: Phenotypes, categorical: bool) -> Covariate:
    """A column of mostly text is a factor. In a column of mostly numbers, text is a mistake."""
    is_plain = not categorical and plain_numbers(table.columns[name]) is not None
    if is_plain or not (_is_text(labels := _labels(table, name, options)) or categorical):
        return Covariate(name, numbers_in(table, name, options))
    labels = labels if options.no_input_missing_phenotype else _without_minus_nine(labels)
    levels = _levels(table, name, labels, options)
    if not categorical:
        _check_is_factor(table, name, labels, len(levels))
        _check_spelling(table, name, levels.to_pylist())
    codes = pc.index_in(labels, levels).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return Covariate(name, codes, tuple(levels.to_pylist()))


def _labels(table: Table, name: str, options: Phenotypes) -> pa.Array:
    return MissingCodes(options.missing_code).as_nulls(table.columns[name])


def _levels(table: Table, name: str, labels: pa.Array, options: Phenotypes) -> pa.Array:
    levels = labels.drop_null().unique().sort()
    if not options.no_input_missing_phenotype and (code := code_among_levels(levels)):
        row = pc.index(labels, code).as_py()
        raise InputError(f"{table.locator(name)(row)}: {doubt_about(float(code))}")
    return levels


def _is_text(cells: pa.Array) -> bool:
    if plain_numbers(cells) is not None:
        return False
    numeric, text = cell_kinds(cells)
    return bool(text.sum() > numeric.sum())


def _check_is_factor(table: Table, name: str, labels: pa.Array, levels: int) -> None:
    """Numbers with units, dates and IDs are text too, but nobody means them as factors."""
    formatted = as_mask(pc.match_substring_regex(labels, _FORMATTED_NUMBER))
    many_numbers = len(labels.filter(cell_kinds(labels)[0]).unique()) > _FREE_LEVELS
    too_many = levels > max(_FREE_LEVELS, (len(labels) - labels.null_count) // 2)
    if formatted.any() or many_numbers or too_many:
        row = int(np.argmax(formatted if formatted.any() else cell_kinds(labels)[1]))
        raise InputError(
            f"{table.locator(name)(row)}: '{labels[row]}' is not a number, and the column has "
            f"{levels:,} different values. Make it numeric, leave it out with --covar-name, or "
            f"confirm that it is a factor with --categorical {name}."
        )


def _check_spelling(table: Table, name: str, levels: list[str]) -> None:
    """`Male` beside `male` is more likely a slip than a level of its own."""
    seen: dict[str, str] = {}
    for level in levels:
        plain = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
        if (other := seen.setdefault(plain, level)) != level:
            raise InputError(
                f"{table.origin}, {name}: '{other}' and '{level}' look like one level. Spell "
                f"them alike, or confirm that they differ with --categorical {name}."
            )


def _without_minus_nine(labels: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(labels, pa.array(["-9", "-9.0"])), None, labels)


def numbers_in(table: Table, name: str, options: Phenotypes) -> np.ndarray:
    locate, missing = table.locator(name), MissingCodes(options.missing_code)
    values = parse_numbers(table.columns[name], locate, table.decimal_comma, missing)
    if (infinite := np.isinf(values)).any():
        raise InputError(f"{locate(int(np.argmax(infinite)))}: the value is infinite. Write NA.")
    if options.no_input_missing_phenotype:
        return values
    values = _minus_nine_as_nan(values, locate, options)
    if code := code_in_column(values):
        raise InputError(f"{locate(int(np.argmax(values == code)))}: {doubt_about(code)}")
    return values


def _minus_nine_as_nan(values: np.ndarray, locate: Locate, options: Phenotypes) -> np.ndarray:
    if not (is_code := values == -9).any():
        return values
    near = ~is_code & (values >= -10) & (values <= -8)
    if near.any() and not options.neg9_pheno_really_missing:
        raise InputError(
            f"{locate(int(np.argmax(is_code)))}: -9 may mean missing, or be a value like the "
            f"column's {values[near][0]:g}. Pass --missing-code -9 (or "
            "--neg9-pheno-really-missing) if it is missing, "
            "or --no-input-missing-phenotype if it is a value."
        )
    return np.where(is_code, np.nan, values)
