"""The samples that a model uses, among those of a file."""

import functools
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.call_layout import CallLayout
from sqlr_cli.algebra.carriers import Carriers, Values
from sqlr_cli.kernels.calls import packed_width, take_samples, unpack

_NARROW_BELOW = 0.25  # the share of samples at which packing them anew costs what it saves


@dataclass(frozen=True)
class SampleView:
    """`samples` are rising positions among the `width` samples of a file.

    Its methods take a file's values, or what `narrow` has made of them. `haploid` marks those of
    the samples that have one copy of the chromosome, which is coded 0 or 2. Where some have
    several rows in the model, `rows` gives each row's sample; only `dense` repeats them.
    """

    samples: np.ndarray
    width: int
    haploid: np.ndarray | None = None
    rows: np.ndarray | None = None

    @classmethod
    def of_rows(
        cls, positions: np.ndarray, width: int, haploid: np.ndarray | None = None
    ) -> SampleView:
        """The `positions` never fall, and may repeat."""
        if (is_first := np.diff(positions, prepend=-1) > 0).all():
            return cls(positions, width, haploid)
        haploid = None if haploid is None else haploid[is_first]
        return cls(positions[is_first], width, haploid, np.cumsum(is_first) - 1)

    def __len__(self) -> int:
        return len(self.samples)

    @functools.cached_property
    def key(self) -> bytes:
        """Equal for views of the same samples."""
        return self.samples.tobytes()

    @functools.cached_property
    def of_haploid(self) -> SampleView | None:
        if self.haploid is None or not self.haploid.any():
            return None
        return SampleView(self.samples[self.haploid], self.width)

    @property
    def haploid_rows(self) -> np.ndarray | None:
        haploid = self.haploid
        return haploid if haploid is None or self.rows is None else haploid[self.rows]

    @property
    def _is_narrow(self) -> bool:
        return len(self) < _NARROW_BELOW * self.width

    @functools.cached_property
    def layout(self) -> CallLayout:
        """Of narrowed calls."""
        if self._is_narrow:
            return CallLayout(np.arange(len(self)), len(self))
        return CallLayout(self.samples, self.width)

    @functools.cached_property
    def _places(self) -> np.ndarray:
        places = np.full(self.width, -1, np.int32)
        places[self.samples] = np.arange(len(self))
        return places

    def among(self, carriers: Carriers) -> Carriers:
        return carriers if carriers.width == len(self) else carriers.among(self._places, len(self))

    def listed(self, values: Values, flips: np.ndarray) -> Carriers:
        values = self.narrow(values)
        is_packed = isinstance(values, np.ndarray) and values.dtype == np.uint8
        width = self.width if is_packed and not self._is_narrow else len(self)
        return self.among(Carriers.of(values, width, flips))

    def narrow(self, values: Values) -> Values:
        """Of these samples alone. Packed calls keep the others too, unless those are most."""
        return self.among(values) if isinstance(values, Carriers) else self.narrow_array(values)

    def narrow_array(self, values: np.ndarray) -> np.ndarray:
        if values.dtype != np.uint8:
            return values if values.shape[1] == len(self) else values.take(self.samples, axis=1)
        if self._is_narrow and values.shape[1] > packed_width(len(self)):
            return take_samples(values, self.samples)
        return values

    def dense(self, values: Values) -> np.ndarray:
        """Floats for these samples' rows, from any values."""
        floats = (
            self.among(values).dosages() if isinstance(values, Carriers) else self._floats(values)
        )
        return floats if self.rows is None else floats.take(self.rows, axis=1)

    def _floats(self, values: np.ndarray) -> np.ndarray:
        values = self.narrow_array(values)
        if values.dtype != np.uint8:
            return values
        if self._is_narrow or len(self) == self.width:
            return np.ascontiguousarray(unpack(values)[:, : len(self)])
        return unpack(values).take(self.samples, axis=1)
