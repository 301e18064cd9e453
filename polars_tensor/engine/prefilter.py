"""What a miner says of the rows that it can do without. `engine.prefiltering` drops them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class LabelThreshold:
    """A label can be in a result only if the weights of its rows add up to enough.

    For itemsets, for example, each row weighs 1 and an item needs `min_count`.
    """

    #: The dimension of the labels; two if they are symmetric, whose rows then add up together.
    dims: Sequence[str]
    #: The total that is enough, from a lower bound on the number of the prefilter's `points`.
    least: Callable[[int], int]


@dataclass(frozen=True)
class Prefilter:
    """Dimensions go by their names, and expressions read columns by their keys."""

    thresholds: Sequence[LabelThreshold]
    #: UInt8, never null. A row of weight 0 is as good as absent.
    weight: pl.Expr
    #: True for each kind of bad value. The first such row is kept, so that the miner refuses it.
    #: Null labels and repeated cells are looked for anyway.
    faults: Sequence[pl.Expr]
    #: A row that is in no result may still matter, as the only row of a basket counts in N. This
    #: picks enough of the dropped rows to stand for them all. It is applied to each batch, and then
    #: to the union of what it picked.
    representatives: pl.Expr | None = None
    #: Dimensions whose number of distinct combinations a threshold depends on, as under
    #: `min_support`.
    points: Sequence[str] = ()
    #: The two symmetric dimensions, if any.
    twins: Sequence[str] = ()
    undirected: bool = False
