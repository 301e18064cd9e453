"""All that differs between Linux, macOS and Windows, and between their file systems."""

import ctypes
import errno
import os
import sys
from contextlib import suppress
from pathlib import Path

#: How a mount says that it has no locks.
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)
#: What file managers leave in any folder that they show.
LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")

_AT_FDCWD = -100  # Linux's name for the working folder
_RENAME_EXCHANGE = 2  # and macOS's RENAME_SWAP


def sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, on the file systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def exchange(first: Path, second: Path) -> bool:
    """Swap two names in one step. False, and nothing done, where the system cannot."""
    one, other = os.fsencode(first), os.fsencode(second)
    status = -1
    with suppress(AttributeError):  # an old C library
        if sys.platform == "linux":
            status = ctypes.CDLL(None).renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _RENAME_EXCHANGE)
        elif sys.platform == "darwin":
            status = ctypes.CDLL(None).renamex_np(one, other, _RENAME_EXCHANGE)
    return status == 0


def open_unnamed(folder: Path) -> int | None:
    """A file that no reader can see, and that dies with the process. None where there is none."""
    if sys.platform == "linux" and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


def give_name(unnamed: int, path: Path) -> None:
    # Only with a folder's descriptor, which an absolute path overrides, does Python follow links.
    os.link(f"/proc/self/fd/{unnamed}", path, src_dir_fd=unnamed, follow_symlinks=True)


def inherit_mode(old: Path, new: Path, also: int = 0) -> None:
    """Keep a private result private, where there is an old one and the mount has modes."""
    if sys.platform != "win32":  # whose one mode, read-only, would block the next replacement
        with suppress(OSError):
            new.chmod(old.stat().st_mode & 0o7777 | also)


def is_own(path: Path) -> bool:
    """Whether this user made it, which matters in a folder that all may write to."""
    return sys.platform == "win32" or path.lstat().st_uid == os.geteuid()
