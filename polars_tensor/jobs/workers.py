"""What runs in a worker process: it gets a problem once, and runs any number of shards on it."""

import io
import pickle
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.engine.shard import EncodedOutcome, search_shard
from polars_tensor.jobs.identity import BUILD
from polars_tensor.jobs.shards import Shard
from polars_tensor.kernel.native import Handle
from polars_tensor.kernel.problem import Problem

_MAX_KEPT = 2  # problems in one process, since a plain executor cannot tell it that a job has ended


class _WithoutLabels(pickle.Pickler):
    def reducer_override(self, part: object) -> Any:
        return (range, (len(part),)) if isinstance(part, pl.Series) else NotImplemented


def pack(problem: Problem) -> bytes:
    """The problem for a worker. The kernel needs only the number of labels, so they stay here."""
    packed = io.BytesIO()
    _WithoutLabels(packed, pickle.HIGHEST_PROTOCOL).dump(problem)
    return packed.getvalue()


class Parcel:
    """A packed problem, in pieces. It is opened at its first shard, for all threads to share."""

    def __init__(self, *pieces: bytes) -> None:
        self._pieces, self._lock = pieces, threading.Lock()
        self._opened: tuple[Problem, Handle] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        # As buffers, the pieces pass between Dask's workers uncopied, and free of its size limit.
        return Parcel, tuple(map(pickle.PickleBuffer, self._pieces))

    def open(self) -> tuple[Problem, Handle]:
        with self._lock:
            if self._opened is None:
                problem = pickle.loads(b"".join(self._pieces))
                self._opened = problem, problem.open()
            return self._opened


def run_on_parcel(build: str, shard: Shard, parcel: Parcel) -> EncodedOutcome:
    if build != BUILD:  # another kernel would read the names of tasks as other subtrees
        raise TensorError(
            f"a worker has polars-tensor {BUILD}, but the job runs {build}; "
            "install the same build everywhere"
        )
    return search_shard(*parcel.open(), shard.tasks, shard.budget, Control(threads=1))


kept_parcels: dict[str, Parcel] = {}


def run_on_kept(build: str, shard: Shard, key: str, packed: bytes | None) -> EncodedOutcome | None:
    """Run a shard on the parcel with this key, or return None to ask for the packed problem."""
    parcel = (
        kept_parcels.get(key) if packed is None else kept_parcels.setdefault(key, Parcel(packed))
    )
    for oldest in list(kept_parcels)[:-_MAX_KEPT]:
        kept_parcels.pop(oldest, None)
    return None if parcel is None else run_on_parcel(build, shard, parcel)


def reply_in(file: Path, function: Callable[..., object], *arguments: object) -> Path:
    """Leave a call's value in a file of the job's, unless the job has ended and removed that."""
    if file.exists():
        value = function(*arguments)
        with file.open("r+b") as reply:
            pickle.dump(value, reply, pickle.HIGHEST_PROTOCOL)
    return file
