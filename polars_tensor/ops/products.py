"""Inner, outer and mode products, and contraction."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from typing import Any

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.memory import require_room, row_bytes
from polars_tensor.core.model import Frame, few, layout_of, schema_of
from polars_tensor.core.names import keys
from polars_tensor.ops.alignment import matched_to
from polars_tensor.ops.arithmetic import (
    OTHER,
    grouped,
    join,
    magnitude,
    strict_sum,
    sum_of_products,
)
from polars_tensor.ops.elementwise import products, same_shape
from polars_tensor.ops.operand import VALUE, AnyFrame, Names, Operand, name_list, read_valued
from polars_tensor.ops.product_size import guarded_by_size


def inner(
    frame: Frame,
    other: AnyFrame,
    *,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Sum the products of matching cells, to one row with one value, which `.item()` reads.

    It is null if a null meets a cell that is present.

    Parameters
    ----------
    other
        A tensor on the same dimensions.
    value
        The value column of both, or None if every distinct row is a 1.
    dims
        The dimensions, by default all other columns.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> sold = pl.DataFrame({"item": ["x", "y"], "value": [5, 7]})
    >>> sold.tensor.inner(pl.DataFrame({"item": ["y", "z"], "value": [2, 3]})).item()
    14
    """
    left, right = same_shape("inner", frame, other, value, dims, validate)
    return contracted(left, right, left.dims, [])


def norm(
    frame: Frame, *, value: str | None = "value", dims: Names | None = None, validate: bool = True
) -> Frame:
    """Take the root of the sum of squares, as one row with one value. A null makes it null.

    Parameters
    ----------
    value
        The value column, or None if every distinct row is a 1.
    dims
        The dimensions, by default all other columns.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> pl.DataFrame({"item": ["x", "y"], "value": [3, -4]}).tensor.norm().item()
    5.0
    """
    cells = read_valued(frame, value, dims, validate)
    return cells.result(_lengths(cells, [], VALUE), [])


def outer(
    frame: Frame,
    other: AnyFrame,
    *,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Multiply every cell by every cell of `other`. Refuses a result that cannot fit in memory.

    A null makes its products null.

    Parameters
    ----------
    other
        A tensor that shares no dimension with `frame`.
    value
        The value column of both, or None if every distinct row is a 1.
    dims
        The dimensions. An operand that has none of them uses all of its other columns.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> stores = pl.DataFrame({"store": [1, 2], "value": [1, 10]})
    >>> stores.tensor.outer(pl.DataFrame({"item": ["x"], "value": [3]})).rows()
    [(1, 'x', 3), (2, 'x', 30)]
    """
    return compose(frame, other, value=value, dims=dims, validate=validate)


def compose(
    first: Frame,
    /,
    *rest: AnyFrame,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Build the outer product of vectors, or of any tensors that share no dimension.

    A null makes its products null. Refuses a result that cannot fit in memory.

    Parameters
    ----------
    first
        The first factor. The result is lazy if it is.
    *rest
        The other factors.
    value
        The value column of each, or None if every distinct row is a 1.
    dims
        The dimensions. A factor that has none of them uses all of its other columns.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> vectors = [pl.DataFrame({name: [0], "value": [2]}) for name in "ijk"]
    >>> pt.compose(*vectors).rows()
    [(0, 0, 0, 8)]
    """
    factors: list[Any] = [first, *rest]
    named = _named(dims, factors)
    cells = [
        read_valued(factor, value, [n for n in named if n in schema_of(factor)] or None, validate)
        for factor in factors
    ]
    cells[1:] = [
        factor.reused(cells[0]) for factor in cells[1:]
    ]  # each is counted, and then joined
    all_dims = [dim for factor in cells for dim in factor.dims]
    if shared := sorted({dim for dim in all_dims if all_dims.count(dim) > 1}):
        raise TensorError(
            f"the factors of an outer product share the dimensions {shared}; rename them in one, "
            "or use multiply to align on them"
        )
    product: Operand[Frame] = reduce(_cross, cells[1:], _sized_up(cells))
    return product.result(product.rows)


def _named(dims: Names | None, operands: Sequence[AnyFrame]) -> list[str]:
    columns = [name for operand in operands for name in schema_of(operand)]
    return name_list("dims", [] if dims is None else [dims], columns, "column")


def _sized_up(factors: Sequence[Operand[Any]]) -> Operand[Any]:
    """The first factor, guarded by the size of the product, which is known before it is made."""
    first, *rest = factors
    rows, heights = first.rows, [f"height {i}" for i in range(len(rest))]
    for name, factor in zip(heights, rest, strict=True):
        height = factor.rows.select(pl.len().alias(name))
        rows = rows.join(height, how="cross", maintain_order=first.left_order)
    width = row_bytes(
        dtype for factor in factors for dtype in factor.rows.collect_schema().dtypes()
    )

    def check(rows: pl.DataFrame) -> None:
        n_cells = rows.height and rows.height * prod(rows[name][0] for name in heights)
        require_room("the outer product", n_cells, width + 8, "select fewer cells first")

    guarded = first.with_rows(rows).guarded(check)
    return guarded.with_rows(guarded.rows.drop(heights))


def _cross(left: Operand[Any], right: Operand[Any]) -> Operand[Any]:
    order: Any = "left_right" if left.eager else None
    rows = left.rows.join(right.rows.rename({VALUE: OTHER}), how="cross", maintain_order=order)
    both = replace(left, dims=left.dims + right.dims)
    rows = products(both, rows, right.dtype(VALUE), magnitude(right)).drop(OTHER)
    if left.value is None:
        return both.with_rows(rows)
    # The next product bounds its values from the source, which must therefore be this product.
    source = both.with_rows(rows).result(rows)
    return replace(both, source=source, rows=_internal(source, both))


def _internal(source: AnyFrame, cells: Operand[Any]) -> pl.LazyFrame:
    return source.lazy().select(pl.nth(i).alias(n) for i, n in enumerate([*cells.keys, VALUE]))


def mode_product(
    frame: Frame,
    other: AnyFrame,
    dim: str,
    normalize: bool = False,
    *,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Multiply each fibre along `dim` by a matrix or a vector.

    A sum is null if a null meets a cell that is present. A cosine is null if its fibre or its
    vector holds a null. Refuses a result that cannot fit in memory.

    Parameters
    ----------
    other
        A matrix on `dim` and a new dimension, which takes the place of `dim`; or a vector on `dim`,
        which removes it.
    dim
        The dimension to sum over.
    normalize
        Give each fibre's cosine with the vector (or with each of the matrix's vectors) instead. It
        is 0 if either is all zeros.
    value
        The value column of both, or None if every distinct row is a 1.
    dims
        The dimensions of `frame`, by default all other columns. Name the matrix's new dimension
        here too if it holds floats.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> sold = pl.DataFrame({"store": [1, 1, 2], "item": ["x", "y", "y"], "value": [3, 4, 1]})
    >>> price = pl.DataFrame({"item": ["x", "y"], "value": [10, 100]})
    >>> sold.tensor.mode_product(price, "item").rows()
    [(1, 430), (2, 100)]
    """
    named: list[str] = _named(dims, [frame, other])
    ours = None if dims is None else [name for name in named if name in schema_of(frame)]
    left = read_valued(frame, value, ours, validate)
    left.dimension("dim", dim)
    right = _with_floats(other, value, [dim, *named], validate)
    new = right.others([dim])
    if dim not in right.dims or len(new) > 1 or set(new) & set(left.dims):
        raise TensorError(
            f"mode_product needs a vector on {dim!r}, or a matrix on {dim!r} and a new dimension, "
            f"but the dimensions are {few(left.dims)} and {few(right.dims)}; rename or project "
            "`other`, or use contract"
        )
    kept = [name for old in left.dims for name in (new if old == dim else [old])]
    return _cosines(left, right, dim, kept) if normalize else contracted(left, right, [dim], kept)


def contract(
    frame: Frame,
    other: AnyFrame,
    dims: Names,
    *,
    value: str | None = "value",
    validate: bool = True,
) -> Frame:
    """Sum the products of two tensors over some shared dimensions.

    Other shared dimensions are aligned and kept. A sum is null if a null meets a cell that is
    present. Refuses a result that cannot fit in memory.

    Parameters
    ----------
    other
        A tensor that has `dims` too.
    dims
        The dimensions to sum over.
    value
        The value column of both, or None if every distinct row is a 1.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> a = pl.DataFrame({"i": [0, 0], "k": [0, 1], "value": [1, 2]})
    >>> b = pl.DataFrame({"k": [0, 1], "j": [5, 5], "value": [10, 100]})
    >>> a.tensor.contract(b, ["k"]).rows()
    [(0, 5, 210)]
    """
    named: list[str] = _named(dims, [frame, other])
    left = _with_floats(frame, value, named, validate)
    right = _with_floats(other, value, named, validate)
    shared = [dim for dim in left.dims if dim in right.dims]
    summed = name_list("dims", [named], shared, "shared dimension")
    if not shared:
        return outer(frame, other, value=value, validate=validate)
    result: Frame = contracted(left, right, shared, left.others(summed) + right.others(shared))
    return result


def _with_floats(
    frame: Any, value: str | None, named: Sequence[str], validate: bool
) -> Operand[Any]:
    """All other columns as dimensions, where those that are `named` may hold floats."""
    schema = schema_of(frame)
    unnamed = pl.LazyFrame(schema={n: t for n, t in schema.items() if n not in named or n == value})
    layout_of(unnamed, value, None)
    return read_valued(frame, value, [name for name in schema if name != value], validate)


def _aligned(
    left: Operand[Frame], right: Operand[Any], shared: Sequence[str], kept: Sequence[str]
) -> tuple[Operand[Frame], Operand[Any]]:
    """The operands with labels of one dtype, and guarded if the product can outgrow them."""
    right = matched_to(left, right, shared)
    return guarded_by_size(left, right, shared, kept) if right.others(shared) else (left, right)


def _pairs(
    left: Operand[Any], right: Operand[Any], shared: Sequence[str], ordered: bool
) -> pl.LazyFrame:
    return join(left, right.rows.rename({VALUE: OTHER}), keys(shared), "inner", ordered)


def contracted(
    left: Operand[Frame], right: Operand[Any], shared: Sequence[str], kept: Sequence[str]
) -> Frame:
    """Match cells on `shared`, and sum their products by `kept`."""
    # Where a cell has many partners, the pairs can far outnumber both operands and the result.
    # Streaming never holds them all, and a sort then gives the eager result its order.
    fans_out = bool(right.others(shared))
    ordered = left.eager and bool(kept) and not fans_out
    left, right = _aligned(left, right, shared, kept)
    rows = sum_of_products(_pairs(left, right, shared, ordered), keys(kept), [left, right], ordered)
    if left.eager and fans_out:
        rows = rows.sort(keys(kept))
    return left.result(rows, kept, streaming=fans_out)


def _lengths(cells: Operand[Any], by: Sequence[str], name: str) -> pl.LazyFrame:
    squares = cells.rows.with_columns(pl.col(VALUE).cast(pl.Float64).pow(2))
    return grouped(squares, keys(by), cells.eager, **{name: strict_sum(pl.col(VALUE)).sqrt()})


def _cosines(left: Operand[Frame], right: Operand[Any], dim: str, kept: Sequence[str]) -> Frame:
    fibre, vector = left.others([dim]), right.others([dim])
    terms = pl.col(VALUE).cast(pl.Float64) * pl.col(OTHER).cast(pl.Float64)
    left, right = left.reused(), right.reused(left)
    lengths, ordered = _lengths(right, vector, "vector"), left.eager and not vector
    left, right = _aligned(left, right, [dim], kept)
    dots = grouped(_pairs(left, right, [dim], ordered), keys(kept), ordered, dot=terms.sum())
    # A fibre that meets no cell of a vector has the cosine 0. With a matrix, such rows would be a
    # dense result, so they stay absent.
    fibres = left.with_rows(_lengths(left, fibre, "fibre"))
    rows = join(fibres, dots, keys(fibre), "inner" if vector else "left")
    rows = join(left.with_rows(rows), lengths, keys(vector), "inner")
    scale = pl.col("fibre") * pl.col("vector")
    cosine = (pl.col("dot").fill_null(0.0) / scale).clip(-1.0, 1.0)
    rows = rows.with_columns(value=pl.when(scale == 0).then(0.0).otherwise(cosine))
    return left.result(
        rows.sort(keys(kept)) if left.eager and vector else rows, kept, streaming=bool(vector)
    )
