"""The run record: what was run, on what, and what came of it. It never holds a sample ID.

Each stage of a run makes a fuller record from the last. A field with a default is one that some
runs lack, or that format 1 did.
"""

import datetime
import json
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from sqlr_cli.execution.resources import peak_memory_mb
from sqlr_cli.models.description import ModelSummary
from sqlr_cli.options.kinds import Argument

FORMAT_VERSION = 2

Kind = Literal["genotypes", "matrix", "sets"]
Row = dict[str, Any]  # of the results, by column; a top hit's also has its `shape`


class Part(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class InputFile(Part, frozen=True):
    path: str
    bytes: int


class InputTable(Part, frozen=True):
    path: str
    format: str
    id_column: str
    rows: int
    rows_without_features: int


class InputsRead(Part, frozen=True):
    kind: Kind
    format: str
    files: list[InputFile]
    samples: int
    tables: list[InputTable]
    autosomes: int | None = None
    passed_over: dict[str, int] | None = None
    scale: str | None = None

    @property
    def paths(self) -> list[str]:
        """The features and tables of a run, which no later command may overwrite."""
        return [file.path for file in self.files] + [table.path for table in self.tables]


class Coding(Part, frozen=True):
    """Of a trait or a covariate. A factor's small levels are given by their counts alone."""

    name: str
    coding: str
    levels: dict[str, int] | None = None
    small_levels: list[int] | None = None


class SampleCounts(Part, frozen=True):
    """Where samples have several `rows`, the cases, the controls and the later losses are rows."""

    used: int
    lost: dict[str, int]
    cases: int | None = None
    controls: int | None = None
    rows: int | None = None
    events: int | None = None


class Losses(Part, frozen=True):
    lost: dict[str, int]


class FeatureCounts(Losses, frozen=True):
    tested: int
    untested: dict[str, int]


FAR_FROM_NORMAL = "far from normal"


class GeneCounts(Part, frozen=True):
    """Of a matrix's rows in `sqlr qtl`, and of their `pairs`. `models` counts some kinds."""

    tested: int = 0
    pairs: int = 0
    lost: dict[str, int] = msgspec.field(default_factory=dict)
    untested: dict[str, int] = msgspec.field(default_factory=dict)
    models: dict[str, int] = msgspec.field(default_factory=dict)

    def __add__(self, other: GeneCounts) -> GeneCounts:
        mine, theirs = map(msgspec.structs.astuple, (self, other))
        counts = (
            dict(sorted((Counter(a) + Counter(b)).items())) for a, b in zip(mine[2:], theirs[2:])
        )
        return GeneCounts(self.tested + other.tested, self.pairs + other.pairs, *counts)


class Span(Part, frozen=True):
    """Up to two of the variants' chromosomes, and their least and greatest position."""

    chromosomes: list[str]
    first: int
    last: int


def joined_spans(*spans: Span | None) -> Span | None:
    if not (known := [span for span in spans if span]):
        return None
    names = sorted({name for span in known for name in span.chromosomes})
    return Span(names[:2], min(s.first for s in known), max(s.last for s in known))


class Lambdas(Part, frozen=True):
    sqlr: float | None
    linear: float | None
    nonlinear: float | None = None
    interaction: float | None = None


class PValueCounts(Part, frozen=True):
    all: int
    small: int


class Significant(Part, frozen=True):
    threshold: float
    both: int
    sqlr_only: int
    linear_only: int

    @property
    def by_sqlr(self) -> int:
        return self.both + self.sqlr_only


class Shards(Part, frozen=True):
    count: int
    seconds: float


class CohortUse(Part, frozen=True):
    """In a meta-analysis. Its `rows` were used, and the `notes` on its alleles count rows too."""

    path: str
    samples: int
    rows: int
    has_curves: bool
    lost: dict[str, int]
    notes: dict[str, int]


class RunRecord(Part, frozen=True, kw_only=True):
    """What is known of one trait before any test."""

    format_version: int
    version: str
    command: str
    arguments: dict[str, Argument]
    inputs: InputsRead
    trait: Coding
    samples: SampleCounts
    covariates: list[Coding]
    redundant_covariates: list[str]
    started: str | None = None
    seconds: float | None = None
    peak_memory_mb: int | None = None


class ScreenRecord(RunRecord, frozen=True, kw_only=True):
    features: FeatureCounts
    top_hits: list[Row]


class FitRecord(RunRecord, frozen=True, kw_only=True):
    null_model: ModelSummary


class TestedRecord(FitRecord, frozen=True, kw_only=True):
    """Of a scan before its ranking. `rows` are a shard's; `shards` are those that were merged."""

    chromosome_models: dict[str, ModelSummary]
    features: Losses
    span: Span | None = None
    rows: int | None = None
    shards: Shards | None = None
    genes: GeneCounts | None = None
    cohorts: list[CohortUse] | None = None


class ScanRecord(TestedRecord, frozen=True, kw_only=True):
    features: FeatureCounts
    lambdas: Lambdas = msgspec.field(name="lambda")
    p_values: dict[str, PValueCounts] | None = None
    significant: Significant
    top_hits: list[Row]
    linear_only_hits: list[Row]
    curved: int | None = None
    curved_hits: list[Row] = msgspec.field(default_factory=list)
    interacting: int | None = None


class QtlRecord(TestedRecord, frozen=True, kw_only=True):
    """Its features are the variants. `rows` are the table's, and `curved` its curved eGenes.

    Of a table of genes, the lambdas are those of P_GENE, and what is significant goes by Q.
    """

    lambdas: Lambdas | None = msgspec.field(name="lambda", default=None)
    ranked_rows: int
    significant: Significant
    curved: int | None = None
    top_hits: list[Row]
    other_hits: list[Row] = msgspec.field(default_factory=list)


class GeneSpan(Part, frozen=True, array_like=True):
    name: str
    start: int
    end: int


class RegionPlot(Part, frozen=True):
    """Variants of a locus: their -log10 P, and their r^2 with its lead."""

    positions: list[int]
    heights: list[float]
    linkage: list[float]
    genes: list[GeneSpan] = msgspec.field(default_factory=list)


class LociRecord(RunRecord, frozen=True, kw_only=True):
    """It starts as its scan's did. Every signal is a top hit, and the first loci have `plots`."""

    of_command: str
    trait_count: int
    hits: int
    threshold: float
    lost: dict[str, int]
    top_hits: list[Row]
    plots: list[RegionPlot]


def extended[Fuller: RunRecord](record: RunRecord, kind: type[Fuller], **more: Any) -> Fuller:
    return kind(**msgspec.structs.asdict(record) | more)


def as_plain(record: RunRecord) -> dict[str, Any]:
    return msgspec.to_builtins(record, enc_hook=lambda number: number.item())


_SHARED = ("format_version", "version", "command", "arguments", "inputs")
SEVERAL = "traits"


def as_json(records: Sequence[RunRecord]) -> str:
    return plain_as_json(list(map(as_plain, records)))


def plain_as_json(plain: Sequence[dict[str, Any]]) -> str:
    """Several traits' records give what they share once."""
    first, *others = plain
    own = [{key: value for key, value in each.items() if key not in _SHARED} for each in plain]
    whole = {key: first[key] for key in _SHARED} | {SEVERAL: own} if others else first
    return json.dumps(whole, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


class Cost(NamedTuple):
    started: str
    seconds: float
    peak_memory_mb: int


class Stopwatch:
    def __init__(self) -> None:
        self._started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        self._clock = time.perf_counter()

    def stamped[Fuller: RunRecord](self, records: Sequence[Fuller]) -> list[Fuller]:
        cost = Cost(self._started, round(time.perf_counter() - self._clock, 2), peak_memory_mb())
        return [msgspec.structs.replace(record, **cost._asdict()) for record in records]
