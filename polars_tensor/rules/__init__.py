"""The miners of itemsets and rules."""
