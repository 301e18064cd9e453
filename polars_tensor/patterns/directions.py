"""Links between two symmetric dimensions, listed in one direction or in both."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.model import Layout, describe_row
from polars_tensor.core.names import key, keys, keys_of, named, plain
from polars_tensor.core.spelling import spell
from polars_tensor.kernel.encoding import Ids

_SAMPLE = 1000
#: Directed networks return more of their links than this, and lists of undirected ones none.
_FEW_RETURNED = 0.01


def in_both_directions(frame: pl.DataFrame, layout: Layout, twins: Sequence[str]) -> pl.DataFrame:
    """Add each row's reverse. One that is listed already must have the same value."""
    names = keys_of(layout.columns)
    rows = plain(frame, names).collect()
    swapped = names | dict(zip(twins, keys(twins[::-1]), strict=True))
    reverse = plain(frame, swapped).select(names.values()).collect()
    if layout.value is not None:
        cell, value = keys(layout.dims), key(layout.value)
        listed = rows.select(*cell, other=value, listed=True)
        reverse = reverse.join(listed, cell, "left")
        differing = reverse.filter(pl.col("listed"), pl.col(value).ne_missing(pl.col("other")))
        if differing.height:
            row = describe_row(named(differing[:, :-2], names), 0)
            raise TensorError(
                f"with {spell('undirected')} a row stands for both directions, but the cell "
                f"({row}) is also listed with the value {differing['other'][0]!r}; keep one row "
                "for each link"
            )
        reverse = reverse.filter(pl.col("listed").is_null()).drop("other", "listed")
    return named(pl.concat([rows, reverse]), names)


def run_one_way(first: Ids, second: Ids) -> bool:
    """Whether hardly any link has its reverse."""
    stride = len(first) // _SAMPLE + 1
    starts, ends = first[::stride], second[::stride]
    starts, ends = starts[starts != ends], ends[starts != ends]
    # Looking for one reverse costs little, and settles it for most inputs.
    if not len(starts) or (second[first == ends[0]] == starts[0]).any():
        return False
    links, reverses = (
        pl.Series(a.astype(np.int64) << 32 | b) for a, b in ((first, second), (ends, starts))
    )
    returned = links.filter(links.is_in(reverses.implode())).n_unique()
    return returned <= _FEW_RETURNED * reverses.n_unique()


def notice_one_direction(first: Ids, second: Ids) -> None:
    if run_one_way(first, second):
        notify(
            "hardly any link is listed in both directions, and a missing direction counts as "
            f"absent; if a row stands for both, pass {spell('undirected', True)}"
        )
