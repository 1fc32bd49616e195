"""Opening a run's inputs: the features, their catalogue, and a cohort for each trait."""

import dataclasses
import functools
import logging
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqlr_cli.cohort.assembly import assemble
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.linkage import with_linkage
from sqlr_cli.cohort.matching import check_overlap
from sqlr_cli.cohort.sexes import find_sexes
from sqlr_cli.cohort.sheets import Sheet, check_header_is_no_sample, read_sheets, read_trait_sheet
from sqlr_cli.errors import InputError
from sqlr_cli.options import Features, Filters, Inputs, Phenotypes
from sqlr_cli.readers.bed import open_bed
from sqlr_cli.readers.bgen import open_bgen
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.filesets import concatenate
from sqlr_cli.readers.foreign import naming_format
from sqlr_cli.readers.matrix import open_matrix
from sqlr_cli.readers.matrix_layout import Expected
from sqlr_cli.readers.memory import open_frame, open_genotypes
from sqlr_cli.readers.missing import MissingCodes
from sqlr_cli.readers.pgen import open_pgen
from sqlr_cli.readers.plink_text import main_file
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.selection import Selection, name_column
from sqlr_cli.readers.sets import Sets
from sqlr_cli.readers.source import Catalogue, Source
from sqlr_cli.readers.tables import read_names
from sqlr_cli.stats.terms import Covariate
from sqlr_cli.stats.view import SampleView
from sqlr_cli.threads import map_in_order
from sqlr_cli.wording import describe_losses

log = logging.getLogger("sqlr")


@dataclass(frozen=True)
class Study:
    """`passed_over` counts, for each input, what its reader made no use of."""

    source: Source
    genome: Genome
    catalogue: Catalogue
    cohorts: list[Cohort]
    tables: list[dict[str, Any]]
    table_samples: Samples
    selection: Selection
    sets: Sets | None
    passed_over: dict[str, Counter[str]]

    def describe(self) -> dict[str, Any]:
        """The inputs, for the run record."""
        source = self.source
        return {
            "kind": "matrix" if source.is_matrix else "genotypes",
            "format": source.format,
            "files": [{"path": path, "bytes": os.path.getsize(path)} for path in source.paths],
            "samples": len(source.samples) + len(source.unmatched or ()),
            "tables": self.tables,
            "autosomes": self.genome.autosomes,
            "passed_over": dict(sorted(sum(self.passed_over.values(), Counter[str]()).items())),
        }


def open_study(inputs: Inputs, sets: Sets | None = None) -> Study:
    phenotypes, filters = inputs.phenotypes, inputs.filters
    extract, exclude = (
        None if x is None else read_names(x) for x in (filters.extract, filters.exclude)
    )
    source, trait_sheet = _open_features(inputs, extract or frozenset())
    genome = _genome(filters, source)
    regions = tuple(map(genome.region, filters.region))
    selection = Selection(genome, extract, exclude, tuple(genome.chromosomes(filters.chr)), regions)
    sheets = read_sheets(phenotypes, trait_sheet, source)
    passed_over = _passed_over(source, sheets, sets)
    conditions = functools.partial(_conditions, source, genome, phenotypes.condition)
    cohorts = assemble(source, sheets, phenotypes, conditions, passed_over["lists"])
    catalogue = source.catalogue(selection)
    if not source.is_matrix:
        genome, sexes = _inheritance(source, catalogue, sheets, genome, phenotypes)
        cohorts = [dataclasses.replace(c, sex=sexes[c.positions]) for c in cohorts]
    if not catalogue.blocks:
        raise no_features_error(catalogue.lost)
    tables = [_describe_table(sheet, source) for sheet in sheets]
    everyone = trait_sheet.everyone
    return Study(source, genome, catalogue, cohorts, tables, everyone, selection, sets, passed_over)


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
    source: Source, catalogue: Catalogue, sheets: list[Sheet], genome: Genome, options: Phenotypes
) -> tuple[Genome, np.ndarray]:
    """The genome with its sex-linked contigs, and the sex of each of the source's samples."""
    parts = map_in_order(lambda read: list(read()), catalogue.excerpts)
    excerpts = [excerpt for part in parts for excerpt in part]
    sexes = find_sexes(source, sheets, MissingCodes(options.missing_code), excerpts, genome)
    genome = with_linkage(genome, excerpts, sexes, next(iter(source.paths), source.format))
    if not catalogue.exact:  # its contigs are not known until it is read
        catalogue.chromosomes |= genome.sex_linked
    return genome, sexes


def no_features_error(lost: dict[str, int]) -> InputError:
    causes = f" Lost: {describe_losses(lost)}." if any(lost.values()) else ""
    return InputError(f"There is no feature to test.{causes} Check the files and the filters.")


def _open_features(inputs: Inputs, extract: frozenset[str]) -> tuple[Source, Sheet]:
    """A matrix is found by the trait table's IDs; a table's IDs are found by the genotypes'."""
    features, phenotypes = inputs.features, inputs.phenotypes
    if features.expr is not None:
        sheet = read_trait_sheet(phenotypes, None, None)
        return _open_expr(features, phenotypes, sheet, extract), sheet
    source = _open_genotypes(features)
    if features.id_delim:
        source = dataclasses.replace(source, samples=source.samples.split(features.id_delim))
    sheet = read_trait_sheet(phenotypes, source.sample_table, source.samples)
    if source.may_join_ids and not source.samples.contained_in(sheet.everyone).any():
        split = source.samples.split("_")
        if sheet.everyone.families is not None and split.contained_in(sheet.everyone).any():
            log.info(f"The IDs in {split.origin} are read as FID_IID, as PLINK writes them.")
            source = dataclasses.replace(source, samples=split)
    return source, sheet


def _open_expr(
    features: Features, phenotypes: Phenotypes, sheet: Sheet, extract: frozenset[str]
) -> Source:
    expected = Expected(
        sheet.everyone,
        MissingCodes(phenotypes.missing_code),
        features=extract | {*phenotypes.condition},
        id_col=phenotypes.id_col,
        orientation=features.expr_samples,
        checks_codes=not phenotypes.no_input_missing_phenotype,
    )
    reader = open_matrix if isinstance(features.expr, str) else open_frame
    with naming_format(features.expr, "--expr"):
        source = reader(features.expr, expected)
        if not len(source.samples):  # which is how most files of another format fail
            check_overlap(source.samples, sheet.everyone, source.unmatched, sheet.table.preview)
    check_header_is_no_sample(sheet, source.unmatched)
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
    from sqlr_cli.readers.vcf import open_vcf  # compiles a kernel of its own

    return open_vcf(path)


def _conditions(
    source: Source, genome: Genome, names: tuple[str, ...], positions: np.ndarray
) -> list[Covariate]:
    """The `--condition` features as covariates. The filters do not apply to them."""
    if not names:
        return []
    found: dict[str, Covariate] = {}
    view = SampleView(positions, len(source.samples))
    for batch in source.catalogue(Selection(genome, extract=frozenset(names))).batches():
        listed = batch.labels[name_column(batch.labels)].to_pylist()
        for name, values in zip(listed, view.dense(batch.values)):
            if name in found:
                raise InputError(f"--condition: several features are named '{name}'.")
            found[name] = Covariate(name, np.where(np.isinf(values), np.nan, values.astype(float)))
    for name in set(names) - set(found):
        raise InputError(f"--condition: there is no feature named '{name}'.")
    return [found[name] for name in names]


def _describe_table(sheet: Sheet, source: Source) -> dict[str, Any]:
    table = sheet.table
    return {
        "path": table.origin,
        "format": table.description,
        "id_column": table.id_name,
        "rows": len(sheet.everyone),
        "rows_without_features": int(np.sum(~sheet.everyone.contained_in(source.samples))),
    }
