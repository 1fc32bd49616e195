"""A run record in a few lines for the terminal."""

from collections.abc import Iterator
from typing import Any

from sqlr_cli.wording import describe_losses, hit_name, listing

Record = dict[str, Any]

_HITS_SHOWN = 5


def summary(record: Record) -> str:
    return _aligned([*summary_lines(record), *hit_lines(record)])


def summary_lines(record: Record) -> Iterator[tuple[str, str]]:
    """(label, text); a line that continues the one above has no label."""
    yield from (*_cohort(record), *_null_model(record), *_findings(record))


def hit_lines(record: Record) -> Iterator[tuple[str, str]]:
    yield from _hits("Top hits", record["top_hits"])
    yield from _hits("F-test only", record["linear_only_hits"])


def preview(record: Record) -> str:
    inputs, features, forecast = record["inputs"], record["features"], record["forecast"]
    count = f"{features['selected']:,}" if features["exact"] else f"about {features['selected']:,}"
    lines = [("Format", f"{inputs['format']}: {listing([f['path'] for f in inputs['files']])}")]
    lines += [
        ("Table", f"{t['path']}: {t['rows']:,} rows, {t['format']}") for t in inputs["tables"]
    ]
    cost = f"{_duration(forecast['seconds'])} and {forecast['memory_mb']:,.0f} MB of memory"
    return _aligned([
        *lines,
        *_cohort(record),
        ("Features", count + _lost(features["lost"])),
        ("Forecast", f"about {cost}, with {forecast['workers']} worker(s)"),
    ])  # fmt: skip


def _aligned(lines: list[tuple[str, str]]) -> str:
    return "\n".join(f"{label:<13}{text}" for label, text in lines)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _lost(lost: dict[str, int]) -> str:
    return f"; lost {describe_losses(lost)}" if lost else ""


def _cohort(record: Record) -> Iterator[tuple[str, str]]:
    samples, inputs = record["samples"], record["inputs"]
    yield "Trait", f"{record['trait']['name']} ({record['trait']['coding']})"
    yield "Samples", f"{samples['used']:,} of {inputs['samples']:,} used" + _lost(samples["lost"])
    for table in inputs["tables"]:
        if unmatched := table["rows_without_features"]:
            yield "", f"{unmatched:,} row(s) of {table['path']} match no sample"
    numeric = [c["name"] for c in record["covariates"] if c["coding"] == "numeric"]
    coded = [f"numeric: {listing(numeric, 60)}"] if numeric else []
    coded += [_factor(c) for c in record["covariates"] if c["coding"] == "factor"]
    if record["redundant_covariates"]:
        coded.append(f"dropped as constant or redundant: {listing(record['redundant_covariates'])}")
    for index, text in enumerate(coded or ["none"]):
        yield "" if index else "Covariates", text


def _factor(covariate: Record) -> str:
    levels = [f"{name} ({count:,})" for name, count in covariate["levels"].items()]
    small = len(covariate["small_levels"])
    shown = [listing(levels)] * bool(levels) + [f"{small:,} small level(s)"] * bool(small)
    return f"{covariate['name']}, a factor: {'; '.join(shown)}"


def _null_model(record: Record) -> Iterator[tuple[str, str]]:
    model = record["null_model"]
    steps = [f"mean: added {listing(model['mean_terms'], 6) or 'no terms'}"]
    if model["raw_residuals"]:
        steps.append("raw residuals, of equal variance")
    else:
        ties = f", drawn for {model['tied_samples']:,} tied samples" * bool(model["tied_samples"])
        spread = f"follows {listing(model['variance_terms'], 6)} (SD ratio {model['sd_ratio']:.2f})"
        variance = f"variance: {spread if model['variance_terms'] else 'equal'}"
        steps = [f"trait: normal scores{ties}", *steps, variance, "residuals: normal scores"]
    for index, text in enumerate(steps):
        yield "" if index else "Null model", text
    for name, model in record["chromosome_models"].items():
        counts = f"{model['features']:,} variants, {model['samples']:,} samples"
        yield f"Chromosome {name}"[:12], f"{counts}: {model['note']}"


def _findings(record: Record) -> Iterator[tuple[str, str]]:
    features, found = record["features"], record["significant"]
    untested = f"; not tested {describe_losses(features['untested'])}" * bool(features["untested"])
    yield "Features", f"{features['tested']:,} tested{untested}" + _lost(features["lost"])
    yield "Lambda", f"SQLR {record['lambda']['sqlr']:.3f}, F-test {record['lambda']['linear']:.3f}"
    yield (
        "Significant",
        f"at P <= {found['threshold']:.2g}: {found['both']:,} by both tests, "
        f"{found['sqlr_only']:,} by SQLR only, {found['linear_only']:,} by the F-test only",
    )


def _hits(label: str, hits: list[Record]) -> Iterator[tuple[str, str]]:
    hits = hits[:_HITS_SHOWN]
    names = [hit_name(hit) for hit in hits]
    for index, (name, hit) in enumerate(zip(names, hits)):
        values = "  ".join(f"{key} {_p(hit[key]):<9}" for key in ("P", "P_LIN", "P_NONLIN"))
        yield "" if index else label, f"{name:<{max(map(len, names))}}  {values.rstrip()}"


def _p(value: float | None) -> str:
    return "NA" if value is None else f"{value:.2g}"
