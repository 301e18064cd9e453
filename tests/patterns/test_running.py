"""closed_patterns on the runtime: threads, shards, streams, stops and failures."""

import functools
import gc
import itertools
import pickle
import signal
import threading

import numpy as np
import polars as pl
import psutil
import pytest
from allocations import fails, no_leak
from oracles.brute_patterns import planted_tensor
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.core.control import Control
from polars_tensor.engine.shard import run_shard
from polars_tensor.kernel import search
from polars_tensor.kernel.native import lib
from polars_tensor.patterns.query import PatternsQuery

pytestmark = pytest.mark.kernel

CUBE = ((60, 25, 12), (7, 6, 5), 8, 0.15)
CASES = {
    "dense": (CUBE, {"epsilon": 1.2, "min_size": 3}),
    "noiseless": (((130, 20, 6), (30, 6, 4), 10, 0.4), {"min_size": 2}),
    "sparse": (((1500, 1500, 3), (5, 5, 2), 300, 0.001), {"epsilon": 0.6, "min_size": 2}),
    "bicliques": (((900, 700), (40, 8), 40, 0.004), {}),
    "cliques": (((800, 800), (70, 70), 6, 0.06), {"symmetric": ("a", "b")}),
    "largest": (((900, 700), (40, 8), 40, 0.004), {"top_k": 300}),
    "top": (CUBE, {"epsilon": 1.2, "min_size": 3, "top_k": 300, "by": pt.highest("a")}),
}

#: Every choice of half the rows, with the columns of the other half, is a closed pattern.
ENDLESS = pl.DataFrame(np.argwhere(~np.eye(60, dtype=bool)), ["a", "b"]).with_columns(value=1)


@functools.cache
def case(name):
    frame = planted_tensor(np.random.default_rng(0), *CASES[name][0])
    found = frame.tensor.closed_patterns(**CASES[name][1], threads=1)
    assert found.height > 200
    return frame, CASES[name][1], found


@pytest.mark.threads
@pytest.mark.parametrize("name", CASES)
def test_one_answer_and_order_for_any_threads_and_row_order(name):
    frame, query, expected = case(name)
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
    for threads in (2, 7):
        assert_frame_equal(shuffled.tensor.closed_patterns(**query, threads=threads), expected)


@pytest.mark.threads
@pytest.mark.parametrize("name", CASES)
def test_a_lazy_frame_streams_the_same_rows(name):
    frame, query, expected = case(name)
    lazy = frame.lazy().tensor.closed_patterns(**query, threads=3)
    assert_frame_equal(lazy.collect(), expected, check_row_order=False)
    chain = lambda rows: rows.filter(pl.col("density") < 0.99).select("b", "n_cells")  # noqa: E731
    assert_frame_equal(chain(lazy).collect(), chain(expected), check_row_order=False)


@pytest.mark.parametrize("name", CASES)
def test_shards_add_up_to_the_answer(name):
    frame, query, expected = case(name)
    control = Control(threads=1)
    problem = PatternsQuery.of(frame, **query).prepare(frame, control)
    backwards = PatternsQuery.of(frame, **query).prepare(frame.reverse(), control)
    pending, parts = list(search.WHOLE_SEARCH), []
    for each in itertools.cycle([problem, backwards]):  # a task must mean the same to both
        if not pending:
            break
        copy = pickle.loads(pickle.dumps(each))
        outcome = run_shard(copy, copy.open(), pending[-8:], 100_000, control)
        pending[-8:] = outcome.leftovers
        parts += [] if outcome.rows is None else [outcome.rows]
    assert len(parts) > 2
    found = problem.finish(problem.select(pl.concat(parts)))
    assert_frame_equal(found, expected.drop("mined_with", strict=False), check_row_order=False)


@pytest.mark.parametrize("name", ["dense", "sparse"])
@pytest.mark.parametrize("words", [[5], [-1, 1, 10**6], [-1, 1, 0, 1, 0, 0], [-2, 9, 3], [-2]])
def test_a_damaged_task_is_refused(name, words):
    frame, query, _ = case(name)
    problem = PatternsQuery.of(frame, **query).prepare(frame, Control(threads=1))
    task = search.Task(np.array(words, "<i4").tobytes())
    with pytest.raises(pt.TensorError, match="damaged"):
        run_shard(problem, problem.open(), [task], 100_000, Control(threads=1))


@pytest.mark.threads
def test_threads_peel_and_index_many_cells_as_one_does():
    rng = np.random.default_rng(0)
    columns = {"a": 90_000, "b": 3000, "c": 2000}
    noise = pl.DataFrame({d: rng.integers(0, n, 600_000) for d, n in columns.items()})
    boxes = pl.DataFrame(np.argwhere(np.ones((3, 3, 3))), list(columns))
    frame = pl.concat([noise, *(boxes + 70 * i for i in range(20))])
    for threads in (1, 3):
        found = frame.tensor.closed_patterns(
            min_size={"a": 3, "b": 3, "c": 2}, value=None, threads=threads
        )
        assert found["a"].to_list() == [[70 * i, 70 * i + 1, 70 * i + 2] for i in range(20)]


def test_a_search_deeper_than_the_stack_allows():
    # Each row but the last lacks a little of a column that can take one less than they all do.
    rows = pl.DataFrame({"a": range(1100), "b": 0, "value": 0.999})
    found = rows.tensor.closed_patterns({"a": 1, "b": 1.099}, {"a": 1000})
    assert found["n_cells"].to_list() == [1099] * 1100


def test_a_lazy_frame_reads_nothing_until_collected(tmp_path):
    frame, query, expected = case("dense")
    frame.clear().write_parquet(source := tmp_path / "in.parquet")
    plan = pl.defer(lambda: pl.read_parquet(source), schema=frame.schema)
    plan = plan.tensor.closed_patterns(**query)
    frame.write_parquet(source)
    plan.sink_parquet(tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), expected, check_row_order=False)


@pytest.mark.threads
def test_head_stops_an_endless_search():
    found = ENDLESS.lazy().tensor.closed_patterns(threads=2).filter(pl.col("density") > 0)
    assert found.head(10).collect().height == 10


@pytest.mark.threads
def test_a_timeout_is_an_error_that_keeps_true_rows():
    with pytest.raises(pt.SearchStopped, match="timeout") as stopped:
        ENDLESS.tensor.closed_patterns(timeout=0.2, threads=2)
    partial = stopped.value.partial
    assert (partial["a"].list.set_union(partial["b"]).list.len() == 60).all()
    with pytest.raises(pt.SearchStopped, match="timeout"):
        ENDLESS.lazy().tensor.closed_patterns(timeout=0.05).select(pl.len()).collect()


def test_a_result_too_large_for_memory_stops(monkeypatch):
    monkeypatch.setattr(search, "result_budget", lambda: 10**6)
    with pytest.raises(pt.SearchStopped, match="would not fit in memory") as stopped:
        ENDLESS.tensor.closed_patterns()
    assert stopped.value.partial.height


def test_ctrl_c_leaves_no_thread_running():
    ENDLESS.head(3).tensor.closed_patterns()  # starts Polars' own threads
    gc.collect()
    live, n_threads = lib.pt_live_allocations(), psutil.Process().num_threads()
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        ENDLESS.tensor.closed_patterns(where=pt.size("a") + pt.size("b") == 59, threads=16)
    timer.join()
    assert psutil.Process().num_threads() < n_threads + 8
    gc.collect()
    assert lib.pt_live_allocations() == live


def test_the_bar_shows_the_count_and_the_share(capsys):
    frame, query, expected = case("dense")
    frame.tensor.closed_patterns(**query, progress=True)
    last = capsys.readouterr().err.split("\r")[-1]
    assert last.startswith(f"{expected.height:,} patterns")
    assert "100%" in last
    frame.tensor.closed_patterns(**query)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("epsilon", [0, 1])
def test_each_failed_allocation_is_a_memory_error_and_leaks_nothing(epsilon, each_path):
    frame = planted_tensor(np.random.default_rng(0), (4, 3, 3), (3, 2, 2), 2, 0)
    query = {"epsilon": epsilon, "min_size": 2, "threads": 1, "top_k": 9, "by": pt.size("a")}
    job = functools.partial(frame.tensor.closed_patterns, **query)
    expected, n_failures = job(), 0
    with no_leak():
        for _ in each_path():
            for nth in (*range(1, 20), *range(20, 200, 17)):
                if not fails(job, nth, expected):
                    break
                n_failures += 1
    assert n_failures > 50
