"""Where shards run: this process's threads, or the workers of any executor."""

import hashlib
import pickle
import tempfile
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError, notify
from polars_tensor.engine.shard import Outcome
from polars_tensor.jobs import workers
from polars_tensor.jobs.identity import BUILD
from polars_tensor.jobs.shards import Shard
from polars_tensor.kernel.problem import Problem

T = TypeVar("T")

_ASSUMED_WORKERS = 16
SHARDS_PER_WORKER = 3  # one to run, and the others to hide the round trip

#: Starts a shard of one problem. With True, the problem goes along, for a worker that lacked it.
Crew = Callable[[Shard, bool], Future[Outcome | None]]


class Pool(ABC):
    """Workers, for the length of one job."""

    def __init__(self, executor: Executor, size: int) -> None:
        self._executor = executor
        self._size = size
        self._running: set[Future[Any]] = set()

    def window(self) -> int:
        """How many calls should be under way."""
        return SHARDS_PER_WORKER * self._size

    @abstractmethod
    def crew(self, problem: Problem) -> AbstractContextManager[Crew]:
        """Get one problem to the workers, for any number of shards."""

    def open_segments(self, problems: Sequence[Problem], budget: int) -> Future[list[Outcome]]:
        """Start `workers.first_shards`."""
        pickled = pickle.dumps(problems, pickle.HIGHEST_PROTOCOL)
        return self._submit(workers.first_shards_remotely, BUILD, pickled, budget)

    def close(self) -> None:
        for future in self._running.copy():
            future.cancel()

    def _submit(self, function: Callable[..., T], /, *arguments: object) -> Future[T]:
        try:
            return self._track(self._executor.submit(function, *arguments))
        except Exception as error:  # each executor has its own way to say that it has shut down
            raise BrokenExecutor(str(error) or type(error).__name__) from error

    def _track(self, future: Future[T]) -> Future[T]:
        self._running.add(future)
        future.add_done_callback(self._running.discard)
        return future


class _Threads(Pool):
    def __init__(self, executor: Executor, size: int) -> None:
        super().__init__(executor, size)
        self._stop = threading.Event()
        self._control = Control(threads=1, stop=self._stop)

    @contextmanager
    def crew(self, problem: Problem) -> Iterator[Crew]:
        opened = workers.OpenProblem(problem)
        yield lambda shard, _: self._submit(opened.run, shard, self._control)

    def open_segments(self, problems: Sequence[Problem], budget: int) -> Future[list[Outcome]]:
        return self._submit(workers.first_shards, problems, budget, self._control)

    def close(self) -> None:
        started = [future for future in self._running.copy() if not future.cancel()]
        self._stop.set()
        wait(started)


class _Processes(Pool):
    def __init__(self, executor: Executor, size: int) -> None:
        super().__init__(executor, size)
        self._folder = tempfile.TemporaryDirectory("", "polars-tensor-", ignore_cleanup_errors=True)

    @contextmanager
    def crew(self, problem: Problem) -> Iterator[Crew]:
        pickled, file = pickle.dumps(problem, pickle.HIGHEST_PROTOCOL), self._new_file()
        file.write_bytes(pickled)
        ticket = workers.Ticket(file.name, BUILD, hashlib.sha256(pickled).hexdigest(), file)
        try:
            yield lambda shard, send: self._submit(
                workers.run_remotely, ticket, shard, pickled if send else None
            )
        finally:
            workers.forget(ticket.run)  # the workers may be threads of this process after all
            with suppress(OSError):  # Windows keeps a file that a worker has open
                file.unlink()

    def close(self) -> None:
        super().close()
        self._folder.cleanup()

    def _new_file(self) -> Path:
        file = Path(self._folder.name, uuid.uuid4().hex)
        file.touch()
        return file


class _ChildProcesses(_Processes):
    """A `ProcessPoolExecutor`, which waits for ever for the rest of a reply whose writer is killed.

    A short write to a pipe is all or nothing, so outcomes come back in files and replies are empty.
    """

    def window(self) -> int:
        # Python 3.11 may lose a call that is made just as the pool breaks.
        if getattr(self._executor, "_broken", False):
            raise BrokenExecutor("one of its processes died")
        return super().window()

    def close(self) -> None:
        # A pool that breaks with a cancelled call leaves its workers running. So no call is
        # cancelled: each finds its file gone, and does nothing.
        self._folder.cleanup()

    def _submit(self, function: Callable[..., T], /, *arguments: object) -> Future[T]:
        def read(call: Future[None]) -> None:
            try:
                result_of(call)
                value = pickle.loads(file.read_bytes())
                file.unlink()
            except BaseException as error:
                reply.set_exception(error)
            else:
                reply.set_result(value)

        file, reply = self._new_file(), Future[T]()
        super()._submit(workers.reply_in, file, function, *arguments).add_done_callback(read)
        return reply


def result_of(future: Future[T]) -> T:
    if future.cancelled():
        raise BrokenExecutor("it cancelled a shard, as when it shuts down")
    return future.result()


def checked_executor(executor: object) -> Executor | None:
    """Refuse what is not an executor, and say so if it is one whose workers would hang."""
    if executor is not None and not isinstance(executor, Executor):
        raise TensorError(
            f"executor must be a concurrent.futures.Executor, got {type(executor).__name__}; "
            "for Dask, pass client.get_executor()"
        )
    if _forks(executor):
        notify(
            "Polars hangs in a forked process, so this job runs on as many threads instead; for "
            "processes, give the pool mp_context=multiprocessing.get_context('spawn')"
        )
    return executor


@contextmanager
def hire(executor: Executor | None, control: Control) -> Iterator[Pool]:
    """The executor's workers, or `control.threads` threads of our own."""
    size = getattr(executor, "_max_workers", None)
    with ExitStack() as stack:
        if executor is None or _forks(executor):
            size = size or control.threads
            executor = stack.enter_context(ThreadPoolExecutor(size, "polars-tensor shard"))
        kind: type[Pool] = _Processes
        if isinstance(executor, ThreadPoolExecutor):
            kind = _Threads
        elif isinstance(executor, ProcessPoolExecutor):
            kind = _ChildProcesses
        elif any(base.__module__ == "distributed.cfexecutor" for base in type(executor).__mro__):
            from polars_tensor.jobs._dask import Cluster

            kind = Cluster
        size = size or max(control.threads, _ASSUMED_WORKERS)
        yield stack.enter_context(closing(kind(executor, size)))


def _forks(executor: object) -> bool:
    context = getattr(executor, "_mp_context", None)
    return (
        isinstance(executor, ProcessPoolExecutor)
        and context is not None
        and context.get_start_method() == "fork"
    )
