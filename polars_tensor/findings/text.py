"""Hotspots and scored patterns in words."""

from collections.abc import Mapping
from datetime import date, time
from typing import Any

import numpy as np
import polars as pl

from polars_tensor.core.frames import on_all_rows
from polars_tensor.core.model import Frame
from polars_tensor.core.settings import SETTINGS
from polars_tensor.patterns.lists import label_dtypes

_MAX_LABELS = 5


def has_findings(schema: Mapping[str, pl.DataType]) -> bool:
    """Whether this is a result of `hotspots` or `score_patterns`."""
    has_lists = any(isinstance(dtype, pl.List) for dtype in schema.values())
    return has_lists and "observed" in schema and "expected" in schema


def with_findings_text(frame: Frame, name: str) -> Frame:
    """`with_text` for a frame that `has_findings`, and no column of this name."""
    dims = list(label_dtypes(frame))

    def with_words(found: pl.DataFrame) -> pl.DataFrame:
        rows = found.iter_rows(named=True)
        return found.hstack([pl.Series(name, [_text(row, dims) for row in rows], pl.String)])

    return on_all_rows(frame, with_words, {**frame.collect_schema(), name: pl.String})


def _text(row: Mapping[str, Any], dims: list[str]) -> str | None:
    observed, expected, memory = row["observed"], row["expected"], row.get(SETTINGS) or {}
    if observed is None or expected is None:
        return None
    n_labels = memory.get("n_labels") or {}
    named = [
        _labels(dim, row[dim] or []) for dim in dims if len(row[dim] or []) != n_labels.get(dim)
    ]
    # Measurements may be signed, or have an arbitrary zero, so their ratio says nothing.
    if memory.get("model", "normal") == "normal" or expected <= 0:
        how = f"{_number(observed, 4)} in all, against an expected {_number(expected, 4)}"
    else:
        how = f"{_ratio(observed / expected)} times the expected"
    return f"{' and '.join(named) or 'everything'}: {how}"


def _labels(dim: str, labels: list[Any]) -> str:
    whole_numbers = all(type(label) is int for label in labels)
    if len(labels) > 2 and whole_numbers and labels == [*range(labels[0], labels[0] + len(labels))]:
        return f"{dim} {labels[0]} to {labels[-1]}"
    if len(labels) > _MAX_LABELS and all(isinstance(label, date | time) for label in labels):
        return f"{dim} {min(labels)} to {max(labels)} ({len(labels):,} of them)"
    words = [_word(label) for label in labels[:_MAX_LABELS]] or ["none"]
    if len(labels) > _MAX_LABELS:
        words[-1] = f"{len(labels) - _MAX_LABELS + 1:,} others"
    return f"{dim} {' or '.join(filter(None, [', '.join(words[:-1]), words[-1]]))}"


def _word(label: Any) -> str:
    return f"{label:.6g}" if isinstance(label, float) else str(label)


def _number(number: float, digits: int) -> str:
    """With these significant digits, or else all that are before the point."""
    if abs(number) >= 10**digits:
        return f"{number:,.0f}"
    return np.format_float_positional(number, digits, fractional=False, trim="-")


def _ratio(ratio: float) -> str:
    """Two digits, and more where those would read as 1."""
    digits = 2 if abs(ratio - 1) >= 0.1 else 3 if abs(ratio - 1) >= 0.01 else 5
    return _number(ratio, digits)
