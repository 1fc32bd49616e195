"""What `scan` and `screen` read."""

from dataclasses import dataclass

from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.kinds import (
    Arrays,
    Choice,
    Count,
    File,
    Flag,
    Group,
    Listed,
    Names,
    Number,
    Rules,
    Table,
    Tables,
    Text,
    Texts,
    flag,
)

FEATURE_OPTIONS = ("bfile", "pfile", "vcf", "bgen", "expr", "genotypes")
_NEEDS = {
    "sample": "bgen",
    "ref_first": "bgen",
    "expr_samples": "expr",
    "expr_transform": "expr",
    "expr_pcs": "expr",
    "predictor": "expr",
    "period": "predictor",
    "entry": "time",
}
_FOR_GENOTYPES = ("chr", "region", "maf", "max_maf", "mac", "min_info", "pcs")


@dataclass(kw_only=True, eq=False)
class Features(Group):
    heading = "Features (one kind a run)"

    bfile: Texts = Texts("PREFIX", "PLINK .bed, .bim and .fam.")
    pfile: Texts = Texts("PREFIX", "PLINK 2 .pgen, .pvar and .psam.")
    vcf: Texts = Texts("FILE", "VCF or BCF: dosages or calls.")
    bgen: Texts = Texts("FILE", "BGEN.")
    expr: Table = Table("FILE", "A numeric matrix, such as gene expression.")
    genotypes: Arrays = Arrays(None, None)
    sample: File = File("FILE", "The .sample file of --bgen, if it is not beside it.")
    ref_first: Flag = Flag("In --bgen the first allele is the reference (UK Biobank).")
    id_delim: Text = Text("CHAR", "Read the IDs of --vcf or --bgen as FID, CHAR, IID.")
    expr_samples: Choice[str | None] = Choice(
        "rows|columns", "Where --expr has its samples, if unclear."
    )
    expr_transform: Choice[str | None] = Choice(
        "none|log|logcpm|logit|rint", "The scale of --expr. Default: logcpm for raw counts."
    )

    def feature_kinds(self) -> list[str]:
        return [flag(name) for name in FEATURE_OPTIONS if name in self.given(Features)]

    @property
    def has_genotypes(self) -> bool:
        return self.feature_kinds() != ["--expr"]

    def __post_init__(self) -> None:
        given, kinds = self.given(), self.feature_kinds()
        if not kinds:
            raise InputError("Name the features with --bfile, --pfile, --vcf, --bgen or --expr.")
        if len(kinds) > 1:
            raise InputError(f"{kinds[0]} cannot be combined with {kinds[1]}: give one kind a run.")
        for name, needs in _NEEDS.items():
            if name in given and needs not in given:
                raise InputError(f"{flag(name)} needs {flag(needs)}.")
        if self.id_delim is not None and not (self.id_delim and (self.vcf or self.bgen)):
            raise InputError("--id-delim takes a character, and needs --vcf or --bgen.")
        super().__post_init__()


@dataclass(kw_only=True, eq=False)
class Traits(Group):
    heading = "Trait"

    pheno: Table = Table("FILE", "The trait table. Default: the .fam or .psam.")
    pheno_name: Names = Names("A,B|all", "The traits; needed when the table has several columns.")
    predictor: Text = Text("COL", "Make each feature of --expr the outcome of this column.")
    period: Number[float | None] = Number(
        "X", "The predictor is cyclic, as hours are with 24.", 1e-9
    )
    pheno_transform: Choice[str | None] = Choice(
        "log|rint", "Natural log, or rank-based normal scores."
    )
    trait_type: Choice[str] = Choice(
        "auto|quantitative|binary", "auto goes by the trait's coding.", "auto"
    )
    case_label: Text = Text("TEXT", "Which of a trait's two labels marks the cases.")
    time: Names = Names("COL,COL", "Time to event or censoring; the trait marks who had the event.")
    entry: Names = Names("COL,COL", "When each came under observation, on the scale of --time.")
    id_col: Text = Text("NAME", "The column of sample IDs. Default: IID, or the first.")
    where: Rules = Rules("COL=VALUE", "Use only these rows of the tables.")
    neg9_pheno_really_missing: Flag = Flag("-9 is missing, even beside values near it.")
    no_input_missing_phenotype: Flag = Flag("-9, -999 and their like are ordinary values.")
    missing_code: Names = Names("A,B", "Further codes for a missing value, in tables and matrices.")

    def __post_init__(self) -> None:
        if self.neg9_pheno_really_missing and self.no_input_missing_phenotype:
            raise InputError(
                "--neg9-pheno-really-missing cannot be combined with --no-input-missing-phenotype."
            )
        super().__post_init__()

    @property
    def trait_names(self) -> tuple[str, ...]:
        """A predictor is found and matched as a trait is."""
        return (self.predictor,) if self.predictor else self.pheno_name


@dataclass(kw_only=True, eq=False)
class Covariates(Group):
    heading = "Covariates"

    covar: Tables = Tables("FILE", "Covariates: all columns, unless named.")
    covar_name: Names = Names("A,B,PC1-PC10", "Covariates, from either table.")
    categorical: Names = Names("A,B", "Numeric covariates that are factors.")
    condition: Names = Names("ID,ID", "Features to add as covariates.")
    pcs: Count[int | None] = Count("K", "Add the genotypes' K principal components.", 0, 100)
    expr_pcs: Count[int | None] = Count("K", "Add K hidden factors of --expr.", 0, 200)
    interaction: Text = Text("COL", "Also test whether each effect changes with this column.")
    random: Names = Names("A,B", "Random intercepts: a cage, or the ID of a person with visits.")


@dataclass(kw_only=True, eq=False)
class SampleLists(Group):
    heading = "Filters"

    keep: Listed = Listed("FILE", "Use only these samples.")
    remove: Listed = Listed("FILE", "Leave out these samples.")


@dataclass(kw_only=True, eq=False)
class Phenotypes(Traits, Covariates, SampleLists):
    """The samples, their traits and their covariates."""


@dataclass(kw_only=True, eq=False)
class Filters(Group):
    heading = "Filters"

    extract: Listed = Listed("FILE", "Use only these features.")
    exclude: Listed = Listed("FILE", "Leave out these features.")
    chr: Names = Names("1-22,X", "Use only these chromosomes.")
    region: Texts = Texts("CHR:START-END", "Use only this region.")
    maf: Number[float | None] = Number("SHARE", "The least minor allele frequency.", 0, 0.5)
    max_maf: Number[float | None] = Number(
        "SHARE", "The largest. With --sets, it brings the tests for rare variants.", 0, 0.5
    )
    mac: Number[float | None] = Number("COUNT", "The least minor allele count.", 0)
    geno: Number[float | None] = Number("SHARE", "The largest share of missing values.", 0, 1)
    min_info: Number[float | None] = Number("R2", "The least imputation quality of a dosage.", 0, 1)
    chr_set: Count[int | None] = Count(
        "N", "The species' autosomes. Default: as the file says, or 22.", 1
    )


@dataclass(kw_only=True, eq=False)
class Inputs(Features, Phenotypes, Filters):
    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.has_genotypes:
            for name in filter(self.given(Inputs).__contains__, _FOR_GENOTYPES):
                raise InputError(f"{flag(name)} applies to genotypes, not to --expr.")
            if self.pheno is None:
                raise InputError("--expr needs --pheno, the table that holds the trait.")
