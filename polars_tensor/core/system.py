"""All that differs between Linux, macOS and Windows, and between their file systems."""

import ctypes
import errno
import functools
import os
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil

from polars_tensor.core.errors import TensorError

#: How a mount says that it has no locks.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)
#: What file managers leave in any folder that they show.
LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")

_RETRY_SECONDS = 10 if sys.platform == "win32" else 0
_AT_FDCWD = -100  # Linux's name for the working folder
_RENAME_EXCHANGE = 2  # and macOS's RENAME_SWAP
#: By version of cgroups: its folder, the files of its limit and its use, and its cache's prefix.
_VERSION_1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_VERSION_2 = ("", "memory.max", "memory.current", "")
_NO_LIMIT = 2**62  # version 1 says so with a number just below 2^63


@contextmanager
def lock(file: Path, refusal: str) -> Iterator[None]:
    """Hold a lock that dies with this process, or raise at once if another process holds it."""
    import filelock  # which takes longer to import than a small search takes to run

    # Its own fallback would cover only one of the ways in which a mount says no.
    held: filelock.BaseFileLock = filelock.FileLock(file, blocking=False, fallback_to_soft=False)
    try:
        try:
            held.acquire()
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            file.unlink(missing_ok=True)
            # A file that names its process, so that the next run on that host can tell it is dead.
            file = file.with_suffix(".pid")
            held = filelock.SoftFileLock(file, blocking=False)
            held.acquire()
    except filelock.Timeout:
        raise TensorError(
            f"{refusal}, and holds {file.name}; wait for it, or choose another path"
        ) from None
    try:
        yield
    finally:
        if not isinstance(held, filelock.SoftFileLock):
            with suppress(OSError):  # while we hold it, so that it cannot be the next writer's
                file.unlink()
        held.release()


def sync_file(path: Path) -> None:
    """Make its content survive a power cut."""
    # Windows syncs only what is open for writing.
    with path.open("r+b" if sys.platform == "win32" else "rb") as file:
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, on the file systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def retrying(rename: Callable[[Path], object], target: Path) -> None:
    """Windows refuses to rename what a reader or a virus scanner has open, so wait for them."""
    deadline = time.monotonic() + _RETRY_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            rename(target)
            return
        time.sleep(0.01)
    rename(target)


def is_mount(folder: Path) -> bool:
    """Whether it is the top of a mount, so that no rename leads into it from its parent."""
    # `ismount` compares devices, and so misses a bind mount from the same disk. Linux refuses to
    # rename across mounts before it looks for the file, so a name that does not exist will do.
    name = uuid.uuid4().hex
    try:
        os.rename(folder.parent / name, folder / name)
    except OSError as error:
        return error.errno == errno.EXDEV or os.path.ismount(folder)
    return False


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


def link_or_copy(file: Path, second_name: Path) -> None:
    """Give a file a second name, or make a copy on a mount that has no hard links."""
    try:
        os.link(file, second_name)
    except OSError:
        shutil.copyfile(file, second_name)
        sync_file(second_name)


@dataclass(frozen=True)
class Permissions:
    """Who may use a file or a folder."""

    mode: int
    #: The group and, on Linux, the access control lists. None if those of several files differ.
    group: tuple[int, tuple[tuple[str, bytes], ...]] | None

    @classmethod
    def common_to(cls, paths: Iterable[Path]) -> "Permissions | None":
        """Those that allow only what all the paths allow. None if none of them exists."""
        modes, groups = 0o7777, set()
        for path in paths:
            with suppress(FileNotFoundError):
                status = path.stat()
                modes &= status.st_mode
                groups.add((status.st_gid, tuple(_access_lists(path).items())))
        return cls(modes, groups.pop() if len(groups) == 1 else None) if groups else None

    def give_to(self, target: Path | int, also: int = 0) -> None:
        """Apply them to a path or a descriptor, as far as the mount can, with `also` added."""
        if sys.platform != "win32":  # whose one mode, read-only, would block the next replacement
            mode = self.mode
            if not self._give_group(target):
                # Other people now count as the group, so it and everyone else get what both had.
                both = mode & mode >> 3 & 0o7
                mode = mode & ~0o77 | both << 3 | both
            with suppress(OSError):
                os.chmod(target, mode | also)

    def _give_group(self, target: Path | int) -> bool:
        if sys.platform == "win32" or self.group is None:
            return False
        group, access_lists = self.group
        try:
            if os.stat(target).st_gid != group:
                os.chown(target, -1, group)
            if sys.platform == "linux":
                for name in _access_lists(target):  # inherited from its folder
                    os.removexattr(target, name)
                for name, entries in access_lists:
                    os.setxattr(target, name, entries)
        except OSError:  # only a member may give a file to a group
            return False
        return True


def _access_lists(target: Path | int) -> dict[str, bytes]:
    if sys.platform == "linux":
        with suppress(OSError):
            names = (name for name in os.listxattr(target) if name.startswith("system.posix_acl"))
            return {name: os.getxattr(target, name) for name in sorted(names)}
    return {}


def is_own(path: Path) -> bool:
    """Whether this user made it, which matters in a folder that all may write to."""
    return sys.platform == "win32" or path.lstat().st_uid == os.geteuid()


@functools.lru_cache(maxsize=1)
def own_process(pid: int) -> psutil.Process:
    """Made once, since that reads files. The id tells a forked child from its parent."""
    return psutil.Process(pid)


def free_memory() -> int:
    """The bytes that this process can still take."""
    # psutil reports the host's memory, even inside a container or a batch job that has less.
    limits = [psutil.virtual_memory().available, *room_in_cgroups()]
    if sys.platform == "linux":
        process = own_process(os.getpid())
        address_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_limit != psutil.RLIM_INFINITY:
            limits.append(address_limit - process.memory_info().vms)
    return max(int(min(limits)), 0)


def room_in_cgroups(root: Path = Path("/")) -> Iterator[int]:
    """For this process's group and each above it, its limit less what all its processes use.

    Containers, Slurm and systemd set such control groups, on Linux.
    """
    with suppress(OSError):
        for folder, limit, use, prefix in _cgroups(root, (root / "proc/self/cgroup").read_text()):
            # A container may not see the groups above its own, and "max" is no number.
            with suppress(OSError, ValueError):
                if (most := int(limit.read_bytes())) >= _NO_LIMIT:
                    continue
                room = most - int(use.read_bytes())
                words = (folder / "memory.stat").read_text().split()
                statistics = dict(zip(words[::2], map(int, words[1::2]), strict=True))
                # The system drops cached files before it kills a process.
                cached = (
                    statistics.get(f"{prefix}{kind}_file", 0) for kind in ("active", "inactive")
                )
                yield room + sum(cached)


@functools.lru_cache(maxsize=1)
def _cgroups(root: Path, memberships: str) -> list[tuple[Path, Path, Path, str]]:
    """Each group's folder, its files of limit and use, and its prefix. Every search asks."""
    found = []
    for line in memberships.splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            mount, limit, use, prefix = _VERSION_1 if controllers else _VERSION_2
            own = PurePosixPath(group.lstrip("/"))
            for folder in (root / "sys/fs/cgroup" / mount / each for each in (own, *own.parents)):
                found.append((folder, folder / limit, folder / use, prefix))
    return found
