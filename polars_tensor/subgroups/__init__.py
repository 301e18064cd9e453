"""Subgroups: the conjunctions of conditions whose records differ from the rest."""
