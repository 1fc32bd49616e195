"""A scan's rows as points to plot: a few numbers each, thinned to what the eye can tell apart."""

import dataclasses
import math
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import SMALLEST_P
from sqlr_cli.pages.reading import SavedResults
from sqlr_cli.readers.tabular.matrix_layout import names_chromosome
from sqlr_cli.readers.tabular.places import places_among
from sqlr_cli.results.reading import column_names, read_columns

KNEE = 10.0  # of -log10 P: a tall axis is logarithmic above it
_GRID = (900, 400)
_CHUNK = 1 << 20
_QQ_HEAD = 500
_FALSE_DISCOVERIES = 0.05
_PARTS = ("sqlr", "linear", "x", "chromosome")
_X_COLUMNS = {"genotypes": ["CHR", "BP"], "matrix": ["BETA_LIN"]}


@dataclass(frozen=True)
class Points:
    """In rank order. `sqlr` and `linear` are -log10 P, and NaN if that test was not made.

    `x` is a variant's position on `chromosomes[chromosome]`, a matrix feature's slope, or a lead's
    distance from its gene. `found` marks the significant rows of each test, and SQLR's lie above
    the `line`.
    """

    sqlr: np.ndarray
    linear: np.ndarray
    x: np.ndarray
    chromosome: np.ndarray
    chromosomes: list[str]
    found: tuple[np.ndarray, np.ndarray]
    line: float
    further: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # -log10, by column
    false_discoveries: float | None = None  # the height at which Q is 0.05


def read_points(results: SavedResults) -> Points:
    extra = _X_COLUMNS.get(results.kind, [])
    numbers = dict(zip(("sqlr", "linear", "x"), ("MLOG10P", "MLOG10P_LIN", *extra[-1:])))
    present = column_names(results.path)
    further: list[str] = [name for name in ("P_NONLIN", "P_INT") if name in present]
    parts: dict[str, list[np.ndarray]] = {name: [] for name in (*_PARTS, *further)}
    codes, discoveries = dict[str, int](), 0
    for chunk in results.chunks(["MLOG10P_LIN", "Q", *further, *extra]):
        discoveries += int(np.count_nonzero(chunk["Q"].to_numpy() <= _FALSE_DISCOVERIES))
        for name in further:
            p_values = np.maximum(chunk[name].to_numpy(), SMALLEST_P)
            parts[name].append(-np.log10(p_values).astype(np.float32))
        for name, column in numbers.items():
            parts[name].append(_finite(chunk[column], np.float64 if name == "x" else np.float32))
        if "CHR" in extra:
            names, index = results.genome.canonical_column(chunk["CHR"])
            known = [codes.setdefault(name, len(codes)) for name in names.tolist()]
            parts["chromosome"].append(np.array(known, np.int32)[index])
    columns = {name: np.concatenate(parts.pop(name) or [np.empty(0)]) for name in list(parts)}
    line = -math.log10(results.threshold)
    if results.record.command == "qtl":  # its threshold is of Q
        line = _above(results.ranked.significant.by_sqlr, results)
    found = columns["sqlr"] >= line, columns["linear"] >= line
    has_rate = discoveries and results.kind != "genotypes"
    rate = math.log10(results.tested / discoveries / _FALSE_DISCOVERIES) if has_rate else None
    heights = {name: columns.pop(name) for name in further}
    return Points(
        **columns, chromosomes=list(codes), found=found, line=line, further=heights,
        false_discoveries=rate,
    )  # fmt: skip


def placed(results: SavedResults, points: Points) -> Points | None:
    """A matrix's points on the chromosomes, if its annotations say where the features are."""
    names = column_names(results.path)
    annotations = names[names.index("FEATURE") : names.index("N")]
    if not any(map(names_chromosome, annotations)):
        return None
    labels = pa.concat_tables(read_columns(results.path, annotations, as_text=True))
    try:
        places = places_among(labels, results.path)
    except InputError:  # they are not positions after all
        return None
    if places is None or np.isnan(x := places["START"].to_numpy()).all():
        return None
    chromosomes, index = results.genome.canonical_column(places["CHR"].filter(x == x))
    known, codes = np.unique(chromosomes, return_inverse=True)
    chromosome = np.zeros(len(x), np.int32)
    chromosome[x == x] = codes[index]
    return dataclasses.replace(points, x=x, chromosome=chromosome, chromosomes=known.tolist())


def read_genes(results: SavedResults) -> Points:
    table = pa.concat_tables(results.chunks(["P_GENE_LIN", "DISTANCE", "Q", "Q_LIN"]))
    sqlr, linear, x, q, q_linear = (_finite(column, float) for column in table.columns)
    found = q <= results.threshold, q_linear <= results.threshold
    line = _above(int(found[0].sum()), results)
    return Points(sqlr, -np.log10(linear), x / 1000, np.empty(0), [], found, line)


def _above(significant: int, results: SavedResults) -> float:
    """The height of a false discovery rate: what the last discovery needed, or a first would."""
    genes = results.ranked.genes
    tests = results.tested if results.is_of_genes or not genes else genes.pairs
    return math.log10(tests / max(significant, 1) / results.threshold)


def _finite(column: pa.ChunkedArray, kind: type) -> np.ndarray:
    values = column.to_numpy().astype(kind)
    values[np.isinf(values)] = np.nan
    return values


def squeezed(y: np.ndarray) -> np.ndarray:
    return np.minimum(y, KNEE) + KNEE * np.log10(np.maximum(y, KNEE) / KNEE)


def unsqueezed(y: np.ndarray) -> np.ndarray:
    return np.minimum(y, KNEE) * 10 ** (np.clip(y / KNEE, 1, 30) - 1)


def largest(values: np.ndarray, at_least: float = 0.0) -> float:
    return float(np.fmax.reduce(values, initial=at_least))


def thinned(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The first row in each cell of a fine grid, so a lone point always stays."""
    ranges = [(-largest(-v, -np.inf), largest(v, -np.inf)) for v in (x, y)] if len(x) else []
    first = np.full(_GRID, len(x))
    for start in reversed(range(0, len(x), _CHUNK)):
        part = slice(start, start + _CHUNK)
        rows = start + np.flatnonzero(~np.isnan(x[part] + y[part]))[::-1]
        cells = tuple(
            ((values[rows] - low) / (high - low or 1) * (size - 1)).astype(np.intp)
            for values, (low, high), size in zip((x, y), ranges, _GRID)
        )
        first[cells] = rows
    return np.sort(first[first < len(x)])


def spaced_ranks(count: int) -> np.ndarray:
    """From 1: all of the first, then enough to look continuous on a log scale."""
    tail = np.geomspace(1, count, 1000).round() if count else np.empty(0)
    return np.union1d(np.arange(1, min(count, _QQ_HEAD) + 1), tail).astype(int)


def quantiles(observed: np.ndarray, tested: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Expected and observed -log10 P. `observed` may be only the best of `tested` values."""
    ordered = observed[~np.isnan(observed)]
    ordered.sort()
    ranks = spaced_ranks(len(ordered))
    return expected(ranks, tested or len(ordered)), ordered[len(ordered) - ranks]


def expected(ranks: np.ndarray, tested: int) -> np.ndarray:
    return -np.log10((ranks - 0.5) / max(tested, 1))


@dataclass(frozen=True)
class Layout:
    """Chromosomes side by side: `x` of each point; the rest of each chromosome, left to right."""

    x: np.ndarray
    is_odd: np.ndarray
    names: list[str]
    centres: np.ndarray
    ends: tuple[float, float]


def lay_out(points: Points) -> Layout:
    """A single chromosome keeps its own positions."""
    count = len(points.chromosomes)
    order = sorted(range(count), key=lambda code: _natural(points.chromosomes[code]))
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    np.fmin.at(low, points.chromosome, points.x)
    np.fmax.at(high, points.chromosome, points.x)
    low, high = (np.nan_to_num(ends, posinf=0, neginf=0) for ends in (low, high))
    spans = (high - low)[order]
    widths = spans + max(spans.sum(), 1) * min(0.005, 0.2 / count)
    centres = np.cumsum(widths) - widths / 2 if count > 1 else (low + high) / 2
    place = np.argsort(order)
    x = (centres[place] - (low + high) / 2)[points.chromosome]
    x += points.x
    ends = (centres[0] - widths[0] / 2, centres[-1] + widths[-1] / 2)
    names = [points.chromosomes[code] for code in order]
    return Layout(x, (place % 2 == 1)[points.chromosome], names, centres, ends)


def _natural(name: str) -> tuple[int, list[str]]:
    """Numbers, then X, Y, XY and MT, then other contigs."""
    group = 0 if name.isdigit() else {"X": 1, "Y": 2, "XY": 3, "MT": 4}.get(name, 5)
    return group, [part.zfill(20) for part in re.split(r"(\d+)", name)]
