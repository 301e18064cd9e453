import warnings

import numpy as np
import polars as pl
import pytest
from allocations import no_leak
from oracles.dense_summary import as_frame
from polars.testing import assert_frame_equal

import polars_tensor as pt


def tensor(shape, seed=0):
    return as_frame(np.random.default_rng(seed).choice([0, 0.6, 0.9, 1, 1], shape))


@pytest.mark.parametrize(
    "others",
    [
        {},
        {"where": pt.size("d0") / 10 * 3 > 0.6},
        {"symmetric": ("d0", "d1")},
        {"max_gap": {"d2": 1}},
        {"max_cells": 12, "min_cells": 9},
    ],
)
def test_counts_are_those_of_the_miner(others):
    frame = tensor((5, 5, 4))
    epsilons = [0, 0.5, {"d0": 1, "d1": 1, "d2": float("inf")}]
    counts = frame.tensor.preview(
        epsilon=epsilons, min_size=[2, {"d2": 3}], timeout=None, threads=2, **others
    )
    assert counts.height == 6 and counts["complete"].all() and counts["n_found"].sum() > 0
    for epsilon, min_size, n_found in counts.select("epsilon", "min_size", "n_found").rows():
        found = frame.tensor.closed_patterns(epsilon=epsilon, min_size=min_size, **others)
        assert n_found == found.height


def test_rows_come_in_the_order_given_and_flag_empty_slices():
    with warnings.catch_warnings(action="error"):
        counts = tensor((4, 4)).tensor.preview(epsilon=np.array([2, 0]), min_size=range(2, 4))
    assert counts.select("min_size", "epsilon", "empty_slices").rows() == [
        (2, 2, True),
        (2, 0, False),
        (3, 2, False),
        (3, 0, False),
    ]


def test_a_count_that_runs_out_of_time_says_so_and_spares_the_others():
    frame = tensor((60, 60))
    with no_leak():
        counts = frame.tensor.preview(epsilon=[3, 0], min_size=[2, 59], timeout=2, threads=1)
    assert counts["complete"].to_list()[::3] == [False, True]
    nothing = frame.tensor.preview(timeout=0)
    assert not nothing["complete"].any() and nothing["n_found"].max() == 0


def test_lazy_with_any_names_reads_nothing_before_collect():
    frame = tensor((4, 4)).rename({"d0": "^a.*$", "d1": "complete"})
    options = {"epsilon": 0.5, "min_size": [{"^a.*$": 2}], "timeout": None}
    lazy = frame.lazy().tensor.preview(**options).drop("seconds")
    assert_frame_equal(lazy.collect(), frame.tensor.preview(**options).drop("seconds"))
    broken = frame.lazy().with_columns(value=pl.col("value") + 1).tensor.preview()
    with pytest.raises(pt.TensorError, match="degrees in"):
        broken.collect()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": []}, "at least one"),
        ({"epsilon": [0, -1]}, "epsilon"),
        ({"min_size": [{"nope": 2}]}, "nope"),
        ({"top_k": 3}, "takes no top_k"),
        ({"timeout": -1}, "timeout"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(pt.TensorError, match=message):
        tensor((3, 3)).lazy().tensor.preview(**options)


def test_a_generator_of_labels_holds_for_every_count():
    counts = tensor((4, 4)).tensor.preview(0, [1, 2], include={"d0": iter([99])})
    assert counts["n_found"].to_list() == [0, 0]
