"""A chart of subgroups, with a line between each one's two figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import few, schema_of
from polars_tensor.core.settings import segment_columns
from polars_tensor.plot.vega import chart_of, inert, load_altair, short
from polars_tensor.subgroups.sql import in_words
from polars_tensor.subgroups.text import figure_columns, what_was_measured

if TYPE_CHECKING:
    import altair

_LABEL_LENGTH = 90
_COLOURS = ["#9aa0a6", "#d1495b"]  # what a subgroup is set against, and its own figure


def plot_subgroups(found: pl.DataFrame | pl.LazyFrame) -> altair.LayerChart:
    """Draw each subgroup's two figures: its mean and the rest's, or before and after.

    Parameters
    ----------
    found
        The result of `subgroups`. A LazyFrame is collected.

    Examples
    --------
    >>> orders = pl.DataFrame({"shop": list("abc") * 100, "late": [True, False, False] * 100})
    >>> chart = pt.plot_subgroups(orders.tensor.subgroups(value="late"))
    """
    alt, schema = load_altair(), schema_of(found)
    if not (figures := figure_columns(schema)):
        raise TensorError(f"expected the result of subgroups, got {few(schema.names())}")
    per, rows = segment_columns(schema, None), found.lazy().collect().to_dicts()
    points = []
    for rank, row in enumerate(rows, 1):
        words = "".join(f"{name} {row[name]}: " for name in per) + in_words(row["where"])
        label = f"{rank}. {short(words, _LABEL_LENGTH)} ({row['n_rows']:,} rows)"
        points += [
            {"label": label, "subgroup": words, "figure": name, "value": row[name]}
            for name in figures
        ]
    value, figure = what_was_measured(rows[0] if rows else {})
    digits = ".3~p" if figure == "rate" else ",.6~r"
    base = chart_of(pl.DataFrame(points, infer_schema_length=None)).encode(
        alt.X("value:Q", title=inert(f"{figure} of {value}"), axis=alt.Axis(format=digits)),
        alt.Y("label:N", sort=None, title=None, axis=alt.Axis(labelLimit=0, ticks=False)),
    )
    lines = base.mark_line(color=_COLOURS[0]).encode(detail="label:N")
    dots = base.mark_circle(size=90, opacity=1).encode(
        alt.Color("figure:N", title=None, scale=alt.Scale(domain=figures, range=_COLOURS)),
        tooltip=["subgroup:N", "figure:N", alt.Tooltip("value:Q", format=digits)],
    )
    chart: altair.LayerChart = (lines + dots).properties(width=320)
    return chart
