"""Looking into folders of results: `from folders import content, rows_seen`."""

import polars as pl
import pytest


@pytest.fixture
def content():
    return lambda folder: {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def rows_seen():
    """The numbers of rows that Polars, DuckDB and pandas find under a folder, as a set."""

    def count(folder):
        import duckdb
        import pandas as pd

        paths = [str(folder), f"{folder}/**/*.parquet"]
        return {
            *(pl.read_parquet(path).height for path in paths),
            *(duckdb.connect().read_parquet(path).pl().height for path in paths),
            len(pd.read_parquet(folder)),
        }

    return count
