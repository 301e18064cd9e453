"""Making the kernel's allocations fail, and seeing that it frees what it took."""

import gc
from contextlib import contextmanager

from polars.testing import assert_frame_equal

from polars_tensor.kernel.native import lib


@contextmanager
def no_leak():
    gc.collect()
    live = lib.pt_live_allocations()
    yield
    gc.collect()
    assert lib.pt_live_allocations() == live


def fails(job, nth, expected):
    """Whether the job raises MemoryError when its nth allocation fails. If not, it is right."""
    lib.pt_fail_allocation(nth)
    try:
        assert_frame_equal(job(), expected)
    except MemoryError:
        return True
    finally:
        lib.pt_fail_allocation(0)
    return False
