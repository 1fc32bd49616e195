"""What stands for a missing value, and numbers that look as if they did."""

import contextlib
import functools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_ANY_CASE = ("", ".", "na", "nan", "-nan", "n/a", "#n/a", "<na>", "null")
_PLINKS_LEVEL = "NONE"  # in capitals only, since "none" is a common level of a factor
_NINES = np.array([99, 999, 9999, 99_999, 999_999, 9_999_999, 99.9, 99.99, 999.9, 999.99, 9999.9])
_FAR_ABOVE = 3  # ranges of the other values; a skewed trait may end in 99 by chance
_FAR_BELOW = 0.5


@dataclass(frozen=True)
class MissingCodes:
    """The usual spellings, and those that were `named`. A number matches however it is written."""

    named: tuple[str, ...] = ()

    @functools.cached_property
    def _numbers(self) -> list[float]:
        numbers = []
        for code in self.named:
            with contextlib.suppress(ValueError):
                numbers.append(float(code))
        return numbers

    def as_nulls(self, cells: pa.Array) -> pa.Array:
        """The cells, trimmed, and null where missing."""
        cells = pc.utf8_trim_whitespace(cells)
        plain = pc.utf8_lower(cells) if self.named else pc.ascii_lower(cells)
        spellings = [*_ANY_CASE, *(code.strip().lower() for code in self.named)]
        spellings += [f"{x:.0f}{end}" for x in self._numbers if x % 1 == 0 for end in ("", ".0")]
        missing = pc.or_(pc.is_in(plain, pa.array(spellings)), pc.equal(cells, _PLINKS_LEVEL))
        return pc.if_else(missing, None, cells)

    def as_nans(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isin(values, self._numbers), np.nan, values) if self._numbers else values


USUAL_CODES = MissingCodes()


def doubt_about(code: float) -> str:
    return (
        f"{code:.10g} is unlike the other values, and may mean missing. Pass --missing-code "
        f"{code:.10g} if it does, or --no-input-missing-phenotype if it is a value."
    )


def code_in_column(values: np.ndarray) -> float | None:
    """A value of a trait or a covariate that is more likely a missing code than a measurement."""
    present = values[~np.isnan(values)]
    if not len(present):
        return None
    return _nines_below(present) or _nines_above(present) or _negative_among_counts(present)


def code_among_levels(levels: pa.Array) -> str | None:
    """A level such as -999. Positive nines often mean "other", and do no harm as a level."""
    codes = levels.filter(pc.match_substring_regex(levels, r"^-99+(\.0+)?$"))
    return codes[0].as_py() if len(codes) else None


def code_in_matrix(values: np.ndarray) -> tuple[int, float] | None:
    """The first row that seems to hold a missing code, and that code.

    Among thousands of rows some look odd by chance. So nines count only below the other values,
    and a small number only if it is -9, or if no row holds another negative value. Even then it
    may be what log2(count + 0.5) makes of 0, unless the row or the matrix looks like genotypes.
    """
    lowest = np.fmin.reduce(values, axis=1, initial=np.inf)
    highest = np.fmax.reduce(values, axis=1, initial=-np.inf)
    has_one_negative = len(np.unique(lowest[lowest < 0])) == 1
    like_genotypes = np.isin(highest, (1, 2)) | (highest <= 2).all()
    small = (lowest < 0) & (highest <= 2) & (has_one_negative & like_genotypes | (lowest == -9))
    for row in np.flatnonzero(small | np.isin(-lowest, _NINES)).tolist():
        present = values[row][~np.isnan(values[row])]
        if code := _nines_below(present) or _negative_among_counts(present):
            return row, code
    return _eigenstrat_code(values, highest)


def _eigenstrat_code(values: np.ndarray, highest: np.ndarray) -> tuple[int, float] | None:
    """9 in a matrix that otherwise holds 0, 1 and 2 alone."""
    if (highest == 9).any() and np.isin(highest, (-np.inf, 0, 1, 2, 9)).all():
        present = values[~np.isnan(values)]
        if np.array_equal(np.unique(present), (0, 1, 2, 9)):
            return int(np.argmax(highest == 9)), 9.0
    return None


def _nines_below(present: np.ndarray) -> float | None:
    if -(code := present.min()) not in _NINES or not len(others := _without_nines(present)):
        return None
    return code if others.min() >= 0 or others.min() - code > _FAR_BELOW * np.ptp(others) else None


def _nines_above(present: np.ndarray) -> float | None:
    if (code := present.max()) not in _NINES or not len(others := _without_nines(present)):
        return None
    return code if code - others.max() > _FAR_ABOVE * max(np.ptp(others), 1) else None


def _without_nines(present: np.ndarray) -> np.ndarray:
    return present[~np.isin(np.abs(present), _NINES)]


def _negative_among_counts(present: np.ndarray) -> float | None:
    """Not -1 among 0 and 1 alone, nor -2 among 0 and 2 alone, which are centred codings."""
    if (code := present.min()) >= 0 or code % 1 or not len(others := present[present > code]):
        return None
    if not 0 <= others.min() < others.max() <= 2:
        return None
    return None if np.isin(others, (0, -code)).all() else code
