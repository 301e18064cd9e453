"""The memory left under Linux's control groups, as containers, Slurm and systemd set them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

#: For each version: its folder, the files with its limit and its use, and its cache's statistics.
_VERSION_1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_VERSION_2 = ("", "memory.max", "memory.current", "")


def room_in_cgroups(root: Path = Path("/")) -> Iterator[int]:
    """For this process's group and each above it, its limit less what all its processes use."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit, use, prefix = _VERSION_1 if controllers else _VERSION_2
        own = PurePosixPath(group.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / mount / each for each in (own, *own.parents)):
            # A container may not see the groups above its own, and "max" is no number.
            with suppress(OSError, ValueError):
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                words = (folder / "memory.stat").read_text().split()
                statistics = dict(zip(words[::2], map(int, words[1::2]), strict=True))
                # The system drops cached files before it kills a process.
                cached = (
                    statistics.get(f"{prefix}{kind}_file", 0) for kind in ("active", "inactive")
                )
                yield room + sum(cached)
