"""Exact pattern and rule mining on Polars frames. Importing it registers `.tensor`."""

from importlib.metadata import version
from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)  # see kernel/__init__.py

from polars_tensor import datasets, namespace
from polars_tensor.core.degrees import logistic, ramp, step
from polars_tensor.core.errors import SearchStopped, TensorError, TensorNotice
from polars_tensor.core.rates import baseline, relative_to, shrink
from polars_tensor.files.reading import scan
from polars_tensor.findings.evidence import score_patterns
from polars_tensor.findings.hotspots import hotspots
from polars_tensor.findings.summary import summarize
from polars_tensor.jobs.sinks import sink_itemsets, sink_patterns, sink_rules
from polars_tensor.ops.binning import itemize
from polars_tensor.ops.counting import count, tally, vectorize
from polars_tensor.ops.dense import axis_labels, complete, from_numpy, to_numpy
from polars_tensor.ops.description import describe
from polars_tensor.ops.elementwise import add, divide, maximum, minimum, multiply, subtract
from polars_tensor.ops.interchange import (
    from_arrow,
    from_sparse,
    from_xarray,
    to_arrow,
    to_sparse,
    to_xarray,
)
from polars_tensor.ops.products import compose, contract, inner, mode_product, norm, outer
from polars_tensor.ops.reshaping import fibers, fold, unfold
from polars_tensor.ops.scaling import normalize
from polars_tensor.ops.selection import project, sel
from polars_tensor.ops.shifting import shift
from polars_tensor.ops.sketching import recover, reduce
from polars_tensor.pattern_tools.coverage import covered_rows, data_share, label_noise
from polars_tensor.pattern_tools.diagnosis import Diagnosis, why_empty
from polars_tensor.pattern_tools.planted import extraction_quality, planted_tensor
from polars_tensor.pattern_tools.preview import preview
from polars_tensor.patterns.closed import closed_patterns
from polars_tensor.patterns.measures import Condition, Measure, cover, highest, lowest, size, total
from polars_tensor.plot.charts import plot_rules, plot_summary
from polars_tensor.plot.heat_map import plot_pattern
from polars_tensor.plot.subgroups import plot_subgroups
from polars_tensor.publishing.sink import sink
from polars_tensor.rule_tools.interest import rule_measures
from polars_tensor.rule_tools.prediction import predict
from polars_tensor.rule_tools.ranking import top_rules
from polars_tensor.rule_tools.redundancy import drop_redundant
from polars_tensor.rule_tools.scoring import rule_occurrences, score_rules
from polars_tensor.rules.mining import association_rules, frequent_itemsets
from polars_tensor.rules.text import with_text
from polars_tensor.subgroups.query import subgroups

__version__ = version("polars-tensor")

__all__ = [
    "Condition",
    "Diagnosis",
    "Measure",
    "SearchStopped",
    "TensorError",
    "TensorNotice",
    "add",
    "association_rules",
    "axis_labels",
    "baseline",
    "closed_patterns",
    "complete",
    "compose",
    "contract",
    "count",
    "cover",
    "covered_rows",
    "data_share",
    "datasets",
    "describe",
    "divide",
    "drop_redundant",
    "extraction_quality",
    "fibers",
    "fold",
    "frequent_itemsets",
    "from_arrow",
    "from_numpy",
    "from_sparse",
    "from_xarray",
    "highest",
    "hotspots",
    "inner",
    "itemize",
    "label_noise",
    "logistic",
    "lowest",
    "maximum",
    "minimum",
    "mode_product",
    "multiply",
    "norm",
    "normalize",
    "outer",
    "planted_tensor",
    "plot_pattern",
    "plot_rules",
    "plot_subgroups",
    "plot_summary",
    "predict",
    "preview",
    "project",
    "ramp",
    "recover",
    "reduce",
    "relative_to",
    "rule_measures",
    "rule_occurrences",
    "scan",
    "score_patterns",
    "score_rules",
    "sel",
    "shift",
    "shrink",
    "sink",
    "sink_itemsets",
    "sink_patterns",
    "sink_rules",
    "size",
    "step",
    "subgroups",
    "subtract",
    "summarize",
    "tally",
    "to_arrow",
    "to_numpy",
    "to_sparse",
    "to_xarray",
    "top_rules",
    "total",
    "unfold",
    "vectorize",
    "why_empty",
    "with_text",
]

namespace.register(globals()[name] for name in __all__)
