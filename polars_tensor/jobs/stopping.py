"""Stopping a job at a point of its own choosing, when Ctrl-C may come at any."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import TypeVar

from polars_tensor.kernel.control import POLL_SECONDS, Control

T = TypeVar("T")


@dataclass(frozen=True)
class Stoppable(Control):
    """A control whose time runs out at once when `stop` is set."""

    stop: threading.Event = field(default_factory=threading.Event)

    @property
    def seconds_left(self) -> float:
        return 0 if self.stop.is_set() else super().seconds_left


def run_sheltered(job: Callable[[Control], T], control: Control) -> T:
    """Run a job on its own thread, where Ctrl-C looks like a timeout, and wait for it.

    Under Polars one Ctrl-C can raise twice on the main thread, and the second exception would cut
    short the cleaning up after the first.
    """
    stoppable = Stoppable(
        control.threads, control.progress, control.timeout, control.started().deadline
    )
    with ThreadPoolExecutor(1, "polars-tensor job") as thread:
        try:
            running = thread.submit(contextvars.copy_context().run, job, stoppable)
            while not running.done():
                wait([running], POLL_SECONDS)
        finally:
            stoppable.stop.set()
    return running.result()
