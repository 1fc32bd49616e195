"""The page for each kind of results."""

from collections.abc import Sequence

from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import listing
from sqlr_cli.pages.charts import Chart
from sqlr_cli.pages.loci_page import loci_sections
from sqlr_cli.pages.overview import overview_sections
from sqlr_cli.pages.page import qtl_sections, scan_sections, screen_sections
from sqlr_cli.pages.reading import SavedResults, SavedTable
from sqlr_cli.pages.sheet import Sheet, document

_SECTIONS = {"screen": screen_sections, "qtl": qtl_sections, "loci": loci_sections}


def page_of(table: SavedTable, sheet: Sheet, show: Sequence[str] = ()) -> str:
    """Any features to `show` are drawn in place of the best."""
    first = table.records[0]
    if len(table.records) > 1:
        sections = overview_sections(table, sheet, show)
        return document(f"{len(table.records):,} traits", first, sections)
    results, sections_of = SavedResults(table), _SECTIONS.get(first.command, scan_sections)
    return document(results.trait, first, sections_of(results, sheet, results.hits_named(show)))


def chart_named(table: SavedTable, name: str) -> Chart:
    page_of(table, sheet := Sheet(is_rendered=False))
    if name in (charts := {chart.name: chart for chart in sheet.charts}):
        return charts[name]
    try:
        page_of(table, sheet := Sheet(is_rendered=False), [name])
    except InputError as error:
        others = listing([own for own in charts if not own.startswith("hit-")], 8)
        raise InputError(f"{error} The other figures are {others}.") from error
    return next(chart for chart in sheet.charts if chart.name.startswith("hit-"))
