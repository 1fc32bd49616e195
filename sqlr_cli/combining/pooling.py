"""One feature's evidence from several cohorts.

The linear columns are weighted by their inverse variances. SQLR's scores are added up with weights
that no trait affects, so they stay standard normal under the null.
"""

import numpy as np
import pyarrow as pa
from scipy import special

from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.algebra.laws import cauchy_combined, deviate_of, log_p_of, log_share_tail
from sqlr_cli.algebra.levels import (
    CHI_SQUARE_NU,
    CONTINUOUS,
    GENOTYPE,
    Levels,
    as_fit,
    best_level,
    log_p_curved,
)
from sqlr_cli.results.columns import SCORES
from sqlr_cli.results.record import Kind
from sqlr_cli.results.store import KEY, sort_key

FEW_CASES, _RARE = 10, 50  # minor alleles
_SWAYED = 1.5
# These have the trait's units.
IN_UNITS = (
    "BETA_LIN", "SE_LIN", "F_LIN", "LOG_P_LIN", "LOG_P_HET", "I2_HET", "BETA_DOM", "SE_DOM",
    "BETA_INT", "SE_INT",
)  # fmt: skip
_CONTRADICTORY = 1e-4  # a p-value
_SIGNED_OR_NOT = np.array([0.7, 0.3])
_OF_RARE_SETS = np.array([0.4, 0.4, 0.2])  # the burden, the variants apart, and two hits
_WITH_INTERACTION = Levels((1, 2), (0.4, 0.6))


class Pool:
    """Rows, each of a `feature` from 0, whose slopes are to be multiplied by their `signs`."""

    def __init__(self, rows: pa.Table, feature: np.ndarray, signs: np.ndarray) -> None:
        self._rows, self._feature, self._signs = rows, feature, signs
        self._size = int(feature.max()) + 1

    def _column(self, name: str) -> np.ndarray:
        return self._rows[name].to_numpy().astype(float)

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._feature, np.nan_to_num(values), self._size)

    def _weighted(self, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the total weight, over the rows that have both; NaN without any."""
        total = self._sum(weights * (values == values))
        total[total <= 0] = np.nan
        return self._sum(weights * values) / total, total

    def _pooled(self, scores: np.ndarray, information: np.ndarray) -> np.ndarray:
        roots = np.sqrt(np.where(information > 0, information, np.nan))
        effect, total = self._weighted(scores / roots, information)
        return effect * np.sqrt(total)

    def statistics(self, kind: Kind) -> Statistics:
        counts = {name: self._sum(self._column(name)) for name in ("N", "CASES")}
        tests = {"genotypes": self._of_variants, "matrix": self._of_values, "sets": self._of_sets}
        own = tests[kind]()
        if "P_INT" in self._rows.column_names:
            own |= self._with_interaction(own)
        linear = self._linear(self._minor_alleles())
        return counts | linear | own | {"STATUS": np.zeros(self._size, np.int8)}

    def _fixed_effect(self, name: str, signs: np.ndarray | int) -> Statistics:
        slopes, weights = self._column(f"BETA_{name}") * signs, self._column(f"SE_{name}") ** -2
        slope, total = self._weighted(slopes, weights)
        return {f"BETA_{name}": slope, f"SE_{name}": total**-0.5}

    def _unsigned(self, name: str) -> np.ndarray:
        """The log p of a test that has no direction, by Stouffer's method."""
        return special.log_ndtr(-self._pooled(self._column(name), self._information()))

    def _with_interaction(self, own: Statistics) -> Statistics:
        score = self._pooled(self._column("Z_INT") * self._signs, self._information())
        log_p = cauchy_combined(
            np.array([log_p_of(score), self._unsigned("P_INT")]), _SIGNED_OR_NOT
        )
        joint = _best(deviate_of(np.array([own[KEY], log_p])), _WITH_INTERACTION)
        joint = {name: np.where(np.isnan(log_p), own[name], joint[name]) for name in joint}
        return joint | self._agreed_interaction() | {"LOG_P_INT": log_p, "Z_INT": score}

    def _agreed_interaction(self) -> Statistics:
        """Cohorts that code the column in opposite ways would cancel."""
        slopes, weights = self._column("BETA_INT") * self._signs, self._column("SE_INT") ** -2
        df = np.maximum(self._sum(1.0 * (slopes == slopes)) - 1, 1)
        agree = special.chdtrc(df, self._spread(slopes, weights)) > _CONTRADICTORY
        pooled = self._fixed_effect("INT", self._signs)
        return {name: np.where(agree, values, np.nan) for name, values in pooled.items()}

    def _of_sets(self) -> Statistics:
        each = self._column("WORTH") / self._column("N")
        counts = {name: self._column(name) for name in ("N_CARRIERS", "N_BIALLELIC")}
        scores = [self._pooled(self._column(z), each * n) for z, n in zip(SCORES, counts.values())]
        log_p = np.array([log_p_of(scores[0]), self._unsigned("P_APART"), log_p_of(scores[1])])
        return {
            KEY: sort_key(cauchy_combined(log_p, _OF_RARE_SETS)),
            "LOG_P_NONLIN": log_p[2],
            **dict(zip(("LOG_P_BURDEN", "LOG_P_APART", "LOG_P_BIALLELIC"), log_p)),
            **dict(zip(SCORES, scores)),
            **{name: self._sum(n) for name, n in counts.items()},
        }

    def _linear(self, rare: np.ndarray) -> Statistics:
        """`rare` counts each row's minor alleles: for cases, those of the smaller group."""
        slopes, weights = self._column("BETA_LIN") * self._signs, self._column("SE_LIN") ** -2
        information, scores = self._information(), self._column("Z_LINE") * self._signs
        scored_slopes = scores / np.sqrt(information)
        # A log odds ratio from a few carriers leans one way, and that adds up. A score does not.
        is_scored = self._any(rare < FEW_CASES) & ~np.isnan(self._column("CASES") + scores)
        slopes = np.where(is_scored, scored_slopes, slopes)
        weights = np.where(is_scored, information, weights)
        (slope, total), cohorts = self._weighted(slopes, weights), np.bincount(self._feature)
        spread, df = self._spread(slopes, weights), cohorts - 1
        # One outlying carrier moves a slope, but not a score.
        of_scores = self._spread(scored_slopes, information)
        is_swayed = (self._sum(rare < _RARE) > 0) & (spread > df + _SWAYED * of_scores + 2)
        spread = np.where(is_swayed, of_scores, spread)
        return {
            "BETA_LIN": slope,
            "SE_LIN": total**-0.5,
            "F_LIN": slope**2 * total,
            "LOG_P_LIN": log_p_of(slope * np.sqrt(total)),
            "COHORTS": cohorts,
            "LOG_P_HET": log_share_tail(spread / CHI_SQUARE_NU, df, CHI_SQUARE_NU + df),
            "I2_HET": np.where(df > 0, 1 - df / np.maximum(spread, np.maximum(df, 1)), np.nan),
        }

    def _any(self, marks: np.ndarray) -> np.ndarray:
        """For each row, whether one of its feature's several rows is marked."""
        return ((self._sum(marks) > 0) & (np.bincount(self._feature) > 1))[self._feature]

    def _spread(self, slopes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Cochran's Q."""
        mean = self._weighted(slopes, weights)[0]
        return self._sum(weights * (slopes - mean[self._feature]) ** 2)

    def _information(self) -> np.ndarray:
        """About a variant's log odds ratio, or in proportion about its slope."""
        worth, n = self._column("WORTH"), self._column("N")
        if "N_CARRIERS" in self._rows.column_names:
            return worth * self._column("N_CARRIERS") / (4 * n)
        if "N_HET" not in self._rows.column_names:
            return worth
        return worth * _allele_variance(self._column("N_HET") / n, self._column("N_HOM") / n, n) / 4

    def _minor_alleles(self) -> np.ndarray:
        fewer = self._column("FEWER")
        if "N_CARRIERS" in self._rows.column_names:
            return fewer * self._column("N_CARRIERS") / self._column("N")
        if "EAF" not in self._rows.column_names:
            return fewer * np.inf
        return fewer * (1 - 2 * np.abs(self._column("EAF") - 0.5))

    def _of_values(self) -> Statistics:
        n = self._column("WORTH")
        scores = np.array([self._pooled(self._column(name), n) for name in SCORES])
        return _tests(scores, scores, CONTINUOUS)

    def _of_variants(self) -> Statistics:
        n, het, hom, frequency = map(self._column, ("N", "N_HET", "N_HOM", "EAF"))
        hom = np.where(self._signs > 0, hom, n - het - hom)
        frequency = 0.5 + self._signs * (frequency - 0.5)
        return {
            **self._genotype_tests(het / n, hom / n),
            **self._fixed_effect("DOM", 1),
            "EAF": self._weighted(frequency, n * (np.abs(frequency - 0.5) <= 0.5))[0],
            "N_HET": self._sum(het),
            "N_HOM": self._sum(hom),
        }

    def _genotype_tests(self, het: np.ndarray, hom: np.ndarray) -> Statistics:
        """The scores of the allele and of the heterozygote add up, with their information.

        A cohort's line holds as much of the heterozygote's effect as goes `along` with its allele,
        which depends on the frequency. Its curve holds the rest.
        """
        n, mean = self._column("WORTH"), het + 2 * hom
        variance = _allele_variance(het, hom, self._column("N"))
        along, curve = het * (1 - mean) / variance, self._column("Z_CURVE")
        of_line = n * variance
        of_curve = n * np.maximum(het * (1 - het) - along**2 * variance, 0) * (curve == curve)
        line = np.sqrt(of_line) * self._column("Z_LINE") * self._signs
        total, within = self._sum(of_line), self._sum(of_curve)
        # P_NONLIN must not take slopes that differ between cohorts for a curve.
        curves = self._pooled(self._column("Z_NONLIN"), of_curve)
        apart = along - (self._sum(along * of_line) / total)[self._feature]
        information = np.where(within > 0, within + self._sum(apart**2 * of_line), np.nan)
        second = self._sum(apart * line) + self._sum(np.sqrt(of_curve) * curve)
        scores = np.array([self._sum(line) / np.sqrt(total), second / np.sqrt(information)])
        return _tests(scores, np.array([scores[0], curves]), GENOTYPE)


def _allele_variance(het: np.ndarray, hom: np.ndarray, n: np.ndarray) -> np.ndarray:
    """From the genotypes' shares."""
    return np.maximum(het + 4 * hom - (het + 2 * hom) ** 2, 0.1 / n)


def _tests(scores: np.ndarray, curves: np.ndarray, levels: Levels) -> Statistics:
    of_curves = {"LOG_P_NONLIN": log_p_curved(as_fit(curves), levels)}
    return dict(zip(SCORES, curves)) | _best(scores, levels) | of_curves


def _best(scores: np.ndarray, levels: Levels) -> Statistics:
    best = best_level(as_fit(scores), levels)
    return {KEY: sort_key(best.log_p), "LR": CHI_SQUARE_NU * best.share, "DF": best.df}
