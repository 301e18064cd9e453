"""Bringing the labels of two operands to common dtypes."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.matching import common_dtype, convert, require_comparable
from polars_tensor.core.model import Frame
from polars_tensor.core.names import key
from polars_tensor.ops.operand import Operand


def _converted(cells: Operand[Frame], dtypes: Mapping[str, pl.DataType]) -> Operand[Frame]:
    changes = [
        convert(pl.col(name), cells.dtype(name), dtype).alias(name)
        for name, dtype in dtypes.items()
        if cells.dtype(name) != dtype
    ]
    return cells.with_rows(cells.rows.with_columns(changes)) if changes else cells


def matched_to(left: Operand[Any], right: Operand[Any], dims: Sequence[str]) -> Operand[Any]:
    """`right` in the label dtypes of `left`. A label that `left` cannot hold joins with none."""
    for dim in dims:
        require_comparable(dim, left.dtype(key(dim)), right.dtype(key(dim)))
    return _converted(right, {key(dim): left.dtype(key(dim)) for dim in dims})


def united(left: Operand[Frame], right: Operand[Any]) -> tuple[Operand[Frame], Operand[Any]]:
    """Both operands, in label dtypes that hold the labels of either."""
    dtypes = {}
    for dim, name in zip(left.dims, left.keys, strict=True):
        require_comparable(dim, left.dtype(name), right.dtype(name))
        if left.dtype(name) != right.dtype(name):
            dtypes[name] = common_dtype(left.dtype(name), right.dtype(name))
    if not dtypes:
        return left, right

    def check(rows: pl.DataFrame) -> None:
        for dim in left.dims:
            if rows[key(dim)].has_nulls():
                raise TensorError(
                    f"dimension {dim!r} has a label that {dtypes[key(dim)]} cannot hold; "
                    "cast it to the same dtype in both operands"
                )

    return (
        _converted(left, dtypes).guarded(check, by_batch=True),
        _converted(right, dtypes).guarded(check, by_batch=True),
    )
