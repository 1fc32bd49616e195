"""From sheets and a source to a cohort for each trait. Traits never share their losses."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from sqlr_cli.algebra.basis import new_directions
from sqlr_cli.algebra.filtering import passing_rows
from sqlr_cli.algebra.modifier import MOST_LEVELS
from sqlr_cli.algebra.scores import doubled_ranks, score_of_doubled_rank
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.cohort.coding import (
    MAX_COVARIATE_COLUMNS,
    can_be_a_trait,
    code_covariate,
    code_predictor,
    code_trait,
)
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.follow_up import followed_up, with_follow_up
from sqlr_cli.cohort.groups import check_groups, code_group, joined_rows
from sqlr_cli.cohort.matching import check_overlap
from sqlr_cli.cohort.sheets import Sheet, is_categorical, read_sample_list, wants_all
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import describe_losses, listing
from sqlr_cli.options.inputs import Phenotypes
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.source import Source
from sqlr_cli.readers.tabular.tables import Table

log = logging.getLogger("sqlr")


@dataclasses.dataclass(frozen=True)
class Assembly:
    """`matched` are the positions that the tables and lists let through, whatever their traits."""

    matched: np.ndarray
    without_conditions: Callable[[], list[Cohort]]
    cohorts: list[Cohort]


def assemble(
    source: Source,
    sheets: list[Sheet],
    options: Phenotypes,
    conditions: Callable[[np.ndarray], list[Covariate]],
    passed_over: Counter[str],
) -> Assembly:
    """`conditions` gives the `--condition` features of the samples at some positions.

    Every sex is left unknown. `passed_over` takes the counts of the lists of samples.
    """
    positions, lost = _match(source, sheets, options, passed_over)
    people, tables = joined_rows(source.samples.take(positions), sheets, bool(options.random))
    positions = positions[people]
    groups = tuple(
        code_group(name, tables, source.samples.take(positions), options) for name in options.random
    )
    columns = [
        (table, name, options, is_categorical(name, options, sheet))
        for sheet, table in zip(sheets, tables)
        for name in sheet.covariates
        if name != options.interaction
    ]
    covariates = _modifier(sheets, tables, options)  # first, so that it is never the redundant one
    covariates += map_in_order(lambda column: code_covariate(*column), columns)
    sex, names = np.zeros(len(positions), int), sheets[0].traits
    if wants_all(options, tables[0]):
        names = _usable(tables[0], names, options, passed_over)
    traits = [
        (code_predictor if options.predictor else code_trait)(tables[0], name, options)
        for name in names
    ]
    traits = with_follow_up(traits, tables, options) if options.time else traits

    def cohorts(more: list[Covariate]) -> list[Cohort]:
        shared = (*covariates, *more), positions, tables[0].samples, sex, lost, (), groups
        return [_finish(Cohort(trait, *shared), options) for trait in traits]

    whole = cohorts(added := conditions(positions))
    return Assembly(positions, lambda: cohorts([]) if added else whole, whole)


def _modifier(sheets: list[Sheet], tables: list[Table], options: Phenotypes) -> list[Covariate]:
    if (name := options.interaction) is None:
        return []
    sheet, table = [pair for pair in zip(sheets, tables) if name in pair[1].columns][-1]
    covariate = code_covariate(table, name, options, is_categorical(name, options, sheet))
    if len(covariate.levels) > MOST_LEVELS:
        raise InputError(
            f"--interaction {name} has {len(covariate.levels):,} levels, and the limit is "
            f"{MOST_LEVELS}. Join some of them."
        )
    return [dataclasses.replace(covariate, is_modifier=True)]


def _usable(
    table: Table, names: list[str], options: Phenotypes, passed_over: Counter[str]
) -> list[str]:
    """Of all a table's columns. With none, the first will say what is wrong with it."""
    others = [name for name in names if not can_be_a_trait(table, name, options)]
    if 0 < len(others) < len(names):
        log.warning(f"These columns are text, empty or constant, so no traits: {listing(others)}.")
        passed_over["columns that can be no trait"] += len(others)
    return [name for name in names if name not in others] or names


def _match(
    source: Source, sheets: list[Sheet], options: Phenotypes, passed_over: Counter[str]
) -> tuple[np.ndarray, dict[str, int]]:
    """The positions of the samples that every list and table lets through."""
    check_overlap(source.samples, sheets[0].everyone, source.unmatched, sheets[0].table.preview)
    lost = Counter({"not in the trait table": len(source.unmatched or ())})
    requirements = _requirements(source, sheets, options, passed_over)
    positions = passing_rows(len(source.samples), requirements, lost)
    if not len(positions):
        raise InputError(f"No sample is left. Lost: {describe_losses(lost)}.")
    return positions, dict(+lost)


def _requirements(
    source: Source, sheets: list[Sheet], options: Phenotypes, passed_over: Counter[str]
) -> Iterator[tuple[str, np.ndarray]]:
    for flag, listed in (("--keep", options.keep), ("--remove", options.remove)):
        if listed is not None:
            people = read_sample_list(listed, options, source.samples, flag, passed_over)
            yield flag, _listed(source, people) == (flag == "--keep")
    for sheet, role in zip(sheets, ["trait"] + ["covariate"] * len(sheets)):
        if role == "covariate":
            check_overlap(source.samples, sheet.everyone, None, sheet.table.preview)
        yield f"not in the {role} table", source.samples.contained_in(sheet.everyone)
        yield "--where", source.samples.contained_in(sheet.table.samples)


def _listed(source: Source, people: Samples) -> np.ndarray:
    if not (source.unmatched and source.unmatched.contained_in(people).any()):
        check_overlap(source.samples, people, source.unmatched, {})
    found = source.samples.contained_in(people)
    if people.families is None:  # an ID must then name one person; the join checks that
        source.samples.rows_in(Samples(people.origin, people.ids.unique()))
    return found


def _finish(cohort: Cohort, options: Phenotypes) -> Cohort:
    name = cohort.trait.name
    cohort = cohort.without(np.isnan(cohort.trait.values), f"{name} missing")
    cohort = followed_up(cohort)
    with_trait = len(cohort)
    # The most incomplete covariate goes first, so that the losses name the real cause.
    gaps = [np.count_nonzero(np.isnan(covariate.values)) for covariate in cohort.covariates]
    for index in sorted(np.flatnonzero(gaps), key=lambda i: -gaps[i]):
        covariate = cohort.covariates[index]
        cohort = cohort.without(np.isnan(covariate.values), f"covariate {covariate.name} missing")
    for place, column in enumerate(options.random):
        cohort = cohort.without(np.isnan(cohort.groups[place].values), f"{column} missing")
    if cohort.columns > MAX_COVARIATE_COLUMNS:
        raise InputError(
            f"The covariates take {cohort.columns:,} columns; the limit is "
            f"{MAX_COVARIATE_COLUMNS:,}. Choose some with --covar-name."
        )
    if len(cohort) > cohort.columns:
        cohort = cohort.adjusted_for()
    check_testable(cohort, options)
    check_groups(cohort)
    if options.interaction and not cohort.modifier:
        raise InputError(
            f"--interaction {options.interaction} has one value in all {len(cohort):,} samples "
            f"with {name}."
        )
    if cohort.trait.is_predictor:
        _check_predictor(cohort)
    if 2 * len(cohort) < with_trait:
        log.warning(f"Covariates cost {name} most of its samples: {describe_losses(cohort.lost)}.")
    return _transformed(cohort, options.pheno_transform)


def check_testable(cohort: Cohort, options: Phenotypes) -> None:
    if cohort.is_testable:
        return
    name = cohort.trait.name
    hint = " Name a trait table with --pheno." if options.pheno is None else ""
    if len(cohort) > cohort.columns + 2 and options.time:
        lack = "the same time" if cohort.trait.values.any() else "no event"
        raise InputError(f"{name} has {lack} in all {len(cohort):,} samples used.")
    if len(cohort) > cohort.columns + 2:
        raise InputError(f"{name} has the same value in all {len(cohort):,} samples used.{hint}")
    losses = f" Lost: {describe_losses(cohort.lost)}." if cohort.lost else ""
    raise InputError(
        f"{name} is left with {len(cohort):,} samples, too few for a model of "
        f"{cohort.columns:,} columns.{losses}{hint}"
    )


def _check_predictor(cohort: Cohort) -> None:
    trait = cohort.trait
    if not (df := len(new_directions(cohort.basis, trait.sieve().lines)[0])):
        raise InputError(f"The covariates determine {trait.name}. Drop the one that copies it.")
    if 2 * df > (left := len(cohort) - len(cohort.basis)):
        raise InputError(f"{trait.name} takes {df:,} df, over half of the {left:,} that are left.")


def _transformed(cohort: Cohort, transform: str | None) -> Cohort:
    trait = cohort.trait
    if transform is None:
        return cohort
    if trait.is_binary or trait.levels or trait.period:
        kind = trait.coding.partition(":")[0].partition(";")[0]
        raise InputError(f"--pheno-transform cannot apply to {trait.name}, which is {kind}.")
    if transform == "rint":
        values = score_of_doubled_rank(len(cohort))[doubled_ranks(trait.values[None])[0]]
    elif (trait.values > 0).all():
        values = np.log(trait.values)
    else:
        row = int(np.argmax(trait.values <= 0))
        raise InputError(
            f"--pheno-transform log: sample '{cohort.people.ids[row]}' of {cohort.people.origin} "
            f"has {trait.name} = {trait.values[row]:g}. Correct it, or use --pheno-transform rint."
        )
    trait = dataclasses.replace(trait, values=values, coding=f"{trait.coding}, {transform}")
    return dataclasses.replace(cohort, trait=trait)
