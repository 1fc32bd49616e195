"""The samples that a model uses, among those of a file."""

import functools
from dataclasses import dataclass

import numpy as np

from sqlr_cli.calls import unpack
from sqlr_cli.stats.packed_sieve import CallLayout


@dataclass(frozen=True)
class SampleView:
    """`samples` are rising positions among the `width` samples of a file."""

    samples: np.ndarray
    width: int

    @classmethod
    def of_all(cls, width: int) -> "SampleView":
        return cls(np.arange(width), width)

    def __len__(self) -> int:
        return len(self.samples)

    @functools.cached_property
    def layout(self) -> CallLayout:
        return CallLayout(self.samples, self.width)

    def dense(self, values: np.ndarray) -> np.ndarray:
        """Floats for these samples, from floats or from packed calls."""
        values = unpack(values) if values.dtype == np.uint8 else values
        return values if values.shape[1] == len(self) else values.take(self.samples, axis=1)
