import datetime as dt
import itertools
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from oracles.dense_summary import as_frame
from polars.testing import assert_frame_equal

import polars_tensor as pt

CELLS = pl.DataFrame({"user": [1, 1, 2], "day": ["Mon", "Tue", "Mon"], "value": [1.0, 0.7, 0.0]})
WHOLE = {"user": [1, 2], "day": ["Mon", "Tue"]}
FUNCTIONS = [pt.covered_rows, pt.data_share, pt.label_noise]


def random_case(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 6, rng.integers(1, 5))
    array = rng.random(shape).round(2) * (rng.random(shape) < 0.6)
    boxes = [[sorted(set(rng.integers(0, size, 3).tolist())) for size in shape] for _ in range(6)]
    frame = as_frame(array, keep_zeros=False).sample(fraction=1, shuffle=True, seed=seed)
    return array, boxes, frame, pl.DataFrame(boxes, frame.columns[:-1], orient="row")


@pytest.mark.parametrize("seed", range(8))
def test_covered_rows_and_data_share_match_a_loop(seed):
    array, boxes, frame, patterns = random_case(seed)
    raw = pl.concat([frame, frame.head(3)])
    assert raw.tensor.covered_rows(patterns).rows() == [
        (number, *row)
        for number, box in enumerate(boxes)
        for row in raw.rows()
        if all(label in labels for label, labels in zip(row, box, strict=False))
    ]
    shares = [(array[np.ix_(*box)] > 0).mean() for box in boxes]
    assert raw.tensor.data_share(patterns)["data_share"].to_list() == pytest.approx(shares)


@pytest.mark.parametrize("seed", range(8))
def test_label_noise_is_exact(seed):
    array, boxes, frame, patterns = random_case(seed)
    expected = []
    for number, box in enumerate(boxes):
        for d, labels in enumerate(box):
            for label in labels:
                cells = list(itertools.product(*box[:d], [label], *box[d + 1 :]))
                noise = sum(1 - Fraction(str(array[cell])) for cell in cells)
                place = [label if other == d else None for other in range(array.ndim)]
                density = pytest.approx(float(1 - noise / len(cells)))
                expected.append((number, f"d{d}", *place, float(noise), density))
    assert frame.tensor.label_noise(patterns).rows() == expected


def test_self_loops_have_no_noise_under_symmetry():
    trips = pl.DataFrame({"from": list("aab"), "to": list("aba"), "at": 1, "value": [0.0, 1, 0.75]})
    pattern = {"from": ["a", "b"], "to": ["a", "b"], "at": [1]}
    noise = trips.tensor.label_noise(pattern, symmetric=("from", "to"))
    assert noise["noise"].to_list() == [0, 0.25, 0.25, 0, 0.25]
    with pytest.raises(pt.TensorError, match="different labels"):
        trips.tensor.label_noise({**pattern, "to": ["a"]}, symmetric=("from", "to"))


def test_zero_is_data_and_null_is_not():
    unknown = CELLS.with_columns(value=pl.Series([None, float("nan"), 0.0]))
    assert unknown.tensor.data_share(WHOLE)["n_with_data"].item() == 1
    assert unknown.tensor.data_share(WHOLE, value=None)["n_with_data"].item() == 3


def test_a_vast_pattern_is_never_expanded():
    n = 20_000
    diagonal = pl.DataFrame({name: range(n) for name in "abcde"}).with_columns(value=1)
    everything = {name: list(range(n)) for name in "abcde"}
    assert diagonal.tensor.covered_rows(everything).height == n
    shares = diagonal.tensor.data_share(everything, symmetric=False)
    assert shares["data_share"].item() == pytest.approx(n**-4)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_any_names_eager_or_lazy(function):
    names = {"user": "^a.*$", "day": "*"}
    pattern = {names[dim]: labels for dim, labels in WHOLE.items()}
    frame = CELLS.rename(names).with_columns(pl.lit(0.5).alias("dim 0"))
    eager = function(frame, pattern)
    extra = ["dim 0", "dimension"]
    expected = function(CELLS, WHOLE).drop(extra, strict=False)
    assert eager.drop(extra, strict=False).rows() == expected.rows()
    lazy = function(frame.lazy(), pattern)
    assert lazy.collect_schema() == eager.schema
    assert lazy.collect().rows() == eager.rows()


@pytest.mark.parametrize("function", FUNCTIONS)
def test_lazy_reads_nothing_before_collect(function):
    reads = []
    source = pl.defer(lambda: reads.append(1) or CELLS, schema=CELLS.schema)
    lazy = function(source, WHOLE)
    assert not reads
    assert_frame_equal(lazy.collect(), function(CELLS, WHOLE))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_no_patterns_or_no_rows(function):
    patterns = pl.DataFrame([WHOLE])
    assert_frame_equal(function(CELLS, patterns.clear()), function(CELLS, patterns).clear())
    assert function(CELLS.clear(), patterns).schema == function(CELLS, patterns).schema


def test_labels_match_across_dtypes_without_false_matches():
    frame = CELLS.cast({"user": pl.Int8, "day": pl.Enum(["Tue", "Mon"])})
    pattern = {"user": [1.0, 2.5, 257.0], "day": ["Mon", "Sun"]}
    assert frame.tensor.covered_rows(pattern).rows() == [(0, 1, "Mon", 1.0)]
    assert frame.tensor.data_share(pattern)["data_share"].item() == pytest.approx(1 / 6)
    assert frame.tensor.label_noise(pattern)["noise"].to_list() == [1, 2, 2, 2, 3]


def test_a_float_label_is_the_decimal_that_it_prints_as():
    frame = pl.DataFrame({"x": pl.Series([0.1, 0.2], dtype=pl.Float32), "y": 1})
    assert frame.tensor.covered_rows({"x": [0.1], "y": [1]}).height == 1
    assert frame.tensor.covered_rows({"x": [np.int64(1), 0.2], "y": [1]}).height == 1


@pytest.mark.parametrize("listed", [np.array, frozenset, iter])
def test_any_collection_lists_labels(listed):
    assert CELLS.tensor.covered_rows({"user": listed([1, 2]), "day": ["Mon"]}).height == 2


@pytest.mark.parametrize(
    "dtypes",
    [(pl.Int64, pl.Float64), (pl.Datetime("ms"), pl.Datetime("us")), (pl.Duration("us"),) * 2],
    ids=str,
)
def test_self_loops_are_found_across_dtypes(dtypes):
    first, second = dtypes
    pairs = pl.DataFrame({"from": [1, 1, 2], "to": [1, 2, 1], "value": [0.5, 1, 0.75]})
    pairs = pairs.cast({"from": first, "to": first}).cast({"to": second})
    pattern = {dim: pairs[dim].unique() for dim in ("from", "to")}
    noise = pairs.tensor.label_noise(pattern, symmetric=("from", "to"))
    assert noise["noise"].to_list() == [0, 0.25, 0.25, 0]


def test_a_row_of_a_result_is_a_pattern():
    hours = [dt.datetime(2020, 1, 1, hour) for hour in (1, 2, 3)]
    frame = pl.DataFrame({"at": hours, "who": list("aab")}).with_columns(
        pl.col("at").dt.replace_time_zone("Asia/Tokyo").dt.cast_time_unit("ms")
    )
    best = frame.tensor.summarize(1, value=None).row(0, named=True)
    assert_frame_equal(frame.tensor.covered_rows(best).drop("pattern"), frame.head(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pt.covered_rows(CELLS, {"shop": [1]}), "not a column"),
        (lambda: pt.covered_rows(CELLS, {"user": 1}), "needs a list"),
        (lambda: pt.covered_rows(CELLS, {"user": [1, "a"]}), "not of one dtype"),
        (lambda: pt.covered_rows(CELLS, CELLS), "is a List column"),
        (lambda: pt.covered_rows(CELLS.with_columns(pattern=1), WHOLE), "rename"),
        (lambda: pt.label_noise(pl.concat([CELLS, CELLS]), WHOLE), "repeated"),
        (lambda: pt.label_noise(CELLS.with_columns(value=2), WHOLE), "degrees"),
        (lambda: pt.label_noise(CELLS, WHOLE, symmetric=("user",)), "two different"),
        (lambda: pt.label_noise(CELLS, WHOLE, symmetric=True), "two different"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(pt.TensorError, match=message):
        call()


@pytest.mark.parametrize("undirected", [True, False])
@pytest.mark.parametrize("miner", ["closed_patterns", "summarize"])
def test_tools_read_links_as_they_were_mined(miner, undirected):
    links = [(a, b) for a in range(9) for b in range(a)] + [(a, a + 1) for a in range(8, 60)]
    links += [] if undirected else [(b, a) for a, b in links]
    graph = pl.DataFrame(links, {"from": pl.Int32, "to": pl.Int64}, orient="row")
    shape = {"symmetric": ("from", "to"), "undirected": undirected, "min_size": 5}
    found = getattr(pt, miner)(graph, value=None, **shape).head(1)
    for patterns in (found, found.row(0, named=True)):
        assert graph.tensor.data_share(patterns, value=None).row(0)[-2:] == (72, 1)
        assert graph.tensor.label_noise(patterns, value=None)["noise"].to_list() == [0] * 18
    scored = graph.lazy().tensor.score_patterns(found, value=None).collect()
    assert scored["observed"][0] == 72 and scored["expected"][0] < 30
    trips = graph.with_columns(km=7.5)  # no degrees, so the densities cannot be had from them
    assert trips.tensor.data_share(found, value="km")["data_share"][0] == 1


SQUARE = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "value": [0.5, 1, 1, 1]})


@pytest.mark.parametrize("tool", [pt.data_share, pt.label_noise])
def test_equal_lists_with_no_record_are_asked_about(tool):
    with pytest.raises(pt.TensorError, match=r"symmetric=\('a', 'b'\).*symmetric=False"):
        tool(SQUARE, SQUARE.tensor.closed_patterns(0.5, 2))


def test_the_answer_to_that_question_is_obeyed():
    found = SQUARE.tensor.closed_patterns(0.5, 2)
    assert pt.label_noise(SQUARE, found, symmetric=False)["noise"].to_list() == [0.5, 0, 0.5, 0]
    assert pt.data_share(SQUARE, found, symmetric=False)["n_with_data"][0] == 4
    assert pt.data_share(SQUARE, found, symmetric=("b", "a"))["n_with_data"][0] == 2
    one_way = SQUARE.filter(a=0)
    assert pt.data_share(one_way, found, symmetric=("a", "b"))["data_share"][0] == 0.5
    assert pt.data_share(one_way, found, symmetric=("a", "b"), undirected=True).row(0)[-1] == 1


def test_links_listed_either_way_are_read_as_recorded(tmp_path):
    triangles = [[0, 1, 2], [3, 4, 5]]
    links = [pair for nodes in triangles for pair in itertools.combinations(nodes, 2)]
    links = pl.DataFrame([*links, (1, 0), (2, 0), (2, 1)], ["a", "b"], orient="row")
    found = pt.closed_patterns(links, symmetric=("a", "b"), undirected=True, value=None)
    found.drop("density").write_parquet(tmp_path / "found.parquet")
    stored = pl.scan_parquet(tmp_path / "found.parquet")
    assert pt.data_share(links, stored, value=None)["data_share"].to_list() == [1, 1]


@pytest.mark.parametrize("tool", FUNCTIONS)
@pytest.mark.parametrize("given", [{"symmetric": False}, {"undirected": True}])
def test_an_argument_may_not_contradict_the_record(tool, given):
    found = SQUARE.tensor.closed_patterns(symmetric=("a", "b"))
    assert tool(SQUARE, found, symmetric=("b", "a"), undirected=False).equals(tool(SQUARE, found))
    with pytest.raises(pt.TensorError, match="contradicts"):
        tool(SQUARE, found, **given)


def test_results_that_differ_in_direction_are_not_read_as_one():
    results = [
        pt.closed_patterns(SQUARE, symmetric=("a", "b"), undirected=u) for u in (True, False)
    ]
    with pytest.raises(pt.TensorError, match="each result apart"):
        pt.data_share(SQUARE, pl.concat(results))


@pytest.mark.parametrize("tool", FUNCTIONS)
@pytest.mark.parametrize("years", [[2023, 2024], [2023], [0.5, 1.5]])
def test_a_plain_column_that_the_data_have_too_needs_per(tool, years):
    cells = pl.DataFrame({"year": years}).join(CELLS, how="cross")
    stacked = pl.DataFrame([WHOLE | {"year": year} for year in years])
    with pytest.raises(pt.TensorError, match=r"per=\['year'\]"):
        tool(cells, stacked)
    assert tool(cells, stacked, per="year").height == len(years) * tool(CELLS, WHOLE).height
