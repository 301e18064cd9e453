"""Tensor operators, built from Polars expressions, joins and group-bys."""
