"""The two miners."""

from collections.abc import Mapping, Sequence
from typing import Literal

from polars_tensor.core.model import Frame
from polars_tensor.core.parameters import Piped
from polars_tensor.engine.run import run
from polars_tensor.rules.query import ItemsetsQuery, RulesQuery


def frequent_itemsets(
    frame: Frame,
    item: str = "item",
    *,
    min_support: float | None = None,
    min_count: int | None = None,
    kind: Literal["all", "closed", "maximal"] = "all",
    max_length: int | None = None,
    maxspan: Mapping[str, int] | None = None,
    step: Mapping[str, Piped] | None = None,
    extent: Literal["shared", "group"] | None = None,
    per: str | Sequence[str] | None = None,
    value: str | None = "value",
    dims: Sequence[str] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    timeout: float | None = None,
) -> Frame:
    """Find every set of items that occur together, or at fixed offsets, often enough.

    A non-zero value means that the item is present. A zero, a null or no row does not count toward
    an itemset. NaN is an error.

    Parameters
    ----------
    item
        The dimension that holds the items.
    min_support
        The least share of the anchors (baskets, or points of each group's grid), inclusive.
    min_count
        The least number of anchors, instead of `min_support`.
    kind
        "all"; "closed" for those with no superset of the same count; or "maximal" for those with no
        frequent superset. A superset may be shifted, and is within `maxspan` and `max_length`.
    max_length
        The most items in an itemset.
    maxspan
        The dimensions that form the grid, each with the largest offset in steps. The remaining
        dimension forms groups, across which nothing is matched.
    step
        Each grid dimension's spacing: a number, a duration such as "1h" or "1mo", or "observed" for
        the labels that occur. The default is 1 for integers, a day for dates, and a category for an
        Enum.
    extent
        Needed if groups differ in their first or last label: "shared" if all were watched over the
        whole grid, or "group" if each only over its own range.
    per
        Columns that split the data into segments, each of which is mined alone.
    value
        The value column, or None if every row is a present item.
    dims
        The dimensions, if not all other columns. Needed if several columns form the groups.
    threads
        By default, the size of Polars' pool.
    progress
        Whether to show a bar; by default, if a person is watching and the search is slow.
    timeout
        Seconds after which to raise `SearchStopped`.

    Returns
    -------
    `itemset`, `count` and `support`. An itemset is a sorted list of items or, with `maxspan`, of
    structs of an item and its offsets. A DataFrame has the highest count first; a LazyFrame streams
    in any order.

    Examples
    --------
    >>> baskets = pl.DataFrame({"basket": [1, 1, 2, 2, 3], "item": ["a", "b", "a", "b", "a"]})
    >>> found = baskets.tensor.frequent_itemsets(min_count=2, value=None)
    >>> found.select("itemset", "count").rows()
    [(['a'], 3), (['a', 'b'], 2), (['b'], 2)]
    """
    return run(frame, ItemsetsQuery.of(**locals()))


def association_rules(
    frame: Frame,
    item: str = "item",
    *,
    min_support: float | None = None,
    min_count: int | None = None,
    min_confidence: float | None = None,
    max_length: int | None = None,
    maxspan: Mapping[str, int] | None = None,
    step: Mapping[str, Piped] | None = None,
    extent: Literal["shared", "group"] | None = None,
    lead: Mapping[str, int] | None = None,
    antecedent: object = None,
    consequent: object = None,
    max_consequent: int | None = None,
    self_prediction: bool = True,
    unknown: Literal["skip", "miss"] = "skip",
    top_k: int | None = None,
    by: str = "lift",
    per_consequent: bool = False,
    per: str | Sequence[str] | None = None,
    value: str | None = "value",
    dims: Sequence[str] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    timeout: float | None = None,
) -> Frame:
    """Find every rule "antecedent => consequent" that is frequent and confident enough.

    A non-zero value means that the item is present, zero or no row that it is not, and null that
    nobody knows. A rule's windows are the anchors at which all of its items are known: on the grid,
    and not null.

    Parameters
    ----------
    item, min_support, min_count, max_length, maxspan, step, extent
        As in `frequent_itemsets`, for the two sides together.
    min_confidence
        The least `count / n_antecedent`, inclusive. Required.
    lead
        For grid dimensions, how many steps each consequent item is at least past each antecedent
        item.
    antecedent, consequent
        The items allowed on that side; by default, all.
    max_consequent
        The most items in a consequent.
    self_prediction
        False keeps an item from standing on both sides, as in "fog, so fog an hour later".
    unknown
        "skip" counts over a rule's windows. "miss" takes every anchor as a window, so that what
        could not be observed counts against the rule.
    top_k, by, per_consequent
        Keep only the best rules, as `top_rules` would, without holding the others in memory.
    per, value, dims, threads, progress, timeout
        As in `frequent_itemsets`.

    Returns
    -------
    `antecedent` and `consequent`; `count`, `n_antecedent` and `n_consequent`, over the `n_windows`
    windows; `support`, `confidence` and `lift`. Without `top_k`, a DataFrame has the highest count
    first, and a LazyFrame streams in any order.

    Examples
    --------
    >>> days = pl.DataFrame({"day": [1, 2, 3, 4, 5], "item": ["a", "b", "a", "b", "a"]})
    >>> rules = days.tensor.association_rules(
    ...     maxspan={"day": 1}, lead={"day": 1}, min_count=2, min_confidence=1, value=None
    ... )
    >>> rules.select("antecedent", "consequent", "confidence").row(0)
    ([{'item': 'a', 'day': 0}], [{'item': 'b', 'day': 1}], 1.0)
    """
    return run(frame, RulesQuery.of(**locals()))
