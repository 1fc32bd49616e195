"""`--time` and `--entry`: when each sample came under observation, and when it left."""

import dataclasses
import functools

import numpy as np

from sqlr_cli.cohort.coding import Trait, numbers_in
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.inputs import Phenotypes
from sqlr_cli.readers.tabular.tables import Table


def with_follow_up(traits: list[Trait], tables: list[Table], options: Phenotypes) -> list[Trait]:
    """Each option names one column for all the traits, or one for each."""

    @functools.cache
    def times(name: str | None) -> np.ndarray:
        if name is None:
            return np.full(len(tables[0].samples), -np.inf)
        table = next(table for table in tables if name in table.columns)
        for row in np.flatnonzero((values := numbers_in(table, name, options)) < 0)[:1].tolist():
            raise InputError(
                f"{table.locator(name)(row)}: the time {values[row]:g} is negative. Correct it, "
                "or write NA to leave the sample out."
            )
        return values

    def timed(trait: Trait, entry: str | None, time: str | None) -> Trait:
        coding = f"{trait.coding}, at {time}" + f", from {entry}" * bool(entry)
        follow_up = np.array([times(entry), times(time)])
        return dataclasses.replace(trait, coding=coding, follow_up=follow_up)

    entries = _each(options.entry or (None,), "--entry", len(traits))
    return list(map(timed, traits, entries, _each(options.time, "--time", len(traits))))


def _each(names: tuple[str | None, ...], flag: str, traits: int) -> tuple[str | None, ...]:
    if len(names) not in (1, traits):
        raise InputError(
            f"{flag} names {len(names):,} columns for {traits:,} trait(s). Give one for all, or "
            "one for each, in the order of --pheno-name."
        )
    return names * (traits // len(names))


def followed_up(cohort: Cohort) -> Cohort:
    """Without the samples that were never at risk, or of which that is not known."""
    if (follow_up := cohort.trait.follow_up) is None:
        return cohort
    entry, time = follow_up
    kept = np.ones(len(cohort), bool)
    for cause, is_lost in {
        "time missing": np.isnan(time),
        "entry missing": np.isnan(entry),
        "time not after the entry": time <= entry,
    }.items():
        cohort, kept = cohort.without(is_lost[kept], cause), kept & ~is_lost
    return cohort
