"""Files that appear whole or not at all, with one writer at a time."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from polars_tensor.core.errors import TensorError


@contextmanager
def locked(path: Path, output: Path) -> Iterator[int]:
    """Create and lock the file that guards `output`. The system unlocks it if the process dies."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Another writer may have moved the file away between our open and our lock.
            ours = os.path.samestat(os.fstat(descriptor), path.stat())
        except (BlockingIOError, FileNotFoundError):
            ours = False
        if not ours:
            raise TensorError(
                f"another job is writing to {output}; wait for it, or choose another path"
            )
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` if the block ends well, and else is removed.

    The draft's name is fixed, so that the next run takes over what a killed one left.
    """
    draft = path.with_name(f".{path.name}.partial")
    with locked(draft, path) as descriptor:
        try:
            os.ftruncate(descriptor, 0)
            with suppress(FileNotFoundError):  # a private file stays private; the owner must write
                os.fchmod(descriptor, path.stat().st_mode & 0o777 | 0o600)
            with open(descriptor, "wb", closefd=False) as file:
                yield file
            os.fsync(descriptor)
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, on the file systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
