"""Opening a run's inputs: the features, their catalogue, and a cohort for each trait."""

import dataclasses
import functools
import logging
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqlr_cli.cohort.assembly import assemble
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.sheets import Sheet, read_sheets, read_trait_sheet
from sqlr_cli.errors import InputError
from sqlr_cli.options import Features, Filters, Inputs
from sqlr_cli.readers.bed import open_bed
from sqlr_cli.readers.bgen import open_bgen
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.filesets import concatenate
from sqlr_cli.readers.matrix import open_matrix
from sqlr_cli.readers.memory import open_frame, open_genotypes
from sqlr_cli.readers.pgen import open_pgen
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.selection import Selection, name_column
from sqlr_cli.readers.sets import Sets
from sqlr_cli.readers.source import Catalogue, Source
from sqlr_cli.readers.tables import read_names
from sqlr_cli.stats.terms import Covariate
from sqlr_cli.stats.view import SampleView
from sqlr_cli.wording import describe_losses

log = logging.getLogger("sqlr")


@dataclass(frozen=True)
class Study:
    source: Source
    genome: Genome
    catalogue: Catalogue
    cohorts: list[Cohort]
    tables: list[dict[str, Any]]
    table_samples: Samples
    selection: Selection
    sets: Sets | None

    def describe(self) -> dict[str, Any]:
        """The inputs, for the run record."""
        source = self.source
        return {
            "kind": "matrix" if source.is_matrix else "genotypes",
            "format": source.format,
            "files": [{"path": path, "bytes": os.path.getsize(path)} for path in source.paths],
            "samples": len(source.samples) + len(source.unmatched or ()),
            "tables": self.tables,
        }


def open_study(inputs: Inputs, sets: Sets | None = None) -> Study:
    genome = Genome(inputs.filters.chr_set)
    selection = _selection(inputs.filters, genome)
    source, trait_sheet = _open_features(inputs)
    sheets = read_sheets(inputs.phenotypes, trait_sheet, source)
    conditions = functools.partial(_conditions, source, genome, inputs.phenotypes.condition)
    cohorts = assemble(source, sheets, inputs.phenotypes, conditions)
    catalogue = source.catalogue(selection)
    if not catalogue.blocks:
        raise no_features_error(catalogue.lost)
    tables = [_describe_table(sheet, source) for sheet in sheets]
    return Study(source, genome, catalogue, cohorts, tables, trait_sheet.everyone, selection, sets)


def no_features_error(lost: dict[str, int]) -> InputError:
    causes = f" Lost: {describe_losses(lost)}." if any(lost.values()) else ""
    return InputError(f"There is no feature to test.{causes} Check the files and the filters.")


def _selection(filters: Filters, genome: Genome) -> Selection:
    extract, exclude = (
        None if x is None else read_names(x) for x in (filters.extract, filters.exclude)
    )
    regions = tuple(map(genome.region, filters.region))
    return Selection(genome, extract, exclude, tuple(genome.chromosomes(filters.chr)), regions)


def _open_features(inputs: Inputs) -> tuple[Source, Sheet]:
    """A matrix is found by the trait table's IDs; a table's IDs are found by the genotypes'."""
    features, phenotypes = inputs.features, inputs.phenotypes
    if features.expr is not None:
        sheet = read_trait_sheet(phenotypes, None, None)
        open_expr = open_matrix if isinstance(features.expr, str) else open_frame
        matrix = open_expr(features.expr, sheet.everyone, phenotypes.id_col, features.expr_samples)
        return matrix, sheet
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


def _open_genotypes(features: Features) -> Source:
    if features.genotypes is not None:
        return open_genotypes(features.genotypes)
    return concatenate([
        *map(open_bed, features.bfile),
        *map(open_pgen, features.pfile),
        *map(_open_vcf, features.vcf),
        *(open_bgen(path, features.sample, features.ref_first) for path in features.bgen),
    ])  # fmt: skip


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
