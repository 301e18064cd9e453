"""Every closed noise-tolerant pattern of a tensor (Cerf and Meira, 2014)."""

from collections.abc import Mapping, Sequence
from typing import Literal

from polars_tensor.core.model import Frame
from polars_tensor.core.parameters import Piped
from polars_tensor.engine.run import run
from polars_tensor.patterns.measures import Condition, Measure
from polars_tensor.patterns.query import PatternsQuery


def closed_patterns(
    frame: Frame,
    epsilon: float | Mapping[str, float] = 0,
    min_size: int | Mapping[str, int] | None = None,
    *,
    max_size: int | Mapping[str, int] | None = None,
    min_cells: int | None = None,
    max_cells: int | None = None,
    include: Mapping[str, object] | None = None,
    symmetric: Sequence[str] | None = None,
    undirected: bool = False,
    unknown: Literal["skip", "miss"] | None = None,
    max_gap: Mapping[str, Piped] | None = None,
    where: Condition | None = None,
    skyline: Sequence[Measure] | None = None,
    top_k: int | None = None,
    by: Measure | None = None,
    per: str | Sequence[str] | None = None,
    value: str | None = "value",
    dims: Sequence[str] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    timeout: float | None = None,
) -> Frame:
    """Find every closed pattern: a set of labels per dimension whose cells are nearly all 1.

    A cell's noise is 1 minus its degree. A pattern is connected if each of its labels has at most
    its dimension's `epsilon` of noise within it, and closed if no larger connected pattern of the
    same shape contains it. `symmetric` and `max_gap` set the shape; the other constraints choose
    among the closed patterns, and prune the search.

    Parameters
    ----------
    frame
        Degrees in [0, 1]. A cell with no row is 0; a null is unknown.
    epsilon
        The noise allowed for each label: one number, or a dict that names every dimension.
        `math.inf` means no limit.
    min_size, max_size
        Bounds on the number of labels: one number, or a dict. The least is 1 by default, and 2 on
        symmetric dimensions.
    min_cells, max_cells
        Bounds on the product of the sizes.
    include
        Labels that a pattern must all hold, by dimension. One that the data lack is in no pattern.
    symmetric
        Two dimensions that must hold the same labels. Their self-loops have no noise. The labels
        are drawn from either, and both lists get a dtype that holds both.
    undirected
        With `symmetric`, a row stands for both directions.
    unknown
        What a null degree is, which by default is an error. "miss" makes it 0. "skip" gives it no
        noise, leaves it out of `density`, and counts such cells in a column `n_unknown`. The
        `density` of a pattern with no known cell is null.
    max_gap
        By dimension, how far apart consecutive labels may be: a number, or a duration such as "2d".
    where
        A condition on measures, such as `pt.size("team") >= 2 * pt.size("week")`.
    skyline
        Measures. Keeps the patterns that no other matches on all of them and beats on one.
    top_k, by
        Keeps the `top_k` patterns with the highest measure `by`, or else the most cells. Ties
        follow the result's usual order.
    per
        Columns that split the data into segments, each of which is mined alone.
    value
        The column of degrees, or None if every row is a 1.
    dims
        The dimensions, by default all other columns.
    threads
        By default, the size of Polars' pool.
    progress
        Whether to show a bar; by default, if a person is watching and the search is slow.
    timeout
        Seconds after which to raise `SearchStopped`.

    Returns
    -------
    One row per pattern: a sorted list per dimension, `n_cells`, and `density`, the mean degree. The
    largest comes first, then the order of the lists; only a lazy result of over 256 MB streams in
    another. `mined_with` keeps `symmetric`, `undirected` and `per` for the result's tools.

    Examples
    --------
    >>> ratings = pl.DataFrame(
    ...     {"user": list("aabbc"), "film": list("xyxyz"), "value": [1.0, 0.7, 0.9, 1, 1]}
    ... )
    >>> ratings.tensor.closed_patterns(epsilon=0.3, min_size=2).rows()
    [(['a', 'b'], ['x', 'y'], 4, 0.9)]
    """
    return run(frame, PatternsQuery.of(**locals()))
