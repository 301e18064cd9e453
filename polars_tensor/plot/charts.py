"""Pictures of patterns, summaries and rules, as Altair charts.

Users' labels and column names reach a chart only as data values and titles, never as field names
or scale domains, which Vega would parse. They all pass through `_inert`, for the page around it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.names import keys_of, plain
from polars_tensor.core.parameters import whole
from polars_tensor.patterns.lists import Patterns, label_dtypes
from polars_tensor.plot.surroundings import Panel, panels_of
from polars_tensor.rules.text import with_text

if TYPE_CHECKING:
    import altair

_CELL_PIXELS = 16
_OUTLINE = "#d1495b"
_LABELS_IN_A_TOOLTIP = 8


def plot_pattern(
    frame: pl.DataFrame | pl.LazyFrame,
    pattern: Patterns,
    *,
    x: str | None = None,
    value: str | None = "value",
    absent: Literal["zero", "skip"] = "zero",
    margin: int = 10,
    max_labels: int = 40,
) -> altair.VConcatChart:
    """Draw a heat map of one pattern, outlined among the labels that come closest to joining it.

    There is a panel for `x` against each other dimension. A square is the mean over the pattern's
    labels in the remaining dimensions, and is grey if it has no data.

    Parameters
    ----------
    frame
        The tensor, or with `absent="skip"` the raw events behind it. A LazyFrame is collected.
    pattern
        One row of patterns, such as `found[0]`, or a dict of lists.
    x
        The dimension along the top; by default, the one with most labels in the pattern.
    value
        The column to average, or None if every row is a 1. Nulls and NaN are left out.
    absent
        "zero" counts a cell with no row as 0, as the miners do. "skip" averages the rows present.
    margin
        The most labels from outside the pattern to show in each dimension.
    max_labels
        The most labels of the pattern to show in each dimension, evenly spaced from its densest
        to its sparsest.

    Examples
    --------
    >>> visits = pl.DataFrame({"user": [1, 1, 2, 2, 3], "page": list("ababa")})
    >>> chart = visits.tensor.plot_pattern({"user": [1, 2], "page": ["a", "b"]}, value=None)
    """
    alt = _altair()
    if absent not in ("zero", "skip"):
        raise TensorError(f"absent must be 'zero' or 'skip', got {absent!r}")
    limits = whole("max_labels", max_labels, 1), whole("margin", margin, 0)
    panels = panels_of(frame, pattern, x, value, absent == "zero", *limits)
    means = pl.concat(panel.squares["mean"] for panel in panels)
    extent = pl.concat([means.filter(means.is_finite()), pl.Series([0.0])]).sort()
    colour = alt.Color(
        "mean:Q",
        scale=alt.Scale(scheme="yellowgreenblue", domain=[extent[0], extent[-1] or 1]),
        legend=alt.Legend(title="mean", gradientLength=120, tickCount=4),
    )
    charts = [_heat_map(panel, colour) for panel in panels]
    axes = [panels[0].x, *(panel.y for panel in panels)]
    shape = " \N{MULTIPLICATION SIGN} ".join(f"{axis.n_in_pattern:,} {axis.name}" for axis in axes)
    coloured = "the share of cells with a row" if value is None else f"the mean of {value}"
    title = alt.Title(
        _inert(_short(f"A pattern of {shape}", 100)),
        subtitle=[
            "It is outlined, beside the labels that come closest to joining it.",
            _inert(f"Colour is {_short(coloured, 60)}; grey has no data."),
        ],
        anchor="start",
        offset=12,
        subtitleColor="#555555",
    )
    chart: altair.VConcatChart = alt.vconcat(*charts, title=title).configure_view(stroke=None)
    return chart


def _heat_map(panel: Panel, colour: altair.Color) -> altair.LayerChart:
    alt = _altair()
    width, height = len(panel.x.labels), len(panel.y.labels)
    x = alt.X("x:Q", axis=None, scale=alt.Scale(domain=[0, width], nice=False))
    y = alt.Y("y:Q", axis=None, scale=alt.Scale(domain=[height, 0], nice=False))

    def rectangles(data: pl.DataFrame, **style: Any) -> Any:
        return _chart(data).mark_rect(**style).encode(x, y, x2="x2:Q", y2="y2:Q")

    def corner(x2: int, y2: int) -> pl.DataFrame:
        return pl.DataFrame({"x": 0, "y": 0, "x2": x2, "y2": y2})

    across = pl.Series([f"{panel.x.name}: {label}" for label in panel.x.labels])
    down = pl.Series([f"{panel.y.name}: {label}" for label in panel.y.labels])
    squares = panel.squares.with_columns(
        x2=pl.col("x") + 1,
        y2=pl.col("y") + 1,
        column=across.gather(panel.squares["x"]),
        row=down.gather(panel.squares["y"]),
    )
    tooltip = ["column:N", "row:N", alt.Tooltip("mean:Q", format=".3~g"), "rows:Q"]
    top = pl.DataFrame({"text": [_short(str(label), 24) for label in panel.x.labels], "y": 0})
    left = pl.DataFrame({"text": [_short(str(label), 24) for label in panel.y.labels], "x": 0})
    middle = pl.int_range(pl.len()) + 0.5
    chart: altair.LayerChart = alt.layer(
        rectangles(corner(width, height), color="#dddddd"),
        rectangles(squares).encode(colour, tooltip=tooltip),
        rectangles(
            corner(panel.x.n_inside, panel.y.n_inside), filled=False, stroke=_OUTLINE, strokeWidth=3
        ),
        _chart(top.with_columns(x=middle))
        .mark_text(angle=270, align="left", dx=5, fontSize=10)
        .encode(x, y, text="text:N"),
        _chart(left.with_columns(y=middle))
        .mark_text(align="right", dx=-5, fontSize=10)
        .encode(x, y, text="text:N"),
        width=_CELL_PIXELS * width,
        height=_CELL_PIXELS * height,
        title=alt.Title(
            _inert(_short(panel.caption, 140)),
            anchor="start",
            frame="group",
            fontSize=11,
            fontWeight=400,
        ),
    )
    return chart


def plot_summary(summary: pl.DataFrame | pl.LazyFrame) -> altair.Chart:
    """Draw the share explained against the number of sub-tensors. A flat tail can be dropped.

    Parameters
    ----------
    summary
        The result of `summarize`. A LazyFrame is collected.

    Examples
    --------
    >>> visits = pl.DataFrame({"user": [1, 1, 2, 2, 3, 4], "page": list("ababcd")})
    >>> chart = pt.plot_summary(visits.tensor.summarize(value=None))
    """
    alt = _altair()
    measures = ["explained", "n_cells", "density"]
    _require_columns(summary, measures, "summarize")
    keys = keys_of(label_dtypes(summary))
    rows = plain(summary, {**keys, **{name: name for name in measures}}).collect()
    points = rows.select(measures).with_row_index("rank", offset=1)
    texts = [
        "; ".join(f"{dim}: {_some(labels)}" for dim, labels in zip(keys, lists, strict=True))
        for lists in zip(*(rows[key] for key in keys.values()), strict=True)
    ]
    start = pl.DataFrame({"rank": 0, "explained": 0.0, "labels": "the mean alone"})
    points = points.with_columns(labels=pl.Series(texts, dtype=pl.String))
    chart: altair.Chart = (
        _chart(pl.concat([start, points], how="diagonal_relaxed"))
        .mark_line(point=True)
        .encode(
            alt.X("rank:Q", title="sub-tensors", axis=alt.Axis(tickMinStep=1, format="d")),
            alt.Y("explained:Q", axis=alt.Axis(format="~%")),
            tooltip=["labels:N", "n_cells:Q"]
            + [alt.Tooltip(f"{name}:Q", format=".3f") for name in ("density", "explained")],
        )
        .properties(width=360, height=220)
    )
    return chart


def plot_rules(rules: pl.DataFrame | pl.LazyFrame, *, max_points: int = 2500) -> altair.Chart:
    """Draw rules by support and confidence, coloured by lift.

    Parameters
    ----------
    rules
        The result of `association_rules`. A LazyFrame is collected. Rules whose measures are
        null or not finite are left out. A point's tooltip is the column `text` if there is one,
        and else what `with_text` gives.
    max_points
        Past this many rules, the plane is cut into as many squares, each of which shows its rule
        of highest lift. The chart's title then says so.

    Examples
    --------
    >>> sides = {"antecedent": [["bread"]], "consequent": [["jam"]]}
    >>> rules = pl.DataFrame({**sides, "support": 0.2, "confidence": 0.8, "lift": 2.0})
    >>> chart = pt.plot_rules(rules)
    """
    alt = _altair()
    measures, sides = ["support", "confidence", "lift"], ["antecedent", "consequent"]
    _require_columns(rules, [*sides, *measures], "association_rules")
    limit = whole("max_points", max_points, 1)
    texts = ["text"] if rules.collect_schema().get("text") == pl.String else []
    every = plain(rules, {name: name for name in [*sides, *measures, *texts]}).collect()
    shown = every.filter(pl.all_horizontal(pl.col(measures).is_finite()))
    title = f"{every.height:,} rule{'s' * (every.height != 1)}"
    if shown.height > limit:
        shown = shown[_one_per_square(shown.select(measures), math.isqrt(limit))]
        title += f"; showing {shown.height:,}, the highest lift in each spot"
    shown = shown.sort("lift", maintain_order=True)  # the strongest are drawn last, on top
    shares = {"scale": alt.Scale(zero=False, nice=False, padding=10), "axis": alt.Axis(format="~%")}
    chart: altair.Chart = (
        _chart((shown if texts else with_text(shown)).select(*measures, rule="text"))
        .mark_circle(size=45, opacity=0.85)
        .encode(
            alt.X("support:Q", **shares),
            alt.Y("confidence:Q", **shares),
            alt.Color("lift:Q", scale=alt.Scale(scheme="viridis", reverse=True)),
            tooltip=["rule:N", *(alt.Tooltip(f"{name}:Q", format=".3~g") for name in measures)],
        )
        .properties(width=400, height=280, title=title)
    )
    return chart


def _one_per_square(points: pl.DataFrame, side: int) -> pl.Series:
    """The row of highest lift in each square of a grid over support and confidence."""
    axes = pl.col("support", "confidence")
    share = ((axes - axes.min()) / (axes.max() - axes.min())).fill_nan(0)
    squares = points.with_row_index().with_columns((share * side).floor().clip(0, side - 1))
    best = pl.col("index").get(pl.col("lift").arg_max())
    return squares.group_by("support", "confidence").agg(best)["index"].sort()


def _altair() -> Any:
    try:
        import altair
    except ImportError as error:
        raise ImportError(
            "pictures need Altair, the extra named plot: pip install altair vl-convert-python"
        ) from error
    return altair


def _chart(data: pl.DataFrame) -> Any:
    rows = [
        {name: _inert(cell) if isinstance(cell, str) else cell for name, cell in row.items()}
        for row in data.to_dicts()
    ]
    # Altair refuses a frame of over 5,000 rows, but not the same rows as values.
    return _altair().Chart({"values": rows})


def _inert(text: str) -> str:
    """The same text to the eye, but unable to end the script in which Altair puts a chart.

    Altair does not escape `</script>` or `<!--` in HTML files and notebooks.
    """
    return re.sub("<(?=[/!])", "<\N{WORD JOINER}", text)


def _require_columns(frame: object, names: Sequence[str], maker: str) -> None:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise TensorError(f"expected the result of {maker}, got {type(frame).__name__}")
    if missing := [name for name in names if name not in frame.collect_schema()]:
        raise TensorError(f"expected the result of {maker}, but the columns {missing} are missing")


def _short(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _some(labels: pl.Series) -> str:
    text = ", ".join(map(str, labels.head(_LABELS_IN_A_TOOLTIP)))
    more = len(labels) - _LABELS_IN_A_TOOLTIP
    return f"{text} and {more:,} more" if more > 0 else text
