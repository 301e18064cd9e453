"""Dropping the rules that a shorter one matches."""

import numpy as np
import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.frames import on_all_rows
from polars_tensor.core.model import Frame
from polars_tensor.core.parameters import exact
from polars_tensor.kernel.rules import RuleList, find_redundant
from polars_tensor.rules.table import Elements, rules_schema

_FLOAT_DUST = 1e-15  # so that 0.7 is within a margin of 0.1 of 0.8


def drop_redundant(frame: Frame, *, margin: float = 0) -> Frame:
    """Drop each rule whose confidence a shorter rule of the frame matches.

    A shorter rule has the same consequent and a proper subset of the antecedent, at any shift.
    The rules that stay keep their order. A null confidence is the lowest.

    Parameters
    ----------
    margin
        A rule stays only if its confidence beats every shorter rule's by more than this.

    Examples
    --------
    >>> baskets = pl.DataFrame({"basket": [1, 1, 1, 2, 2, 3], "item": list("abcacb")})
    >>> rules = baskets.tensor.association_rules(
    ...     min_count=1, min_confidence=1, consequent="c", value=None
    ... )
    >>> rules["antecedent"].to_list()
    [['a'], ['a', 'b']]
    >>> rules.tensor.drop_redundant()["antecedent"].to_list()
    [['a']]
    """
    rules_schema(frame, ["confidence"])
    if not 0 <= exact("margin", margin) <= 1:
        raise TensorError(f"margin must be from 0 to 1, got {margin!r}")
    slack = float(margin) + _FLOAT_DUST if margin else 0.0

    def kept(rules: pl.DataFrame) -> pl.DataFrame:
        elements = Elements.of(rules)
        ids = elements.sides_from_consequent().explode().to_numpy()
        confidences = rules["confidence"].cast(pl.Float64).fill_nan(None).fill_null(-np.inf)
        listed = RuleList(elements.starts, elements.splits, ids)
        return rules.filter(~find_redundant(listed, confidences.to_numpy(), slack))

    return on_all_rows(frame, kept)
