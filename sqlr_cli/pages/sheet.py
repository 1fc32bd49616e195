"""What every report has: a frame, figures and the cards of hits. It needs no script or file."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources

from sqlr_cli.pages.charts import SQUARE, Chart, render
from sqlr_cli.pages.hit_charts import hit_charts
from sqlr_cli.pages.hits import Hit
from sqlr_cli.pages.markup import Html, join, tag
from sqlr_cli.pages.reading import SavedResults
from sqlr_cli.pages.tables import cell
from sqlr_cli.pages.words import caution
from sqlr_cli.results.record import RunRecord

_DPI = 170
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_UNDER_A_CARD = {
    "P": "P",
    "P_COND": "given the others",
    "P_LIN": "linear",
    "P_NONLIN": "bend",
    "P_INT": "interaction",
}


class Sheet:
    """It collects the `charts`. To render them takes most of the time, so it may be left out."""

    def __init__(self, is_rendered: bool = True) -> None:
        self._is_rendered, self.charts = is_rendered, list[Chart]()

    def figure(self, chart: Chart, *notes: Html, **attributes: str) -> Html:
        self.charts.append(chart)
        if not self._is_rendered:
            return Html()
        image = tag("img", src=_as_url(chart), alt=chart.title)
        if chart.size[0] > SQUARE[0]:  # shrunk to a phone's width, its text could not be read
            narrow = _as_url(chart, (SQUARE[0], chart.size[1]))
            image = tag("picture", tag("source", media="(max-width: 640px)", srcset=narrow), image)
        caption = tag("figcaption", tag("p", chart.caption), *notes)
        return tag("figure", image, caption, **attributes)

    def shapes(self, results: SavedResults, hits: Sequence[Hit]) -> Iterator[Html]:
        if any(hit.shape for hit in hits):
            yield from (tag("h2", "Shapes"), shapes_note(results), self.cards(results, hits))

    def cards(self, results: SavedResults, hits: Sequence[Hit]) -> Html:
        return tag("div", *(self._card(results, hit) for hit in hits if hit.shape), class_="cards")

    def _card(self, results: SavedResults, hit: Hit) -> Html:
        values = (f"{n} {cell(hit.row, k)}" for k, n in _UNDER_A_CARD.items() if k in hit.row)
        chance = "Not significant: this shape may be chance."
        warnings = [caution(hit), chance * (not results.is_significant(hit))]
        notes = [tag("p", tag("strong", hit.title), Html("<br>"), " · ".join(values))]
        notes += [tag("p", text, class_="alert") for text in warnings if text]
        first, *more = hit_charts(results, hit)
        return join([self.figure(first, *notes, id=f"hit-{hit.number}"), *map(self.figure, more)])


def shapes_note(results: SavedResults) -> Html:
    what, by = "The trait", "by genotype or in bins of the feature"
    if results.is_predictor:
        what, by = "Each feature", "by the predictor"
    if results.is_timed and "interaction" not in results.record.arguments:
        return tag("p", "Survival by genotype, or in thirds of the feature.", class_="note")
    if results.is_of_genes:
        what, by = "Each gene", "by the genotype of its lead"
    few = "Groups of fewer than five samples are given by their count alone."
    if results.record.arguments.keys() & {"kinship", "model", "loco_predictions", "random"}:
        few += (
            " The plots take no account of relatives, so their slopes may differ from the table's."
        )
    return tag("p", f"{what} less the covariates' part, {by}. {few}", class_="note")


def the_run(lines: Iterable[tuple[str, str]]) -> Html:
    items = (join([tag("dt", name)] * bool(name) + [tag("dd", text)]) for name, text in lines)
    return join([tag("h2", "The run"), tag("dl", *items)])


def document(subject: str, record: RunRecord, sections: Iterable[Html]) -> str:
    title, started = f"{subject}: sqlr {record.command}", (record.started or "")[:10]
    footer = tag("footer", f"Run with sqlr {record.version}" + f" on {started}" * bool(started))
    body = tag("body", tag("main", tag("h1", title), *sections, footer))
    return f"<!DOCTYPE html>\n{tag('html', _head(title), body, lang='en')}\n"


def _as_url(chart: Chart, size: tuple[float, float] | None = None) -> str:
    image = base64.b64encode(render(chart, "svg", _DPI, size)).decode()
    return f"data:image/svg+xml;base64,{image}"


def _head(title: str) -> Html:
    style = resources.files("sqlr_cli.pages").joinpath("page.css").read_text("utf-8")
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("link", rel="icon", href="data:,"),  # or a browser asks the server for one
        tag("title", title),
        tag("style", Html(style)),
    )
