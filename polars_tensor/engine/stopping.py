"""Stopping a job at a point of its own choosing, when Ctrl-C may come at any."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import TypeVar

from polars_tensor.core.control import POLL_SECONDS, Control

T = TypeVar("T")


def run_sheltered(job: Callable[[Control], T], control: Control) -> T:
    """Run a job on its own thread, where Ctrl-C looks like a timeout, and wait for it.

    Under Polars one Ctrl-C can raise twice on the main thread, and the second exception would cut
    short the cleaning up after the first. Python also drops one that lands in a finalizer, such as
    that of a file lock.
    """
    stop = threading.Event()
    stoppable = replace(control.started(), stop=stop)
    # Unlike a future's own `wait`, this queue takes no lock that Ctrl-C could leave held.
    ended: SimpleQueue[Future[T]] = SimpleQueue()
    with ThreadPoolExecutor(1, "polars-tensor job") as thread:
        try:
            running = thread.submit(contextvars.copy_context().run, job, stoppable)
            running.add_done_callback(ended.put)
            while True:
                with suppress(Empty):
                    ended.get(timeout=POLL_SECONDS)
                    break
        finally:
            stop.set()
    return running.result()
