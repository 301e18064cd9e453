"""What every miner's caller may set: threads, a progress bar and a time limit."""

import math
import numbers
import threading
import time
from dataclasses import dataclass, replace

import polars as pl

from polars_tensor.core.errors import SearchStopped, TensorError
from polars_tensor.core.parameters import exact, whole

MAX_THREADS = 1024
POLL_SECONDS = 0.05  # Python sees Ctrl-C only between calls
_FOREVER = 10**18


@dataclass(frozen=True)
class Control:
    threads: int
    progress: bool | None = False
    timeout: float = math.inf
    deadline: float = math.inf
    #: Setting it makes the time run out at once.
    stop: threading.Event | None = None

    @classmethod
    def of(cls, threads: int | None, progress: bool | None, timeout: float | None) -> "Control":
        """Check the caller's settings. The clock does not run until `started`."""
        count = pl.thread_pool_size() if threads is None else whole("threads", threads, 1)
        if timeout is None or (isinstance(timeout, numbers.Real) and timeout > _FOREVER):
            timeout = math.inf
        elif exact("timeout", timeout) < 0:
            raise TensorError(f"timeout must not be negative, got {timeout!r}")
        return cls(min(count, MAX_THREADS), progress, float(timeout))

    def started(self) -> "Control":
        return replace(self, deadline=time.monotonic() + self.timeout)

    @property
    def seconds_left(self) -> float:
        return 0 if self.stop and self.stop.is_set() else max(self.deadline - time.monotonic(), 0)

    def timed_out(self, n_found: int) -> SearchStopped:
        return SearchStopped(
            f"the search passed its timeout of {self.timeout:g} s, with {n_found:,} found; "
            "allow more time, or tighten the query"
        )
