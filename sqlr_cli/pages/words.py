"""The shape of a hit in a word. Except for `sqlr loci`, it describes the plot and is no test."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from sqlr_cli.messages.wording import BENT_BELOW
from sqlr_cli.pages.hits import Group, Hit, Shape
from sqlr_cli.pages.text import label
from sqlr_cli.results.signals import VERDICTS

_CLEARLY = 2.5  # standard errors
_TURNS = 2.0  # standard errors
_NEAR = 0.2  # of the distance between the homozygotes
_LEAST_TURN = 0.2  # of the curve's range
_FEW = 20  # samples
_COURSES = {
    (1,): ("rising, curved", "The trait rises with the feature, but not along a line."),
    (-1,): ("falling, curved", "The trait falls with the feature, but not along a line."),
    (-1, 1): ("U-shaped", "The trait is lowest at middling values."),
    (1, -1): ("inverted U", "The trait is highest at middling values."),
}


class Verdict(NamedTuple):
    word: str
    meaning: str
    allele: str = ""

    @property
    def title(self) -> str:
        return self.word + f" ({self.allele})" * bool(self.allele)


def verdict(hit: Hit, is_predictor: bool = False) -> Verdict:
    """With a predictor, the feature stands where the trait otherwise does."""
    word, meaning, _ = _verdict(hit)
    if is_predictor:
        meaning = meaning.replace("the feature", "the predictor").replace(
            "The trait", "The feature"
        )
    is_of_an_allele = word.endswith(("recessive", " dominant")) or word == "dominant"
    allele = str(hit.row.get("MINOR", hit.row.get("A1"))) if is_of_an_allele else ""
    return Verdict(word, meaning, label(allele, 6))


def is_modified(hit: Hit) -> bool:
    if "SHAPE" in hit.row:
        return bool(hit.row["SHAPE"] == "modified")
    return bool((hit.row.get("P_INT") or 1) < BENT_BELOW)


def _verdict(hit: Hit) -> Verdict:
    assert hit.shape is not None
    if word := hit.row.get("SHAPE"):
        return Verdict(word, VERDICTS[word])
    if is_modified(hit):
        return Verdict("modified", VERDICTS["modified"])
    if hit.shape.is_by_level:
        return Verdict("by level", "The trait's adjusted mean at each level.")
    if "PEAK" in hit.row:
        peak = (
            "" if hit.row["PEAK"] is None else f", whose first wave peaks at {hit.row['PEAK']:.3g}"
        )
        return Verdict("cyclic", f"The trait over one cycle{peak}.")
    if hit.shape.is_of_spread:
        return Verdict("spread", "The trait's spread differs, and its mean does not clearly.")
    if hit.shape.genotypes and len(hit.shape.shown) < 3:
        return Verdict("too few to tell", "A shape needs five samples of each genotype.")
    if (is_bent := _is_bent(hit, hit.shape)) is None:
        return Verdict("shape not tested", "There is no test of a bend, so no shape is named.")
    return (_of_genotypes if hit.shape.genotypes else _of_curve)(hit.shape, is_bent)


def caution(hit: Hit) -> str:
    """Says so if a few samples could have made the shape."""
    assert hit.shape is not None
    names = hit.shape.genotypes or [
        "a group that is not drawn" if hit.shape.is_by_level else "a bin that is not drawn"
    ] * len(hit.shape.groups)
    few = [
        f"{group.n} in {name}"
        for group, name in zip(hit.shape.groups, names)
        if group.n and (not group.is_shown or (hit.shape.genotypes and group.n < _FEW))
    ]
    return f"Few samples: {', '.join(few)}." if few else ""


def _is_bent(hit: Hit, shape: Shape) -> bool | None:
    if hit.row.get("Q_NONLIN") is not None:  # a gene's lead was chosen for its curve too
        return bool(hit.row["Q_NONLIN"] < 0.05)
    if "P_NONLIN" in hit.row:
        p = hit.row["P_NONLIN"]
        return hit.row["shape"].get("bent") if p is None else p < BENT_BELOW
    # A screen has no such test, so ask how well a line fits the groups' means.
    if len(shape.shown) < 3:
        return None
    n, x, mean, se = np.array([(g.n, g.x, g.mean, g.se) for g in shape.shown]).T
    misfit = mean - np.polynomial.Polynomial.fit(x, mean, 1, w=np.sqrt(n))(x)
    variance = np.average(n * se**2, weights=n)
    return not variance or special.chdtrc(len(n) - 2, n @ misfit**2 / variance) < BENT_BELOW


def _of_genotypes(shape: Shape, is_bent: bool) -> Verdict:
    none, one, two = shape.groups
    without, mixed, double = shape.genotypes
    if not is_bent:
        way = "rises" if shape.slope > 0 else "falls"
        return Verdict("additive", f"The trait {way} from {without} to {double}; no clear bend.")
    if min(_excess(one, none), _excess(one, two)) > _CLEARLY:
        return Verdict("overdominant", f"{mixed} lies above both homozygotes.")
    if min(_excess(none, one), _excess(two, one)) > _CLEARLY:
        return Verdict("underdominant", f"{mixed} lies below both homozygotes.")
    is_recessive = abs(one.mean - none.mean) < abs(one.mean - two.mean)
    word = "recessive" if is_recessive else "dominant"
    near, far = (none, two) if is_recessive else (two, none)
    like, unlike = (without, double) if is_recessive else (double, without)
    step, span = one.mean - near.mean, far.mean - near.mean
    if step * span > _NEAR * span**2 and abs(_excess(one, near)) > _CLEARLY:
        return Verdict(f"partly {word}", f"{mixed} lies nearer to {like} than to {unlike}.")
    way = "higher" if span > 0 else "lower"
    return Verdict(word, f"{mixed} resembles {like}; {unlike} is {way}.")


def _excess(first: Group, second: Group) -> float:
    """In standard errors. A group of one value has none."""
    return (first.mean - second.mean) / max(math.hypot(first.se, second.se), 1e-300)


def _of_curve(shape: Shape, is_bent: bool) -> Verdict:
    course = _course_of_curve([fitted for _, fitted, _ in shape.curve]) if is_bent else ()
    if len(course) > 1 and len(_course_of_groups(shape.shown)) < len(course):
        return Verdict("curved", "The trait bends, but the bins are too uncertain to show a turn.")
    if course:
        return Verdict(*_COURSES.get(course, ("wavy", "The trait turns more than once.")))
    word, way = ("rising", "rises") if shape.slope > 0 else ("falling", "falls")
    return Verdict(word, f"The trait {way} with the feature; no clear bend.")


def _course_of_curve(values: list[float]) -> tuple[int, ...]:
    least = _LEAST_TURN * (max(values, default=0) - min(values, default=0))
    return _course(values, float, lambda upper, lower: upper - lower > least)


def _course_of_groups(groups: list[Group]) -> tuple[int, ...]:
    return _course(groups, lambda g: g.mean, lambda upper, lower: _excess(upper, lower) > _TURNS)


def _course[Point](
    points: list[Point], height: Callable[[Point], float], is_above: Callable[[Point, Point], bool]
) -> tuple[int, ...]:
    """The rises (1) and falls (-1) in order, without those too small for `is_above`."""
    if not points:
        return ()
    course: list[int] = []
    low = high = points[0]
    for point in points:
        low, high = min(low, point, key=height), max(high, point, key=height)
        for way, has_moved in ((1, is_above(point, low)), (-1, is_above(high, point))):
            if has_moved and course[-1:] != [way]:
                course.append(way)
                low = high = point
                break
    return tuple(course)
