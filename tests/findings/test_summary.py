import datetime as dt
import functools
import itertools
import signal
import threading

import numpy as np
import polars as pl
import pytest
from allocations import fails, no_leak
from oracles.dense_summary import as_frame, figures, planted
from polars.testing import assert_frame_equal

import polars_tensor as pt

pytestmark = pytest.mark.kernel


def boxes_of(summary):
    return [list(row[:-3]) for row in summary.rows()]


def assert_exact(array, summary):
    expected = figures(array, boxes_of(summary))
    actual = summary.select("n_cells", "density", "explained").rows()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)
    assert (summary["explained"].diff().fill_null(1) > 0).all()
    assert all(labels == sorted(set(labels)) for box in boxes_of(summary) for labels in box)


def block(rows, columns, degree=1.0):
    cells = [(row, column, degree) for row in rows for column in columns]
    return pl.DataFrame(cells, ["row", "column", "value"], orient="row")


TWO_BLOCKS = pl.concat([block(range(6), "abcde"), block(range(6, 10), "vwx")])


@pytest.mark.parametrize("seed", range(40))
def test_figures_match_their_definition(seed):
    rng = np.random.default_rng(seed)
    n_dims = rng.integers(2, 7)
    shape = rng.integers(1, 3 + 24 // n_dims**1.4, n_dims) + (np.arange(n_dims) == 0)
    array = rng.random(shape).round(rng.integers(0, 4)) * (rng.random(shape) < rng.uniform(0.2, 1))
    array.flat[[0, -1]] = 0, 1
    k = int(rng.integers(1, 12))
    summary = as_frame(array).tensor.summarize(k, effort=0.1)
    assert 1 <= summary.height <= k
    assert_exact(array, summary)


def test_absent_cells_count_as_zeros():
    array, _ = planted(np.random.default_rng(0), (12, 11, 10), 4, 5)
    array[array < 0.5] = 0
    summary = as_frame(array, keep_zeros=False).tensor.summarize(8)
    assert_exact(array, summary)
    assert_frame_equal(summary, as_frame(array).tensor.summarize(8))


def test_more_boxes_than_a_word_has_bits():
    array = np.random.default_rng(1).random((30, 30)).round(2)
    summary = as_frame(array).tensor.summarize(150, effort=0.2)
    assert summary.height > 128
    assert_exact(array, summary)


def test_degrees_that_barely_differ_lose_no_precision():
    array = 1 - 1e-6 * (np.random.default_rng(2).random((20, 20)) < 0.5)
    summary = as_frame(array).tensor.summarize(5)
    expected = figures((array - array.min()) * 1e6, boxes_of(summary))
    np.testing.assert_allclose(summary["explained"], [row[2] for row in expected], atol=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_one_box_is_the_best_there_is(seed):
    array = np.random.default_rng(seed).random((5, 5)).round(2)
    subsets = [c for n in range(1, 6) for c in itertools.combinations(range(5), n)]
    boxes = (figures(array, [box])[0] for box in itertools.product(subsets, repeat=2))
    best = max(explained for _, density, explained in boxes if density > array.mean())
    assert as_frame(array).tensor.summarize(1)["explained"].item() == pytest.approx(best)


@pytest.mark.parametrize(
    ("shape", "side", "k"), [((120, 100), 12, 6), ((30, 30, 30), 6, 4), ((12,) * 4, 4, 3)]
)
def test_explains_as_much_as_the_planted_boxes(shape, side, k):
    array, boxes = planted(np.random.default_rng(3), shape, side, k)
    summary = as_frame(array).tensor.summarize(k)
    assert summary["explained"][-1] >= figures(array, boxes)[-1][2] - 1e-9


def test_each_row_is_the_best_of_those_left():
    array, _ = planted(np.random.default_rng(4), (20, 20), 7, 6)
    boxes = boxes_of(as_frame(array).tensor.summarize(6))
    for rank in range(len(boxes)):
        reached = [figures(array, [*boxes[:rank], box])[-1][2] for box in boxes[rank:]]
        assert reached[0] >= max(reached) - 1e-12


@pytest.mark.parametrize("from_fragments", [False, True])
@pytest.mark.threads
def test_threads_row_order_and_laziness_change_nothing(from_fragments):
    rng = np.random.default_rng(5)
    frame = as_frame(planted(rng, (25, 20, 15), 5, 8, noise=0.35)[0])
    fragments = pl.DataFrame({f"d{d}": rng.integers(0, 15, (200, 2)).tolist() for d in range(3)})
    first = frame.tensor.summarize(patterns=fragments if from_fragments else None, threads=1)
    for threads in (2, 7):
        shuffled = frame.sample(fraction=1, shuffle=True, seed=threads).lazy()
        patterns = fragments.reverse().lazy() if from_fragments else None
        again = shuffled.tensor.summarize(patterns=patterns, threads=threads).collect()
        assert_frame_equal(again, first, check_exact=True)


def test_stops_when_all_is_explained():
    summary = TWO_BLOCKS.tensor.summarize(10**12)
    assert boxes_of(summary) == [[[*range(6)], [*"abcde"]], [[6, 7, 8, 9], [*"vwx"]]]


def test_fragments_grow_merge_and_steer():
    fragments = pl.DataFrame({"column": [["v"], ["w", "?"], ["?"]], "row": [[6, 7], [9], [0]]})
    summary = TWO_BLOCKS.tensor.summarize(5, patterns=fragments)
    assert boxes_of(summary) == [[[6, 7, 8, 9], [*"vwx"]]]
    assert TWO_BLOCKS.tensor.summarize(patterns=fragments.clear()).is_empty()


def test_memory_follows_the_rows_not_the_shape():
    n = 20_000
    diagonal = pl.DataFrame({f"d{d}": np.arange(n) for d in range(5)})
    cube = pl.DataFrame(list(itertools.product(range(3), repeat=5)), diagonal.schema, orient="row")
    summary = pl.concat([diagonal, cube]).tensor.summarize(1, value=None)
    assert summary.row(0) == (*[[0, 1, 2]] * 5, 243, 1, pytest.approx(243 / (n + 240)))


def test_a_box_with_many_labels():
    frame = pl.concat([block(range(9000), "ab"), block(range(9000, 20_000), "c", 0.1)])
    assert frame.tensor.summarize(1)["n_cells"].item() == 18_000


@pytest.mark.parametrize(
    "frame", [TWO_BLOCKS.clear(), block([1, 2], "ab", 0.3), block([1], "a", 0)]
)
def test_nothing_to_explain(frame):
    summary = frame.tensor.summarize()
    assert summary.is_empty()
    assert summary.columns == ["row", "column", "n_cells", "density", "explained"]


@pytest.mark.parametrize("lazy", [False, True])
def test_any_names_and_dtypes(lazy):
    days = [dt.date(2020, 1, day) for day in (1, 1, 2, 2, 3)]
    size = pl.Enum(["small", "large", "huge"])
    sizes = pl.Series(["large", "small", "large", "small", "huge"], dtype=size)
    frame = pl.DataFrame({"^a.*$": days, "*": sizes, "rank": [True] * 5})
    frame = frame.lazy() if lazy else frame
    summary = frame.tensor.summarize(1, value=None)
    again = frame.tensor.summarize(1, value=None, patterns=summary).lazy().collect()
    assert again.row(0)[:3] == (days[1:3], ["small", "large"], [True])
    assert again.schema["*"] == pl.List(size)


def test_lazy_reads_nothing_before_collect():
    broken = TWO_BLOCKS.lazy().with_columns(value=pl.col("value") + 1).tensor.summarize()
    with pytest.raises(pt.TensorError, match="degrees in"):
        broken.collect()


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (TWO_BLOCKS, {"k": 0}, "k must be"),
        (TWO_BLOCKS, {"k": 1.5}, "k must be"),
        (TWO_BLOCKS, {"min_density": 1.5}, "min_density must"),
        (TWO_BLOCKS, {"effort": 0}, "effort must"),
        (TWO_BLOCKS, {"dims": ["row"]}, "2 to 16 dimensions"),
        (TWO_BLOCKS, {"patterns": [1]}, "patterns must be"),
        (TWO_BLOCKS, {"patterns": {"row": [1]}}, "have lists for"),
        (TWO_BLOCKS, {"patterns": {"row": ["1"], "column": ["a"]}}, "dtype String"),
        (TWO_BLOCKS.rename({"row": "explained"}), {}, "rename"),
        (pl.concat([TWO_BLOCKS] * 2), {}, "repeated"),
        (TWO_BLOCKS.with_columns(value=None), {}, "null"),
    ],
)
def test_bad_input(frame, options, message):
    with pytest.raises(pt.TensorError, match=message):
        frame.tensor.summarize(**options)


def test_a_timeout_leaves_an_exact_draft():
    array = np.random.default_rng(6).random((300, 300)).round(2)
    with no_leak():
        for timeout in (0.2, 1, 5, 25):  # on a busy machine, the first draft may be late
            with pytest.raises(pt.SearchStopped, match="timeout") as stopped:
                as_frame(array).tensor.summarize(10**6, timeout=timeout, threads=3)
            if stopped.value.partial.height:
                break
        assert_exact(array, stopped.value.partial)


@pytest.mark.parametrize("threads", [1, 3])
def test_each_failed_allocation_is_an_error_without_a_leak(threads):
    job = functools.partial(TWO_BLOCKS.tensor.summarize, effort=0.01, threads=threads)
    expected = job(threads=1)
    with no_leak():
        assert sum(fails(job, nth, expected) for nth in range(1, 40)) > 5


def test_boxes_that_merge_are_split_again():
    # Together, the first two blocks make a half-full box that gains more than any block alone.
    blocks = [(range(8), "abcdefgh"), (range(7, 15), "hijklmno"), (range(20, 23), "xyz")]
    padding = [block([row], [str(row)], 0.0) for row in range(100, 400)]
    frame = pl.concat([block(*each) for each in blocks] + padding).unique()
    assert frame.tensor.summarize(1)["n_cells"].item() == 225
    assert frame.tensor.summarize(2)["n_cells"].to_list() == [64, 64]


@pytest.mark.parametrize("seed", [0, 1])
def test_merged_boxes_are_split_in_wide_noise_too(seed):
    array, boxes = planted(np.random.default_rng(seed), (600, 600), 10, 10, noise=0.2)
    assert sorted(boxes_of(as_frame(array).tensor.summarize(10))) == sorted(boxes)


def test_ctrl_c_ends_the_search_and_frees_it():
    frame = as_frame(np.random.default_rng(7).random((200, 200)).round(2))
    interrupt = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    with no_leak(), pytest.raises(KeyboardInterrupt):
        interrupt.start()
        frame.tensor.summarize(10**6, effort=10**6, threads=2)
    interrupt.join()


def test_a_perfect_cover_explains_everything():
    array = np.ones((10, 10))
    array[7:, 7:] = 0
    assert as_frame(array).tensor.summarize(2)["explained"][-1] == 1


@pytest.mark.parametrize("seed", range(60))
def test_rows_obey_any_shape_and_skip_unknown_cells(seed):
    rng = np.random.default_rng(seed)
    n_dims, symmetric = 2 + seed % 3, seed % 2
    shape = rng.integers(4, 4 + 16 // n_dims, n_dims)
    shape[-1] = shape[0] if symmetric else shape[-1]
    array = rng.random(shape).round(rng.integers(0, 3)) * (rng.random(shape) < rng.uniform(0.4, 1))
    array[rng.random(shape) < rng.choice([0, 0.2])] = np.nan
    fewest, most, gap = (
        int(rng.integers(1 + symmetric, 4)),
        int(rng.integers(3, 9)),
        int(rng.integers(1, 3)),
    )
    options = {"min_size": {"d0": fewest}, "max_size": most, "min_density": rng.choice([0, 0, 0.5])}
    gapped = [d for d in range(n_dims) if rng.random() < 0.3]
    summary = (
        as_frame(array)
        .fill_nan(None)
        .tensor.summarize(
            6,
            symmetric=("d0", f"d{n_dims - 1}") if symmetric else None,
            max_gap={f"d{d}": gap for d in gapped},
            unknown="skip",
            effort=0.05,
            **options,
        )
    )
    boxes = boxes_of(summary.drop("n_unknown", "mined_with", strict=False))
    assert boxes or options["min_density"] or gapped
    loops = np.equal(*np.indices(shape)[[0, -1]]) & bool(symmetric)
    explained = [row[2] for row in figures(np.where(loops, np.nan, array), boxes)]
    np.testing.assert_allclose(summary["explained"], explained, atol=1e-9)
    for box, density, n_unknown in zip(
        boxes, summary["density"], summary["n_unknown"], strict=True
    ):
        cells = np.where(loops, 1, array)[np.ix_(*box)]
        assert (density, n_unknown) == (pytest.approx(np.nanmean(cells)), np.isnan(cells).sum())
        assert density >= options["min_density"]
        assert len(box[0]) >= fewest and max(map(len, box)) <= most
        assert all(np.diff(box[d]).max(initial=0) <= gap for d in gapped)
        assert box[0] == box[-1] or not symmetric


def test_an_unknown_cell_may_count_as_a_miss():
    holed = TWO_BLOCKS.with_columns(pl.when(pl.col("row") != 2).then("value"))
    assert_frame_equal(
        holed.tensor.summarize(unknown="miss"), holed.fill_null(0).tensor.summarize()
    )


@pytest.mark.parametrize("min_density", [0, 1])
def test_communities_of_an_undirected_graph(min_density):
    cliques = [[*range(12)], [*range(9, 18)], [*range(30, 36)]]
    links = {pair for clique in cliques for pair in itertools.combinations(clique, 2)}
    links |= {(node, node + 41) for node in range(0, 300, 3)}
    summary = pl.DataFrame(sorted(links), ["a", "b"], orient="row").tensor.summarize(
        3, value=None, symmetric=("a", "b"), undirected=True, min_density=min_density
    )
    assert summary["a"].to_list() == summary["b"].to_list() == cliques


def test_fragments_merge_into_the_shape_that_was_asked_for():
    frame = pl.concat(
        [block([*range(10, 30), *range(500, 520)], "abc"), block(range(900), "z", 0.0)]
    )
    fragments = pl.DataFrame({"row": [[11, 12], [20], [505]], "column": [["a"], ["b"], ["c"]]})
    for patterns in (None, fragments):
        summary = frame.tensor.summarize(2, patterns=patterns, max_gap={"row": 1})
        assert sorted(summary["row"].to_list()) == [[*range(10, 30)], [*range(500, 520)]]


def test_each_segment_starts_from_its_own_fragments():
    frame = pl.concat(TWO_BLOCKS.with_columns(site=site) for site in (1, 2, 3))
    fragments = pl.DataFrame({"site": [2, 1], "row": [[0], [6]], "column": [["a"], ["v"]]})
    summary = frame.tensor.summarize(patterns=fragments, per="site")
    assert summary.select("site", "n_cells").rows() == [(1, 12), (2, 30)]


@pytest.mark.kernel
def test_all_ones_are_one_block():
    ones = pl.DataFrame({"user": [1, 1, 2, 2], "right": list("abab")})
    assert ones.tensor.summarize(value=None).rows() == [([1, 2], ["a", "b"], 4, 1, 1)]
    assert ones.tensor.summarize(value=None, min_size=3).is_empty()
    links = pl.DataFrame({"a": [1, 1, 2], "b": [2, 3, 3]})
    clique = links.tensor.summarize(value=None, symmetric=("a", "b"), undirected=True)
    assert clique.drop("mined_with").rows() == [([1, 2, 3], [1, 2, 3], 9, 1, 1)]
