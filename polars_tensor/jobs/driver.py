"""Running a plan: keeping the workers busy, and taking their outcomes in order."""

from collections.abc import Generator
from concurrent.futures import Future
from queue import Empty, SimpleQueue

import polars as pl

from polars_tensor.core.control import POLL_SECONDS
from polars_tensor.engine.shard import Outcome
from polars_tensor.jobs.executors import Crew, Pool, result_of
from polars_tensor.jobs.shards import Plan

_MAX_EARLY_BYTES = 256 << 20  # of rows that wait for an earlier shard


def drive(plan: Plan, pool: Pool, crew: Crew) -> Generator[pl.DataFrame | None, None, None]:
    """Advance the plan, yielding each shard's rows, or None at least every 50 ms.

    At each yield, the plan holds exactly the shards whose rows have not been yielded.
    """
    flight = _Flight(plan, pool, crew)
    while plan.queue:
        yield flight.step()


class _Flight:
    """The shards that are with the workers, each known by its number in the plan's order."""

    def __init__(self, plan: Plan, pool: Pool, crew: Crew) -> None:
        self._plan = plan
        self._pool = pool
        self._crew = crew
        self._next = plan.n_done
        self._running: dict[Future[Outcome | None], int] = {}
        self._ended: SimpleQueue[Future[Outcome | None]] = SimpleQueue()
        self._early: dict[int, Outcome] = {}
        self._early_bytes = 0

    def step(self) -> pl.DataFrame | None:
        """Advance the plan by one shard if that one has ended, and return its rows."""
        self._fill()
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

    def _fill(self) -> None:
        window = self._pool.window()
        while (
            self._next < self._plan.n_done + len(self._plan.queue)
            and len(self._running) < window
            and self._early_bytes < _MAX_EARLY_BYTES
        ):
            self._submit(self._next, with_problem=False)
            self._next += 1

    def _submit(self, number: int, *, with_problem: bool) -> None:
        future = self._crew(self._plan.queue[number - self._plan.n_done], with_problem)
        self._running[future] = number
        future.add_done_callback(self._ended.put)

    def _receive(self, future: Future[Outcome | None]) -> None:
        number = self._running.pop(future)
        outcome = result_of(future)
        if outcome is None:
            self._submit(number, with_problem=True)
        else:
            self._early[number] = outcome
            self._early_bytes += outcome.n_bytes
