"""A run record in a few lines for the terminal."""

from collections.abc import Iterator
from typing import Any

from sqlr_cli.results.advice import advice
from sqlr_cli.wording import describe_losses, hit_name, linear_test, listing

Record = dict[str, Any]

_HITS_SHOWN = 5
_SCORE_TESTS = "score tests with saddlepoint tails"


def summary(record: Record) -> str:
    return _aligned([*summary_lines(record), *_advice(record), *hit_lines(record)])


def summary_lines(record: Record) -> Iterator[tuple[str, str]]:
    """(label, text); a line that continues the one above has no label."""
    yield from _cohort(record)
    if "null_model" in record:
        yield from _null_model(record)
    if "rows" in record:
        yield "Shard", f"{record['arguments']['shard']}: {record['rows']:,} rows, for sqlr merge"
        return
    yield _feature_counts(record)
    yield from _findings(record) if record["command"] == "scan" else _selection(record)


def hit_lines(record: Record) -> Iterator[tuple[str, str]]:
    yield from _hits("Top hits", record.get("top_hits", []))
    yield from _hits("Linear only", record.get("linear_only_hits", []))


def preview(record: Record) -> str:
    inputs, features, forecast = record["inputs"], record["features"], record["forecast"]
    count = f"{features['selected']:,}" if features["exact"] else f"about {features['selected']:,}"
    lines = [("Format", f"{inputs['format']}: {listing([f['path'] for f in inputs['files']])}")]
    lines += [
        ("Table", f"{t['path']}: {t['rows']:,} rows, {t['format']}" + _id_column(t))
        for t in inputs["tables"]
    ]
    cost = f"{_duration(forecast['seconds'])} and {forecast['memory_mb']:,.0f} MB of memory"
    cost += f" for {forecast['steps']:,} step(s)" if forecast["steps"] else ""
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


def _id_column(table: Record) -> str:
    return f", IDs in {table['id_column']}" if table["id_column"] else ""


def _lost(lost: dict[str, int]) -> str:
    return f"; lost {describe_losses(lost)}" if lost else ""


def _cohort(record: Record) -> Iterator[tuple[str, str]]:
    samples, inputs = record["samples"], record["inputs"]
    yield "Trait", f"{record['trait']['name']} ({record['trait']['coding']})"
    yield "Samples", f"{samples['used']:,} of {inputs['samples']:,} used" + _lost(samples["lost"])
    if "cases" in samples:
        yield "", f"{samples['cases']:,} cases and {samples['controls']:,} controls"
    for table in inputs["tables"]:
        if unmatched := table["rows_without_features"]:
            yield "", f"{unmatched:,} row(s) of {table['path']} match no sample"
    if passed_over := inputs.get("passed_over"):
        yield "Passed over", describe_losses(passed_over)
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
    steps = _steps(model)
    if record["arguments"].get("given_others"):
        steps.append("each feature's own model adds the other features, and grows from them")
    for index, text in enumerate(steps):
        yield "" if index else "Null model", text
    yield from _relatives(record)
    for name, model in record["chromosome_models"].items():
        if model["note"]:
            counts = f"{model['features']:,} tests, {model['samples']:,} samples"
            yield f"Chromosome {name}", f"{counts}: {model['note']}"


def _steps(model: Record) -> list[str]:
    mean = f"mean: added {listing(model['mean_terms'], 6) or 'no terms'}"
    if model["kind"] == "logistic":
        return [f"logistic, on the {model.get('scale', 'log odds')}; {_SCORE_TESTS}", mean]
    if model["raw_residuals"]:
        return [mean, "raw residuals, of equal variance"]
    scale = model.get("scale", "normal scores")  # format 1 had no other
    spread = f"follows {listing(model['variance_terms'], 6)} (SD ratio {model['sd_ratio']:.2f})"
    variance = f"variance: {spread if model['variance_terms'] else 'equal'}"
    last = _SCORE_TESTS if model.get("is_ordered") else "residuals: normal scores"
    return [f"trait: {scale}", mean, variance, last]


def _relatives(record: Record) -> Iterator[tuple[str, str]]:
    arguments = record["arguments"]
    if "loco_predictions" in arguments:
        yield "Relatives", "each chromosome's model holds its LOCO prediction"
    elif "kinship" in arguments:
        how = (
            "the tested chromosome left out"
            if arguments["kinship"] == "loco"
            else arguments["kinship"]
        )
        yield (
            "Relatives",
            f"mixed model, {how}; heritability {record['null_model']['heritability']:.3f}",
        )


def _feature_counts(record: Record) -> tuple[str, str]:
    features = record["features"]
    untested = f"; not tested {describe_losses(features['untested'])}" * bool(features["untested"])
    label = "Sets" if record["inputs"]["kind"] == "sets" else "Features"
    return label, f"{features['tested']:,} tested{untested}" + _lost(features["lost"])


def _findings(record: Record) -> Iterator[tuple[str, str]]:
    found, lambdas, linear = record["significant"], record["lambda"], linear_test(record)
    bends = f", P_NONLIN {lambdas['nonlinear']:.3f}" if lambdas.get("nonlinear") else ""
    yield "Lambda", f"SQLR {lambdas['sqlr']:.3f}, {linear} {lambdas['linear']:.3f}{bends}"
    yield (
        "Significant",
        f"at P <= {found['threshold']:.2g}: {found['both']:,} by both tests, "
        f"{found['sqlr_only']:,} by SQLR only, {found['linear_only']:,} by the {linear} only",
    )


def _advice(record: Record) -> Iterator[tuple[str, str]]:
    if "lambda" in record and (given := advice(record)):
        yield "Caution" if given.casts_doubt else "Note", given.text


def _selection(record: Record) -> Iterator[tuple[str, str]]:
    yield "Selected", f"{len(record['top_hits']):,} feature(s)"


def _hits(label: str, hits: list[Record]) -> Iterator[tuple[str, str]]:
    hits = hits[:_HITS_SHOWN]
    names = [hit_name(hit) for hit in hits]
    for index, (name, hit) in enumerate(zip(names, hits)):
        shape = hit.get("shape") or {}
        absent = "withheld" if shape.get("pooled") else "NA"
        keys = [key for key in ("CD", "P", "P_LIN", "P_NONLIN") if key in hit]
        values = "  ".join(f"{key} {_p(hit[key]) or absent:<9}" for key in keys)
        values += " spread differs, not the mean" * bool(shape.get("spread"))
        yield "" if index else label, f"{name:<{max(map(len, names))}}  {values.rstrip()}"


def _p(value: float | None) -> str:
    return "" if value is None else f"{value:.2g}"
