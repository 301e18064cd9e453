"""How much memory a result may take."""

from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def result_budget() -> int:
    """Half of the bytes that this process can still take, which leaves room to use the result."""
    available = psutil.virtual_memory().available
    used = psutil.Process().memory_info()
    # psutil reports the host's memory, even inside a container that has less.
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            available = min(available, int(limit) - used.rss)
    if psutil.LINUX:
        address_limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        if address_limit != psutil.RLIM_INFINITY:
            available = min(available, address_limit - used.vms)
    return max(int(available), 0) // 2
