"""The factors of `--random`, and the several rows that they allow a sample."""

import numpy as np
import pyarrow.compute as pc

from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.cohort.coding import code_covariate
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.sheets import Sheet, require_columns
from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.inputs import Phenotypes
from sqlr_cli.readers.samples import Samples, index_in
from sqlr_cli.readers.tabular.tables import Table


def joined_rows(
    samples: Samples, sheets: list[Sheet], may_repeat: bool
) -> tuple[np.ndarray, list[Table]]:
    """The sample of each row that is used, and the tables with those rows alone."""
    own, *others = tables = [sheet.table for sheet in sheets]
    if not may_repeat:
        return np.arange(len(samples)), [t.take(samples.rows_in(t.samples)) for t in tables]
    samples.rows_in(_distinct(own.samples))  # an ID must still name one person
    whose = index_in(*own.samples.comparable_keys(samples))
    rows = np.argsort(whose, kind="stable")[np.count_nonzero(whose < 0) :]
    people, joined = whose[rows], [own.take(rows)]
    for table in others:
        mine, theirs = own.samples.comparable_keys(table.samples)
        if mine.equals(theirs):
            joined.append(table.take(rows))
        elif len(_distinct(table.samples)) == len(table.samples):
            joined.append(table.take(samples.rows_in(table.samples)[people]))
        else:
            raise InputError(
                f"{table.origin} has several rows for a sample, and its IDs are not those of "
                f"{own.origin} row for row. Put the covariates that change into the trait table."
            )
    return people, joined


def _distinct(samples: Samples) -> Samples:
    return samples.take(index_in(samples.keys().unique(), samples.keys()))


def code_group(name: str, tables: list[Table], samples: Samples, options: Phenotypes) -> Covariate:
    """A column of any table, or their IDs. `samples` are the source's, for each row."""
    for table in (table for table in tables[::-1] if name in table.columns):
        return code_covariate(table, name, options, True)
    plain, own = name.lstrip("#").upper(), tables[0].samples
    if plain == "IID" or plain in (table.id_name.lstrip("#").upper() for table in tables):
        labels = samples.keys()
    elif plain == "FID" and (own.families or samples.families):
        labels = own.families or samples.families
    else:
        require_columns([name], "--random", tables)
        raise InputError(f"--random takes the name of a column, and '{name}' is a range.")
    levels = labels.unique().sort()
    return Covariate(name, pc.index_in(labels, levels).to_numpy() * 1.0, tuple(levels.to_pylist()))


def check_groups(cohort: Cohort) -> None:
    (firsts, people), trait = cohort.samples, cohort.trait
    if len(firsts) < len(cohort) and not any(_are_alike(g.values, people) for g in cohort.groups):
        twice = cohort.people.ids[int(np.argmin(np.diff(people)))]
        raise InputError(
            f"{cohort.people.origin} has several rows for '{twice}'. Add the column of IDs to "
            "--random, or keep one row for each sample with --where COLUMN=VALUE."
        )
    for group in cohort.groups:
        if (levels := len(np.unique(group.values))) in (1, len(cohort)):
            raise InputError(
                f"--random {group.name}: among the {len(cohort):,} rows with {trait.name}, it has "
                f"{levels:,} level(s), so its variance cannot be told. Leave it out."
            )


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two factors divide the rows in the same way."""
    both = first * (second.max() + 1) + second
    return len(np.unique(first)) == len(np.unique(second)) == len(np.unique(both))
