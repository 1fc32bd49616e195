"""What all the p-values of one test say together: their false discovery rates, and their lambda."""

import numpy as np

from sqlr_cli.stats.laws import inflation

SMALL = 0.05


class PValues:
    """From log p-values in rising order, with NaN last. It keeps none of them."""

    def __init__(self, log_p: np.ndarray) -> None:
        self.count = int(np.count_nonzero(~np.isnan(log_p)))
        log_p = log_p[: self.count]
        middle = log_p[(self.count - 1) // 2 : self.count // 2 + 1]
        self.inflation = round(inflation(middle), 6) if self.count else None
        self.small = int(np.searchsorted(log_p, np.log(SMALL)))
        log_q = _benjamini_hochberg(log_p)
        # Most q-values repeat their neighbour's, so only the last of each step is kept.
        last = np.flatnonzero(np.diff(log_q, append=np.inf))
        self._ends, self._steps = log_p[last], np.r_[log_q[last], np.nan]

    def log_q(self, log_p: np.ndarray) -> np.ndarray:
        return self._steps[np.searchsorted(self._ends, log_p)]


def _benjamini_hochberg(log_p: np.ndarray) -> np.ndarray:
    log_q = np.arange(1.0, len(log_p) + 1)
    log_q /= max(len(log_p), 1)
    np.subtract(log_p, np.log(log_q, out=log_q), out=log_q)
    np.minimum.accumulate(log_q[::-1], out=log_q[::-1])
    return log_q
