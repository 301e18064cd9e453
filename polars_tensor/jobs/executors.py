"""Where shards run: this process's threads, or the workers of any executor."""

import pickle
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.engine.shard import run_shard
from polars_tensor.jobs import workers
from polars_tensor.jobs.identity import BUILD
from polars_tensor.jobs.pool import Pool, Submit
from polars_tensor.kernel.problem import Problem

if TYPE_CHECKING:
    from distributed import Client

Workers: TypeAlias = "Executor | Client"

_LEAST_WORKERS = 16  # that we assume, since an executor does not say how many it has


class _Threads(Pool):
    """Threads of this process, which share the problem as it is."""

    def __init__(self, executor: Executor, n_workers: int) -> None:
        super().__init__(n_workers)
        self._executor, self._stop = executor, threading.Event()

    def share(self, problem: Problem) -> Submit:
        opened, control = problem.open(), Control(threads=1, stop=self._stop)
        return lambda shard, _: self._executor.submit(
            run_shard, problem, opened, shard.tasks, shard.budget, control
        )

    def close(self) -> None:
        started = [future for future in self._running if not future.cancel()]
        self._stop.set()
        wait(started)


class _Remote(Pool):
    """Any executor. Its workers may be anywhere, so the problem travels with a call."""

    def __init__(self, executor: Executor, n_workers: int) -> None:
        super().__init__(n_workers)
        self._executor = executor

    def share(self, problem: Problem) -> Submit:
        key, packed = uuid.uuid4().hex, workers.pack(problem)
        return lambda shard, with_problem: self._submit(
            workers.run_on_kept, BUILD, shard, key, packed if with_problem else None
        )

    def close(self) -> None:
        super().close()
        workers.kept_parcels.clear()  # the workers may be threads of this process after all

    def _submit(self, function: Callable[..., object], *arguments: object) -> Future[Any]:
        return self._executor.submit(function, *arguments)


class _ChildProcesses(_Remote):
    """A `ProcessPoolExecutor`, which waits for ever for the rest of a reply whose writer is killed.

    A short write to a pipe is all or nothing, so outcomes come back in files, and a reply is only
    the file's name.
    """

    def __init__(self, executor: Executor, n_workers: int) -> None:
        super().__init__(executor, n_workers)
        self._folder = tempfile.TemporaryDirectory("", "polars-tensor-", ignore_cleanup_errors=True)

    def close(self) -> None:
        # A pool that breaks with a cancelled call leaves its workers running. So no call is
        # cancelled: each finds its file gone, and does nothing.
        self._folder.cleanup()

    def _submit(self, function: Callable[..., object], *arguments: object) -> Future[Any]:
        file = Path(self._folder.name, uuid.uuid4().hex)
        file.touch()
        return super()._submit(workers.reply_in, file, function, *arguments)

    def _reply(self, future: Future[Any]) -> Any:
        file = future.result()
        reply = pickle.loads(file.read_bytes())
        file.unlink()
        return reply


def require_executor(executor: object) -> None:
    dask = sys.modules.get("distributed")  # whoever has a client has imported it
    if not (isinstance(executor, Executor | None) or (dask and isinstance(executor, dask.Client))):
        raise TensorError(
            "executor must be a Dask Client or a concurrent.futures.Executor, got "
            f"{type(executor).__name__}"
        )


@contextmanager
def open_pool(executor: "Workers | None", threads: int) -> Iterator[Pool]:
    """The executor's workers, or so many threads of our own."""
    n_workers = max(threads, _LEAST_WORKERS)
    with ExitStack() as stack:
        pool: Pool
        if executor is None:
            own = stack.enter_context(ThreadPoolExecutor(threads, "polars-tensor shard"))
            pool = _Threads(own, threads)
        elif isinstance(executor, ThreadPoolExecutor):
            pool = _Threads(executor, n_workers)
        elif isinstance(executor, ProcessPoolExecutor):
            pool = _ChildProcesses(executor, n_workers)
        elif isinstance(executor, Executor):
            pool = _Remote(executor, n_workers)
        else:
            from polars_tensor.jobs.cluster import Cluster

            pool = Cluster(executor, n_workers)
        yield stack.enter_context(closing(pool))
