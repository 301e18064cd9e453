"""The worker's side of a job: it gets the problem once, and runs any number of shards on it."""

import hashlib
import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.engine.shard import Outcome, run_shard
from polars_tensor.jobs.identity import BUILD
from polars_tensor.jobs.shards import Shard
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.search import WHOLE_SEARCH

_MAX_KEPT = 2  # a plain executor's workers are never told that a job has ended


class OpenProblem:
    """A problem in the kernel, shared by the threads of one process."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._handle = problem.open()

    def run(self, shard: Shard, control: Control) -> Outcome:
        return run_shard(self._problem, self._handle, shard.tasks, shard.budget, control)


def first_shards(problems: Sequence[Problem], budget: int, control: Control) -> list[Outcome]:
    """Each problem's first shard, often its only one. Ends early once all have spent one budget."""
    outcomes, work = [], 0
    for problem in problems:
        outcomes.append(OpenProblem(problem).run(Shard(WHOLE_SEARCH, budget), control))
        if (work := work + outcomes[-1].work) >= budget:
            break
    return outcomes


def first_shards_remotely(build: str, pickled: bytes, budget: int) -> list[Outcome]:
    require_build(build)
    return first_shards(pickle.loads(pickled), budget, Control(threads=1))


def require_build(build: str) -> None:
    """Another kernel would read the names of tasks as other subtrees."""
    if build != BUILD:
        raise TensorError(
            f"a worker has polars-tensor {BUILD}, but the job runs {build}; "
            "install the same build everywhere"
        )


@dataclass(frozen=True)
class Ticket:
    """Names one run's pickled problem, and a file that holds it if the worker can see that."""

    run: str
    version: str
    sha256: str
    file: Path


_opened: dict[str, OpenProblem] = {}
_lock = threading.Lock()


def run_remotely(ticket: Ticket, shard: Shard, pickled: bytes | None) -> Outcome | None:
    """Run a shard, or return None to ask for it again with the pickled problem."""
    require_build(ticket.version)
    with _lock:
        problem = _opened.pop(ticket.run, None)
        if problem is None:
            pickled = pickled or _read(ticket)
            if pickled is None:
                return None
            problem = OpenProblem(pickle.loads(pickled))
        _opened[ticket.run] = problem
        for run in list(_opened)[:-_MAX_KEPT]:
            del _opened[run]
    return problem.run(shard, Control(threads=1))


def reply_in(file: Path, function: Callable[..., object], *arguments: object) -> None:
    """Leave a call's value in a file of the job's, unless the job has ended and removed that."""
    if file.exists():
        value = function(*arguments)
        with file.open("r+b") as reply:
            pickle.dump(value, reply, pickle.HIGHEST_PROTOCOL)


def forget(run: str) -> None:
    """Free what this process holds for a run."""
    with _lock:
        _opened.pop(run, None)


def _read(ticket: Ticket) -> bytes | None:
    try:
        pickled = ticket.file.read_bytes()
    except OSError:
        return None
    # Unpickling runs code, so it is only for the very bytes that the job wrote.
    return pickled if hashlib.sha256(pickled).hexdigest() == ticket.sha256 else None


class Parcel:
    """A pickled problem, in pieces that a cluster's workers pass to one another."""

    def __init__(self, *pieces: bytes) -> None:
        self.pieces = pieces

    def __reduce__(self) -> tuple[object, ...]:
        # As buffers, the pieces travel beside the message: uncopied, and free of its size limit.
        return Parcel, tuple(map(pickle.PickleBuffer, self.pieces))


_unpacked: WeakKeyDictionary[Parcel, OpenProblem] = WeakKeyDictionary()


def run_from_parcel(build: str, shard: Shard, parcel: Parcel) -> Outcome:
    """Run a shard on a cluster, where the open problem lives as long as the worker's parcel."""
    require_build(build)
    with _lock:
        if (problem := _unpacked.get(parcel)) is None:
            problem = _unpacked[parcel] = OpenProblem(pickle.loads(b"".join(parcel.pieces)))
    return problem.run(shard, Control(threads=1))
