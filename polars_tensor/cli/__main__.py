"""Lets `python -m polars_tensor.cli` stand for `polars-tensor`."""

from polars_tensor.cli import main

main()
