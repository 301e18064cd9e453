"""Where shards run: this process's threads, or the workers of any executor."""

import hashlib
import pickle
import socket
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import (
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError, notify
from polars_tensor.engine.shard import Outcome
from polars_tensor.jobs.identity import VERSION
from polars_tensor.jobs.shards import Shard
from polars_tensor.jobs.workers import OpenProblem, Ticket, forget, run_remotely
from polars_tensor.kernel.problem import Problem

_ASSUMED_WORKERS = 16


@dataclass(frozen=True)
class Crew:
    """Workers that are ready for the shards of one problem."""

    #: Starts a shard. With True, the problem goes along, for a worker that came back without it.
    submit: Callable[[Shard, bool], Future[Outcome | None]]
    size: Callable[[], int]
    #: Ends running shards at once, so that we can wait for them.
    stop: threading.Event | None = None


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
def hire(
    executor: Executor | None, problem: Problem, control: Control, output: Path
) -> Iterator[Crew]:
    """Get the problem to the executor's workers, or to `control.threads` threads of our own."""
    size = getattr(executor, "_max_workers", None)
    with ExitStack() as stack:
        if executor is None or _forks(executor):
            size = size or control.threads
            executor = stack.enter_context(ThreadPoolExecutor(size, "polars-tensor shard"))
        size = size or max(control.threads, _ASSUMED_WORKERS)
        if isinstance(executor, ThreadPoolExecutor):
            yield _threads(executor, problem, size)
        else:
            yield stack.enter_context(_processes(executor, problem, size, output))


def _forks(executor: object) -> bool:
    context = getattr(executor, "_mp_context", None)
    return (
        isinstance(executor, ProcessPoolExecutor)
        and context is not None
        and context.get_start_method() == "fork"
    )


def _threads(executor: Executor, problem: Problem, size: int) -> Crew:
    opened, stop = OpenProblem(problem), threading.Event()
    control = Control(threads=1, stop=stop)
    return Crew(lambda shard, _: executor.submit(opened.run, shard, control), lambda: size, stop)


@contextmanager
def _processes(executor: Executor, problem: Problem, size: int, output: Path) -> Iterator[Crew]:
    pickled = pickle.dumps(problem, pickle.HIGHEST_PROTOCOL)
    run = uuid.uuid4().hex
    digest = hashlib.sha256(pickled).hexdigest()

    def crew(submit: Callable[..., Any], file: Path | None, size: Callable[[], int]) -> Crew:
        ticket = Ticket(run, VERSION, digest, file)
        return Crew(
            lambda shard, send: submit(run_remotely, ticket, shard, pickled if send else None), size
        )

    try:
        if any(kind.__module__ == "distributed.cfexecutor" for kind in type(executor).__mro__):
            from polars_tensor.jobs._dask import Cluster

            cluster = Cluster(executor)
            with cluster.delivering(f"polars-tensor {socket.gethostname()} {output}", run, pickled):
                # An adaptive cluster grows only if it sees more work than it has workers.
                yield crew(cluster.submit, None, lambda: max(size, cluster.n_threads()))
        else:
            with tempfile.TemporaryDirectory(prefix="polars-tensor-") as folder:
                file = Path(folder, "problem.pickle")
                file.write_bytes(pickled)
                yield crew(executor.submit, file, lambda: size)
    finally:
        forget(run)  # the workers may be threads of this process after all
