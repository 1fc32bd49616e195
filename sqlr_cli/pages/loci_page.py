"""The page of `sqlr loci`: its signals, and each locus with its region and shapes."""

import itertools
from collections import Counter
from collections.abc import Iterator

from sqlr_cli.messages.wording import counted
from sqlr_cli.pages.hits import Hit
from sqlr_cli.pages.markup import Html, tag
from sqlr_cli.pages.reading import SavedResults
from sqlr_cli.pages.region_charts import region_chart
from sqlr_cli.pages.sheet import Sheet, shapes_note, the_run
from sqlr_cli.pages.tables import shown_row, table
from sqlr_cli.pages.words import verdict
from sqlr_cli.results.record import LociRecord
from sqlr_cli.results.signals import BENDS

_MOST_DRAWN = 20  # loci
_GIVEN_OTHERS = "Each shape is given the locus's other signals; the table's slopes are not."


def loci_sections(results: SavedResults, sheet: Sheet, chosen: list[Hit]) -> Iterator[Html]:
    record = results.record
    assert isinstance(record, LociRecord)
    results.check_rows()
    loci = {n: [*own] for n, own in itertools.groupby(results.hits, lambda hit: hit.row["LOCUS"])}
    drawn = sorted({hit.row["LOCUS"] for hit in chosen}) or list(loci)[:_MOST_DRAWN]
    yield tag("p", _headline(results.hits, len(loci)), class_="lead")
    yield the_run(results.summary)
    if not loci:
        return
    yield tag("h2", "Signals")
    yield table([_row(results, hit, hit.row["LOCUS"] in drawn) for hit in results.hits])
    yield from (shapes_note(results), tag("p", _GIVEN_OTHERS, class_="note"))
    for number in drawn:
        signals = loci[number]
        yield tag("h2", title := _title(number, signals[0]))
        for plot in record.plots[number - 1 : number]:
            level = record.threshold if record.of_command == "scan" else None
            yield sheet.figure(region_chart(number, title, plot, signals, level))
        yield sheet.cards(results, signals)
    if len(drawn) < len(loci):
        yield tag("p", "For another locus, name one of its signals with --show.", class_="note")


def _headline(signals: list[Hit], loci: int) -> str:
    if not signals:
        return "No hit passes the threshold, so there is no locus."
    shapes = Counter(hit.row["SHAPE"] for hit in signals if hit.row["SHAPE"] in BENDS)
    bent = ", ".join(f"{count:,} {shape}" for shape, count in shapes.most_common())
    found = f"{counted(len(signals), 'independent signal')} in {loci:,} "
    found += "locus" if loci == 1 else "loci"
    return f"{found}. " + (f"Curves that hold: {bent}." if bent else "No curve holds.")


def _title(number: int, lead: Hit) -> str:
    owners = (
        str(lead.row[name]) for name in ("TRAIT", "FEATURE", "SET", "MASK") if name in lead.row
    )
    near = f", near {lead.row['GENE']}" * bool(lead.row.get("GENE"))
    return f"Locus {number}: {', '.join([*owners, lead.row['SNP']])}{near}"


def _row(results: SavedResults, hit: Hit, is_drawn: bool) -> dict[str, object]:
    word = verdict(hit).title if hit.shape else hit.row["SHAPE"]
    word = tag("a", word, href=f"#hit-{hit.number}") if is_drawn else word
    row = shown_row(hit.row, results.ratio_of(hit))
    owners = {f"_{name.lower()}": row.get(name) for name in ("TRAIT", "FEATURE", "SET")}
    unwanted = dict.fromkeys(("RANK", "P_NONLIN", "N", "_lead"))
    return row | owners | unwanted | {"_name": hit.row["SNP"], "_word": word}
