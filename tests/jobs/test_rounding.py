"""A job's digest rounds degrees in Python, and must agree with the kernel."""

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.model import layout_of
from polars_tensor.kernel.cells import encode_cells, in_millionths


def test_python_rounds_degrees_as_the_kernel_does():
    millionths = np.random.default_rng(0).integers(10**6, size=500) / 10**6
    near = np.add.outer(millionths, [-1e-9, 0, 1e-9, 4.9e-8, 5e-8, 5.1e-8]).ravel()
    frame = pl.DataFrame({"value": [*near, -1e-9, 1 + 1e-9]}).with_row_index()
    cells = encode_cells(frame, layout_of(frame, "value", None), Control(threads=1))
    assert in_millionths(frame["value"]).to_list() == cells.degrees.tolist()
