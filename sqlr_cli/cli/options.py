"""Each option of the command line, defined once, in the groups that --help shows."""

from collections.abc import Callable
from typing import Any

import click


class Grouped(click.Option):
    """An option that knows its heading. Unless it may repeat, giving it twice is an error."""

    def __init__(
        self, heading: str, name: str, metavar: str | None, help: str, **more: Any
    ) -> None:
        self.heading = heading
        self._repeats = more.pop("multiple", False)
        if metavar is None:
            super().__init__([name], is_flag=True, help=help)
        else:
            more |= {"multiple": True, "callback": self._collect}
            super().__init__([name], metavar=metavar, help=help, **more)

    def _collect(self, context: click.Context, _: click.Parameter, values: tuple[Any, ...]) -> Any:
        if not values or self._repeats:
            return values or None
        if self.metavar and "," in self.metavar:
            return ",".join(values)
        if len(values) > 1:
            raise click.UsageError(f"{self.opts[0]} is given more than once.", context)
        return values[0]


class Command(click.Command):
    """Shows its options under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "heading", "Other"), []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


def heading(title: str) -> Callable[..., Grouped]:
    return lambda *arguments, **more: Grouped(title, *arguments, **more)


_features = heading("Features (one kind a run)")
_trait = heading("Trait")
_covariates = heading("Covariates")
_filters = heading("Filters")
_test = heading("Test")
_training = heading("The trained network")
_running = heading("Running")
_output = heading("Output")

INPUTS = [
    _features("--bfile", "PREFIX", "PLINK .bed, .bim and .fam. May repeat.", multiple=True),
    _features("--pfile", "PREFIX", "PLINK 2 .pgen, .pvar and .psam. May repeat.", multiple=True),
    _features("--vcf", "FILE", "VCF or BCF: dosages or calls. May repeat.", multiple=True),
    _features("--bgen", "FILE", "BGEN. May repeat.", multiple=True),
    _features("--expr", "FILE", "A numeric matrix, such as gene expression."),
    _features("--sample", "FILE", "The .sample file of --bgen, if it is not beside it."),
    _features("--ref-first", None, "In --bgen the first allele is the reference (UK Biobank)."),
    _features("--id-delim", "CHAR", "Read the IDs of --vcf or --bgen as FID, CHAR, IID."),
    _features("--expr-samples", "rows|columns", "Where --expr has its samples, if unclear."),
    _trait("--pheno", "FILE", "The trait table. Default: the .fam or .psam."),
    _trait("--pheno-name", "A,B", "The traits; needed when the table has several columns."),
    _trait("--pheno-transform", "log|rint", "Natural log, or rank-based normal scores."),
    _trait("--trait-type", "auto|quantitative|binary", "Default: from the trait's coding."),
    _trait("--case-label", "TEXT", "Which of a trait's two labels marks the cases."),
    _trait("--id-col", "NAME", "The column of sample IDs. Default: IID, or the first."),
    _trait("--where", "COL=VALUE", "Use only these rows of the tables. May repeat.", multiple=True),
    _trait("--neg9-pheno-really-missing", None, "-9 is missing, even beside values near it."),
    _trait("--no-input-missing-phenotype", None, "-9, -999 and their like are ordinary values."),
    _trait("--missing-code", "A,B", "Further codes for a missing value, in tables and matrices."),
    _covariates(
        "--covar", "FILE", "Covariates: all columns, unless named. May repeat.", multiple=True
    ),
    _covariates("--covar-name", "A,B,PC1-PC10", "Covariates, from either table."),
    _covariates("--categorical", "A,B", "Numeric covariates that are factors."),
    _covariates("--condition", "ID,ID", "Features to add as covariates."),
    _filters("--keep", "FILE", "Use only these samples."),
    _filters("--remove", "FILE", "Leave out these samples."),
    _filters("--extract", "FILE", "Use only these features."),
    _filters("--exclude", "FILE", "Leave out these features."),
    _filters("--chr", "1-22,X", "Use only these chromosomes."),
    _filters("--region", "CHR:START-END", "Use only this region. May repeat.", multiple=True),
    _filters("--maf", "SHARE", "The least minor allele frequency.", type=float),
    _filters("--mac", "COUNT", "The least minor allele count.", type=float),
    _filters("--geno", "SHARE", "The largest share of missing values.", type=float),
    _filters("--min-info", "R2", "The least imputation quality of a dosage.", type=float),
    _filters(
        "--chr-set", "N", "The species' autosomes. Default: as the file says, or 22.", type=int
    ),
]
SEED = _test("--seed", "N", "Seeds all that is random. Default: 1.", type=int)
THREADS = _running("--threads", "N", "Default: the CPUs allotted to the job.", type=int)
DRY_RUN = _running("--dry-run", None, "Show what was read and a forecast; write nothing.")
QUIET = _running("--quiet", None, "Print only warnings and errors.")
OUT = _output("--out", "FILE", "The exact file name; .gz compresses. Default: standard output.")
PFILTER = _output("--pfilter", "P", "Keep only the rows with P at or below this.", type=float)

SCAN = [
    *INPUTS,
    _test("--raw-residuals", None, "Do not take normal scores or model the variance."),
    _test("--given-others", None, "Test each feature given all the others, with interactions."),
    _test("--sets", "FILE", "Test sets: lines of SET FEATURE, a .gmt, or a BED of intervals."),
    _test("--kinship", "loco|FILE", "Allow for relatives by a mixed model."),
    _test("--loco-predictions", "FILE", "Allow for relatives by REGENIE's step 1 output."),
    SEED,
    _training("--train", "K|all", "Train the paper's network on the K best features."),
    _training("--permutations", "B", "Add P_PERM, from up to B permutations.", type=int),
    _training("--hidden-units", "R", "Default: floor(sqrt(samples)).", type=int),
    _training("--train-v", "V", "The bound on the output weights. Default: 1000.", type=float),
    _training("--train-m", "M", "The bound on a unit's weights. Default: 10.", type=float),
    _training("--train-steps", "N", "Default: 30,000.", type=int),
    _training("--train-step-size", "C", "Step k is C / log(e + k). Default: 0.8; 0.1.", type=float),
    THREADS,
    _running("--shard", "I/N", "Do part I of N, for sqlr merge."),
    _running("--resume", None, "Keep finished blocks if stopped, and go on from them."),
    _running("--scheduler", "ADDRESS", "Run on the Dask cluster at this address."),
    DRY_RUN,
    QUIET,
    OUT,
    PFILTER,
]
SCREEN = [
    *INPUTS,
    _test(
        "--alpha", "P", "Stop when the best feature's P is above this. Default: 0.01.", type=float
    ),
    _test("--bootstraps", "B", "Draws at each step. Default: 1,000.", type=int),
    _test("--max-features", "K", "Default: samples / log(samples).", type=int),
    SEED,
    THREADS,
    DRY_RUN,
    QUIET,
    OUT,
    _output("--marginal", "FILE", "Also write every feature's first-step CD and p-value."),
]
MERGE = [click.Argument(["parts"], nargs=-1, required=True, metavar="PART..."), THREADS, QUIET, OUT]

_data = heading("Data")
SIMULATE = [
    _data("--design", "example|genotypes|expression|table1", "Default: example."),
    _data("--samples", "N", "Default: 500.", type=int),
    _data("--features", "N", "Variants or genes. Default: 2,000 and 100.", type=int),
    _data("--covariates", "N", "Age, sex, site, then PCs. Default: 3.", type=int),
    _data("--traits", "N", "The traits beyond the first are noise. Default: 1.", type=int),
    _data("--case-share", "SHARE", "Make the traits case/control.", type=float),
    _data("--missing", "SHARE", "Of the calls or values. Default: 0.", type=float),
    _data("--missing-trait", "SHARE", "Of each trait. Default: 0.", type=float),
    _data("--min-maf", "SHARE", "Frequencies are uniform from this. Default: 0.01.", type=float),
    _data("--max-maf", "SHARE", "... to this. Default: 0.5.", type=float),
    _data("--seed", "N", "Default: 1.", type=int),
    _output("--out", "FOLDER", "Where the files go.", required=True),
]
