"""What a miner says of the rows that it can do without. See `engine.thinning`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Need:
    """A label is in no result unless the weights of its rows, in any of `dims`, reach a least."""

    dims: Sequence[str]
    #: From a lower bound on the number of the sieve's `points`.
    least: Callable[[int], int]


@dataclass(frozen=True)
class Sieve:
    """Dimensions go by their names, and expressions read columns by their keys."""

    needs: Sequence[Need]
    #: UInt8, never null. A row of weight 0 is as good as absent.
    weight: pl.Expr
    #: Each kind of bad value. Null labels and repeated cells are looked for anyway.
    faults: Sequence[pl.Expr]
    #: Picks, among rows that are not needed, some that show all else that the miner reads from
    #: them. Picking from parts, then from their union, must show as much.
    witnesses: pl.Expr | None = None
    #: Dimensions whose distinct combinations a need depends on.
    points: Sequence[str] = ()
    twins: Sequence[str] = ()
    undirected: bool = False
