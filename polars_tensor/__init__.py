"""Exact pattern and rule mining on Polars frames. Importing it registers `.tensor`."""

from importlib.metadata import version

from polars_tensor import datasets, namespace
from polars_tensor.errors import SearchStopped, TensorError, TensorNotice
from polars_tensor.membership import logistic, ramp, step
from polars_tensor.patterns.summary import summarize

__version__ = version("polars-tensor")

__all__ = [
    "SearchStopped",
    "TensorError",
    "TensorNotice",
    "datasets",
    "logistic",
    "ramp",
    "step",
    "summarize",
]

namespace.register(globals()[name] for name in __all__)
