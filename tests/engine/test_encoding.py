import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from allocations import no_leak
from polars.testing import assert_frame_equal, assert_series_equal

import polars_tensor as pt
from polars_tensor.core.control import Control
from polars_tensor.core.model import layout_of
from polars_tensor.kernel.cells import encode_cells
from polars_tensor.kernel.encoding import encode, encode_all, put_in_order
from polars_tensor.kernel.native import empty, lib

pytestmark = pytest.mark.kernel

N = pl.col("n")
TEXT = N.cast(pl.String)
LABELS = {
    "close": N - 7,
    "with gaps": N * 3,
    "far apart": (N - 50) * 10**13,
    "int8": (N % 256 - 128).cast(pl.Int8),
    "uint8": (N % 256).cast(pl.UInt8),
    "int16": (N * 331 % 2**16 - 2**15).cast(pl.Int16),
    "uint32": (2**32 - 1 - N * 9973).cast(pl.UInt32),
    "both ends of int64": pl.when(N % 2 == 0).then(N + -(2**63)).otherwise(2**63 - 1 - N),
    "high uint64": N.cast(pl.UInt64) + pl.lit(2**63 - 20, pl.UInt64),
    "any uint64": N.hash(),
    "boolean": N % 2 == 0,
    "date": (N - 20).cast(pl.Date),
    "instant": (N * 10**9).cast(pl.Datetime("us", "Asia/Tokyo")),
    "duration": (N - 20).cast(pl.Duration("ms")),
    "time": (N * 1000).cast(pl.Time),
    "short text": TEXT,
    "any length": pl.lit("é" * 12).str.head(N % 13) + TEXT.str.head(N % 5),
    "same first word": "customer" + TEXT,
    "long prefix": "https://example.org/" * 3 + TEXT,
    "zero bytes": (TEXT.str.head(1) + pl.lit("\0" * 20).str.head(N % 20)).cast(pl.Binary),
    "categorical": TEXT.cast(pl.Categorical),
    "enum": (N % 90).cast(pl.String).cast(pl.Enum([str(n) for n in range(99, -1, -1)])),
    "float": N / 8 - 3,
    "float32": ((N - 5) * 0.1).cast(pl.Float32),
    "decimal": N.cast(pl.Decimal(12, 2)),
    "struct": pl.struct(a=N % 7, b=TEXT),
}


def column_of(kind, n_rows, n_labels):
    """In chunks, of which the first starts inside its buffers."""
    numbers = np.random.default_rng(n_rows).integers(0, n_labels, n_rows + 3)
    parts = [pl.DataFrame({"n": part}) for part in np.array_split(numbers, 3)]
    return pl.concat([part.select(LABELS[kind]) for part in parts]).to_series()[3:]


def assert_encodes(column, ids, labels):
    assert_series_equal(labels, column.unique().sort(), check_names=False)
    assert_series_equal(labels.gather(ids), column, check_names=False)


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize(("n_rows", "n_labels"), [(0, 1), (1, 900), (4000, 900), (4000, 20)])
def test_ids_follow_the_order_of_polars(kind, n_rows, n_labels, instruction_set):
    column, control = column_of(kind, n_rows, n_labels), Control(2)
    assert_encodes(column, *encode(column))
    [(ids, labels)] = encode_all([column], [False], control)
    assert_encodes(column, ids, put_in_order(ids, labels, control))


@pytest.mark.parametrize("kind", ["with gaps", "any uint64", "same first word", "long prefix"])
def test_threads_share_a_table_that_grows(kind):
    column = column_of(kind, 300_000, 400_000)
    assert_encodes(column, *encode(column, Control(3)))


@pytest.mark.parametrize("n_labels", [300, 60_000])
def test_the_first_row_of_each_cell_is_the_one_that_counts(n_labels):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.integers(0, n_labels, (60_000, 2)), ["a", "b"])
    frame = frame.sample(150_000, with_replacement=True, seed=0)
    first = frame.select(pl.struct("a", "b").is_first_distinct()).to_series()
    cells = encode_cells(frame, layout_of(frame, None, None), Control(3))
    assert (cells.degrees > 0).tolist() == first.to_list()

    valued = frame.with_columns(value=pl.int_range(pl.len()) / 10**6)
    value = valued["value"][first.arg_min()]
    with pytest.raises(pt.TensorError, match=f"repeated.*value={value}\\)"):
        encode_cells(valued, layout_of(valued, "value", None), Control(3))


def test_equal_views_in_other_chunks_may_be_other_texts():
    picks = np.random.default_rng(0).integers(0, 5, 40_000)
    chunks = [pl.Series([f"one long label {c}{n}" for n in range(5)])[picks] for c in "abc"]
    column = pl.concat(chunks, rechunk=False)
    assert_encodes(column, *encode(column, Control(3)))


@pytest.mark.parametrize("row", [1, 512, 513, 2**15, 2**15 + 1, 39_999])
@pytest.mark.parametrize("back", [1, 200])
def test_one_repeat_among_sorted_rows_is_found(row, back):
    numbers = np.arange(40_000)
    numbers[row] = max(row - back, 0)
    frame = pl.DataFrame({"a": numbers // 70, "b": numbers // 7 % 10, "c": numbers % 7})
    cells = encode_cells(frame, layout_of(frame, None, None), Control(3))
    assert np.flatnonzero(cells.degrees == 0).tolist() == [row]


@pytest.mark.parametrize("seed", range(4))
def test_rows_nearly_in_the_order_of_a_grid(seed, instruction_set):
    rng = np.random.default_rng(seed)
    numbers = np.flatnonzero(np.cumsum(rng.random(30_000) < 0.01) % 2)
    for row in rng.integers(1, len(numbers) - 40, 60):
        numbers[row] = numbers[row + rng.integers(-1, 2)]
        numbers[row + 20 : row + 22] = numbers[row + 20 : row + 22][::-1].copy()
    numbers = np.r_[numbers, numbers[500:600]]
    frame = pl.DataFrame({"a": numbers // 300 * 3, "b": numbers % 300 + 5})
    cells = encode_cells(frame, layout_of(frame, None, None), Control(2))
    for column, ids, labels in zip(frame, cells.ids, cells.labels, strict=True):
        assert_encodes(column, ids, labels)
    assert (cells.degrees > 0).tolist() == pl.Series(numbers).is_first_distinct().to_list()


def test_reused_blocks_are_never_shared():
    rng, held = np.random.default_rng(0), {}
    for n in range(150):
        array = empty(rng.integers(1, 5_000_000), np.int32)
        array[::999] = n
        held[n] = array[::999]
        if len(held) > 4:
            gone = rng.choice(list(held))
            assert (held.pop(gone) == gone).all()


def test_floats_at_the_edges_are_labels_as_polars_sees_them():
    column = pl.Series([np.inf, -0.0, -np.nan, 0.0, -np.inf, 5e-324, np.nan, -5e-324])
    ids, labels = encode(column)
    assert ids.tolist() == [4, 2, 5, 2, 0, 3, 5, 1]
    assert_encodes(column, ids, labels)


def test_a_result_does_not_hold_the_text_of_its_input():
    rare = pl.select(a=pl.int_range(20_000).cast(pl.String).str.pad_start(40), b=0)
    frame = pl.concat([rare, rare[[7, 9_000, 19_000]].with_columns(b=1)])
    found = pt.closed_patterns(frame, value=None, min_size=2)
    assert found["a"].list.len().to_list() == [3]
    assert pa.chunked_array(found["a"]).get_total_buffer_size() < 10_000


def test_the_first_bad_value_is_named():
    frame = pl.select(a=pl.int_range(200_000)).with_columns(value=pl.col("a") / 70_000)
    with pytest.raises(pt.TensorError, match="a=70001,"):
        encode_cells(frame, layout_of(frame, "value", None), Control(3))


def test_encoding_stops_when_time_is_up():
    with no_leak(), pytest.raises(pt.SearchStopped, match="timeout"):
        encode(column_of("long prefix", 300_000, 10**6), Control(2, timeout=0).started())


def test_each_failed_allocation_is_a_memory_error():
    column, n_failed = column_of("short text", 70_000, 10**5), 0
    with no_leak():
        for nth in range(1, 14):
            lib.pt_fail_allocation(nth)
            try:
                encoded = encode(column, Control(2))
            except MemoryError:
                n_failed += 1
            else:
                assert len(encoded[1]) == column.n_unique()
            finally:
                lib.pt_fail_allocation(0)
    assert n_failed > 4


@pytest.mark.parametrize("kind", [kind for kind in LABELS if kind != "struct"])
def test_results_hold_the_labels_of_any_dtype(kind):
    items = column_of(kind, 300, 12)
    baskets = pl.DataFrame({"basket": np.arange(300) // 6, "item": items})
    ids, labels = encode(items)
    found, by_id = (
        pt.frequent_itemsets(frame, min_count=3, value=None, dims=baskets.columns)
        for frame in (baskets, baskets.with_columns(item=ids))
    )
    assert found.schema["itemset"] == pl.List(items.dtype)
    assert found["itemset"].list.len().to_list() == by_id["itemset"].list.len().to_list()
    expected = labels.gather(by_id["itemset"].explode())
    assert_series_equal(found["itemset"].explode(), expected, check_names=False)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_result_comes_in_the_order_of_polars(threads):
    # Every split of the labels in two is a pattern, so many rows tie on their size.
    frame = pl.DataFrame(np.argwhere(~np.eye(17, dtype=bool)), ["a", "b"]).cast({"a": pl.Date})
    found = pt.closed_patterns(frame, value=None, threads=threads)
    assert found.height == 2**17 - 2
    assert_frame_equal(found, found.sort("n_cells", "a", "b", descending=[True, False, False]))


def test_long_lists_that_differ_late_come_in_order():
    tails = np.random.default_rng(0).random((16, 40)) < 0.75
    cells = np.argwhere(np.hstack([np.ones((16, 200), bool), tails]))
    frame = pl.DataFrame(cells[:, ::-1], ["a", "b"])
    for min_size in (1, {"a": 200, "b": 1}):  # as ids, and as bitmaps
        found = pt.closed_patterns(frame, value=None, min_size=min_size)
        assert found.height > 1000
        assert_frame_equal(found, found.sort("n_cells", "a", "b", descending=[True, False, False]))
