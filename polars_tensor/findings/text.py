"""Hotspots and scored patterns in words."""

import math
from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_tensor.core.frames import on_all_rows
from polars_tensor.core.model import Frame
from polars_tensor.core.settings import SETTINGS
from polars_tensor.patterns.lists import label_dtypes

#: The labels that a sentence names of a long list, or as the exceptions to all.
MOST_NAMED = 4


def has_findings(schema: Mapping[str, pl.DataType]) -> bool:
    """Whether this is a result of `hotspots` or `score_patterns`."""
    has_lists = any(isinstance(dtype, pl.List) for dtype in schema.values())
    return has_lists and "observed" in schema and "expected" in schema


def with_findings_text(frame: Frame, name: str) -> Frame:
    """`with_text` for a frame that `has_findings`, and no column of this name."""
    dtypes = label_dtypes(frame)

    def withwords(found: pl.DataFrame) -> pl.DataFrame:
        rows = found.iter_rows(named=True)
        return found.hstack([pl.Series(name, [sentence(row, dtypes) for row in rows], pl.String)])

    return on_all_rows(frame, withwords, {**frame.collect_schema(), name: pl.String})


def sentence(row: Mapping[str, Any], dtypes: Mapping[str, pl.DataType]) -> str | None:
    observed, expected, memory = row["observed"], row["expected"], row.get(SETTINGS) or {}
    if observed is None or expected is None:
        return None
    n_labels, notes = memory.get("n_labels") or {}, memory.get("labels") or {}
    named = [
        f"{dim} {_labels(row[dim] or [], dtype, n_labels.get(dim), notes.get(dim) or {})}"
        for dim, dtype in dtypes.items()
        if len(row[dim] or []) != n_labels.get(dim)
    ]
    sums = significant(observed, 4), significant(expected, 4)
    n_cells = row.get("n_cells")
    cells = f" in {n_cells:,} cell{'s' * (n_cells != 1)}" if n_cells else ""
    # Measurements may be signed, or have an arbitrary zero, so neither their sum nor their ratio
    # says much. Their means get the digits that show their difference.
    if memory.get("model") == "normal" and (n_rows := memory.get("n_rows")):
        largest, difference = max(abs(observed), abs(expected)), abs(observed - expected)
        digits = 3 + (min(max(int(math.log10(largest / difference)), 0), 12) if difference else 0)
        means = [significant(total / n_rows, digits) for total in (observed, expected)]
        how = f"a mean of {means[0]}{cells}, against an expected {means[1]}"
    elif (memory.get("model") or "normal") == "normal" or expected <= 0:
        how = f"{sums[0]}{cells}, against an expected {sums[1]}"
    else:
        how = (
            f"{_ratio(observed / expected)} times the expected ({sums[0]} against {sums[1]}{cells})"
        )
    return f"{' and '.join(named) or 'everything'}: {how}"


def _labels(
    labels: list[Any], dtype: pl.DataType, n_labels: int | None, note: Mapping[str, Any]
) -> str:
    """The shortest true description. See `figures.py` for the `note`, which older results lack."""
    words, start = [word(label) for label in labels], note.get("start")
    is_scale = dtype.is_numeric() or dtype.is_temporal()
    if start is not None and len(labels) > 2 and (is_scale or isinstance(dtype, pl.Enum)):
        first, last = (
            (words[0], words[-1]) if not is_scale else (word(min(labels)), word(max(labels)))
        )
        if is_scale and start == 0:
            return f"{last} or {'earlier' if dtype.is_temporal() else 'less'}"
        if is_scale and start + len(labels) == n_labels:
            return f"{first} or {'later' if dtype.is_temporal() else 'more'}"
        return f"{first} to {last}"
    left_out = note.get("left_out") or []
    if 0 < 2 * len(left_out) < len(labels) and len(labels) + len(left_out) == n_labels:
        return f"all but {_listed(left_out, 'and')}"
    if len(labels) > 2 * MOST_NAMED:
        leading = note.get("leading") or []
        if not leading or not set(leading) <= set(words):  # the list was changed since
            leading = words[:MOST_NAMED]
        words = [*leading, f"{len(labels) - len(leading):,} others"]
    return _listed(words or ["none"], "or")


def _listed(words: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def word(label: Any) -> str:
    return f"{label:.6g}" if isinstance(label, float) else str(label)


def significant(number: float, digits: int) -> str:
    """With these significant digits, or else all that are before the point."""
    if abs(number) >= 10 ** (digits - 1):
        return f"{number:,.0f}"
    return f"{number:.{digits}g}"


def _ratio(ratio: float) -> str:
    """Two digits, and more where those would read as 1."""
    digits = 2 if abs(ratio - 1) >= 0.1 else 3 if abs(ratio - 1) >= 0.01 else 5
    return significant(ratio, digits)
