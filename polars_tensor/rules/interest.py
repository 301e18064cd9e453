"""Measures of interest and of significance, from a rule's four counts."""

from typing import Literal

import numpy as np
import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.frames import on_all_rows
from polars_tensor.core.model import Frame, describe_row
from polars_tensor.core.parameters import require_choice, whole
from polars_tensor.kernel.itemsets import RULE_COUNTS
from polars_tensor.kernel.rules import Floats, fisher_tails
from polars_tensor.rules.table import rules_schema

MEASURES = ("leverage", "conviction", "zhang", "jaccard", "odds_ratio", "p_value", "p_adjusted")


def rule_measures(
    frame: Frame,
    *,
    correction: Literal["holm", "bonferroni", "bh"] = "holm",
    n_tests: int | None = None,
) -> Frame:
    """Add `leverage`, `conviction`, `zhang`, `jaccard`, `odds_ratio`, `p_value` and `p_adjusted`.

    All are taken over each rule's windows. A ratio of 0 to 0 is null, and any other ratio to 0 is
    infinite. `p_value` is Fisher's exact test, one-sided: the chance of at least `count` if the two
    sides were independent. It treats windows as independent draws, which overlapping or
    neighbouring windows are not, so on a grid it is too small: use it to rank.

    Parameters
    ----------
    correction
        How `p_adjusted` allows for testing many rules. "holm" and "bonferroni" bound the chance of
        any false discovery; "bh" (Benjamini and Hochberg) bounds their expected share.
    n_tests
        The number of rules tested; by default, the number of rows. That is right for rules scored
        on data that they were not mined from. Otherwise give the number that the search could have
        returned, since it kept only the luckiest.

    Examples
    --------
    >>> baskets = pl.DataFrame({"basket": [1, 1, 2, 2, 3, 4], "item": list("ababcc")})
    >>> rules = baskets.tensor.association_rules(min_count=2, min_confidence=1, value=None)
    >>> measured = rules.tensor.rule_measures()
    >>> measured.select(pl.col("leverage", "p_value", "p_adjusted").round(3)).row(0)
    (0.25, 0.167, 0.333)
    """
    schema = rules_schema(frame, RULE_COUNTS)
    for name in RULE_COUNTS:
        if not schema[name].is_integer():
            raise TensorError(f"column {name!r} of the rules is {schema[name]}, not an integer")
    require_choice("correction", correction, ("holm", "bonferroni", "bh"))
    given_tests = None if n_tests is None else whole("n_tests", n_tests, 1)

    def measured(rules: pl.DataFrame) -> pl.DataFrame:
        if given_tests is not None and given_tests < rules.height:
            raise TensorError(f"n_tests is {given_tests}, but there are {rules.height:,} rules")
        p_values = _p_values(rules.select(RULE_COUNTS))
        tests = float(min(given_tests or rules.height, 10**300))
        return rules.with_columns(
            **_ratios(),
            p_value=pl.Series(p_values),
            p_adjusted=pl.Series(_adjusted(p_values, correction, tests)),
        )

    return on_all_rows(frame, measured, {**schema, **dict.fromkeys(MEASURES, pl.Float64())})


def _ratios() -> dict[str, pl.Expr]:
    # Whole numbers up to the division, so that nothing cancels near independence.
    both, left, right, n = (pl.col(name).cast(pl.Int128) for name in RULE_COUNTS)
    excess = both * n - left * right

    def ratio(top: pl.Expr, bottom: pl.Expr) -> pl.Expr:
        return (top.cast(pl.Float64) / bottom.cast(pl.Float64)).fill_nan(None)

    return {
        "leverage": ratio(excess, n * n),
        "conviction": ratio(left * (n - right), n * (left - both)),
        "zhang": ratio(excess, pl.max_horizontal(both * (n - left), left * (right - both))),
        "jaccard": ratio(both, left + right - both),
        "odds_ratio": ratio(both * (n - left - right + both), (left - both) * (right - both)),
    }


def _p_values(counts: pl.DataFrame) -> Floats:
    def impossible(_: object, row: int) -> TensorError:
        return TensorError(
            f"no rule can have the counts ({describe_row(counts, row)}); "
            "pass a result of association_rules or score_rules"
        )

    return fisher_tails(counts.cast(pl.Int64, strict=False).fill_null(-1).to_numpy(), impossible)


def _adjusted(p_values: Floats, correction: str, n_tests: float) -> Floats:
    """Tests beyond those listed count as having a p-value of 1."""
    order = np.argsort(p_values)
    ascending, before = p_values[order], np.arange(len(order))
    adjusted = np.empty_like(p_values)
    if correction == "holm":
        adjusted[order] = np.maximum.accumulate(ascending * (n_tests - before))
    elif correction == "bh":
        adjusted[order] = np.minimum.accumulate((ascending * n_tests / (before + 1))[::-1])[::-1]
    else:
        adjusted = p_values * n_tests
    return np.minimum(adjusted, 1)
