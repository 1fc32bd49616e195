"""REGENIE's annotations and masks, which turn each set into one for each mask."""

import dataclasses
import logging
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import listing
from sqlr_cli.options.methods import Method
from sqlr_cli.readers.foreign import naming_format
from sqlr_cli.readers.samples import index_in
from sqlr_cli.readers.tabular.numbers import as_mask, numeric_share
from sqlr_cli.readers.tabular.sets import Sets, listed_cells, read_sets
from sqlr_cli.readers.tabular.text import REMARKS, Rows, TextFile

log = logging.getLogger("sqlr")

_UNLISTED = "NULL"  # the category of a variant without an annotation
_MOST_MASKS = 1000


def requested_sets(method: Method) -> Sets | None:
    sets = None if method.sets is None else read_sets(method.sets)
    if sets and method.annotations and method.masks:
        return _masked(sets, method.annotations, method.masks)
    return sets


def _masked(sets: Sets, annotations: str, masks: str) -> Sets:
    if sets.features is None:
        raise InputError(f"{sets.origin} holds intervals, and --annotations needs named variants.")
    passed_over = sets.passed_over.copy()
    with naming_format(masks, "--masks"):
        categories = _read_masks(masks, passed_over)
    with naming_format(annotations, "--annotations"):
        own = _categories(sets, annotations, passed_over)
    _check_categories(categories, own, masks, annotations)
    chosen = [np.flatnonzero(as_mask(pc.is_in(own, pa.array(x)))) for x in categories.values()]
    count, every = len(chosen), np.arange(len(chosen) * len(sets.names))
    owners = [sets.owner[rows].astype(int) * count + mask for mask, rows in enumerate(chosen)]
    return dataclasses.replace(
        sets,
        names=sets.names.take(every // count),
        masks=pa.array([*categories]).take(every % count),
        owner=np.concatenate(owners),
        features=sets.features.take(np.concatenate(chosen)),
        passed_over=passed_over,
    )


def _read_masks(path: str, passed_over: Counter[str]) -> dict[str, list[str]]:
    masks: dict[str, list[str]] = {}
    for number, (name, *categories) in listed_cells(path, passed_over):
        if not categories or name in masks:
            fault = "is listed twice" if categories else "has no category, as in: M1 LoF,missense"
            raise InputError(f"{path}, line {number}: the mask '{name}' {fault}.")
        masks[name] = categories
    if not 0 < len(masks) <= _MOST_MASKS:
        raise InputError(f"{path} lists {len(masks):,} masks. Give from 1 to {_MOST_MASKS:,}.")
    return masks


def _categories(sets: Sets, path: str, passed_over: Counter[str]) -> pa.Array:
    """For each entry of the sets. Lines are VARIANT SET [DOMAIN] CATEGORY, and any weights."""
    file = TextFile(path)
    last = file.head.row(len(file.head) - 1)
    column = 3 if len(last) > 3 and last[3] and not numeric_share(last[3:4]) else 2

    def read(rows: Rows) -> pa.Table:
        is_remark = as_mask(pc.starts_with(rows.column(0), "#"))
        file.pass_over(REMARKS, is_remark.sum())
        (rows := rows[~is_remark]).require_width(column + 1, allow_extra=True)
        return pa.table({"KEY": _keys(rows.column(0), rows.column(1)), "IS": rows.column(column)})

    table = pa.concat_tables(file.map(read)).combine_chunks()
    keys, named = (table[name].combine_chunks() for name in ("KEY", "IS"))
    for row in np.flatnonzero(as_mask(pc.not_equal(named, named.take(index_in(keys, keys)))))[:1]:
        variant, name = keys[row].as_py().split("\t")
        raise InputError(f"{path} gives '{variant}' two categories in {name}. Keep one.")
    found = index_in(wanted := _keys(sets.features, sets.names.take(sets.owner)), keys)
    if (found < 0).all():
        raise InputError(f"{path} annotates no variant of {sets.origin}, as VARIANT SET CATEGORY.")
    passed_over += file.passed_over + Counter({
        "annotations of no set's variant": int(np.count_nonzero(index_in(keys, wanted) < 0)),
        "columns of domains or weights": len([*filter(None, last)]) - 3,
    })  # fmt: skip
    return named.take(pa.array(found, mask=found < 0)).fill_null(_UNLISTED)


def _keys(variants: pa.Array, names: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(variants, names, "\t")


def _check_categories(masks: dict[str, list[str]], own: pa.Array, path: str, other: str) -> None:
    known, wanted = own.unique().to_pylist(), {name for names in masks.values() for name in names}
    if not wanted & {*known}:
        raise InputError(f"No mask of {path} has a category of {other}: {listing(known)}.")
    spelt = {name.casefold(): name for name in wanted}
    for name in (name for name in known if name not in wanted and name.casefold() in spelt):
        raise InputError(f"{other} has '{name}' and {path} '{spelt[name.casefold()]}'. Choose one.")
    if absent := sorted(wanted - {*known, _UNLISTED}):
        log.warning(f"{path} names categories that no variant has in {other}: {listing(absent)}.")
