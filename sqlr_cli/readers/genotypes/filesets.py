"""Several genotype files, such as one for each chromosome, as one source."""

import dataclasses
import functools
import os
from collections import Counter
from collections.abc import Iterator

import numpy as np

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.excerpts import Excerpt, ReadExcerpts
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import Batch, Block, Catalogue, ChangedBlock, Source


def concatenate(sources: list[Source]) -> Source:
    """The file with the most samples names them. The others may reorder them, or lack some."""
    if len(sources) == 1:
        return sources[0]
    if len({os.path.realpath(source.paths[0]) for source in sources}) < len(sources):
        raise InputError("The same genotype file is given twice.")
    widest = max(sources, key=lambda source: len(source.samples))
    orders = [_order(widest.samples, source.samples) for source in sources]

    def catalogue(selection: Selection) -> Catalogue:
        whole = Catalogue()
        for source, order in zip(sources, orders):
            part = source.catalogue(selection)
            whole.blocks += [_rearranged(block, order) for block in part.blocks]
            whole.lost += part.lost
            whole.chromosomes |= part.chromosomes
            whole.exact &= part.exact
            whole.excerpts += [functools.partial(_excerpts, read, order) for read in part.excerpts]
        return whole

    paths = tuple(path for source in sources for path in source.paths)
    if len(stated := {source.autosomes for source in sources} - {None}) > 1:
        raise InputError("The genotype files state different numbers of autosomes (##chrSet).")
    return dataclasses.replace(
        widest, paths=paths, catalogue=catalogue, autosomes=next(iter(stated), None),
        passed_over=sum((source.passed_over for source in sources), Counter[str]()),
    )  # fmt: skip


def _rearranged(block: Block, order: np.ndarray | None) -> Block:
    if order is None:
        return block
    return ChangedBlock(block, functools.partial(Batch.rearranged, samples=order))


def _excerpts(read: ReadExcerpts, order: np.ndarray | None) -> Iterator[Excerpt]:
    return (excerpt if order is None else excerpt.rearranged(order) for excerpt in read())


def _order(wanted: Samples, held: Samples) -> np.ndarray | None:
    if wanted.keys().equals(held.keys()):
        return None
    if not (shared := held.contained_in(wanted)).all():
        raise InputError(
            f"{held.origin} has samples that {wanted.origin} lacks, such as "
            f"'{held.keys()[np.argmin(shared)]}'. Scan these files in separate runs."
        )
    return wanted.rows_in(held)
