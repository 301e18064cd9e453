"""One running search in the kernel, and the batches that it hands back."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import POLL_SECONDS, Control
from polars_tensor.core.memory import result_budget
from polars_tensor.kernel.arrow import lists_of
from polars_tensor.kernel.native import Handle, empty, ffi, lib


class Status(IntEnum):
    RUNNING = lib.PT_RUNNING
    DONE = lib.PT_DONE
    STOPPED = lib.PT_STOPPED
    NO_MEMORY = lib.PT_NO_MEMORY
    NO_THREAD = lib.PT_NO_THREAD
    RESULT_TOO_LARGE = lib.PT_RESULT_TOO_LARGE
    REPEATED_CELL = lib.PT_REPEATED_CELL
    BAD_VALUE = lib.PT_BAD_VALUE
    PAST_LIMIT = lib.PT_PAST_LIMIT


@dataclass(frozen=True)
class Task:
    """A subtree of a search, as little-endian 32-bit words that mean the same in any process."""

    words: bytes = b""
    share: float = 1.0


WHOLE_SEARCH = (Task(),)


class Batch:
    """Rows inside the kernel, valid until the search moves on."""

    def __init__(self, search: Handle, n_rows: int, unread: Collection[int]) -> None:
        self._search, self._unread = search, unread
        self.n_rows = n_rows

    def numbers(self, column: int) -> npt.NDArray[np.int64]:
        numbers = empty(self.n_rows, np.int64)
        lib.pt_batch_numbers(self._search.pointer, column, ffi.from_buffer("int64_t[]", numbers))
        return numbers

    def ids(self, column: int) -> tuple[npt.NDArray[np.int64], npt.NDArray[np.int32]]:
        """A column of lists with no use of Polars: where each list starts, and all their ids."""
        search, offsets = self._search.pointer, empty(self.n_rows + 1, np.int64)
        starts = ffi.from_buffer("int64_t[]", offsets)
        lib.pt_batch_offsets(search, column, starts)
        ids = empty(offsets[-1], np.int32)
        lib.pt_batch_values(search, column, starts, ffi.NULL, 4, ffi.from_buffer(ids))
        return offsets, ids

    def lists(self, column: int, labels: pl.Series | None = None) -> pl.Series:
        """A List column of `labels[id]`, or of the ids as Int32. Null if it will not be read."""
        if column in self._unread:
            dtype = pl.List(pl.Int32 if labels is None else labels.dtype)
            return pl.Series(dtype=dtype).clear(self.n_rows)
        search = self._search.pointer
        offsets = empty(self.n_rows + 1, np.int64)
        starts = ffi.from_buffer("int64_t[]", offsets)
        lib.pt_batch_offsets(search, column, starts)

        def look_up(table: Any, width: int) -> npt.NDArray[np.uint8]:
            values = empty(starts[self.n_rows] * width, np.uint8)
            lib.pt_batch_values(search, column, starts, table, width, ffi.from_buffer(values))
            return values

        return lists_of(offsets, labels, look_up)


class Search:
    """Workers running on a problem. Leaving the `with` block stops and joins them.

    An `ordered` search keeps its rows, each id of which will take `id_bytes` once decoded, and
    hands them over sorted at the end. With a `budget` of work, one thread runs until that is spent
    and leaves the rest as tasks. With `stream_past`, an ordered search whose rows pass so many
    bytes streams them in any order. The `unread` lists are not built; with `no_lists`, none is.
    """

    def __init__(
        self,
        problem: Handle,
        control: Control,
        *,
        ordered: bool = False,
        id_bytes: int = 0,
        tasks: Sequence[Task] = WHOLE_SEARCH,
        budget: int = 0,
        stream_past: int = 0,
        unread: Collection[int] = (),
        no_lists: bool = False,
    ) -> None:
        self._control, self._unread = control, unread
        self.status = Status.RUNNING
        self.detail = self.n_found = self.work = self.lead_in = 0
        self.share_done = 0.0
        #: The columns of each kind in the current batch, if it has rows.
        self.n_numbers = self.n_lists = 0
        options = {
            "threads": control.threads,
            "ordered": ordered,
            "max_bytes": stream_past or (result_budget() if ordered else 0),
            "may_stream": stream_past > 0,
            "no_lists": no_lists,
            "id_bytes": id_bytes,
            "budget": budget,
        }
        words = [ffi.from_buffer("int32_t[]", task.words) for task in tasks]
        named = [(each, len(each), task.share) for each, task in zip(words, tasks, strict=True)]
        self._handle = Handle(
            lib.pt_search_start(
                problem.pointer, ffi.new("pt_options *", options), named, len(named)
            ),
            lib.pt_search_free,
            borrows=problem,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._handle.close()

    def batches(self) -> Iterator[Batch]:
        """Yield a batch, empty if need be, at least every 50 ms, until none is left."""
        has_more = True
        while has_more:
            seconds = min(self._control.seconds_left, POLL_SECONDS)
            if seconds == 0:
                lib.pt_search_stop(self._handle.pointer)
            report = lib.pt_search_next(self._handle.pointer, int(1000 * seconds) + 1)
            self.status, self.detail = Status(report.status), report.detail
            self.n_found, self.work, self.lead_in = report.n_found, report.work, report.lead_in
            self.share_done, has_more = report.share_done, report.has_more
            self.n_numbers, self.n_lists = report.n_numbers, report.n_lists
            yield Batch(self._handle, report.n_rows, self._unread)

    def leftovers(self) -> list[Task]:
        """The tasks that remain after a search that spent its budget, smallest first."""
        task = ffi.new("pt_task *")
        tasks = []
        while lib.pt_search_leftover(self._handle.pointer, task):
            tasks.append(Task(ffi.buffer(task.words, 4 * task.n_words)[:], task.share))
        return tasks
