"""The numbers behind a hotspot's heat map, on the dimensions that it names."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import require_names
from polars_tensor.findings.evidence import EvidenceQuery
from polars_tensor.findings.levels import Means
from polars_tensor.findings.table import Table
from polars_tensor.findings.text import sentence
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.hotspots import Box, Floats, box_at
from polars_tensor.patterns.given import GivenPatterns
from polars_tensor.patterns.lists import label_dtypes
from polars_tensor.plot.panels import Panel, describe_labels
from polars_tensor.plot.strips import Strip, is_scale, texts_of


def hotspot_panels(
    given: GivenPatterns, found: pl.DataFrame, x: str | None, max_labels: int, margin: int
) -> list[tuple[list[Panel], str]]:
    """For each hotspot its panels and its sentence."""
    require_names("x", [] if x is None else [x], given.dims)
    arguments = {"value": given.layout.value, "dims": given.dims, "per": given.per or None}
    query, pictures = EvidenceQuery.of(given.table, direction=None, **arguments), {}
    for part in query.parts(given, found, may_add_dims=True):
        means = part.scan.means()
        for b, row in enumerate(part.rows):
            cells = _Cells(part.scan.table, means, box_at(part.boxes, b), part.model != "normal")
            panels = cells.panels(part.labels, x, max_labels, margin)
            words = sentence(found.row(row, named=True), label_dtypes(found))
            pictures[row] = panels, words or "A hotspot"
    if len(pictures) < found.height:
        raise TensorError("the data have no row in a hotspot's segment")
    return [pictures[row] for row in range(found.height)]


@dataclass(frozen=True)
class _Cells:
    table: Table
    means: Means
    box: Box
    are_counts: bool

    def sums(self, shown: Mapping[int, Ids]) -> tuple[Floats, Floats, Floats]:
        """Observed, expected and the number of rows, by these labels and over the box's others."""
        table, shape = self.table, [len(ids) for ids in shown.values()]
        inside = table.rows_in([shown.get(d, own) for d, own in enumerate(self.box)])
        square = np.zeros(np.count_nonzero(inside), np.intp)
        for d, ids in shown.items():
            places = np.zeros(table.shape[d], np.intp)
            places[ids] = np.arange(len(ids))
            square = square * len(ids) + places[table.ids[d][inside]]

        def total(numbers: Floats) -> Floats:
            return np.bincount(square, numbers[inside], math.prod(shape)).reshape(shape) * 1.0

        expected = total(self.means.of_rows * table.used)
        if levels := self.means.levels:  # the cells with no row expect something too
            rest = math.prod(
                levels[d][own].sum() for d, own in enumerate(self.box) if d not in shown
            )
            grid = math.prod(np.ix_(*(levels[d][ids] for d, ids in shown.items())))
            expected = rest * grid - total(self.means.of_rows * table.nulls)
        return total(table.values), expected, total(table.used * 1.0)

    def panels(
        self, labels: Mapping[str, pl.Series], x: str | None, max_labels: int, margin: int
    ) -> list[Panel]:
        names, every = list(labels), list(labels.values())
        if not all(map(len, self.box)):
            raise TensorError("a hotspot has no label that the data have")
        named = [d for d, own in enumerate(every) if len(self.box[d]) < len(own)]
        first = names.index(x) if x is not None else [*named, 0][0]
        observed, expected, _ = (each.sum() for each in self.sums({first: self.box[first]}))
        signed = min(self.table.values.min(), self.means.of_rows.min()) < 0 or not expected
        shown, strips = {}, {}
        for d in dict.fromkeys([first, *named]):
            sums = self.sums({d: np.arange(len(every[d]), dtype=np.int32)})
            excess = np.sign(observed - expected) * (sums[0] - sums[1])
            shown[d], strips[d] = _strip(
                names[d], every[d], self.box[d], excess, max_labels, margin
            )
        panels = []
        others: list[int | None] = [d for d in named if d != first]
        for y in others or [None]:
            sums = self.sums({d: shown[d] for d in (first, y) if d is not None})
            down = (
                Strip(pl.DataFrame(), [""], np.ones((1, 1), bool), "") if y is None else strips[y]
            )
            rest = [
                describe_labels(names[d], every[d].gather(self.box[d]))
                for d in named
                if d not in (first, y)
            ]
            sides = [f"{strips[first].caption} across", *[f"{down.caption} down"] * (y is not None)]
            dims = names[first], "all others" if y is None else names[y]
            squares = _squares(
                [each.reshape(len(shown[first]), -1) for each in sums], signed, self.are_counts
            )
            panels.append(
                Panel(dims, strips[first], down, squares, "; ".join(sides + rest), signed)
            )
        return panels


def _strip(
    dim: str, labels: pl.Series, own: Ids, excess: Floats, max_labels: int, margin: int
) -> tuple[Ids, Strip]:
    """All labels if there is room. Else those of most `excess`, inside the hotspot and outside."""
    ranked = np.argsort(-excess, kind="stable").astype(np.int32)
    is_own = np.isin(ranked, own)
    if len(labels) <= max_labels + margin:
        max_labels = margin = len(labels)
    shown = np.concatenate(
        [np.sort(ranked[is_own][:max_labels]), np.sort(ranked[~is_own][:margin])]
    )
    if is_scale(labels, [labels.gather(own)]):
        shown = np.sort(shown)
    caption = dim if len(own) <= max_labels else f"{dim} (the top {max_labels} of {len(own):,})"
    held = np.isin(shown, own)[:, None]
    return shown, Strip(pl.DataFrame(), texts_of(labels.gather(shown)), held, caption)


def _squares(sums: list[Floats], signed: bool, are_counts: bool) -> pl.DataFrame:
    observed, expected, n_rows = sums
    x, y = np.nonzero(n_rows if signed else (expected > 0) | (observed > 0))
    observed, expected = observed[x, y], expected[x, y]
    # With one more of each, a count of 0 where little was expected does not look like a finding. A
    # logarithmic scale has no colour for 0 or infinity.
    ratios = ((observed + are_counts) / (expected + are_counts).clip(1e-100)).clip(1e-3, 1e6)
    means = (observed - expected) / n_rows[x, y] if signed else ratios
    return pl.DataFrame({"x": x, "y": y, "mean": means, "observed": observed, "expected": expected})
