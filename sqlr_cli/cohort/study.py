"""Opening a run's inputs: the features, their catalogue, and a cohort for each trait."""

import dataclasses
import functools
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.cohort.assembly import Assembly, assemble, check_testable
from sqlr_cli.cohort.background import Background
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.factors import hidden_factors
from sqlr_cli.cohort.linkage import with_linkage
from sqlr_cli.cohort.matching import check_overlap
from sqlr_cli.cohort.sexes import find_sexes
from sqlr_cli.cohort.sheets import (
    Sheet,
    check_header_is_no_sample,
    read_sheets,
    read_trait_sheet,
    sheet_of,
)
from sqlr_cli.cohort.transforms import transformed
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import describe_losses
from sqlr_cli.options.inputs import Features, Filters, Inputs, Phenotypes
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.excerpts import Excerpt
from sqlr_cli.readers.foreign import naming_format
from sqlr_cli.readers.genotypes.bed import open_bed
from sqlr_cli.readers.genotypes.bgen import open_bgen
from sqlr_cli.readers.genotypes.filesets import concatenate
from sqlr_cli.readers.genotypes.pgen import open_pgen
from sqlr_cli.readers.genotypes.plink_text import main_file
from sqlr_cli.readers.memory import open_frame, open_genotypes
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.selection import Selection, name_column
from sqlr_cli.readers.source import Catalogue, Source
from sqlr_cli.readers.tabular.containers import is_container, open_container
from sqlr_cli.readers.tabular.matrix import open_matrix
from sqlr_cli.readers.tabular.matrix_layout import Expected
from sqlr_cli.readers.tabular.missing import MissingCodes
from sqlr_cli.readers.tabular.sets import Sets
from sqlr_cli.readers.tabular.shelf import Scratch
from sqlr_cli.readers.tabular.tables import read_names

log = logging.getLogger("sqlr")


@dataclass(frozen=True)
class Study:
    """`passed_over` counts, for each input, what its reader made no use of.

    `components` are those of `--pcs`, as rows with a value for each of the source's samples.
    `scale` and `depth` are a matrix's, as in `Transformed`. In `sqlr qtl` the source is the
    genotypes, and the rows of the `matrix` are the traits.
    """

    source: Source
    genome: Genome
    catalogue: Catalogue
    cohorts: list[Cohort]
    sheets: list[Sheet]
    table_samples: Samples
    selection: Selection
    sets: Sets | None
    passed_over: dict[str, Counter[str]]
    excerpts: list[Excerpt]
    assembly: Assembly
    background: Background
    components: np.ndarray
    scale: str | None
    depth: Covariate | None
    matrix: Source | None = None

    @functools.cached_property
    def as_tabled(self) -> list[Cohort]:
        """The cohorts without what the genotypes add to the covariates."""
        return self.assembly.without_conditions()

    def with_own_components(self, options: Phenotypes) -> Study:
        study = self
        if options.pcs:
            rows = self.background.components(self.assembly.matched, options.pcs)
            study = self.with_components(rows, options)
        return study._with_hidden_factors(options.expr_pcs, options) if options.expr_pcs else study

    def _with_hidden_factors(self, count: int, options: Phenotypes) -> Study:
        matrix = self.matrix or self.source
        whole, width = matrix.catalogue(Selection(self.genome)), len(matrix.samples)

        def factors(cohort: Cohort) -> list[Covariate]:
            if self.matrix is None:
                sieve, view = cohort.trait.sieve(), SampleView.of_rows(cohort.positions, width)
                tested = sieve.columns[: sieve.levels.ends[:3][-1]]
                return hidden_factors(whole, view, cohort, tested, count)
            rows = self.source.samples.take(cohort.positions).rows_in(matrix.samples)
            view = SampleView(np.arange(width), width, rows=rows)
            return hidden_factors(whole, view, cohort, cohort.basis[:0], count)

        return self._adjusted_for(factors, options)

    def with_components(self, rows: np.ndarray, options: Phenotypes) -> Study:
        added = [Covariate(f"genotype PC{k}", row) for k, row in enumerate(rows.astype(float), 1)]
        study = self._adjusted_for(lambda c: [pc.take(c.positions) for pc in added], options)
        return dataclasses.replace(study, components=rows)

    def _adjusted_for(
        self, covariates_of: Callable[[Cohort], list[Covariate]], options: Phenotypes
    ) -> Study:
        cohorts = [cohort.adjusted_for(*covariates_of(cohort)) for cohort in self.cohorts]
        for cohort in cohorts:
            check_testable(cohort, options)
        return dataclasses.replace(self, cohorts=cohorts)


def open_study(
    inputs: Inputs,
    sets: Sets | None = None,
    scratch: str | None = None,
    shelf: Scratch | None = None,
) -> Study:
    """Any large scratch file goes into the folder `scratch`, but for the `shelf` of a matrix."""
    extract, exclude = (
        None if x is None else read_names(x) for x in (inputs.extract, inputs.exclude)
    )
    source, trait_sheet, matrix = _open_features(inputs, extract or frozenset(), shelf)
    scaled = transformed(matrix or source, inputs.expr_transform)
    source, matrix = (source, scaled.source) if matrix else (scaled.source, None)
    genome = _genome(inputs, source)
    regions = tuple(map(genome.region, inputs.region))
    selection = Selection(genome, extract, exclude, tuple(genome.chromosomes(inputs.chr)), regions)
    sheets = read_sheets(inputs, trait_sheet, source)
    passed_over = _passed_over(source, sheets, sets)
    passed_over |= {matrix.samples.origin: matrix.passed_over} if matrix else {}
    conditions = functools.partial(_conditions, source, genome, inputs.condition)
    assembly = assemble(source, sheets, inputs, conditions, passed_over["lists"])
    cohorts = assembly.cohorts
    catalogue = source.catalogue(selection)
    excerpts = [
        x for part in map_in_order(lambda read: [*read()], catalogue.excerpts) for x in part
    ]
    if source.is_genotype:
        genome, sexes = _inheritance(source, excerpts, sheets, genome, inputs)
        cohorts = [dataclasses.replace(c, sex=sexes[c.positions]) for c in cohorts]
    if not catalogue.exact:  # its contigs are not known until it is read
        catalogue.chromosomes |= genome.sex_linked
    if not catalogue.blocks:
        raise no_features_error(catalogue.lost)
    return Study(
        source, genome, catalogue, cohorts, sheets, trait_sheet.everyone, selection, sets,
        passed_over, excerpts, assembly, Background(source, Selection(genome), scratch),
        components=np.empty((0, len(source.samples)), np.float32), scale=scaled.scale,
        depth=None if matrix else scaled.depth, matrix=matrix,
    )  # fmt: skip


def _passed_over(source: Source, sheets: list[Sheet], sets: Sets | None) -> dict[str, Counter[str]]:
    tables = (sheet.whole for sheet in sheets if sheet.whole is not source.sample_table)
    return {
        "features": source.passed_over,
        "sets": sets.passed_over if sets else Counter(),
        "lists": Counter(),
        **{table.origin: table.passed_over for table in tables},
    }


def _genome(filters: Filters, source: Source) -> Genome:
    given, stated = filters.chr_set, source.autosomes
    if given and stated and given != stated:
        raise InputError(
            f"--chr-set {given} contradicts the ##chrSet line of the genotypes, which states "
            f"{stated} autosomes. Leave the option out, or correct that line."
        )
    return Genome(given or stated or Genome.autosomes)


def _inheritance(
    source: Source,
    excerpts: list[Excerpt],
    sheets: list[Sheet],
    genome: Genome,
    options: Phenotypes,
) -> tuple[Genome, np.ndarray]:
    """The genome with its sex-linked contigs, and the sex of each of the source's samples."""
    sexes = find_sexes(source, sheets, MissingCodes(options.missing_code), excerpts, genome)
    genome = with_linkage(genome, excerpts, sexes, next(iter(source.paths), source.format))
    return genome, sexes


def no_features_error(lost: dict[str, int]) -> InputError:
    causes = f" Lost: {describe_losses(lost)}." if any(lost.values()) else ""
    return InputError(f"There is no feature to test.{causes} Check the files and the filters.")


def _open_features(
    inputs: Inputs, extract: frozenset[str], shelf: Scratch | None
) -> tuple[Source, Sheet, Source | None]:
    """A matrix is found by the trait table's IDs; a table's IDs are found by the genotypes'.

    Last comes a matrix that stands beside genotypes, in place of a trait table.
    """
    if not inputs.has_genotypes:
        sheet = read_trait_sheet(inputs, None, None)
        named = extract | {*inputs.condition}
        source = _open_expr(inputs, sheet.everyone, named, sheet.table.preview, shelf)
        check_header_is_no_sample(sheet, source.unmatched)
        return source, sheet, None
    source = _open_genotypes(inputs)
    if inputs.id_delim:
        source = dataclasses.replace(source, samples=source.samples.split(inputs.id_delim))
    if inputs.expr is not None:
        matrix = _open_expr(inputs, source.samples, frozenset(), {}, shelf)
        return source, sheet_of(matrix), matrix
    sheet = read_trait_sheet(inputs, source.sample_table, source.samples)
    if source.may_join_ids and not source.samples.contained_in(sheet.everyone).any():
        split = source.samples.split("_")
        if sheet.everyone.families is not None and split.contained_in(sheet.everyone).any():
            log.info(f"The IDs in {split.origin} are read as FID_IID, as PLINK writes them.")
            source = dataclasses.replace(source, samples=split)
    return source, sheet, None


def _open_expr(
    inputs: Inputs,
    known: Samples,
    features: frozenset[str],
    preview: dict[str, pa.Array],
    shelf: Scratch | None,
) -> Source:
    expected = Expected(
        known,
        MissingCodes(inputs.missing_code),
        features=features,
        id_col=inputs.id_col,
        orientation=inputs.expr_samples,
        checks_codes=not inputs.no_input_missing_phenotype,
        scratch=shelf,
    )
    expr = inputs.expr
    is_binary = isinstance(expr, str) and is_container(expr)  # whose reader names the format itself
    with naming_format(None if is_binary else expr, "--expr"):
        if isinstance(expr, str):
            source = (open_container if is_binary else open_matrix)(expr, expected)
        else:
            source = open_frame(expr, expected)
        if not len(source.samples):  # which is how most files of another format fail
            check_overlap(source.samples, known, source.unmatched, preview)
    return source


def _open_genotypes(features: Features) -> Source:
    if features.genotypes is not None:
        return open_genotypes(features.genotypes)
    bgen = functools.partial(open_bgen, sample=features.sample, ref_first=features.ref_first)
    return concatenate([
        *(_opened(open_bed, x, "--bfile", main_file(x, ".bed")) for x in features.bfile),
        *(_opened(open_pgen, x, "--pfile", main_file(x, ".pgen")) for x in features.pfile),
        *(_opened(_open_vcf, path, "--vcf", path) for path in features.vcf),
        *(_opened(bgen, path, "--bgen", path) for path in features.bgen),
    ])  # fmt: skip


def _opened(reader: Callable[[str], Source], given: str, option: str, path: str) -> Source:
    with naming_format(path, option):
        return reader(given)


def _open_vcf(path: str) -> Source:
    from sqlr_cli.readers.genotypes.vcf import open_vcf  # compiles a kernel of its own

    return open_vcf(path)


def _conditions(
    source: Source, genome: Genome, names: tuple[str, ...], positions: np.ndarray
) -> list[Covariate]:
    """The `--condition` features as covariates. The filters do not apply to them."""
    if not names:
        return []
    found: dict[str, Covariate] = {}
    view = SampleView.of_rows(positions, len(source.samples))
    for batch in source.catalogue(Selection(genome, extract=frozenset(names))).batches():
        listed = batch.labels[name_column(batch.labels)].to_pylist()
        for name, values in zip(listed, view.dense(batch.values)):
            if name in found:
                raise InputError(f"--condition: several features are named '{name}'.")
            found[name] = Covariate(name, np.where(np.isinf(values), np.nan, values.astype(float)))
    for name in set(names) - set(found):
        raise InputError(f"--condition: there is no feature named '{name}'.")
    return [found[name] for name in names]
