"""What a miner gives the shared runtime: a query, which turns a frame into a problem."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import polars as pl

from polars_tensor.core.control import MAX_THREADS, Control
from polars_tensor.core.errors import ResultTooLarge
from polars_tensor.kernel.native import Handle, lib
from polars_tensor.kernel.search import Batch, Search, Status

Explain = Callable[[Status, int], Exception]

#: About a millisecond of work, which nobody needs to interrupt or to share.
_BRIEF_SIZE = 1 << 16


def unexpected(status: Status, detail: int) -> Exception:
    return RuntimeError(f"the kernel failed with {status.name} ({detail})")


class Problem(ABC):
    """A miner's encoded input. It holds only plain values, arrays and Series, to be pickled.

    A job's workers must not use Polars, and get `range(len(series))` in place of each Series. They
    call `open` and `error`, which may therefore ask a Series only for its length.
    """

    #: Bytes that an id of a result list takes once decoded.
    id_bytes: int = 16

    #: True if the kernel's rows are only candidates, among which `select` chooses.
    selective: bool = False

    useful_threads: int = MAX_THREADS

    @abstractmethod
    def open(self) -> Handle:
        """The kernel's `pt_problem`, which any number of searches may share."""

    @abstractmethod
    def decode(self, batch: Batch) -> pl.DataFrame:
        """The rows of a batch that is not empty."""

    def select(self, candidates: pl.DataFrame) -> pl.DataFrame:
        """Keep the rows that can still be in the answer, in their final order.

        Selecting from parts, then from their union, must equal selecting from the whole.
        """
        return candidates

    def finish(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Turn selected rows into the query's schema, by dropping what only `select` needs."""
        return rows

    def error(self, status: Status, detail: int) -> Exception:
        """The exception for a fault that the kernel found in the input."""
        return unexpected(status, detail)


def check_outcome(search: Search, control: Control, explain: Explain) -> None:
    """Raise unless the search ended with its whole answer."""
    _check(search.status, search.detail, search.n_found, control, explain)


def _check(status: Status, detail: int, n_found: int, control: Control, explain: Explain) -> None:
    match status:
        case Status.DONE:
            return
        case Status.STOPPED:
            raise control.timed_out(n_found)
        case Status.RESULT_TOO_LARGE:
            raise ResultTooLarge(
                f"the result would not fit in memory ({n_found:,} found so far); tighten "
                "the query, or stream it to a file from a LazyFrame"
            )
        case Status.NO_MEMORY:
            raise MemoryError("the kernel ran out of memory")
        case Status.NO_THREAD:
            raise OSError("the system would not start a worker thread")
        case _:
            raise explain(status, detail)


def complete(
    opened: Handle, control: Control, explain: Explain = unexpected, *, size: float = math.inf
) -> None:
    """Run a problem that emits no rows, for what it writes into its caller's arrays.

    If its time is linear in a `size`, such as its rows, give that: a small one needs no thread.
    """
    if size <= _BRIEF_SIZE and control.seconds_left:
        report = lib.pt_run_briefly(opened.pointer)
        _check(Status(report.status), report.detail, 0, control, explain)
        return
    with Search(opened, control) as search:
        for _ in search.batches():
            pass
        check_outcome(search, control, explain)
