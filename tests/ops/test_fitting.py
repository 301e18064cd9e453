import numpy as np
import polars as pl
import pytest

import polars_tensor as pt


def ring(n, shifts, seed=0):
    person = np.arange(n).repeat(len(shifts))
    columns = {name: (person + np.tile(shift, n)) % n for name, shift in shifts_by(shifts).items()}
    values = np.random.default_rng(seed).integers(4, 10, len(person))
    return pl.DataFrame({"person": person, **columns, "value": values})


def shifts_by(shifts):
    return dict(zip(["day", "ward"], zip(*shifts, strict=True), strict=False))


@pytest.mark.parametrize(
    "table",
    [
        ring(400, [(0,), (1,)]),
        ring(100, [(0, 0), (1, 2), (2, 1)]),
        pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "value": [1.0, 1, 1e-9, 1]}),
    ],
)
def test_a_table_that_mixes_slowly_is_solved(table):
    dims = table.columns[:-1]
    fitted = table.tensor.normalize(dims)
    for dim in dims:
        totals = fitted.group_by(dim).agg(pl.col("value").sum())["value"]
        assert totals.to_numpy() == pytest.approx(table["value"].sum() / len(totals), rel=1e-9)
    # The cells must be the old ones times a factor for each label.
    design = table.select(pl.col(dims).cast(pl.String)).to_dummies().to_numpy()
    logs = np.log(fitted["value"] / table["value"]).to_numpy()
    assert design @ np.linalg.lstsq(design, logs)[0] == pytest.approx(logs, abs=1e-8)


@pytest.mark.parametrize("cells", [[(0, 0), (0, 1), (1, 1)], [(0, 0), (0, 1), (1, 2), (2, 2)]])
def test_a_table_with_no_solution_is_refused(cells):
    with pytest.raises(pt.TensorError, match="cannot equalize"):
        pl.DataFrame(cells, ["a", "b"], orient="row").tensor.normalize(["a", "b"], value=None)
