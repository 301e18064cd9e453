"""Running shards on Dask's workers. Imported only when the executor is Dask's."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from distributed import KilledWorker, WorkerPlugin

from polars_tensor.core.errors import SearchStopped
from polars_tensor.jobs import workers

T = TypeVar("T")


class _Delivery(WorkerPlugin):
    """The scheduler sends a plugin once to each worker, also to those that join or restart."""

    def __init__(self, run: str, pickled: bytes) -> None:
        self._run = run
        self._pickled = pickled

    def setup(self, worker: object) -> None:
        workers.delivered[self._run] = self._pickled

    def teardown(self, worker: object) -> None:
        workers.forget(self._run)


class Cluster:
    """The client behind one of Dask's executors, with that executor's options."""

    def __init__(self, executor: Any) -> None:
        self._client = executor._client
        self._options = executor._kwargs | {"pure": False}

    @contextmanager
    def delivering(self, name: str, run: str, pickled: bytes) -> Iterator[None]:
        """Keep the problem on all workers, in place of what a killed job left under this name."""
        self._require_running()
        # A worker that misses the delivery, as when it dies meanwhile, asks for the problem later.
        with suppress(OSError):
            self._client.register_plugin(_Delivery(run, pickled), name=name)
        try:
            yield
        finally:
            # The answer, or the error that ended the job, matters more than a cluster that is gone.
            with suppress(Exception):
                self._require_running()
                self._client.unregister_worker_plugin(name)

    def submit(self, function: Callable[..., T], /, *arguments: object) -> Future[T]:
        """The executor's own futures may fail or never end if a worker dies while it replies."""

        async def result() -> Any:
            self._require_running()
            remote = self._client.submit(function, *arguments, **self._options)
            try:
                return await remote
            except KilledWorker as error:  # after Dask's own retries
                raise SearchStopped(
                    "several workers died on one shard; they may need more memory"
                ) from error
            except (CancelledError, OSError) as error:
                cause = str(error).partition("\n")[0].rstrip(".")
                raise BrokenExecutor(cause or "Dask cancelled a shard") from error
            finally:
                remote.release()  # so that a stopped job leaves the cluster no work

        return asyncio.run_coroutine_threadsafe(result(), self._client.loop.asyncio_loop)

    def n_threads(self) -> int:
        """Asking also shows that the cluster is there: the futures of a lost one may never end."""
        self._require_running()
        return sum(self._client.nthreads().values())

    def _require_running(self) -> None:
        if self._client.status != "running":
            raise BrokenExecutor("the Dask client is closed, or has lost its scheduler")
