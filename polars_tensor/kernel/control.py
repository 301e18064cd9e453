"""What every miner's caller may set: threads, a progress bar and a time limit."""

import math
import numbers
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from polars_tensor.errors import SearchStopped, TensorError
from polars_tensor.parameters import exact, whole

MAX_THREADS = 1024
POLL_SECONDS = 0.05  # Python sees Ctrl-C only between calls
_SLOW_SECONDS = 2
_FOREVER = 10**18


@dataclass(frozen=True)
class Control:
    threads: int
    progress: bool | None = False
    timeout: float = math.inf
    deadline: float = math.inf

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
        return Control(self.threads, self.progress, self.timeout, time.monotonic() + self.timeout)

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def timed_out(self, n_found: int) -> SearchStopped:
        return SearchStopped(
            f"the search passed its timeout of {self.timeout:g} s, with {n_found:,} found; "
            "allow more time, or tighten the query"
        )

    @contextmanager
    def bar(self, noun: str) -> Iterator[Callable[[float, int], None]]:
        """Yield a function that shows the share done and the number found, on stderr."""
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if not (watched if self.progress is None else self.progress):
            yield lambda share, found: None
            return

        from tqdm import tqdm

        class Bar(tqdm):  # type: ignore[type-arg]
            monitor_interval = 0  # tqdm's monitor thread would outlive the search

        with Bar(
            total=1.0,
            desc=f"0 {noun}",
            bar_format="{desc} |{bar}| about {percentage:.0f}% in {elapsed}",
            delay=0 if self.progress else _SLOW_SECONDS,
            leave=bool(self.progress),
            miniters=0,
        ) as bar:

            def show(share: float, found: int) -> None:
                bar.set_description_str(f"{found:,} {noun}", refresh=False)
                bar.update(min(max(share, bar.n), 1.0) - bar.n)

            yield show
