import pytest

from polars_tensor.kernel.native import instruction_sets, use_instruction_set


@pytest.fixture(params=instruction_sets())
def instruction_set(request):
    """Runs a test once on each instruction set that this processor has."""
    use_instruction_set(request.param)
    yield request.param
    use_instruction_set(instruction_sets()[-1])
