"""The worker's side of a job: it gets the problem once, and runs any number of shards on it."""

import hashlib
import pickle
import threading
from dataclasses import dataclass
from pathlib import Path

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.engine.shard import Outcome, run_shard
from polars_tensor.jobs.identity import VERSION
from polars_tensor.jobs.shards import Shard
from polars_tensor.kernel.problem import Problem

_MAX_KEPT = 2  # a plain executor's workers are never told that a job has ended


class OpenProblem:
    """A problem in the kernel, shared by the threads of one process."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._handle = problem.open()

    def run(self, shard: Shard, control: Control) -> Outcome:
        return run_shard(self._problem, self._handle, shard.tasks, shard.budget, control)


@dataclass(frozen=True)
class Ticket:
    """Names one run's pickled problem, and a file that holds it if the worker can see that."""

    run: str
    version: str
    sha256: str
    file: Path | None


#: Pickled problems that a cluster has delivered to this process, by run.
delivered: dict[str, bytes] = {}
_opened: dict[str, OpenProblem] = {}
_lock = threading.Lock()


def run_remotely(ticket: Ticket, shard: Shard, pickled: bytes | None) -> Outcome | None:
    """Run a shard, or return None to ask for it again with the pickled problem."""
    if ticket.version != VERSION:
        raise TensorError(
            f"a worker has polars-tensor {VERSION}, but the job runs {ticket.version}; "
            "install the same version everywhere"
        )
    with _lock:
        problem = _opened.pop(ticket.run, None)
        if problem is None:
            pickled = pickled or delivered.get(ticket.run) or _read(ticket)
            if pickled is None:
                return None
            problem = OpenProblem(pickle.loads(pickled))
        _opened[ticket.run] = problem
        evictable = [run for run in _opened if run not in delivered]
        for run in evictable[:-_MAX_KEPT]:
            del _opened[run]
    return problem.run(shard, Control(threads=1))


def forget(run: str) -> None:
    """Free what this process holds for a run."""
    with _lock:
        delivered.pop(run, None)
        _opened.pop(run, None)


def _read(ticket: Ticket) -> bytes | None:
    try:
        pickled = ticket.file.read_bytes() if ticket.file else b""
    except OSError:
        return None
    # Unpickling runs code, so it is only for the very bytes that the job wrote.
    return pickled if hashlib.sha256(pickled).hexdigest() == ticket.sha256 else None
