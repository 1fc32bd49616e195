"""One feature's evidence from several cohorts.

The linear columns are weighted by their inverse variances. SQLR's scores are added up with weights
that no trait affects, so they stay standard normal under the null.
"""

import numpy as np
import pyarrow as pa
from scipy import special

from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.algebra.laws import log_share_tail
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
from sqlr_cli.results.store import KEY, sort_key

_FEW_CASES, _RARE = 10, 50  # minor alleles
_SWAYED = 1.5
# These have the trait's units.
IN_UNITS = ("BETA_LIN", "SE_LIN", "F_LIN", "LOG_P_LIN", "LOG_P_HET", "I2_HET", "BETA_DOM", "SE_DOM")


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

    def statistics(self, is_of_variants: bool) -> Statistics:
        counts = {name: self._sum(self._column(name)) for name in ("N", "N_CASES")}
        own = self._of_variants() if is_of_variants else self._of_values()
        rare = self._minor_alleles() if is_of_variants else np.full(len(self._rows), np.inf)
        return counts | self._linear(rare) | own | {"STATUS": np.zeros(self._size, np.int8)}

    def _linear(self, rare: np.ndarray) -> Statistics:
        """`rare` counts each row's minor alleles: for cases, those of the smaller group."""
        slopes, weights = self._column("BETA_LIN") * self._signs, self._column("SE_LIN") ** -2
        information, scores = self._information(), self._column("Z_LINE") * self._signs
        scored_slopes = scores / np.sqrt(information)
        # A log odds ratio from a few carriers leans one way, and that adds up. A score does not.
        is_scored = self._any(rare < _FEW_CASES) & ~np.isnan(self._column("N_CASES") + scores)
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
            "LOG_P_LIN": np.log(2) + special.log_ndtr(-np.abs(slope) * np.sqrt(total)),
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
        if "N_HET" not in self._rows.column_names:
            return self._effective_samples()
        n, het, hom = map(self._column, ("N", "N_HET", "N_HOM"))
        return self._effective_samples() * _allele_variance(het / n, hom / n, n) / 4

    def _minor_alleles(self) -> np.ndarray:
        n, cases, frequency = map(self._column, ("N", "N_CASES", "EAF"))
        return 2 * np.fmin(n, np.minimum(cases, n - cases)) * np.minimum(frequency, 1 - frequency)

    def _effective_samples(self) -> np.ndarray:
        n = self._column("N")
        share = self._column("N_CASES") / n
        return n * np.nan_to_num(4 * share * (1 - share), nan=1)

    def _of_values(self) -> Statistics:
        n = self._effective_samples()
        scores = np.array([self._pooled(self._column(name), n) for name in SCORES])
        return _tests(scores, scores, CONTINUOUS)

    def _of_variants(self) -> Statistics:
        n, het, hom, frequency = map(self._column, ("N", "N_HET", "N_HOM", "EAF"))
        hom = np.where(self._signs > 0, hom, n - het - hom)
        frequency = 0.5 + self._signs * (frequency - 0.5)
        departure, total = self._weighted(self._column("BETA_DOM"), self._column("SE_DOM") ** -2)
        return self._genotype_tests(het / n, hom / n) | {
            "EAF": self._weighted(frequency, n)[0],
            "N_HET": self._sum(het),
            "N_HOM": self._sum(hom),
            "BETA_DOM": departure,
            "SE_DOM": total**-0.5,
        }

    def _genotype_tests(self, het: np.ndarray, hom: np.ndarray) -> Statistics:
        """The scores of the allele and of the heterozygote add up, with their information.

        A cohort's line holds as much of the heterozygote's effect as goes `along` with its allele,
        which depends on the frequency. Its curve holds the rest.
        """
        n, mean = self._effective_samples(), het + 2 * hom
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
    best = best_level(as_fit(scores), levels)
    return dict(zip(SCORES, curves)) | {
        KEY: sort_key(best.log_p),
        "LR": CHI_SQUARE_NU * best.share,
        "DF": best.df,
        "LOG_P_NONLIN": log_p_curved(as_fit(curves), levels),
    }
