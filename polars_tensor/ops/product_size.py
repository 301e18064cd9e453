"""Refusing a sum of products whose result cannot fit in memory, before it is made."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.memory import has_room, require_room, row_bytes
from polars_tensor.core.model import Frame
from polars_tensor.core.names import keys
from polars_tensor.ops.operand import Operand

#: Grouping and sorting hold a cell about this many times over.
_COPIES = 5
#: The first part that is counted has one in 2 to this power of the labels.
_HALVINGS = 12
_ADVICE = "select fewer cells first, such as the rarer labels of the shared dimensions"


def guarded_by_size(
    left: Operand[Frame], right: Operand[Any], shared: Sequence[str], kept: Sequence[str]
) -> tuple[Operand[Frame], Operand[Any]]:
    """Operands whose product, matched on `shared` and summed by `kept`, fits or is refused.

    Two quick bounds clear most products. The cells of any other are counted.
    """
    on = keys(shared)
    ours: list[str] = keys(dim for dim in kept if dim in left.dims)
    theirs: list[str] = keys(right.others(shared))
    dtypes = [*map(left.dtype, ours), *map(right.dtype, theirs), pl.Int128]
    cell_bytes = _COPIES * row_bytes(dtypes)
    right = right.reused(left)
    partners = right.rows.group_by(on).len().select(partners=pl.max("len"), height=pl.sum("len"))
    sizes = partners.join(right.rows.select(labels=pl.struct(theirs).n_unique()), how="cross")

    def check(rows: pl.DataFrame) -> None:
        if rows.is_empty() or not rows["height"][0]:
            return
        if has_room(rows.height * rows["partners"][0], cell_bytes):
            return
        if not ours or has_room(rows.select(ours).n_unique() * rows["labels"][0], cell_bytes):
            return
        others = right.rows.select(*on, *theirs).collect()
        if others.height != rows["height"][0]:
            raise TensorError(
                "the product may not fit in memory, and `other` gives its rows only once, so its "
                "cells cannot be counted; collect `other` first"
            )
        _count_cells(rows, others, on, ours, theirs, cell_bytes)

    rows = left.rows.join(sizes, how="cross", maintain_order=left.left_order)
    guarded = left.with_rows(rows).guarded(check)
    return guarded.with_rows(guarded.rows.drop("partners", "height", "labels")), right


def _count_cells(
    left: pl.DataFrame,
    right: pl.DataFrame,
    on: list[str],
    ours: list[str],
    theirs: list[str],
    cell_bytes: int,
) -> None:
    """Raise once the product has too many cells, by HyperLogLog, which needs no room for them.

    The left labels are taken in parts that double, and no two parts share a cell. So a product that
    is far too large is refused after little more work than one that just fits would take.
    """
    left = left.with_columns(cell=left.select(ours).hash_rows(1))
    partners = right.select(*on, partner=right.select(theirs).hash_rows(2)).lazy()
    part_of = pl.col("cell").bitwise_leading_zeros().clip(upper_bound=_HALVINGS)
    n_cells = 0
    for part in range(_HALVINGS, -1, -1):
        pairs = left.lazy().filter(part_of == part).select(*on, "cell").join(partners, on)
        cells = (pl.col("cell") + pl.col("partner")).approx_n_unique()
        n_cells += pairs.select(cells).collect(engine="streaming").item()
        require_room("the product", n_cells, cell_bytes, _ADVICE, at_least=True)
