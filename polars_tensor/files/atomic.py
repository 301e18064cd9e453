"""Files that appear whole or not at all, with one writer at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from polars_tensor.core import system
from polars_tensor.core.errors import TensorError


def hidden(path: Path, suffix: str, folder: Path | None = None) -> Path:
    """A name beside `path`, or in a `folder` above it, that no reader takes for a partition."""
    folder = folder or path.parent
    name = path.relative_to(folder).as_posix().replace("/", "%2F").replace("=", "%3D")
    return folder / f".{name}.{suffix}"


@contextmanager
def locked(output: Path, file: Path | None = None) -> Iterator[None]:
    """Be the one writer of `output`, and make its folder if need be. The lock dies with us."""
    import filelock  # which takes longer to import than a small search takes to run

    file = file or hidden(output, "lock")
    file.parent.mkdir(parents=True, exist_ok=True)
    # Its own fallback would cover only one of the ways in which a mount says no.
    lock: filelock.BaseFileLock = filelock.FileLock(file, blocking=False, fallback_to_soft=False)
    try:
        try:
            lock.acquire()
        except OSError as error:
            if error.errno not in system.NO_LOCKS:
                raise
            with suppress(FileNotFoundError):
                file.unlink()
            # A file that names its process, so that the next run on that host can tell it is dead.
            file = file.with_suffix(".pid")
            lock = filelock.SoftFileLock(file, blocking=False)
            lock.acquire()
    except filelock.Timeout:
        raise TensorError(
            f"another job is writing to {output}, and holds {file.name}; wait for it, or choose "
            "another path"
        ) from None
    try:
        yield
    finally:
        if not isinstance(lock, filelock.SoftFileLock):
            with suppress(OSError):  # while we hold it, so that it cannot be the next writer's
                file.unlink()
        lock.release()


@contextmanager
def replacing(path: Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` if the block ends well, and else is removed.

    The caller holds the lock. The draft's name is fixed, so that what a killed run left is found.
    """
    draft = hidden(path, "partial")
    draft.unlink(missing_ok=True)
    unnamed = system.open_unnamed(path.parent)
    try:
        with open(draft, "xb") if unnamed is None else open(unnamed, "wb") as file:
            system.inherit_mode(path, draft)
            yield file
            file.flush()
            if sync:
                os.fsync(file.fileno())
            if unnamed is not None:
                system.give_name(unnamed, draft)
                system.inherit_mode(path, draft)
        # Once closed, since some mounts cannot rename an open file.
        system.patiently(draft.replace, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if sync:
        system.sync_folder(path.parent)
