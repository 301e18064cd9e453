"""Delivering a problem to Dask's workers. Imported only when the executor is Dask's."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import WorkerPlugin

from polars_tensor.jobs import workers


class _Delivery(WorkerPlugin):
    """The scheduler sends a plugin once to each worker, also to those that join or restart."""

    def __init__(self, run: str, pickled: bytes) -> None:
        self._run = run
        self._pickled = pickled

    def setup(self, worker: object) -> None:
        workers.delivered[self._run] = self._pickled

    def teardown(self, worker: object) -> None:
        workers.forget(self._run)


@contextmanager
def delivering(client: Any, name: str, run: str, pickled: bytes) -> Iterator[None]:
    """Keep the problem on all workers. It replaces what a killed job left under the same name."""
    # A worker that misses the delivery, as when it dies meanwhile, asks for the problem later.
    with suppress(OSError):
        client.register_plugin(_Delivery(run, pickled), name=name)
    try:
        yield
    finally:
        # The answer, or the error that ended the job, matters more than a cluster that has gone.
        with suppress(Exception):
            if client.status == "running":
                client.unregister_worker_plugin(name)
