import polars as pl
import pytest


@pytest.fixture(params=[pl.DataFrame.clone, pl.DataFrame.lazy], ids=["eager", "lazy"])
def mode(request):
    """Runs a test on DataFrames, then on LazyFrames."""
    return request.param
