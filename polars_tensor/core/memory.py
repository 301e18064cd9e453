"""How much memory a result may take."""

import functools
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

import polars as pl

from polars_tensor.core.errors import ResultTooLarge, TensorError
from polars_tensor.core.spelling import either
from polars_tensor.core.system import free_memory, own_process

_GUARD_SECONDS = 0.02
_STREAMING_BYTES = 256 << 20  # what the buffers of a stream may take


def result_budget() -> int:
    """Half of the bytes that this process can still take, which leaves room to use the result."""
    return _free_bytes(int(time.monotonic() / _GUARD_SECONDS)) // 2


@functools.lru_cache(maxsize=1)
def _free_bytes(moment: int) -> int:
    """Read once for each moment, since thousands of small searches may ask within it."""
    return free_memory()


def row_bytes(dtypes: Iterable[Any]) -> int:
    """An upper estimate of the bytes in one row. Copies of a string share its text."""
    return sum(
        row_bytes(field.dtype for field in dtype.fields)
        if isinstance(dtype, pl.Struct)
        else 16
        if dtype in (pl.String, pl.Binary, pl.Decimal, pl.Int128, pl.UInt128)
        else 8
        for dtype in dtypes
    )


def has_room(n_cells: int, cell_bytes: int) -> bool:
    return n_cells * cell_bytes <= result_budget() and n_cells < 2**32


def require_room(
    operator: str, n_cells: int, cell_bytes: int, advice: str, *, at_least: bool = False
) -> None:
    """Refuse a result that cannot fit in memory."""
    if not has_room(n_cells, cell_bytes):
        raise TensorError(
            f"{operator} would make {'at least ' * at_least}{n_cells:,} cells "
            f"({n_cells * cell_bytes // 2**20:,} MiB), which cannot fit in memory (room for "
            f"{result_budget() // 2**20:,} MiB, and 2^32 cells); {advice}"
        )


def memory_in_use() -> int:
    """The bytes that this process has in memory."""
    return own_process(os.getpid()).memory_info().rss


def growth_guard() -> Callable[[], None]:
    """A check that stops a search once the process has grown by more than it can still take.

    Rows that stream on to a file cost nothing, so only a result that someone holds can trip it.
    """
    start, due = memory_in_use(), time.monotonic() + _GUARD_SECONDS

    def check() -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        due = time.monotonic() + _GUARD_SECONDS
        if memory_in_use() - start > max(2 * result_budget(), _STREAMING_BYTES):
            raise ResultTooLarge(
                "the result would not fit in memory; tighten the query"
                + either(", or stream it to a file with .tensor.sink", "")
            )

    return check
