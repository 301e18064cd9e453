"""How much memory a result may take."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl
import psutil

from polars_tensor.core.errors import TensorError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def result_budget() -> int:
    """Half of the bytes that this process can still take, which leaves room to use the result."""
    available = psutil.virtual_memory().available
    used = psutil.Process().memory_info()
    # psutil reports the host's memory, even inside a container that has less.
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            available = min(available, int(limit) - used.rss)
    if psutil.LINUX:
        address_limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        if address_limit != psutil.RLIM_INFINITY:
            available = min(available, address_limit - used.vms)
    return max(int(available), 0) // 2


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


def require_room(operator: str, n_cells: int, cell_bytes: int, advice: str) -> None:
    """Refuse a dense result that cannot fit in memory."""
    needed, budget = n_cells * cell_bytes, result_budget()
    if needed > budget or n_cells >= 2**32:
        raise TensorError(
            f"{operator} would make {n_cells:,} cells ({needed // 2**20:,} MiB), which cannot fit "
            f"in memory (room for {budget // 2**20:,} MiB, and 2^32 cells); {advice}"
        )
