"""Running a lazy plan so that a timeout holds, which Polars has no way to do."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

import polars as pl

from polars_tensor.core.control import POLL_SECONDS, Control


def each_batch(plan: pl.LazyFrame, take: Callable[[pl.DataFrame], None], control: Control) -> None:
    """Hand the rows to `take` in order. Once this has raised, the plan stops at its next batch."""
    outcome: Future[None] = Future()
    abandoned = threading.Event()

    def take_unless_abandoned(batch: pl.DataFrame) -> bool:
        if not abandoned.is_set():
            take(batch)
        return abandoned.is_set()

    def run() -> None:
        try:
            outcome.set_result(plan.sink_batches(take_unless_abandoned))
        except BaseException as error:
            outcome.set_exception(error)

    # A daemon, since a plan that sorts or groups may be long in coming to its first batch.
    thread = threading.Thread(target=run, name="polars-tensor reader", daemon=True)
    try:
        thread.start()
        while thread.is_alive():
            if not control.seconds_left:
                raise control.timed_out(0)
            thread.join(min(control.seconds_left, POLL_SECONDS))
    except BaseException:
        abandoned.set()
        thread.join(4 * POLL_SECONDS)
        raise
    outcome.result()


def collect(plan: pl.LazyFrame, control: Control) -> pl.DataFrame:
    """`plan.collect()`, or `SearchStopped` once the time is up."""
    if control.deadline == float("inf") and control.stop is None:  # Polars sees to Ctrl-C
        return plan.collect()
    batches: list[pl.DataFrame] = []
    each_batch(plan, batches.append, control)
    return pl.concat(batches or [plan.collect_schema().to_frame()])
