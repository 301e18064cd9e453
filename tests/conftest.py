import signal
import sys

import pytest

from polars_tensor.kernel.native import instruction_sets, use_instruction_set

# A shell's background job ignores Ctrl-C, so the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=instruction_sets())
def instruction_set(request):
    """Runs a test once on each instruction set that this processor has."""
    use_instruction_set(request.param)
    yield request.param
    use_instruction_set(instruction_sets()[-1])


def pytest_runtest_setup(item):
    if item.get_closest_marker("posix") and sys.platform == "win32":
        pytest.skip("Windows has no fork, file modes, size limits, FIFOs or signals to send")
