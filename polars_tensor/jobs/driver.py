"""Running a plan: keeping the workers busy, and taking their outcomes in order."""

import time
from collections.abc import Generator
from concurrent.futures import BrokenExecutor, Future, wait
from queue import Empty, SimpleQueue

import polars as pl

from polars_tensor.core.control import POLL_SECONDS, Control
from polars_tensor.engine.progress import progress_bar
from polars_tensor.engine.shard import Outcome
from polars_tensor.jobs.executors import Crew
from polars_tensor.jobs.shards import Plan

_SHARDS_PER_WORKER = 3  # one to run, and the others to hide the round trip
_MAX_EARLY_BYTES = 256 << 20  # of rows that wait for an earlier shard
_RECOUNT_SECONDS = 5


def drive(
    plan: Plan, crew: Crew, control: Control, noun: str, n_found: int = 0
) -> Generator[pl.DataFrame | None, None, None]:
    """Advance the plan, yielding each shard's rows, or None at least every 50 ms.

    At each yield, the plan holds exactly the shards whose rows have not been yielded.
    """
    flight = _Flight(plan, crew)
    shown_at = 0.0
    try:
        with progress_bar(control, noun) as show:
            while plan.queue:
                if control.seconds_left == 0:
                    raise control.timed_out(n_found)
                rows = flight.step()
                n_found += 0 if rows is None else rows.height
                if not plan.queue or time.monotonic() > shown_at + 4 * POLL_SECONDS:
                    show(plan.share_done, n_found)
                    shown_at = time.monotonic()
                yield rows
    finally:
        flight.abandon()


class _Flight:
    """The shards that are with the workers, each known by its number in the plan's order."""

    def __init__(self, plan: Plan, crew: Crew) -> None:
        self._plan = plan
        self._crew = crew
        self._next = plan.n_done
        self._running: dict[Future[Outcome | None], int] = {}
        self._ended: SimpleQueue[Future[Outcome | None]] = SimpleQueue()
        self._early: dict[int, Outcome] = {}
        self._early_bytes = 0
        self._window = 0
        self._recount_at = 0.0

    def step(self) -> pl.DataFrame | None:
        """Advance the plan by one shard if that one has ended, and return its rows."""
        try:
            self._fill()
        except Exception as error:  # each executor has its own way to say that it has shut down
            raise BrokenExecutor(str(error) or type(error).__name__) from error
        if self._plan.n_done not in self._early:
            try:
                self._receive(self._ended.get(timeout=POLL_SECONDS))
            except Empty:
                return None
        outcome = self._early.pop(self._plan.n_done, None)
        if outcome is None:
            return None
        self._early_bytes -= outcome.n_bytes
        self._plan.advance(outcome)
        return outcome.rows

    def abandon(self) -> None:
        started = [future for future in self._running if not future.cancel()]
        if self._crew.stop:
            self._crew.stop.set()
            wait(started)

    def _fill(self) -> None:
        if time.monotonic() > self._recount_at:
            self._window = _SHARDS_PER_WORKER * self._crew.size()
            self._recount_at = time.monotonic() + _RECOUNT_SECONDS
        while (
            self._next < self._plan.n_done + len(self._plan.queue)
            and len(self._running) < self._window
            and self._early_bytes < _MAX_EARLY_BYTES
        ):
            self._submit(self._next, with_problem=False)
            self._next += 1

    def _submit(self, number: int, *, with_problem: bool) -> None:
        future = self._crew.submit(self._plan.queue[number - self._plan.n_done], with_problem)
        self._running[future] = number
        future.add_done_callback(self._ended.put)

    def _receive(self, future: Future[Outcome | None]) -> None:
        number = self._running.pop(future)
        if future.cancelled():
            raise BrokenExecutor("it cancelled a shard, as when it shuts down")
        outcome = future.result()
        if outcome is None:
            self._submit(number, with_problem=True)
        else:
            self._early[number] = outcome
            self._early_bytes += outcome.n_bytes
