"""Frequent itemsets and association rules, across time and space, and what to do with rules."""
