"""How netCDF and its CF conventions store numbers: packed, unsigned, or marked as missing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike

# What netCDF leaves in a variable that has no `_FillValue`. Bytes have none: each value is in use.
DEFAULT_FILLS = {
    **{"i2": -(2**15) + 1, "i4": -(2**31) + 1, "i8": -(2**63) + 2},
    **{"u2": 2**16 - 1, "u4": 2**32 - 1, "u8": 2**64 - 2},
    **dict.fromkeys(["f4", "f8"], 9.969209968386869e36),
}
# TCABR calls its scale `sigscale`.
_NUMBERS = (
    *("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max"),
    *("scale_factor", "sigscale", "add_offset"),
)


@dataclass(frozen=True)
class Coding:
    """A variable's stored `type`, and its attributes that hold `numbers` for decoding.

    `unwritten` is the value of what was never written, where no attribute states one.
    """

    type: np.dtype
    numbers: Mapping[str, np.ndarray]
    unwritten: Any
    is_unsigned: bool

    @classmethod
    def of(cls, stored: np.dtype, attributes: Mapping[str, Any], unwritten: Any = None) -> Coding:
        stated = {key: np.ravel(attributes[key]) for key in _NUMBERS if key in attributes}
        numbers = {k: v for k, v in stated.items() if v.dtype.kind in "iuf" and np.any(v == v)}
        flag = np.ravel(attributes.get("_Unsigned", "")).astype(str)[0].lower()
        unwritten = None if "_FillValue" in stated else unwritten
        return cls(stored.newbyteorder("="), numbers, unwritten, flag == "true")

    @classmethod
    def of_dataset(cls, dataset: h5py.Dataset, unwritten: Any = None) -> Coding:
        """`unwritten` serves in a file that is not netCDF."""
        if "_Netcdf4Dimid" in dataset.attrs or "_NCProperties" in dataset.file.attrs:
            unwritten = DEFAULT_FILLS.get(dataset.dtype.str[1:])
        return cls.of(dataset.dtype, dataset.attrs, unwritten)

    @property
    def is_stated(self) -> bool:
        """Whether any attribute changes the stored values."""
        return bool(self.numbers) or (self.is_unsigned and self.type.kind == "i")

    def decode(self, stored: np.ndarray, result: DTypeLike = np.float64) -> np.ndarray:
        """Return the values as floats, with NaN for those that are missing."""
        stored, numbers = self._as_stored(stored), self.numbers
        values: np.ndarray = stored.astype(result)
        if (scale := numbers.get("scale_factor", numbers.get("sigscale"))) is not None:
            values *= scale[0]
        if "add_offset" in numbers:
            values += numbers["add_offset"][0]
        markers = [*numbers.get("_FillValue", ()), *numbers.get("missing_value", ())]
        for marker in markers if self.unwritten is None else [*markers, self.unwritten]:
            values[stored == self._as_stored(marker)] = np.nan
        both = numbers.get("valid_range", ())
        ends = both if len(both) == 2 else (numbers.get(f"valid_{k}") for k in ("min", "max"))
        for end, is_beyond in zip(ends, (np.less, np.greater), strict=True):
            if end is not None:
                # A fractional type cannot be that of packed integers, so it is in unpacked units.
                is_unpacked = end.dtype.kind == "f" and self.type.kind != "f"
                pair = (values, end) if is_unpacked else (stored, self._as_stored(end))
                values[is_beyond(*pair)] = np.nan
        return values

    def _as_stored(self, values: Any) -> np.ndarray:
        """Give an attribute the precision and the sign of the stored values."""
        values = np.asarray(values)
        if self.type.kind == "f":
            with np.errstate(over="ignore"):
                return values.astype(self.type, copy=False)
        if self.is_unsigned and self.type.kind == "i" and values.dtype.kind in "if":
            return values.astype(np.int64).astype(f"u{self.type.itemsize}")
        return values
