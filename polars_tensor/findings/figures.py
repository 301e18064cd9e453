"""The columns that `hotspots` and `score_patterns` give each box."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_tensor.findings.levels import Means
from polars_tensor.findings.scan import Scan
from polars_tensor.findings.text import MOST_NAMED, word
from polars_tensor.kernel.cover import Boxes
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.hotspots import Floats

FIGURES = dict.fromkeys(("observed", "expected", "evidence", "p_value"), pl.Float64())

#: What a sentence needs to know of a list, beyond its labels: `start`, the place of the first among
#: all labels, if none is skipped after it; those that are `left_out`, if they are few; and those
#: `leading` in their contribution, if the list is long.
_NOTE = pl.Struct(
    {"start": pl.Int64, "left_out": pl.List(pl.String), "leading": pl.List(pl.String)}
)


def label_notes_schema(dims: Sequence[str]) -> dict[str, pl.DataType]:
    """The fields of `mined_with` that depend on the data."""
    return {
        "n_rows": pl.Int64(),
        "n_labels": pl.Struct(dict.fromkeys(dims, pl.Int64)),
        "labels": pl.Struct(dict.fromkeys(dims, _NOTE)),
    }


def describe(
    scan: Scan,
    means: Means,
    boxes: Boxes,
    evidence: Floats,
    labels: Mapping[str, pl.Series],
    dims: Sequence[str],
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The `FIGURES` of each box, and its fields of `label_notes_schema` for the `dims`."""
    table = scan.table

    def label_totals(numbers: Floats) -> list[Any]:
        return scan.slices.label_totals(boxes, np.asarray(numbers, np.float64), table.control)

    owners = [np.repeat(np.arange(len(boxes)), np.diff(starts)) for starts in boxes.starts]
    observed = label_totals(table.values)
    if means.levels:
        # All cells of a sparse table expect the product of their levels, except for the nulls.
        own = [levels[ids] for levels, ids in zip(means.levels, boxes.ids, strict=True)]
        sums = np.array([np.bincount(*each, len(boxes)) for each in zip(owners, own, strict=True)])
        nulls = label_totals(means.of_rows * ~table.used)
        expected = [
            own[d] * np.delete(sums, d, axis=0).prod(axis=0)[owners[d]] - nulls[d]
            for d in range(len(own))
        ]
    else:
        expected = label_totals(means.of_rows * table.used)
    totals = [np.bincount(owners[0], each[0], len(boxes)) for each in (observed, expected)]
    p_value = np.exp(-evidence.clip(min=0))
    n_rows = np.bincount(owners[0], label_totals(table.used * 1.0)[0], len(boxes))
    notes = []
    for b, sign in enumerate(np.where(totals[0] < totals[1], -1, 1)):
        note = {}
        for dim in dims:
            d = list(labels).index(dim)
            part = slice(*boxes.starts[d][b : b + 2])
            excess = sign * (observed[d][part] - expected[d][part])
            note[dim] = _note(boxes.ids[d][part], excess, labels[dim])
        notes.append((int(n_rows[b]), {dim: len(labels[dim]) for dim in dims}, note))
    return (
        pl.DataFrame([*totals, evidence, p_value], FIGURES, orient="col"),
        pl.DataFrame(notes, label_notes_schema(dims), orient="row"),
    )


def _note(ids: Ids, excess: Floats, every: pl.Series) -> dict[str, Any]:
    is_run = len(ids) > 0 and ids[-1] - ids[0] + 1 == len(ids)
    few_left_out = 0 < len(every) - len(ids) <= MOST_NAMED
    left_out: Any = every.gather(np.setdiff1d(np.arange(len(every)), ids)) if few_left_out else []
    leading = ids[np.argsort(-excess, kind="stable")[:MOST_NAMED]]
    return {
        "start": int(ids[0]) if is_run else None,
        "left_out": [word(label) for label in left_out],
        "leading": [word(label) for label in every.gather(leading)] * (len(ids) > 2 * MOST_NAMED),
    }
