"""The pages of a scan, a screen and QTLs. Any hits that are `chosen` are drawn alone."""

from collections.abc import Iterator
from typing import Any

from sqlr_cli.pages.charts import SQUARE
from sqlr_cli.pages.hits import Hit
from sqlr_cli.pages.markup import Html, tag
from sqlr_cli.pages.reading import SavedResults
from sqlr_cli.pages.scan_charts import scan_charts
from sqlr_cli.pages.screen_charts import read_steps, steps_chart
from sqlr_cli.pages.sheet import Sheet, the_run
from sqlr_cli.pages.tables import shown_row, table
from sqlr_cli.pages.words import verdict
from sqlr_cli.results.advice import CURVE_OF_A_TAG, advice
from sqlr_cli.results.peaks import LOCUS_GAP

_LEAST_SHAPES = 3  # shown even if they are not significant
_UNITS = {"genotypes": "variants", "sets": "sets"}
_OF_VARIANTS = (
    f" Significant variants within {LOCUS_GAP / 1e6:g} Mb of the next are one locus, shown by its "
    "best. sqlr loci says which are independent, and which curves hold."
)


def scan_sections(results: SavedResults, sheet: Sheet, chosen: list[Hit]) -> Iterator[Html]:
    yield tag("p", _headline(results), class_="lead")
    yield from (tag("p", text, class_="alert") for text in _alerts(results))
    yield from (the_run(results.summary), *_all_tests(results, sheet))
    note = f"P ≤ {results.threshold:.2g}." + _OF_VARIANTS * (results.kind == "genotypes")
    yield from _top_hits(results, sheet, chosen, note)
    if not chosen:
        yield from _bends(results, sheet)
    if results.linear_only_hits:
        yield tag("h2", f"Found by the {results.linear_test} only")
        yield tag("p", "The strongest of those that SQLR does not confirm.", class_="note")
        rows = [_row(results, hit) for hit in results.linear_only_hits]
        yield table(rows, explained=False)


def qtl_sections(results: SavedResults, sheet: Sheet, chosen: list[Hit]) -> Iterator[Html]:
    yield tag("p", _qtl_headline(results), class_="lead")
    yield from (the_run(results.summary), *_all_tests(results, sheet))
    yield from _top_hits(results, sheet, chosen, f"Q ≤ {results.threshold:g}. {CURVE_OF_A_TAG}")


def screen_sections(results: SavedResults, sheet: Sheet, chosen: list[Hit]) -> Iterator[Html]:
    steps, drawn = read_steps(results), chosen or results.hits
    selected = sum(step["SELECTED"] == "yes" for step in steps)
    yield tag("p", f"The screen selected {selected:,} feature(s).", class_="lead")
    yield the_run(results.summary)
    if steps:
        yield from (tag("h2", "Steps"), sheet.figure(steps_chart(results, steps)))
        shapes = {hit.number: _row(results, hit, hit in drawn) for hit in results.hits}
        yield table([shapes.get(step["STEP"], {}) | shown_row(step) for step in steps])
    yield from sheet.shapes(results, drawn)


def _all_tests(results: SavedResults, sheet: Sheet) -> Iterator[Html]:
    if charts := scan_charts(results):
        yield tag("h2", "All tests")
        yield from (sheet.figure(chart) for chart in charts if chart.size != SQUARE)
        squares = (sheet.figure(chart) for chart in charts if chart.size == SQUARE)
        yield tag("div", *squares, class_="pair")


def _top_hits(results: SavedResults, sheet: Sheet, chosen: list[Hit], rule: str) -> Iterator[Html]:
    hits = [hit for _, hit in sorted({hit.number: hit for hit in results.hits + chosen}.items())]
    drawn = chosen or hits[: max(sum(map(results.is_significant, hits)), _LEAST_SHAPES)]
    if hits:
        yield from (tag("h2", "Top hits"), tag("p", f"Names in bold pass {rule}", class_="note"))
        yield table([_row(results, hit, hit in drawn) for hit in hits])
        yield from sheet.shapes(results, drawn)


def _bends(results: SavedResults, sheet: Sheet) -> Iterator[Html]:
    """Among many straight effects, they would not reach the top."""
    shown = {hit.number for hit in results.hits}
    if hits := [hit for hit in results.curved_hits if hit.number not in shown]:
        yield tag("h2", "Other curved hits")
        yield table([_row(results, hit, True) for hit in hits], explained=False)
        yield sheet.cards(results, hits)


def _row(results: SavedResults, hit: Hit, is_drawn: bool = False) -> dict[str, Any]:
    row = shown_row(hit.row, results.ratio_of(hit))
    if results.is_significant(hit):
        row["_name"] = tag("strong", row["_name"])
    if is_drawn and hit.shape:
        row["_word"] = tag("a", verdict(hit, results.is_predictor).title, href=f"#hit-{hit.number}")
    return row


def _headline(results: SavedResults) -> str:
    found, linear = results.scan.significant, results.linear_test
    count = found.by_sqlr
    missed = f" The {linear} misses {found.sqlr_only:,} of them." * bool(found.sqlr_only)
    missed += f" Only the {linear} finds {found.linear_only:,} more." * bool(found.linear_only)
    tested = f"{results.tested:,} {_UNITS.get(results.kind, 'features')}"
    if count and (given := advice(results.scan)) and given.casts_doubt:
        return f"{count:,} of {tested} pass the threshold, but the p-values may be too small."
    return f"SQLR finds {f'{count:,}' if count else 'none'} of {tested} significant.{missed}"


def _qtl_headline(results: SavedResults) -> str:
    found = results.ranked.significant
    rate = f"at a false discovery rate of {found.threshold:.0%}"
    if not results.is_of_genes:
        return (
            f"Of the {results.tested:,} pairs that were kept, {found.by_sqlr:,} are found {rate}."
        )
    return (
        f"SQLR finds a variant for {found.by_sqlr:,} of {results.tested:,} genes {rate}. The line "
        f"alone misses {found.sqlr_only:,} of them, and finds {found.linear_only:,} more."
    )


def _alerts(results: SavedResults) -> Iterator[str]:
    if given := advice(results.scan):
        yield given.text
    if results.is_cut:
        yield (
            f"The results hold only the rows with P ≤ {results.pfilter:g} (--pfilter), so the "
            f"plots show only those, and the QQ plot leaves out the {results.linear_test}. The "
            "summary and lambda cover all tests."
        )
