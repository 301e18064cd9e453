from contextlib import contextmanager

import pytest

from polars_tensor.kernel.native import lib

PATHS = {
    "default": 0,
    "sparse": lib.PT_STAY_SPARSE,
    "sparse root": lib.PT_START_SPARSE,
    "spread": lib.PT_GO_DENSE | lib.PT_SPREAD_OUT,
    "dense": lib.PT_GO_DENSE,
    "large": lib.PT_GO_DENSE | lib.PT_STAY_LARGE,
    "32 bits": lib.PT_GO_DENSE | lib.PT_NOT_SHORT,
    "32 bits and large": lib.PT_GO_DENSE | lib.PT_NOT_SHORT | lib.PT_STAY_LARGE,
    "wide": lib.PT_GO_WIDE,
    "wide and large": lib.PT_GO_WIDE | lib.PT_STAY_LARGE,
    "shared": lib.PT_SHARE_ALL,
    "shared and sparse": lib.PT_SHARE_ALL | lib.PT_STAY_SPARSE,
    "shared from a sparse root": lib.PT_SHARE_ALL | lib.PT_START_SPARSE,
    "shared and large": lib.PT_SHARE_ALL | lib.PT_STAY_LARGE,
}


@pytest.fixture
def each_path():
    """Loops over the kernel's paths, which a small input would not all reach by itself."""

    @contextmanager
    def forced(paths):
        lib.pt_force_paths(paths)
        yield
        lib.pt_force_paths(0)

    def loop(*names):
        for name in names or PATHS:
            with forced(PATHS[name]):
                yield name

    yield loop
    lib.pt_force_paths(0)
