"""The report: one page that needs no script and no other file."""

import base64
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any

from sqlr_cli.messages.wording import feature_name, is_pair, is_variant
from sqlr_cli.report.charts import SQUARE, Chart, render
from sqlr_cli.report.hit_charts import hit_chart
from sqlr_cli.report.hits import LOCUS_GAP, Hit, loci
from sqlr_cli.report.markup import Html, join, tag
from sqlr_cli.report.reading import SavedResults
from sqlr_cli.report.scan_charts import scan_charts
from sqlr_cli.report.screen_charts import read_steps, steps_chart
from sqlr_cli.report.tables import cell, table
from sqlr_cli.report.text import label
from sqlr_cli.report.words import caution, verdict
from sqlr_cli.results.advice import CURVE_OF_A_TAG, advice

_DPI = 170
_LEAST_SHAPES = 3  # shown even if they are not significant
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_UNITS = {"genotypes": "variants", "sets": "sets"}


class Page:
    """`html` is the page, and `charts` are its figures. Any features to `show` are drawn alone."""

    def __init__(self, results: SavedResults, show: Sequence[str] = ()) -> None:
        self._results, self._chosen = results, results.hits_named(show)
        self.charts: list[Chart] = []
        title = f"{results.trait}: sqlr {results.record.command}"
        sections = {"screen": self._screen, "qtl": self._qtl}.get(
            results.record.command, self._scan
        )()
        started = (results.record.started or "")[:10]
        footer = tag("footer", f"Run with {results.software}" + f" on {started}" * bool(started))
        body = tag("body", tag("main", tag("h1", title), *sections, footer))
        self.html = f"<!DOCTYPE html>\n{tag('html', _head(title), body, lang='en')}\n"

    def _scan(self) -> Iterator[Html]:
        results = self._results
        yield tag("p", _headline(results), class_="lead")
        yield from (tag("p", text, class_="alert") for text in _alerts(results))
        yield _summary(results)
        yield from self._all_tests()
        yield from self._top_hits()
        if results.linear_only_hits:
            yield tag("h2", f"Found by the {results.linear_test} only")
            leads = [locus[0] for locus in loci(results.linear_only_hits)]
            leads.sort(key=lambda hit: hit.row.get("P_LIN") or 0)
            yield tag("p", "The strongest of those that SQLR does not confirm.", class_="note")
            yield table([_row(hit.row) for hit in leads], explained=False)

    def _all_tests(self) -> Iterator[Html]:
        if charts := scan_charts(self._results):
            yield tag("h2", "All tests")
            yield self._figure(charts[0])
            yield tag("div", *map(self._figure, charts[1:]), class_="pair")

    def _qtl(self) -> Iterator[Html]:
        results = self._results
        yield tag("p", _qtl_headline(results), class_="lead")
        yield from (_summary(results), *self._all_tests())
        hits = sorted(
            {h.number: h for h in results.hits + self._chosen}.values(), key=lambda h: h.number
        )
        drawn = (
            self._chosen or [h for h in hits if results.is_significant(h)] or hits[:_LEAST_SHAPES]
        )
        if hits:
            note = f"Names in bold pass Q ≤ {results.threshold:g}. {CURVE_OF_A_TAG}"
            yield from (tag("h2", "Top hits"), tag("p", note, class_="note"))
            yield table([self._hit_row(hit, hit in drawn) for hit in hits])
            yield from self._shapes(drawn)

    def _top_hits(self) -> Iterator[Html]:
        results, peaks = self._results, loci(self._results.hits)
        if not peaks:
            return
        significant = sum(results.is_significant(peak[0]) for peak in peaks)
        drawn = self._chosen or [peak[0] for peak in peaks[: max(significant, _LEAST_SHAPES)]]
        nearby = sorted((hit for peak in peaks for hit in peak[1:]), key=lambda hit: hit.number)
        yield tag("h2", "Top hits")
        note = f"Names in bold pass P ≤ {results.threshold:.2g}."
        gap = f" Hits within {LOCUS_GAP / 1e6:g} Mb of the next are one peak, shown by its best."
        yield tag("p", note + gap * bool(nearby), class_="note")
        yield table(
            [self._hit_row(p[0], p[0] in drawn) | {"_nearby": len(p) - 1 or None} for p in peaks]
        )
        yield from self._shapes(drawn)
        if nearby:
            strong = [] if self._chosen else list(filter(results.is_significant, nearby))
            rows = table([self._hit_row(hit, hit in strong) for hit in nearby], explained=False)
            heading = tag("summary", f"Further hits in the same peaks ({len(nearby)})")
            yield tag("details", heading, rows, self._cards(strong))

    def _screen(self) -> Iterator[Html]:
        results = self._results
        steps, drawn = read_steps(results), self._chosen or results.hits
        selected = sum(step["SELECTED"] == "yes" for step in steps)
        yield tag("p", f"The screen selected {selected:,} feature(s).", class_="lead")
        yield _summary(results)
        if steps:
            yield tag("h2", "Steps")
            yield self._figure(steps_chart(results, steps))
            shapes = {hit.number: self._hit_row(hit, hit in drawn) for hit in results.hits}
            yield table([shapes.get(step["STEP"], {}) | _row(step) for step in steps])
        yield from self._shapes(drawn)

    def _hit_row(self, hit: Hit, is_drawn: bool) -> dict[str, Any]:
        row = _row(hit.row)
        if self._results.is_significant(hit):
            row["_name"] = tag("strong", row["_name"])
        if is_drawn and hit.shape:
            row["_word"] = tag(
                "a", verdict(hit, self._results.is_predictor).word, href=f"#hit-{hit.number}"
            )
        return row

    def _shapes(self, hits: list[Hit]) -> Iterator[Html]:
        if any(hit.shape for hit in hits):
            what, by = "The trait", "by genotype or in bins of the feature"
            if self._results.is_predictor:
                what, by = "Each feature", "by the predictor"
            if self._results.is_of_genes:
                what, by = "Each gene", "by the genotype of its lead"
            shown = f"{what} less its mean and the covariates' part, {by}."
            note = f"{shown} Groups of fewer than five samples are given by their count alone."
            yield from (tag("h2", "Shapes"), tag("p", note, class_="note"), self._cards(hits))

    def _cards(self, hits: list[Hit]) -> Html:
        return tag("div", *(self._card(hit) for hit in hits if hit.shape), class_="cards")

    def _card(self, hit: Hit) -> Html:
        names = {"P": "P", "P_LIN": "linear", "P_NONLIN": "bend"}
        values = " · ".join(f"{n} {cell(hit.row, k)}" for k, n in names.items() if k in hit.row)
        chance = "Not significant: this shape may be chance."
        warnings = [caution(hit), chance * (not self._results.is_significant(hit))]
        notes = [tag("p", tag("strong", hit.title), Html("<br>"), values)]
        notes += [tag("p", text, class_="alert") for text in warnings if text]
        return self._figure(hit_chart(self._results, hit), *notes, id=f"hit-{hit.number}")

    def _figure(self, chart: Chart, *notes: Html, **attributes: str) -> Html:
        self.charts.append(chart)
        image = tag("img", src=_as_url(chart), alt=chart.title)
        if chart.size[0] > SQUARE[0]:  # shrunk to a phone's width, its text could not be read
            narrow = _as_url(chart, (SQUARE[0], chart.size[1]))
            image = tag("picture", tag("source", media="(max-width: 640px)", srcset=narrow), image)
        return tag(
            "figure", image, tag("figcaption", tag("p", chart.caption), *notes), **attributes
        )


def _as_url(chart: Chart, size: tuple[float, float] | None = None) -> str:
    return (
        "data:image/svg+xml;base64," + base64.b64encode(render(chart, "svg", _DPI, size)).decode()
    )


def _head(title: str) -> Html:
    style = resources.files("sqlr_cli.report").joinpath("page.css").read_text("utf-8")
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("link", rel="icon", href="data:,"),  # or a browser asks the server for one
        tag("title", title),
        tag("style", Html(style)),
    )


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


def _summary(results: SavedResults) -> Html:
    items = (join([tag("dt", name)] * bool(name) + [tag("dd", t)]) for name, t in results.summary)
    return join([tag("h2", "The run"), tag("dl", *items)])


def _row(row: dict[str, Any]) -> dict[str, Any]:
    """A result's columns, with its labels as a table shows them."""
    named = row | {"_name": feature_name(row)}
    if not (is_variant(row) or is_pair(row)):
        return named
    alleles = "/".join(label(str(row[key]), 8) for key in ("A1", "A2"))
    lead = {"_lead": row["SNP"], "_distance": row["DISTANCE"]} if is_pair(row) else {}
    return named | lead | {"_place": f"{row['CHR']}:{row['BP']}", "_alleles": alleles}
