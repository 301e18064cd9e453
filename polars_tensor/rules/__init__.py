"""Frequent itemsets and association rules, across time and space, and what to do with rules."""

from polars_tensor.rules.queries import itemsets_query, rules_query

__all__ = ["itemsets_query", "rules_query"]
