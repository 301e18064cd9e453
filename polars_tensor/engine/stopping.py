"""Stopping a job at a point of its own choosing, when Ctrl-C may come at any."""

import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import TypeVar

from polars_tensor.core.control import POLL_SECONDS, Control
from polars_tensor.core.errors import context_of_caller

T = TypeVar("T")


def run_sheltered(job: Callable[[Control], T], control: Control) -> T:
    """Run a job on its own thread, where Ctrl-C looks like a timeout, and wait for it.

    Under Polars one Ctrl-C can raise twice on the main thread, and the second exception would cut
    short the cleaning up after the first. Python also drops one that lands in a finalizer, such as
    that of a file lock.
    """
    stop, context = threading.Event(), context_of_caller()
    stoppable = replace(control.started(), stop=stop)
    results: list[T] = []
    errors: list[BaseException] = []
    # Unlike a future or an event, this queue takes no lock that Ctrl-C could leave held.
    ended: SimpleQueue[None] = SimpleQueue()

    has_started = has_ended = False

    def work() -> None:
        nonlocal has_ended
        try:
            results.append(context.run(job, stoppable))
        except BaseException as error:
            if stop.is_set():
                _let_go(error)
            else:
                errors.append(error)
        finally:
            has_ended = True
            ended.put(None)

    def wait() -> None:
        while not has_ended:
            with suppress(Empty):
                ended.get(timeout=POLL_SECONDS)

    # The thread is not kept, so that its finalizer too runs where no Ctrl-C lands.
    thread = threading.Thread(target=work, name="polars-tensor job")
    try:
        thread.start()
        has_started = True
        del thread
        wait()
    finally:
        stop.set()
        if has_started:
            wait()
    if errors:
        raise errors.pop()
    return results.pop()


def _let_go(error: BaseException | None) -> None:
    """Free now what an error that nobody will see holds, lest the main thread collect it later."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
