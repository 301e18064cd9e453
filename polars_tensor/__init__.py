"""Exact pattern and rule mining on Polars frames. Importing it registers `.tensor`."""

from importlib.metadata import version

from polars_tensor import datasets, namespace
from polars_tensor.errors import SearchStopped, TensorError, TensorNotice
from polars_tensor.membership import logistic, ramp, step
from polars_tensor.patterns.coverage import covered_rows, data_share, label_noise
from polars_tensor.patterns.rates import baseline, relative_to, shrink
from polars_tensor.patterns.summary import summarize
from polars_tensor.plot import plot_pattern, plot_rules, plot_summary

__version__ = version("polars-tensor")

__all__ = [
    "SearchStopped",
    "TensorError",
    "TensorNotice",
    "baseline",
    "covered_rows",
    "data_share",
    "datasets",
    "label_noise",
    "logistic",
    "plot_pattern",
    "plot_rules",
    "plot_summary",
    "ramp",
    "relative_to",
    "shrink",
    "step",
    "summarize",
]

namespace.register(globals()[name] for name in __all__)
