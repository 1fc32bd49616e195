"""The cost of a whole-genome regression, from one pass of each kind over a few of its variants."""

import numpy as np

from sqlr_cli.algebra.panel import BYTES_IN_MEMORY
from sqlr_cli.association.adjustments.whole_genome import TRAITS_AT_ONCE, fitted_together
from sqlr_cli.cohort.background import MOST_VARIANTS, Background
from sqlr_cli.cohort.study import Study
from sqlr_cli.commands.rehearsal.costs import clock, timed
from sqlr_cli.kernels.quads import BLOCK

TRIED_VARIANTS = 2048
_PRIORS, _CHOOSING_PASSES = 12, 7  # with the probes and the first look
_FURTHER_FITS, _FITTING_PASSES = 6, 5  # beside the groups'; the passes are those that are usual
_UPDATE_SECONDS = 2e-7  # of one effect
_COPIES = 5  # of each fit's residual and effects


def further_cost(study: Study, thinned: Background) -> tuple[float, float]:
    """The seconds and the bytes that the variants beyond the `thinned` ones add."""
    variants, seconds, held = min(study.background.variants, MOST_VARIANTS), 0.0, 0.0
    fits = len(study.background.groups.names) + _FURTHER_FITS
    for is_exact, positions, traits in fitted_together(study):
        if not is_exact:
            count = min(len(traits), TRAITS_AT_ONCE)
            once, each = _seconds(thinned, positions, count, fits)
            more = max(variants - TRIED_VARIANTS, 0)
            seconds += more * (once + each * len(traits) / count)
            matrices = 4 * more * (BLOCK + _COPIES * count * fits)
            held = max(held, matrices + min(more * len(positions) / 4, BYTES_IN_MEMORY))
    return seconds, held


def _seconds(
    thinned: Background, positions: np.ndarray, traits: int, fits: int
) -> tuple[float, float]:
    """For one variant: to read and prepare it, and to fit so many traits."""
    begun = clock()
    with thinned.panel(positions) as panel:
        reading = clock() - begun
        basis = np.ones((1, len(positions)))

        def sweep(columns: int) -> float:
            inputs = np.zeros((len(positions), traits * columns), np.float32)
            seconds = timed(lambda: panel.sweep(inputs, lambda _, products: products, basis))[1]
            return seconds + _UPDATE_SECONDS * len(panel) * inputs.shape[1]

        once = reading + timed(lambda: list(panel.grams(basis)))[1]
        each = _CHOOSING_PASSES * sweep(_PRIORS) + _FITTING_PASSES * sweep(fits)
    return once / TRIED_VARIANTS, each / TRIED_VARIANTS
