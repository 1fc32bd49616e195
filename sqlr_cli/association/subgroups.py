"""What a hit's shape gains with `--interaction` or `--time`. As there, no few samples show."""

import numpy as np

from sqlr_cli.algebra.modifier import Modifier
from sqlr_cli.association.curves import Shape, adjusted_trait, shown_groups

_GROUPS_OF_A_NUMBER = 5
_GROUPS_OF_VALUES = 3
_TIMES = 40


def effects_by_group(
    adjusted: tuple[np.ndarray, np.ndarray],
    values: np.ndarray,
    is_genotype: bool,
    modifier: Modifier,
    min_group: int,
) -> Shape:
    """The slope in each level or bin. `level` is a place among those that the record names."""
    observed, column = ~np.isnan(values), modifier.covariate
    x = shown_groups(values[observed], is_genotype, min_group)[2]
    y, places = adjusted_trait(*adjusted, observed, x)[1], column.values[observed]
    group = _with_enough(modifier.bins(_GROUPS_OF_A_NUMBER)[observed], x, min_group)
    named = np.flatnonzero(np.bincount(modifier.bins()) >= min_group)
    effects = []
    for number, own in ((number, group == number) for number in np.unique(group).tolist()):
        place: dict[str, float]
        if column.levels:
            place = {"level": int(np.searchsorted(named, number))}
            place["levels"] = len(np.unique(places[own]))
        else:
            place = {"x": _rounded(places[own].mean())}
        effects.append(place | {"n": int(own.sum())} | _slope(x[own], y[own]))
    return {"by_group": effects} if len(effects) > 1 else {}


def _with_enough(group: np.ndarray, x: np.ndarray, min_group: int) -> np.ndarray:
    """A group whose slope would rest on a few samples joins the nearest whose would not."""

    def bearing(own: np.ndarray) -> float:
        squares = (own - own.mean()) ** 2
        return float(squares.sum() ** 2 / max(squares @ squares, 1e-300))

    hosts = np.array([g for g in np.unique(group) if bearing(x[group == g]) >= min_group] or [0])
    return hosts[np.abs(group[:, None] - hosts).argmin(axis=1)]


def _slope(x: np.ndarray, y: np.ndarray) -> dict[str, float]:
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (squares := max(x @ x, 1e-300))
    variance = np.sum((y - slope * x) ** 2) / max(len(x) - 2, 1) / squares
    return {"slope": _rounded(slope), "se": _rounded(variance**0.5, 2)}


def survival_by_group(
    events: np.ndarray, follow_up: np.ndarray, values: np.ndarray, is_genotype: bool, min_group: int
) -> Shape:
    """Kaplan and Meier's curve of each genotype, or of each third of the values."""
    observed = ~np.isnan(values)
    group = shown_groups(values[observed], is_genotype, min_group)[1]
    if not is_genotype:
        group = group * _GROUPS_OF_VALUES // (group.max() + 1)
    ends = np.quantile(np.maximum(follow_up, 0), [0.01, 0.99], axis=1)
    times = np.unique([*map(_rounded, np.linspace(ends[0, 0], ends[1, 1], _TIMES))])
    curves = [
        {"group": number, "n": int(own.sum())}
        | _survival(events[observed][own] > 0, follow_up[:, observed][:, own], times, min_group)
        for number, own in ((number, group == number) for number in np.unique(group).tolist())
    ]
    return {"survival": curves}


def _survival(
    events: np.ndarray, follow_up: np.ndarray, times: np.ndarray, min_group: int
) -> dict[str, list[list[float]]]:
    """Each step holds several events. None counts while only a few are at risk."""
    at, counts = np.unique(follow_up[1, events], return_counts=True)
    entered, left = (np.searchsorted(np.sort(own), at) for own in follow_up)
    counts = counts * (entered - left >= min_group)
    alive = np.r_[1, np.cumprod(1 - counts / (entered - left))]
    so_far, points, shown = np.r_[0, np.cumsum(counts)], [[float(times[0]), 1.0]], 0
    for time, passed in zip(times.tolist(), np.searchsorted(at, times, "right")):
        if so_far[passed] - shown >= min_group:
            points.append([time, round(float(alive[passed]), 3)])
            shown = so_far[passed]
    return {"points": points}


def _rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")
