"""What a Parquet file says of how it was made."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

VERSION = version("polars-tensor")
METADATA_KEY = "polars_tensor"


def file_metadata(query: Mapping[str, Any] | None) -> dict[str, str]:
    return {METADATA_KEY: json.dumps({"version": VERSION, "query": query})}
