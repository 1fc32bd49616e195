"""Run records in a few lines for the terminal."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from sqlr_cli.messages.wording import (
    WITHHELD,
    counted,
    describe_losses,
    feature_name,
    hit_name,
    listing,
)
from sqlr_cli.models.description import COX, GENES, LOGISTIC, OUTCOMES, ModelSummary
from sqlr_cli.options.methods import Windows
from sqlr_cli.results.advice import CURVE_OF_A_TAG, advice, high_lambda
from sqlr_cli.results.privacy import is_withheld
from sqlr_cli.results.record import (
    FAR_FROM_NORMAL,
    Coding,
    CohortUse,
    FeatureCounts,
    FitRecord,
    GeneCounts,
    LociRecord,
    QtlRecord,
    Row,
    RunRecord,
    ScanRecord,
    ScreenRecord,
    TestedRecord,
)
from sqlr_cli.results.thresholds import bend_rule, rule_of

Line = tuple[str, str]  # a label, which a line that continues the one above lacks, and a text

_HITS_SHOWN = 5
_SCORE_TESTS = "score tests with saddlepoint tails"


def summary(record: RunRecord) -> str:
    lines = list(summary_lines(record))
    if isinstance(record, LociRecord):
        return aligned([*lines, *_hits("Top signals", record.top_hits)])
    if isinstance(record, QtlRecord):
        return aligned([*lines, *_qtl_advice(record), *_hits("Top hits", record.top_hits)])
    if isinstance(record, ScanRecord) and (given := advice(record)):
        lines.append(("Caution" if given.casts_doubt else "Note", given.text))
    if isinstance(record, ScanRecord | ScreenRecord):
        lines += _hits("Top hits", record.top_hits)
    if isinstance(record, ScanRecord):
        lines += _hits("Linear only", record.linear_only_hits)
    return aligned(lines)


def summary_lines(record: RunRecord) -> Iterator[Line]:
    if isinstance(record, LociRecord):
        yield from _loci(record)
    elif isinstance(record, TestedRecord) and record.cohorts:
        yield from _under("Cohorts", (text for use in record.cohorts for text in _cohort(use)))
    elif isinstance(record, TestedRecord):
        yield from (*cohort_lines(record), *_null_model(record))
        yield from _genes(record, record.genes) if record.genes else ()
    else:
        yield from cohort_lines(record)
        yield from _relatives_lines(record, ()) if isinstance(record, FitRecord) else ()
    match record:
        case ScanRecord():
            yield _feature_counts(record, record.features)
            yield from _findings(record)
        case ScreenRecord():
            yield _feature_counts(record, record.features)
            yield "Selected", f"{len(record.top_hits):,} feature(s)"
        case QtlRecord():
            yield from _qtl_findings(record)
        case TestedRecord():
            yield _shard(record)


def shared_lines(records: Sequence[RunRecord]) -> list[Line]:
    traits = "Traits", f"{len(records):,} in one table, with Q over all its rows"
    return [traits, *_inputs(records[0]), *_covariates(records[0])]


def summary_of_table(records: Sequence[RunRecord]) -> str:
    """Of several traits in one table, a line for each."""
    if len(records) == 1:
        return summary(records[0])
    first, scans = records[0], [r for r in records if isinstance(r, ScanRecord)]
    lines = shared_lines(records)
    if isinstance(first, TestedRecord) and not scans:
        return aligned([*lines, _shard(first)])
    doubts = Counter(given.reason for given in map(high_lambda, scans) if given)
    notes = [("Caution", f"Lambda is high for {n:,} trait(s). {why}") for why, n in doubts.items()]
    rows = list(map(_trait_cells, scans))
    widths = [max(map(len, column)) for column in zip(*rows)]
    table = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join([aligned(lines), *table, aligned(notes)]).rstrip()


def _trait_cells(record: ScanRecord) -> list[str]:
    samples, features, hits = record.samples, record.features, record.top_hits
    lambdas = (record.lambdas.sqlr, record.lambdas.nonlinear)
    had = {"cases": samples.cases, "events": samples.events}
    notes = [
        record.trait.coding * any(had.values()),
        lost_text(samples.lost, "samples lost "),
        lost_text({**features.untested, **features.lost}, "left out "),
    ]
    return [
        record.trait.name,
        f"N {samples.used:,}" + "".join(f" ({n:,} {kind})" for kind, n in had.items() if n),
        f"{features.tested:,} tested",
        "lambda " + ", curve ".join("NA" if value is None else f"{value:.2f}" for value in lambdas),
        f"{record.significant.by_sqlr:,} significant",
        f"best {hit_name(hits[0])} P {hits[0]['P']:.2g}" if hits else "",
        "; ".join(filter(None, notes)),
    ]


def aligned(lines: Iterable[Line]) -> str:
    return "\n".join(f"{label:<13}{text}" for label, text in lines)


def lost_text(lost: dict[str, int], lead: str = "; lost ") -> str:
    return lead + describe_losses(lost) if lost else ""


def _under(label: str, texts: Iterable[str]) -> Iterator[Line]:
    return (("" if index else label, text) for index, text in enumerate(texts))


def cohort_lines(record: RunRecord) -> Iterator[Line]:
    samples = record.samples
    yield from _trait(record)
    used = f"{samples.used:,} of {record.inputs.samples:,} used"
    yield (
        "Samples",
        used + f", in {samples.rows or 0:,} rows" * bool(samples.rows) + lost_text(samples.lost),
    )
    if samples.cases:
        yield "", f"{samples.cases:,} cases and {samples.controls:,} controls"
    if samples.events:
        yield "", counted(samples.events, "event")
    if column := record.arguments.get("interaction"):
        yield "Interaction", f"with {column}: P_INT tests it, and P tests it with the main effect"
    if record.inputs.kind == "sets" and (most := record.arguments.get("max_maf")):
        yield "Variants", f"of MAF up to {most}: their burden, each apart, and two hits"
    yield from _inputs(record)
    yield from _covariates(record)


def _trait(record: RunRecord) -> Iterator[Line]:
    trait, is_predictor = record.trait, "predictor" in record.arguments
    if record.command == "qtl":
        side = "outside" if "trans" in record.arguments else "within"
        window = record.arguments.get("window", Windows.window)
        yield "Traits", f"each gene, against the variants {side} {window:,} bases of it"
        return
    yield "Predictor" if is_predictor else "Trait", f"{trait.name} ({trait.coding})"
    if trait.levels is not None:
        yield "", _factor(trait).partition(", a factor: ")[2]
    if is_predictor:
        yield "", "each feature is the outcome, and slopes are in its units"
    elif "expr" in record.arguments and record.command != "screen":
        yield "", "it is the outcome of each feature; --predictor turns that round"


def _inputs(record: RunRecord) -> Iterator[Line]:
    for table in record.inputs.tables:
        if table.rows_without_features:
            yield "", f"{table.rows_without_features:,} row(s) of {table.path} match no sample"
    if record.inputs.scale:
        yield "Values", record.inputs.scale
    if record.inputs.passed_over:
        yield "Passed over", describe_losses(record.inputs.passed_over)


def _covariates(record: RunRecord) -> Iterator[Line]:
    numeric = [c.name for c in record.covariates if c.coding == "numeric"]
    coded = [f"numeric: {listing(numeric, 60)}"] if numeric else []
    coded += [_factor(c) for c in record.covariates if c.coding == "factor"]
    if record.redundant_covariates:
        coded.append(f"dropped as constant or redundant: {listing(record.redundant_covariates)}")
    return _under("Covariates", coded or ["none"])


def _factor(covariate: Coding) -> str:
    levels = [f"{name} ({count:,})" for name, count in (covariate.levels or {}).items()]
    small = len(covariate.small_levels or ())
    shown = [listing(levels)] * bool(levels) + [f"{small:,} small level(s)"] * bool(small)
    return f"{covariate.name}, a factor: {'; '.join(shown)}"


def _null_model(record: TestedRecord) -> Iterator[Line]:
    yield from _under("Null model", _steps(record.null_model))
    if record.arguments.get("given_others"):
        yield "", "each feature's own model adds the other features, and grows from them"
    yield from _relatives_lines(record, record.chromosome_models.values())
    for name, model in record.chromosome_models.items():
        if model.note:
            counts = f"{model.features:,} tests, {model.samples:,} samples"
            yield (
                f"Chromosome {name}" if "expr" not in record.arguments else name.capitalize(),
                f"{counts}: {model.note}",
            )


def _relatives_lines(record: FitRecord, models: Iterable[ModelSummary]) -> Iterator[Line]:
    """`models` are those of the chromosomes."""
    main, tested = record.null_model, [model for model in models if model.line_factor]
    texts = [*_relatives(record), *_factors(tested or [main] * isinstance(record, TestedRecord))]
    yield from _under("Relatives", texts)
    shares = (f"{name} {share:.3f}" for name, share in main.random_shares.items())
    if main.random_shares:
        yield "Random", f"effects, with these shares of the variance: {', '.join(shares)}"
    if main.is_pooled:
        yield "", "the trait hardly varies within them, so the tests pool the rows"


def _relatives(record: FitRecord) -> Iterator[str]:
    main, genome = record.null_model, record.null_model.genome
    if "loco_predictions" in record.arguments:
        yield "each chromosome's model holds its LOCO prediction"
    if main.kind in (OUTCOMES, GENES):
        for name in record.arguments.keys() & {"kinship", "random"}:
            yield f"each feature has its own variances for --{name}"
    if main.heritability is not None:
        kinship = record.arguments.get("kinship", "loco")
        how = "the tested chromosome left out" if kinship == "loco" else kinship
        yield f"mixed model, {how}; heritability {main.heritability:.3f}"
    if genome and genome.large and genome.of_large:
        few = f"{genome.of_large:.0%} of it from {100 * genome.large:g}% of the variants"
        yield "whole-genome regression, the tested chromosome left out"
        yield f"prior: heritability {genome.heritability:.2f}, {few}"
    if genome:
        ancestry = f"; {counted(genome.components, 'component')} of ancestry" * bool(
            genome.components
        )
        variants = f"{counted(genome.variants, 'variant')} in {counted(genome.groups, 'group')}"
        yield f"{variants}; {counted(genome.close_pairs, 'pair')} of close relatives{ancestry}"


def _factors(models: Sequence[ModelSummary]) -> Iterator[str]:
    if pairs := [
        (m.line_factor, m.curve_factor) for m in models if m.line_factor and m.curve_factor
    ]:
        line, curve = map(statistics.median, zip(*pairs))
        yield f"what they still share: variance x{line:.2f} for a line, x{curve:.2f} for a curve"


def _steps(model: ModelSummary) -> list[str]:
    """Format 1 names no scale, since it had one for each kind."""
    mean = f"mean: added {listing(model.mean_terms, 6) or 'no terms'}"
    if model.kind == GENES:
        return ["each gene's own, as a scan's trait has"]
    if model.kind == OUTCOMES:
        steps = (
            "raw residuals"
            if model.raw_residuals
            else "normal scores, and a full model where in doubt"
        )
        return [f"each feature's own: {steps}"]
    if model.kind == COX:
        return [f"Cox, with Efron's method for ties; {_SCORE_TESTS}", mean]
    if model.kind == LOGISTIC:
        return [f"logistic, on the {model.scale or 'log odds'}; {_SCORE_TESTS}", mean]
    if model.raw_residuals:
        return [mean, "raw residuals, of equal variance"]
    spread = f"follows {listing(model.variance_terms, 6)} (SD ratio {model.sd_ratio:.2f})"
    variance = f"variance: {spread if model.variance_terms else 'equal'}"
    last = _SCORE_TESTS if model.is_ordered else "residuals: normal scores"
    return [f"trait: {model.scale or 'normal scores'}", mean, variance, last]


def _shard(record: TestedRecord) -> Line:
    return "Shard", f"{record.arguments['shard']}: {record.rows:,} rows, for sqlr merge"


def _feature_counts(record: RunRecord, features: FeatureCounts) -> Line:
    lost = lost_text(
        features.lost, "; members lost " if record.inputs.kind == "sets" else "; lost "
    )
    rest = lost_text(features.untested, "; not tested ") + lost
    return (
        "Sets" if record.inputs.kind == "sets" else "Features",
        f"{features.tested:,} tested{rest}",
    )


def _findings(record: ScanRecord) -> Iterator[Line]:
    found, lambdas, linear = record.significant, record.lambdas, record.null_model.linear_test
    rule = f" ({rule_of(record).name})" * ("threshold" in record.arguments)
    bends = f", P_NONLIN {lambdas.nonlinear:.3f}" if lambdas.nonlinear else ""
    bends += f", P_INT {lambdas.interaction:.3f}" if lambdas.interaction else ""
    straight = "NA" if lambdas.linear is None else f"{lambdas.linear:.3f}"
    yield "Lambda", f"SQLR {lambdas.sqlr:.3f}, {linear} {straight}{bends}"
    yield (
        "Significant",
        f"at P <= {found.threshold:.2g}{rule}: {found.both:,} by both tests, "
        f"{found.sqlr_only:,} by SQLR only, {found.linear_only:,} by the {linear} only",
    )
    if record.interacting is not None:
        yield "Interacting", f"{record.interacting:,} at P_INT <= {found.threshold:.2g}"
    if record.curved is not None:
        column, bound = bend_rule(record, found.threshold)
        best = listing([feature_name(hit) for hit in record.curved_hits], _HITS_SHOWN)
        yield "Curved", f"{record.curved:,} at {column} <= {bound:.2g}" + f": {best}" * bool(best)


def _loci(record: LociRecord) -> Iterator[Line]:
    signals, score = record.top_hits, "Q" if record.of_command == "qtl" else "P"
    if record.of_command == "scan" and record.trait_count == 1:
        yield from cohort_lines(record)
    hits = f"{record.hits:,} at {score} <= {record.threshold:.2g} in {record.arguments['results']}"
    yield "Hits", hits + lost_text(record.lost)
    yield (
        "Loci",
        f"{signals[-1]['LOCUS'] if signals else 0:,}, with {counted(len(signals), 'signal')}",
    )
    if shapes := Counter(signal["SHAPE"] for signal in signals):
        yield "Shapes", ", ".join(f"{count:,} {shape}" for shape, count in shapes.most_common())


def _cohort(use: CohortUse) -> Iterator[str]:
    used = f"{use.samples:,} samples, {use.rows:,} rows" + ", for the line alone" * (
        not use.has_curves
    )
    yield f"{use.path}: {used}{lost_text(use.lost)}"
    yield from [f"  {describe_losses(use.notes)}"] * bool(use.notes)


def _genes(record: TestedRecord, genes: GeneCounts) -> Iterator[Line]:
    rest = lost_text(genes.untested, "; not tested ") + lost_text(genes.lost)
    yield "Rows" if "groups" in record.arguments else "Genes", f"{genes.tested:,} tested{rest}"
    if kinds := [f"{n:,} {kind}" for kind, n in genes.models.items() if kind != FAR_FROM_NORMAL]:
        yield "", ", ".join(kinds)
    if far := genes.models.get(FAR_FROM_NORMAL):
        yield "", f"{far:,} are far from normal, so P_GENE_LIN also needs SQLR's line"
    yield "Pairs", f"{genes.pairs:,} tested" + lost_text(record.features.lost, "; variants lost ")


def _qtl_findings(record: QtlRecord) -> Iterator[Line]:
    found = record.significant
    if record.lambdas is None:
        yield "Kept", f"{record.rows:,} pairs; {found.by_sqlr:,} at Q <= {found.threshold:g}"
        return
    yield (
        "eGenes",
        f"at Q <= {found.threshold:g}: {found.both:,} by both tests, {found.sqlr_only:,} by SQLR "
        f"only, {found.linear_only:,} by the line only",
    )
    yield "Curved", f"{record.curved:,} at Q_NONLIN <= {found.threshold:g}"


def _qtl_advice(record: QtlRecord) -> Iterator[Line]:
    if record.curved:
        yield "Note", CURVE_OF_A_TAG


def _hits(label: str, hits: list[Row]) -> Iterator[Line]:
    names = [hit_name(hit) for hit in hits[:_HITS_SHOWN]]
    width = max(map(len, names), default=0)
    lines = [f"{name:<{width}}  {_values(hit)}" for name, hit in zip(names, hits)]
    return _under(label, [*lines, *[WITHHELD] * any(" withheld" in line for line in lines)])


def _values(hit: Row) -> str:
    shape = hit.get("shape") or {}
    shown = "P_COND P_NONLIN_COND P_INT" if "SHAPE" in hit else "CD P_GENE P P_LIN P_NONLIN P_INT"
    shown = "P P_BURDEN P_APART P_BIALLELIC" if "P_BURDEN" in hit else shown
    keys = [key for key in shown.split() if key in hit]
    absent = {key: "withheld" if is_withheld(hit, key) else "NA" for key in keys}
    texts = (absent[key] if hit[key] is None else f"{hit[key]:.2g}" for key in keys)
    values = "  ".join(f"{key} {text:<9}" for key, text in zip(keys, texts))
    if "SHAPE" in hit:
        return f"{values} {hit['SHAPE']}"
    return (values + " spread differs, not the mean" * bool(shape.get("spread"))).rstrip()
