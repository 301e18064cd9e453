"""Tables of fixed size over hashes. They may overrate a label or a cell, but never underrate it."""

from typing import Any

import numpy as np
import numpy.typing as npt

from polars_tensor.kernel.native import ffi, lib

Hashes = npt.NDArray[np.uint64]
Flags = npt.NDArray[np.bool_]

_MOST_SLOTS = 2**32 - 1
_FULL_SUM = 2**16 - 1
_SLOTS_AT_ONCE = 1 << 24


def _lent(hashes: Hashes) -> tuple[Any, int]:
    return ffi.from_buffer("uint64_t[]", hashes), len(hashes)


class CountMinSketch:
    """Sums weights by label, round after round, in one row of Cormode and Muthukrishnan's sketch.

    Labels that share a slot share their sum.
    """

    def __init__(self, n_slots: int) -> None:
        self.n_slots = min(n_slots, _MOST_SLOTS)
        self._sums = np.zeros(self.n_slots, np.uint16)
        self._marks = np.empty(0, np.uint8)

    @property
    def n_labels(self) -> int:
        """At least this many have a weight in this round."""
        return int(np.count_nonzero(self._sums))

    def add(self, labels: Hashes, weights: npt.NDArray[np.uint8]) -> None:
        sums, each = (
            ffi.from_buffer("uint16_t[]", self._sums),
            ffi.from_buffer("uint8_t[]", weights),
        )
        lib.pt_add_weights(sums, self.n_slots, _lent(labels), each)

    def end_round(self, least: int) -> None:
        """Mark the labels whose sums may reach `least`, and start the sums again."""
        parts = np.split(self._sums, range(_SLOTS_AT_ONCE, self.n_slots, _SLOTS_AT_ONCE))
        enough = (part >= min(least, _FULL_SUM) for part in parts)
        self._marks = np.concatenate([np.packbits(each, bitorder="little") for each in enough])
        self._sums.fill(0)

    def keep_marked(self, labels: Hashes, kept: Flags) -> None:
        """Clear the flags of the labels that the last round did not mark."""
        marks, flags = (ffi.from_buffer("uint8_t[]", each) for each in (self._marks, kept))
        lib.pt_keep_marked(marks, self.n_slots, _lent(labels), flags)


class BloomFilter:
    """A set that seems to hold about one in 250 of the cells that it does not, once it is full."""

    def __init__(self, n_cells: int) -> None:
        self._words = np.zeros(min(n_cells // 4 + 1, _MOST_SLOTS), np.uint64)

    def holds(self, cells: Hashes, *, add: bool = False) -> Flags:
        found = np.empty(len(cells), np.bool_)
        words = ffi.from_buffer("uint64_t[]", self._words)
        flags = ffi.from_buffer("uint8_t[]", found)
        lib.pt_filter_cells(words, len(self._words), _lent(cells), add, flags)
        return found
