"""Each sample's heterozygous and missing calls."""

import numpy as np

from sqlr_cli.kernels.jit import kernel, reads, writes


@kernel(reads("uint8", 2), writes("uint16", 3))
def count_by_sample(calls: np.ndarray, out: np.ndarray) -> None:
    """Add to out[heterozygous or missing, place in the byte, byte]."""
    for variant in range(len(calls)):
        row = calls[variant]
        for place in range(4):
            heterozygous, missing = out[0, place], out[1, place]
            mask, two, one = (
                np.uint8(3 << 2 * place),
                np.uint8(2 << 2 * place),
                np.uint8(1 << 2 * place),
            )
            for byte in range(len(row)):
                code = np.uint8(row[byte] & mask)
                heterozygous[byte] += np.uint16(code == two)
                missing[byte] += np.uint16(code == one)
