"""Keeping the best rules."""

from dataclasses import dataclass

import polars as pl

from polars_tensor.core.frames import on_all_rows
from polars_tensor.core.model import Frame
from polars_tensor.core.names import series
from polars_tensor.core.parameters import whole
from polars_tensor.rules.table import SIDES, Elements, rules_schema


@dataclass(frozen=True)
class Ranking:
    k: int
    by: str
    per_consequent: bool
    descending: bool = True

    def best(self, rules: pl.DataFrame) -> pl.DataFrame:
        """The best rules, in an order that does not depend on theirs."""
        keys = pl.DataFrame(
            {"score": series(rules, self.by).fill_nan(None), "count": rules["count"]}
        ).with_row_index("row")
        k = min(self.k, rules.height)
        rank, place = (
            pl.col("score").rank("min", descending=self.descending),
            pl.int_range(pl.len()),
        )
        if self.per_consequent:
            sides = Elements.of(rules).sides_from_consequent()
            keys = keys.with_columns(group=sides.gather_every(2, offset=1))
            rank, place = rank.over("group"), place.over("group")
        # Sorting lists is slow, so first keep only the rules that are in, or tie with one that is.
        keys = keys.filter((rank <= k).fill_null(True))
        keys = keys.with_columns(rules[side].gather(keys["row"]) for side in SIDES).sort(
            "score",
            "count",
            *SIDES,
            descending=[self.descending, True, False, False],
            nulls_last=True,
            maintain_order=True,
        )
        return rules[keys.filter(place < k)["row"]]


def top_rules(
    frame: Frame,
    k: int = 10,
    *,
    by: str = "lift",
    per_consequent: bool = False,
    descending: bool = True,
) -> Frame:
    """Keep the `k` best rules, best first.

    Ties go to the higher count, then to the sides in sorted order. A null ranks last.

    Parameters
    ----------
    k
        How many rules to keep.
    by
        The numeric column to rank by.
    per_consequent
        Keep `k` rules for each consequent. Shifted copies of a consequent count as one.
    descending
        False if less is better, as for a p-value.

    Examples
    --------
    >>> baskets = pl.DataFrame({"basket": [1, 1, 2, 2, 3], "item": ["a", "b", "a", "b", "a"]})
    >>> rules = baskets.tensor.association_rules(min_count=2, min_confidence=0, value=None)
    >>> rules.tensor.top_rules(1, by="confidence").select("antecedent", "consequent").rows()
    [(['b'], ['a'])]
    """
    rules_schema(frame, ["count", by])
    return on_all_rows(frame, Ranking(whole("k", k, 1), by, per_consequent, descending).best)
