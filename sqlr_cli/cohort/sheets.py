"""The trait and covariate tables of a run, and which of their columns it uses."""

import dataclasses
import difflib
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import STAND_IN, listing
from sqlr_cli.options.inputs import Phenotypes
from sqlr_cli.readers.foreign import naming_format
from sqlr_cli.readers.genotypes.plink_text import PEDIGREE_COLUMNS
from sqlr_cli.readers.samples import Samples, index_in
from sqlr_cli.readers.source import Source
from sqlr_cli.readers.tabular.headers import COVARIATE, FACTOR, MEASURED, NO_VALUE, count_known
from sqlr_cli.readers.tabular.tables import Choose, Table, TableReader, no_column

_NOT_VALUES = {"FID", "#FID", "IID", "#IID", "SID", "PAT", "MAT"}
_ALL = "all"


@dataclass(frozen=True)
class Sheet:
    """A table after `--where`, the `whole` of it, and the columns that serve."""

    table: Table
    whole: Table
    traits: list[str]
    covariates: list[str]

    @property
    def everyone(self) -> Samples:
        return self.whole.samples


def read_trait_sheet(options: Phenotypes, own: Table | None, known: Samples | None) -> Sheet:
    """`own` is the genotypes' sample file, which serves when there is no `--pheno`."""

    def traits_among(names: list[str], types: dict[str, str]) -> list[str]:
        ignored = _NOT_VALUES | {*_other_columns(options), *_expand(options.covar_name, names)}
        ignored |= {name for name, kind in types.items() if kind in (NO_VALUE, FACTOR, COVARIATE)}
        if options.pheno is None or "PAT" in names:
            ignored |= set(PEDIGREE_COLUMNS)
        return _expand(options.trait_names, names) or [n for n in names if n not in ignored]

    def choose(names: list[str], types: dict[str, str]) -> list[str]:
        traits = traits_among(names, types)
        traits = traits if options.trait_names else traits[:1]
        return [*traits, *_expand([*options.covar_name, *_other_columns(options)], names)]

    if options.pheno is not None:
        table = _read(options.pheno, "--pheno", options, known, choose)
    elif own is not None:
        table = own
    else:
        raise InputError("These genotypes come without a trait. Name its table with --pheno.")
    if not wants_all(options, table):
        require_columns(
            options.trait_names, "--predictor" if options.predictor else "--pheno-name", [table]
        )
    traits = traits_among(table.names, table.types)
    if not traits:
        raise InputError(f"{table.origin} has no column for a trait. Check --pheno.")
    if len(traits) > 1 and not options.trait_names:
        raise InputError(
            f"{table.origin} has several columns: {listing(traits)}. "
            "Choose the trait with --pheno-name."
        )
    return _sheet(table, options, traits, _expand(options.covar_name, table.names))


def sheet_of(matrix: Source) -> Sheet:
    """A matrix's samples as a trait table. Each of its rows will take the place of that trait."""
    people = matrix.samples
    if others := matrix.unmatched:
        people = Samples(people.origin, pa.concat_arrays([people.ids, others.ids]))
    lines, name = np.arange(len(people)), STAND_IN
    columns = {name: pa.array(np.argsort(people.id_order)).cast(pa.string())}
    table = Table(people, [name], columns, lines, matrix.format, types={name: MEASURED})
    return Sheet(table, table, [name], [])


def check_header_is_no_sample(sheet: Sheet, others: Samples | None) -> None:
    """A matrix's trait table is read before any ID is known, so labels can pass for a header."""
    table, trait = sheet.whole, sheet.traits[0]
    is_sample = others is not None and count_known([table.id_name], others.ids)
    if is_sample and count_known([trait], table.columns[trait]):
        raise InputError(
            f"{table.origin}: the first row looks like a header, but '{table.id_name}' is a "
            "sample. Add a header, such as IID and the trait's name."
        )


def wants_all(options: Phenotypes, table: Table) -> bool:
    return options.pheno_name == (_ALL,) and _ALL not in table.names


def read_sheets(options: Phenotypes, traits: Sheet, source: Source) -> list[Sheet]:
    """The trait sheet, then the covariate sheets, which win where both have a covariate."""
    others: list[Sheet] = []
    named = [] if wants_all(options, traits.table) else traits.traits
    for given in options.covar:
        others.append(_covariate_sheet(given, options, named, source, others))
    taken = {name for sheet in others for name in sheet.covariates}
    rest = [name for name in traits.covariates if name not in taken]
    if not (own := named or [n for n in traits.traits if n not in taken]):
        raise InputError(
            f"Every column of {traits.table.origin} is a covariate. Name those with --covar-name."
        )
    sheets = [dataclasses.replace(traits, traits=own, covariates=rest), *others]
    _check_names(options, sheets, not source.is_genotype)
    return sheets[:1] + [sheet for sheet in others if _serves(sheet, options)]


def _serves(sheet: Sheet, options: Phenotypes) -> bool:
    return bool(sheet.covariates or _has_others(sheet.table, options))


def _has_others(table: Table, options: Phenotypes) -> bool:
    return bool(table.columns.keys() & {*_other_columns(options)})


def _covariate_sheet(
    given: Any, options: Phenotypes, traits: list[str], source: Source, earlier: list[Sheet]
) -> Sheet:
    # The age at entry is often a covariate too.
    ignored = _NOT_VALUES | {*traits, *_other_columns(options)} - {*options.entry}

    def covariates_among(names: list[str], types: dict[str, str]) -> list[str]:
        if options.covar_name:
            return _expand(options.covar_name, names)
        usable = (name for name in names if types.get(name, FACTOR) in (FACTOR, COVARIATE))
        return [name for name in list(usable) or names if name not in ignored]

    def choose(names: list[str], types: dict[str, str]) -> list[str]:
        return [*covariates_among(names, types), *_expand(_other_columns(options), names)]

    unnamed = sum(len(sheet.table.names) for sheet in earlier if not sheet.table.id_name)
    table = _read(given, "--covar", options, source.samples, choose, unnamed)
    own = covariates_among(table.names, table.types)
    if not own and not options.covar_name and not _has_others(table, options):
        raise InputError(f"{table.origin} has no column for a covariate. Check --covar.")
    own = [name for name in own if not any(_repeats(table, name, sheet) for sheet in earlier)]
    return _sheet(table, options, [], own)


def _repeats(table: Table, name: str, earlier: Sheet) -> bool:
    """Whether an earlier covariate table has this column, which must then be the same."""
    if name not in earlier.covariates:
        return False
    rows = index_in(*table.samples.comparable_keys(earlier.table.samples))
    ours, theirs = table.columns[name].filter(rows >= 0), earlier.table.columns[name]
    if not ours.equals(theirs.take(rows[rows >= 0])):
        raise InputError(
            f"{earlier.table.origin} and {table.origin} both have a column '{name}', with "
            "different cells. Rename one, or leave it out with --covar-name."
        )
    return True


def read_sample_list(
    listed: Any, options: Phenotypes, known: Samples, flag: str, passed_over: Counter[str]
) -> Samples:
    """`--keep` or `--remove`: a table of IDs, or a Python collection of them."""
    if isinstance(listed, str | os.PathLike) or hasattr(listed, "columns"):
        table = _read(listed, flag, options, known, no_column)
        passed_over.update(table.passed_over)
        return table.samples
    return Samples.of(f"the {flag} list", [str(name) for name in listed])


def _read(
    given: Any,
    flag: str,
    options: Phenotypes,
    known: Samples | None,
    choose: Choose,
    numbered_after: int = 0,
) -> Table:
    reader = TableReader(options.id_col, None if known is None else known.ids, numbered_after)
    with naming_format(given, flag):
        return reader.read(given, choose, flag.lstrip("-").upper())


def _where_columns(options: Phenotypes) -> list[str]:
    return [rule.partition("=")[0].strip() for rule in options.where]


def _other_columns(options: Phenotypes) -> list[str]:
    """Those that are read, and are no trait or covariate unless they are named as one."""
    return [
        *_where_columns(options),
        *options.random,
        *options.time,
        *options.entry,
        *_modifier(options),
    ]


def _modifier(options: Phenotypes) -> list[str]:
    return [] if options.interaction is None else [options.interaction]


def _expand(wanted: Sequence[str], names: list[str]) -> list[str]:
    """The wanted names that a table has. `A-B` is the columns A to B, unless one is so named."""
    found: list[str] = []
    for name in wanted:
        ends = [(name[:i], name[i + 1 :]) for i, mark in enumerate(name) if mark == "-"]
        places = [sorted(map(names.index, pair)) for pair in ends if {*pair} <= {*names}]
        spans = [names[first : last + 1] for first, last in places]
        found += [name] if name in names else spans[0] if spans else []
    return list(dict.fromkeys(found))


def _sheet(table: Table, options: Phenotypes, traits: list[str], covariates: list[str]) -> Sheet:
    """Rules on one column are alternatives."""
    whole, wanted = table, defaultdict(list)
    for column, rule in zip(_where_columns(options), options.where):
        wanted[column].append(rule.partition("=")[2].strip())
    for column in filter(table.columns.__contains__, wanted):
        cells = table.columns[column]
        rows = np.flatnonzero(np.any([_equals(cells, value) for value in wanted[column]], axis=0))
        if not len(rows):
            raise InputError(
                f"--where {column}={wanted[column][0]} matches no row of {table.origin}. "
                f"The column holds {listing(cells.unique().to_pylist())}."
            )
        table = table.take(rows)
    return Sheet(table, whole, traits, covariates)


def _equals(cells: pa.Array, wanted: str) -> np.ndarray:
    """Equal as text, where 1.0 is 1."""
    plain = pc.replace_substring_regex(
        pa.concat_arrays([cells, pa.array([wanted])]), r"^(-?\d+)[.,]0+$", r"\1"
    )
    return pc.equal(plain[:-1], plain[-1]).to_numpy(zero_copy_only=False)


def _check_names(options: Phenotypes, sheets: list[Sheet], has_matrix: bool) -> None:
    tables = [sheet.table for sheet in sheets]
    require_columns(options.covar_name, "--covar-name", tables)
    require_columns(_where_columns(options), "--where", tables)
    require_columns(options.time, "--time", tables)
    require_columns(options.entry, "--entry", tables)
    require_columns(_modifier(options), "--interaction", tables)
    # Beside a matrix, the column may be the matrix's alone.
    named = [table.id_name.upper() for table in tables]
    if (
        options.id_col
        and options.id_col.upper() not in named
        and not (has_matrix and "IID" in named[0])
    ):
        require_columns([options.id_col], "--id-col", tables)
    covariates = [name for sheet in sheets for name in sheet.covariates]
    for name in options.categorical:
        if not _expand([name], covariates) and name not in (options.predictor, options.interaction):
            raise InputError(f"--categorical: '{name}' is not among the covariates used.")
    for name in {*options.time} & {*covariates, *sheets[0].traits, *_modifier(options)}:
        raise InputError(f"'{name}' is named in --time, and as a trait or a covariate too.")
    for name in {*covariates, *_modifier(options)} & set(sheets[0].traits):
        raise InputError(f"'{name}' is named as both a trait and a covariate.")
    for name in set(options.random) & {*covariates, *sheets[0].traits, *_modifier(options)}:
        raise InputError(f"'{name}' is named in --random, and as a trait or a covariate too.")


def is_categorical(name: str, options: Phenotypes, sheet: Sheet) -> bool:
    is_named = name in _expand(options.categorical, [*sheet.covariates, name])
    return is_named or sheet.table.types.get(name) == FACTOR


def require_columns(wanted: Sequence[str], flag: str, tables: list[Table]) -> None:
    for name in wanted:
        if not any(_expand([name], table.names) for table in tables):
            names = list(dict.fromkeys(n for table in tables for n in table.names))
            by_lower = {n.lower(): n for n in names}
            close = difflib.get_close_matches(name.lower(), by_lower, 1)
            origins = " or ".join(dict.fromkeys(table.origin for table in tables))
            raise InputError(
                f"{flag}: there is no column '{name}' in {origins}. "
                + (f"Did you mean '{by_lower[close[0]]}'? " if close else "")
                + f"The columns are: {listing(names)}."
            )
