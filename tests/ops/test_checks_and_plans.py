"""The model's rules hold for every operator, and lazy plans keep their pushdown."""

import re

import polars as pl
import pytest
from dense_tensors import cells
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import polars_tensor as pt

GOOD = pl.DataFrame({"a": [1, 1, 2, 2], "b": [1, 2, 1, 2], "value": [1, 2, 3, 5]})
VECTOR = pl.DataFrame({"b": [1, 2], "value": [1, 10]})
MATRIX = VECTOR.with_columns(c=7)

COMBINING = {
    "add": lambda x, **o: x.tensor.add(GOOD, **o),
    "subtract from": lambda x, **o: GOOD.lazy().tensor.subtract(x, **o),
    "maximum": lambda x, **o: x.tensor.maximum(GOOD, **o),
    "minimum": lambda x, **o: x.tensor.minimum(GOOD, **o),
    "multiply": lambda x, **o: x.tensor.multiply(VECTOR, **o),
    "scale": lambda x, **o: x.tensor.multiply(2, **o),
    "divide": lambda x, **o: x.tensor.divide(GOOD, **o),
    "inner": lambda x, **o: x.tensor.inner(GOOD, **o),
    "norm": lambda x, **o: x.tensor.norm(**o),
    "outer": lambda x, **o: x.tensor.outer(VECTOR.rename({"b": "c"}), **o),
    "mode_product": lambda x, **o: x.tensor.mode_product(MATRIX, "b", **o),
    "cosine": lambda x, **o: x.tensor.mode_product(VECTOR, "b", normalize=True, **o),
    "contract": lambda x, **o: x.tensor.contract(MATRIX, ["b"], **o),
    "project": lambda x, **o: x.tensor.project("a", "b", **o),
    "count": lambda x, **o: x.tensor.count("b", **o),
    "fibers": lambda x, **o: x.tensor.fibers("b", **o),
    "normalize": lambda x, **o: x.tensor.normalize("b", **o),
    "fit": lambda x, **o: x.tensor.normalize(["a", "b"], **o),
    "complete": lambda x, **o: x.tensor.complete(**o),
    "reduce": lambda x, **o: x.tensor.reduce("b", 2, 0, **o),
    "recover": lambda x, **o: x.tensor.recover("b", 3, 0, labels=["x"], **o),
    "describe": lambda x, **o: x.tensor.describe(**o),
    "itemize": lambda x, **o: x.tensor.itemize({"value": [2]}, **o),
}
OPERATORS = COMBINING | {
    "sel": lambda x: x.tensor.sel(b=[1, 2]),
    "sum": lambda x: x.tensor.project("a", agg="sum"),
    "mean": lambda x: x.tensor.project("a", agg=pl.col("value").mean()),
    "tally": lambda x: x.tensor.tally("a"),
    "vectorize": lambda x: x.tensor.vectorize(),
    "unfold": lambda x: x.tensor.unfold("a"),
    "shift": lambda x: x.tensor.shift(b=1),
    "shift within": lambda x: x.tensor.shift(b=1, within=GOOD),
    "shift within a plan": lambda x: x.tensor.shift(b=1, within=GOOD.lazy()),
    "shift observed": lambda x: x.tensor.shift(b=1, step={"b": "observed"}),
}
NEED_ALL_ROWS = {"inner", "norm", "normalize", "fit", "complete", "reduce", "describe"}


@pytest.mark.parametrize("name", COMBINING)
def test_a_repeated_cell_is_an_error_whatever_follows(name):
    repeated = pl.concat([GOOD, GOOD.tail(1).with_columns(value=pl.lit(9, pl.Int64))])
    with pytest.raises(pt.TensorError, match=r"a=2, b=2"):
        COMBINING[name](repeated).lazy().collect()
    plan = COMBINING[name](repeated.lazy())
    later = [plan, plan.head(1), plan.select(pl.nth(0)), plan.select(pl.len())]
    if name not in ("fibers", "describe"):
        # An item's value is never above 1, and Polars runs no plan that it can tell is empty.
        least = 0 if name == "itemize" else 6
        later += [plan.filter(pl.col("value") > least), plan.top_k(1, by="value")]
    for query in later:
        for engine in ("streaming", "in-memory"):
            with pytest.raises(pt.TensorError, match="repeated"):
                query.collect(engine=engine)
    assert COMBINING[name](repeated.lazy(), validate=False).collect().height > 0


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **o: x.tensor.sel(a=[1, 2], **o),
        lambda x, **o: x.tensor.shift(a=1, **o),
        lambda x, **o: x.tensor.vectorize(**o),
        lambda x, **o: x.tensor.unfold("a", **o),
        lambda x, **o: x.tensor.unfold("a").tensor.fold(**o),
    ],
)
def test_operators_that_combine_nothing_pass_repeats_through(call, mode):
    repeated = mode(pl.concat([GOOD, GOOD]))
    assert call(repeated).lazy().collect().height == 8
    with pytest.raises(pt.TensorError, match="repeated"):
        call(repeated, validate=True).lazy().collect()


@pytest.mark.parametrize("name", OPERATORS)
def test_a_null_label_is_an_error(name, mode):
    frame = mode(GOOD.with_columns(a=pl.Series([1, 1, None, 2])))
    # Without the check for repeats, a lazy norm reads no label at all.
    trusting = name in COMBINING and name != "norm"
    for options in [{}, {"validate": False}] if trusting else [{}]:
        with pytest.raises(pt.TensorError, match="'a' has a null"):
            OPERATORS[name](frame, **options).lazy().collect()


@pytest.mark.parametrize("name", OPERATORS)
def test_nothing_is_read_before_collect(name):
    reads = []

    def source(columns, predicate, n_rows, batch_size):
        reads.append(columns)
        rows = GOOD if predicate is None else GOOD.filter(predicate)
        yield rows.select(columns or GOOD.columns)

    plan = OPERATORS[name](register_io_source(source, schema=GOOD.schema))
    plan.collect_schema()
    assert not reads
    eager = OPERATORS[name](GOOD).lazy().collect()
    assert_frame_equal(plan.collect(), eager, check_row_order=False)
    assert reads


@pytest.fixture
def scan(tmp_path):
    GOOD.write_parquet(tmp_path / "t.parquet")
    return pl.scan_parquet(tmp_path / "t.parquet")


@pytest.mark.parametrize("name", OPERATORS)
def test_a_later_filter_never_changes_the_answer(name, scan):
    plan = OPERATORS[name](scan)
    whole = plan.collect()
    for column in whole.select(pl.selectors.integer()):
        for label in column.unique():
            chosen = pl.col(column.name) == label
            assert_frame_equal(
                plan.filter(chosen).collect(), whole.filter(chosen), check_row_order=False
            )


@pytest.mark.parametrize(
    "name", sorted(set(OPERATORS) - NEED_ALL_ROWS - {"shift observed", "cosine"})
)
def test_a_filter_on_a_dimension_reaches_the_scan(name, scan):
    plan = OPERATORS[name](scan).filter(pl.col("a") == 2).explain()
    assert re.search(r'SELECTION: .*col\("a"\)\)? == \(?2', plan), plan


def test_projections_reach_the_scan(tmp_path):
    GOOD.with_columns(c=1, note=pl.lit("x")).write_parquet(tmp_path / "wide.parquet")
    wide = pl.scan_parquet(tmp_path / "wide.parquet")
    assert "PROJECT 1/5" in wide.tensor.tally("a").explain()
    assert "PROJECT 2/5" in wide.tensor.project("a", agg="sum").explain()
    assert "PROJECT 2/5" in wide.tensor.project("a", agg=pl.col("value").max()).explain()
    assert "PROJECT 3/5" in wide.tensor.count("a", dims=["a", "b"]).explain()
    assert "PROJECT 1/5" in wide.tensor.shift(a=1).select("b").explain()
    plan = wide.tensor.sel(b=1).tensor.project("a", agg="sum").explain()
    assert re.search(r"PROJECT 3/5 COLUMNS\s+SELECTION", plan)


@pytest.mark.parametrize("name", OPERATORS)
def test_a_lazy_result_can_be_sunk(name, scan, tmp_path):
    plan = OPERATORS[name](scan)
    plan.sink_parquet(tmp_path / "out.parquet")
    assert_frame_equal(
        pl.read_parquet(tmp_path / "out.parquet"), plan.collect(), check_row_order=False
    )


@pytest.mark.parametrize("name", sorted(set(OPERATORS) - {"subtract from"}))
def test_eager_rows_come_in_one_order(name):
    frame = pl.DataFrame({"a": [*range(3000)] * 2, "b": [1] * 3000 + [2] * 3000, "value": 1})
    frame = frame.sample(fraction=1, shuffle=True, seed=0)
    assert_frame_equal(OPERATORS[name](frame), OPERATORS[name](frame))


def test_a_repeat_across_batches_is_found():
    first = pl.LazyFrame({"a": range(300_000), "value": 1.0})
    with pytest.raises(pt.TensorError, match="a=0"):
        pl.concat([first, first.head(1)]).tensor.norm().collect()


def test_rows_without_a_value_count_once(mode):
    baskets = mode(pl.DataFrame({"basket": [1, 1, 1, 2], "item": ["x", "x", "y", "x"]}))
    assert cells(baskets.tensor.count("basket", value=None)) == {"x": 2, "y": 1}
    assert cells(baskets.tensor.project("item", agg="sum", value=None)) == {"x": 2, "y": 1}
    assert cells(baskets.tensor.project("item", agg=pl.len(), value=None)) == {"x": 2, "y": 1}
    assert set(cells(baskets.tensor.add(baskets, value=None)).values()) == {2}
    assert cells(baskets.tensor.inner(baskets, value=None)) == {(): 3}
    assert baskets.tensor.shift(basket=1, value=None).collect_schema().names() == ["basket", "item"]
    renamed = baskets.rename({"basket": "b", "item": "i"})
    assert list(cells(baskets.tensor.outer(renamed, value=None)).values()) == [1] * 9


def test_value_and_dims_choose_the_columns(mode):
    frame = mode(pl.DataFrame({"lat": [0.1, 0.2], "note": [None, "x"], "^n$": [1, 2]}))
    options = {"value": "^n$", "dims": ["lat"]}
    total = frame.tensor.add(frame, **options)
    assert total.collect_schema().names() == ["lat", "^n$"]
    assert cells(total) == {0.1: 2, 0.2: 4}
    assert cells(frame.tensor.sel(lat=0.2, **options)) == {0.2: 2}
    assert cells(frame.tensor.project("lat", agg=pl.nth(2).max(), **options)) == {0.1: 1, 0.2: 2}
    assert cells(total.tensor.contract(total, "lat", value="^n$")) == {(): 20}
    assert cells(frame.tensor.mode_product(total, "lat", **options)) == {(): 10}
    with pytest.raises(pt.TensorError, match="'lat' holds floats"):
        total.tensor.norm(value="^n$")


def test_order_0_tensors(mode):
    two, nothing = mode(pl.DataFrame({"value": [2]})), mode(GOOD.select("value").clear())
    assert cells(two.tensor.add(two)) == cells(two.tensor.outer(two)) == {(): 4}
    assert cells(nothing.tensor.subtract(two)) == {(): -2}
    assert cells(nothing.tensor.complete()) == cells(two.tensor.inner(nothing)) == {(): 0}
    assert cells(mode(VECTOR).tensor.divide(two)) == {1: 0.5, 2: 5}
    assert cells(mode(VECTOR).tensor.multiply(nothing)) == {}
    assert two.tensor.to_numpy().shape == ()
    assert two.tensor.describe().lazy().collect().rows() == [(None, None, None, 1, 0, 0, 1.0)]
    with pytest.raises(pt.TensorError, match="repeated"):
        mode(GOOD.select("value")).tensor.norm().lazy().collect()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.add(VECTOR), "dimensions of the operands differ"),
        (lambda x: x.multiply(MATRIX), "dimensions of the operands differ"),
        (lambda x: x.multiply(MATRIX, dims=["a", "b"]), "dimensions of the operands differ"),
        (lambda x: x.add(1), "needs a Polars frame"),
        (lambda x: x.multiply("2"), "must be a number"),
        (lambda x: x.add(GOOD.cast({"a": pl.String})), "'a' has dtype Int64.*String"),
        (lambda x: x.outer(VECTOR), r"share the dimensions \['b'\]"),
        (lambda x: x.mode_product(GOOD, "b"), "a new dimension"),
        (lambda x: x.mode_product(VECTOR, "a"), "needs a vector on 'a'"),
        (lambda x: x.contract(VECTOR, ["a"]), "not a shared dimension"),
        (lambda x: x.sel(c=1), "not a dimension"),
        (lambda x: x.sel(a="1"), "cannot be matched"),
        (lambda x: x.sel(a=[1, None]), "null"),
        (lambda x: x.sel("a"), "expressions and dicts"),
        (lambda x: x.project("a", "a"), "twice"),
        (lambda x: x.project("a", agg="mean"), "agg must be"),
        (lambda x: x.project("a", agg=pl.col("value")), "one number per cell"),
        (lambda x: x.project("a", agg=pl.col("value").max().cast(str)), "one number per cell"),
        (lambda x: x.sel(pl.col("nope") > 1), "does not fit.*nope"),
        (lambda x: x.sel(pl.col("a") + 1), "does not fit.*Boolean"),
        (lambda x: x.project("a", agg=pl.col("nope").sum()), "does not fit"),
        (lambda x: x.count("c"), "not a dimension"),
        (lambda x: x.tally("value"), "rename your 'value'"),
        (lambda x: x.normalize([]), "at least one"),
        (lambda x: x.fold(), "struct column"),
        (lambda x: x.unfold("a", dims=["a"]), "besides 'a'"),
        (lambda x: x.reduce("a", 0, 1), "size must be"),
    ],
)
def test_bad_parameters_are_named(call, message, mode):
    with pytest.raises(pt.TensorError, match=message):
        call(mode(GOOD).tensor)


def test_clashes_say_what_to_rename():
    with pytest.raises(pt.TensorError, match="rename your 'column'"):
        GOOD.rename({"a": "column"}).tensor.unfold("column")
    with pytest.raises(pt.TensorError, match="rename your 'item'"):
        GOOD.rename({"a": "item"}).tensor.itemize({"value": [1]})
    inside = GOOD.rename({"b": "column"})
    assert_frame_equal(inside.tensor.unfold("a").tensor.fold(), inside)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.tensor.complete(),
        lambda x: x.tensor.to_numpy(),
        lambda x: x.tensor.to_xarray(),
        lambda x: x.tensor.outer(x.rename({"a": "c", "b": "d"})),
        lambda x: pt.compose(x.head(9), x.select(c="a", value=1), x.select(d="a", value=1)),
        lambda x: x.tensor.reduce("a", 10**7, 0),
        lambda x: x.head(1).tensor.recover("a", 10**7, 0, labels=x),
    ],
)
def test_a_dense_result_that_cannot_fit_is_refused(call, mode):
    diagonal = mode(pl.DataFrame({"a": range(200_000), "b": range(200_000), "value": 1.0}))
    with pytest.raises(pt.TensorError, match="cannot fit"):
        call(diagonal).lazy().collect()
