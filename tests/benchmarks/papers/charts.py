"""Figures 5 to 7: a panel for each number of dimensions and each tolerance to noise."""

import altair as alt
import polars as pl
from PIL import Image
from planted import (
    CLOSED,
    DCE,
    FILTERED,
    LENGTHS,
    METHODS,
    NOISE_SHARES,
    OBSERVATIONS,
    SUMMARY,
    epsilon_of,
)

WIDTH, HEIGHT = 210, 135
#: In pixels from the top, which leaves a strip for the crosses.
Y_RANGE = [HEIGHT, 18]
COLOURS = ("#0072b2", "#009e73", "#e69f00", "#cc3311")
WIDTHS = (4, 2, 1.5, 2)
DASHES = ([1, 0], [2, 2], [1, 0], [6, 3])


def save_figures(results, folder, repetitions, cap):
    powers = [10**power for power in range(0, 8, 2)]
    highest = max(results["patterns"].max() or 0, powers[-1])
    shortest = min(results["seconds"].min() or 1, 0.001)
    figures = {
        "quality": (
            "Quality",
            alt.Scale(domain=[0, 1], range=Y_RANGE),
            alt.Axis(values=[0, 0.5, 1]),
        ),
        "patterns": (
            "Patterns",
            alt.Scale(type="symlog", domain=[0, highest], range=Y_RANGE),
            alt.Axis(values=[0, *powers[1:]], format=",d"),
        ),
        "seconds": (
            "CPU seconds",
            alt.Scale(type="log", domain=[shortest, cap], range=Y_RANGE, nice=False),
            alt.Axis(values=[0.001, 0.01, 0.1, 1, 10, 100], format="~g"),
        ),
    }
    note = f"Means over {repetitions} tensors. A cross: a run hit the cap of {cap:g} CPU seconds."
    for measure, (title, scale, axis) in figures.items():
        # The filter runs within the same search, so it has no time of its own.
        shown = results.filter(pl.col("method") != FILTERED) if measure == "seconds" else results
        y = alt.Y(f"{measure}:Q", scale=scale, axis=axis, title=title)
        rows = (
            alt.hconcat(*(panel(shown, n_dims, share, y) for n_dims in LENGTHS))
            for share in NOISE_SHARES
        )
        chart = alt.vconcat(*rows, title=alt.Title(title, subtitle=note, anchor="start"))
        chart = chart.configure_legend(
            orient="top", title=None, symbolType="stroke", symbolSize=400
        )
        path = folder / f"planted-{measure}.png"
        chart.save(path)
        Image.open(path).quantize(256, dither=Image.Dither.NONE).save(path, optimize=True)


def panel(results, n_dims, share, y):
    rows = results.filter(n_dims=n_dims, share=share)
    used = [place for place, method in enumerate(METHODS) if method in rows["method"]]

    def by_method(values):
        return alt.Scale(domain=[METHODS[i] for i in used], range=[values[i] for i in used])

    x = alt.X(
        "observations:O",
        scale=alt.Scale(domain=OBSERVATIONS),
        axis=alt.Axis(labelAngle=0),
        title="Correct observations" if share == NOISE_SHARES[-1] else None,
    )
    colour = alt.Color("method:N", scale=by_method(COLOURS))
    base = alt.Chart(rows).encode(x, y if n_dims == min(LENGTHS) else y.title(None), colour)
    lines = base.mark_line().encode(
        alt.StrokeDash("method:N", scale=by_method(DASHES)),
        alt.StrokeWidth("method:N", scale=by_method(WIDTHS)),
    )
    points = base.mark_circle(size=22, opacity=1)
    capped = rows.filter("capped", pl.col("method") != FILTERED).with_columns(
        nudge=pl.col("method").replace_strict({CLOSED: -8, DCE: 0, SUMMARY: 8})
    )
    crosses = (
        alt.Chart(capped)
        .mark_point(shape="M-1,-1L1,1M-1,1L1,-1", size=40, xOffset=alt.expr("datum.nudge"))
        .encode(x, colour, y=alt.value(5))
    )
    name = f"{n_dims} dimensions, epsilon {epsilon_of(share, n_dims):g} (DCE: {share:.1%})"
    title = alt.Title(name, fontSize=11, frame="group")
    return alt.layer(lines, points, crosses, title=title, width=WIDTH, height=HEIGHT)
