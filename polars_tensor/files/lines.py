"""The text formats of other miners: multidupehack's tensors, and FIMI's baskets."""

from collections.abc import Sequence
from typing import TextIO

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.memory import result_budget

_BYTES_PER_LABEL = 32


def read_tensor(text: TextIO, names: Sequence[str], value: str | None) -> pl.DataFrame:
    """Each line has a list of labels for each dimension, then the degree of all their cells."""
    lines = _split(text).filter(pl.col("fields").list.len() > 0)
    if lines.is_empty():
        raise TensorError("the file is empty")
    width = len(lines["fields"][0])
    odd = lines.filter(pl.col("fields").list.len() != width)
    if odd.height:
        line, fields = odd.row(0)
        raise TensorError(f"line {line + 1} has {len(fields)} fields, but the first has {width}")
    n_dims = width - (value is not None)
    if value is not None and len(names) == width and names[-1] == value:
        names = names[:-1]
    names = names or [f"dim{position}" for position in range(n_dims)]
    if len(names) != n_dims or value in names:
        raise TensorError(f"--columns must name its {n_dims} dimensions, but has {list(names)}")

    dims = [str(position) for position in range(n_dims)]
    cells = lines.select(pl.col("fields").list.get(at).alias(str(at)) for at in range(width))
    cells = cells.with_columns(
        pl.col(dim).str.split(",").list.filter(pl.element() != "") for dim in dims
    )
    sizes = [pl.col(dim).list.len().cast(pl.Float64) for dim in dims]
    n_cells = cells.select(pl.fold(1.0, lambda a, b: a * b, sizes).sum()).item() if dims else 0
    if n_cells * width * _BYTES_PER_LABEL > result_budget():
        raise TensorError(
            f"its lists expand to {n_cells:,.0f} cells, which would not fit in memory"
        )
    for dim in dims:
        cells = cells.explode(dim)
    cells.columns = [*names] if value is None else [*names, value]
    return cells


def read_fimi(text: TextIO, names: Sequence[str], value: str | None) -> pl.DataFrame:
    """Each line is a basket of items. An empty one still counts, as a row with the value 0."""
    names = names or ("basket", "item")
    if len(names) != 2 or value in names:
        raise TensorError(f"--columns must name the basket and the item, but has {list(names)}")
    baskets = _split(text)
    cells = baskets.with_columns(pl.col("fields").list.unique()).explode("fields")
    if cells.is_empty():
        raise TensorError("the file is empty")
    empty = baskets.filter(pl.col("fields").list.len() == 0)
    if value is None and empty.height:
        raise TensorError("it has empty baskets, which --no-value would not count; leave that out")
    absent = empty.with_columns(fields=pl.lit(cells["fields"].min()), value=0)
    cells = pl.concat([cells.with_columns(value=1), absent])
    cells = cells.select(pl.col("line").cast(pl.Int64) + 1, "fields", "value")
    cells = cells.drop("value") if value is None else cells
    cells.columns = [*names] if value is None else [*names, value]
    return cells


def _split(text: TextIO) -> pl.DataFrame:
    """Each line's number from 0, and its fields. Blank lines at the end are dropped."""
    lines = pl.Series("fields", text.read().rstrip().split("\n"))
    return lines.str.extract_all(r"[^ \t]+").to_frame().with_row_index("line")
