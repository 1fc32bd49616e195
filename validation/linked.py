"""Genotypes as sequencing gives them: mostly rare, in blocks of LD, from two populations."""

import numpy as np
import pandas as pd

from sqlr_cli.kernels.calls import pack
from sqlr_cli.readers.genotypes.bed import MAGIC

_BLOCK, _CLADES = 50, 25


def populations(samples):
    return np.arange(samples) % 4 == 0


def linked_counts(rng, variants, samples, least=0.002):
    """[variant, sample]. A block has its haplotypes in a row, and an allele marks a stretch."""
    blocks, size = -(-variants // _BLOCK), 2 * samples
    keys = rng.random((blocks, size)) + 0.2 * np.tile(populations(samples), 2)
    places = np.argsort(np.argsort(keys, axis=1), axis=1).astype(np.int32)[:, None]
    lengths = np.ceil(size * np.exp(rng.uniform(np.log(least), np.log(0.5), (blocks, _CLADES))))
    starts = rng.integers(0, size - lengths + 1)
    chosen = rng.integers(0, _CLADES, (blocks, _BLOCK))
    low, high = (np.take_along_axis(x, chosen, 1)[:, :, None] for x in (starts, starts + lengths))
    carries = (places >= low.astype(np.int32)) & (places < high.astype(np.int32))
    return carries.reshape(-1, 2, samples).sum(axis=1, dtype=np.int8)[:variants]


def sample_ids(samples):
    return [f"s{i}" for i in range(samples)]


def write_linked(prefix, parts, spacing):
    """`parts` give a chromosome's name and its counts, which are `spacing` bases apart."""
    with open(f"{prefix}.bed", "wb") as bed, open(f"{prefix}.bim", "w") as bim:
        bed.write(MAGIC)
        for name, counts in parts:
            bed.write(pack(counts))
            places = range(spacing, spacing * len(counts) + 1, spacing)
            bim.writelines(f"{name}\t{name}_{at}\t0\t{at}\tA\tG\n" for at in places)
    with open(f"{prefix}.fam", "w") as fam:
        fam.writelines(f"0 {name} 0 0 0 -9\n" for name in sample_ids(counts.shape[1]))
    return prefix


def qtl_bed(values, chromosomes, positions):
    places = {"#chr": chromosomes, "start": np.subtract(positions, 1), "end": positions}
    labels = pd.DataFrame({**places, "id": [f"g{i}" for i in range(len(values))]})
    return pd.concat([labels, pd.DataFrame(values, columns=sample_ids(values.shape[1]))], axis=1)
