"""Stopping a job at a point of its own choosing, when Ctrl-C may come at any."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from typing import TypeVar

from polars_tensor.core.control import POLL_SECONDS, Control

T = TypeVar("T")


def run_sheltered(job: Callable[[Control], T], control: Control) -> T:
    """Run a job on its own thread, where Ctrl-C looks like a timeout, and wait for it.

    Under Polars one Ctrl-C can raise twice on the main thread, and the second exception would cut
    short the cleaning up after the first.
    """
    stop = threading.Event()
    stoppable = replace(control.started(), stop=stop)
    with ThreadPoolExecutor(1, "polars-tensor job") as thread:
        try:
            running = thread.submit(contextvars.copy_context().run, job, stoppable)
            while not running.done():
                wait([running], POLL_SECONDS)
        finally:
            stop.set()
    return running.result()
