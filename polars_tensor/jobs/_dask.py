"""Running shards on Dask's workers. Imported only when the executor is Dask's.

All that a job puts on the cluster is tasks, which Dask drops when their client goes, however it
goes. The scheduler keeps one copy of the problem, from which it can replace what dead workers held.
"""

import asyncio
import pickle
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import contextmanager
from typing import Any, TypeVar

from distributed import KilledWorker

from polars_tensor.core.errors import SearchStopped, TensorError
from polars_tensor.jobs import workers
from polars_tensor.jobs.executors import SHARDS_PER_WORKER, Crew, Pool
from polars_tensor.jobs.identity import BUILD
from polars_tensor.kernel.problem import Problem

T = TypeVar("T")

PIECE_BYTES = 8 << 20  # under the size at which Dask warns of a task
_RECOUNT_SECONDS = 5


def _make_relay() -> Callable[..., Any]:
    """A local function is pickled whole, so the scheduler needs none of our code to pass it on."""

    def relay(call: bytes, *inputs: object) -> Any:
        try:
            function, arguments = pickle.loads(call)
        except AttributeError as error:  # the package is there, in another version
            raise ImportError(str(error).partition(" on <")[0]) from None
        return function(*arguments, *inputs)

    relay.__annotations__.clear()
    return relay


_relay = _make_relay()


class Cluster(Pool):
    """The client behind one of Dask's executors, with that executor's options."""

    def __init__(self, executor: Any, size: int) -> None:
        super().__init__(executor, size)
        self._client = executor._client
        self._options = executor._kwargs | {"pure": False}
        self._n_threads = 0
        self._recount_at = 0.0

    def window(self) -> int:
        # Asking also shows that the cluster is there: the futures of a lost one may never end.
        if time.monotonic() > self._recount_at:
            with self._connected():
                self._n_threads = sum(self._client.nthreads().values())
            self._recount_at = time.monotonic() + _RECOUNT_SECONDS
        # An adaptive cluster grows only if it sees more work than it has workers.
        return SHARDS_PER_WORKER * max(self._size, self._n_threads)

    @contextmanager
    def crew(self, problem: Problem) -> Iterator[Crew]:
        pickled, pieces = pickle.dumps(problem, pickle.HIGHEST_PROTOCOL), []
        try:
            for start in range(0, len(pickled), PIECE_BYTES):
                piece = pickled[start : start + PIECE_BYTES]
                with self._connected():
                    pieces.append(self._client.submit(bytes, piece, **self._options))
            del pickled
            parcel = self._remote(workers.Parcel, (), pieces)
        finally:
            for sent in pieces:
                sent.release()
        try:
            yield lambda shard, _: self._await(
                self._remote(workers.run_from_parcel, (BUILD, shard), [parcel])
            )
        finally:
            parcel.release()

    def _submit(self, function: Callable[..., T], /, *arguments: object) -> Future[T]:
        return self._await(self._remote(function, arguments, []))

    def _remote(self, function: object, arguments: tuple[object, ...], inputs: list[Any]) -> Any:
        call = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        key = f"polars_tensor_{getattr(function, '__name__', '')}-{uuid.uuid4().hex}"
        with self._connected():
            return self._client.submit(_relay, call, *inputs, **self._options | {"key": key})

    def _await(self, remote: Any) -> Future[Any]:
        """The executor's own futures may fail or never end if a worker dies while it replies."""

        async def result() -> Any:
            try:
                return await remote
            except KilledWorker as error:  # after Dask's own retries
                raise SearchStopped(
                    "several workers died on one shard; they may need more memory"
                ) from error
            except ImportError as error:
                raise TensorError(
                    f"a Dask worker cannot run polars-tensor {BUILD} ({_first_line(error)}); "
                    "install the same build on every worker"
                ) from None
            except (CancelledError, OSError) as error:
                raise BrokenExecutor(_first_line(error) or "Dask cancelled a shard") from error

        with self._connected():
            future = asyncio.run_coroutine_threadsafe(result(), self._client.loop.asyncio_loop)
        future.add_done_callback(lambda _: remote.release())  # a stopped job leaves no work
        return self._track(future)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        if self._client.status != "running":
            raise BrokenExecutor("the Dask client is closed, or has lost its scheduler")
        try:
            yield
        except Exception as error:
            raise BrokenExecutor(_first_line(error) or type(error).__name__) from error


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(".")
