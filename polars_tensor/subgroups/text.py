"""Subgroups in words."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_tensor.core.frames import on_all_rows
from polars_tensor.core.model import Frame
from polars_tensor.core.settings import SETTINGS
from polars_tensor.findings.text import significant
from polars_tensor.subgroups.sql import in_words

_LEAST_DIGITS, _ALL_DIGITS = 2, 17


def figure_columns(schema: Mapping[str, pl.DataType]) -> tuple[str, str] | None:
    """The two columns that a result of `subgroups` sets side by side; None for any other frame."""
    if schema.get("where") == pl.String and "n_rows" in schema:
        for pair in (("rest", "mean"), ("before", "after")):
            if set(pair) <= set(schema):
                return pair
    return None


def what_was_measured(row: Mapping[str, Any]) -> tuple[str, str]:
    """The value's name, and whether its figures are a "mean", a "rate" or a "total"."""
    remembered = row.get(SETTINGS)
    if not isinstance(remembered, Mapping):
        return "value", "mean"
    return remembered.get("value", "value"), remembered.get("figure", "mean")


def with_subgroups_text(frame: Frame, name: str) -> Frame:
    """`with_text` for a frame that has `figure_columns`, and no column of this name."""

    def with_words(found: pl.DataFrame) -> pl.DataFrame:
        texts = [_text(row) for row in found.iter_rows(named=True)]
        return found.hstack([pl.Series(name, texts, pl.String)])

    return on_all_rows(frame, with_words, {**frame.collect_schema(), name: pl.String})


def _text(row: Mapping[str, Any]) -> str | None:
    has_periods = "before" in row and "after" in row
    pair = (row["before"], row["after"]) if has_periods else (row["mean"], row["rest"])
    if None in (row["where"], row["n_rows"], *pair):
        return None
    value, figure = what_was_measured(row)
    first, second = _told_apart(pair, figure)
    subject, rows = f"{in_words(row['where'])}: {value}", f"{row['n_rows']:,} rows"
    if not has_periods:
        over = "of" if figure == "rate" else "on average in"
        return f"{subject} {first} {over} {rows}, against {second}"
    share = "" if row.get("share") is None else f", {row['share']:.0%} of the whole change"
    return f"{subject} from {first} to {second} in {rows}{share}"


def _told_apart(pair: tuple[float, float], figure: str) -> list[str]:
    """With the fewest digits at which they differ: two for a rate, and else at least three."""
    scale, unit = (100, "%") if figure == "rate" else (1, "")
    for digits in range(_LEAST_DIGITS + (figure != "rate"), _ALL_DIGITS):
        texts = [significant(scale * number, digits) + unit for number in pair]
        if texts[0] != texts[1] or pair[0] == pair[1]:
            break
    return texts
