import itertools
import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.pattern_tools import planted


def cells_of(patterns):
    return {cell for lists in patterns.rows() for cell in itertools.product(*lists)}


def noise_of(tensor, hidden):
    ones = cells_of(hidden)
    inside = np.array([row[:-1] in ones for row in tensor.rows()])
    values = tensor["value"].to_numpy()
    return 1 - values[inside], values[~inside]


@pytest.mark.parametrize("observations", [0, 1, 4, 32])
def test_noise_follows_the_beta_law(observations):
    tensor, hidden = pt.planted_tensor({"a": 100, "b": 100}, 8, 25, observations=observations)
    assert tensor.select("a", "b").rows() == list(itertools.product(range(100), repeat=2))
    for noise in noise_of(tensor, hidden):
        law = 1 - (1 - np.sort(noise)) ** (observations + 1)
        # Kolmogorov and Smirnov's bound at the 0.1% level.
        assert np.abs(law - np.linspace(0, 1, noise.size)).max() < 1.95 / math.sqrt(noise.size)


def test_without_noise_only_the_patterns_have_rows():
    shape, size = {"a": 9, "^b.*$": 10**9, "truth": 5}, {"a": 2, "^b.*$": 3, "truth": 5}
    tensor, hidden = pt.planted_tensor(shape, 4, size, observations=math.inf)
    assert tensor.columns == [*shape, "value"]
    assert tensor.rows() == [(*cell, 1.0) for cell in sorted(cells_of(hidden))]
    for lists in hidden.rows():
        assert [len(set(labels)) for labels in lists] == [2, 3, 5]
        assert all(labels == sorted(labels) for labels in lists)


@pytest.mark.parametrize("length", [6, 20, 200_000])
@pytest.mark.parametrize("background", [0, 300, 5000])
def test_background_is_that_many_other_cells(length, background):
    shape = dict.fromkeys("abcd", length)
    tensor, hidden = pt.planted_tensor(shape, 3, 2, observations=1000, background=background)
    cells = tensor.drop("value").rows()
    assert cells == sorted(set(cells))
    assert len(cells) == min(len(cells_of(hidden)) + background, length**4)
    assert set(tensor.filter(pl.col("value") > 0.5).drop("value").rows()) == cells_of(hidden)


@pytest.mark.parametrize("background", [None, 50])
def test_the_seed_decides(background):
    def make(**options):
        return pt.planted_tensor({"a": 30, "b": 30}, 2, background=background, **options)

    assert_frame_equal(make(seed=1)[0], make(seed=1)[0], check_exact=True)
    assert_frame_equal(make(seed=1)[1], make(seed=1, observations=9)[1])
    assert not make(seed=1)[1].equals(make(seed=2)[1])


def test_no_pattern_leaves_only_noise():
    tensor, hidden = pt.planted_tensor({"a": 5, "b": 5}, 0)
    assert tensor.height == 25
    assert hidden.schema == dict.fromkeys("ab", pl.List(pl.Int32))
    assert pt.extraction_quality(hidden, hidden) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (8, 8)}, "shape must be a dict"),
        ({"shape": {"value": 8}}, "rename"),
        ({"shape": {"a": 2**31}}, "at most"),
        ({"shape": dict.fromkeys("abcd", 10**6)}, "background="),
        ({"size": 9}, "does not fit 'a'"),
        ({"size": {"a": 2}}, "size of 'b'"),
        ({"n_patterns": -1}, "n_patterns"),
        ({"n_patterns": 10**14}, "memory"),
        ({"observations": -1}, "observations"),
        ({"observations": math.nan}, "observations"),
        ({"background": 0.5}, "background"),
        ({"seed": None}, "seed"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(pt.TensorError, match=message):
        pt.planted_tensor(**{"shape": {"a": 8, "b": 8}, "n_patterns": 1, **options})


@pytest.mark.parametrize("seed", range(6))
def test_quality_equals_counting_cells(seed, monkeypatch):
    monkeypatch.setattr(planted, "_BATCH_CELLS", 20)
    shape = dict.fromkeys("abcd"[: 2 + seed % 3], 5)
    _, found = pt.planted_tensor(shape, 2 * seed, 2, seed=seed)
    _, hidden = pt.planted_tensor(shape, 2, 3, seed=seed + 10)
    extracted, ones = cells_of(found), cells_of(hidden)
    reordered = found.lazy().select(reversed(found.columns)).with_columns(density=1.0)
    assert pt.extraction_quality(reordered, hidden) == len(extracted & ones) / len(extracted | ones)


def test_quality_matches_labels_across_dtypes():
    schema = {"a": pl.List(pl.Enum(["x", "y"])), "b": pl.List(pl.Int8)}
    hidden = pl.DataFrame({"a": [["x"]], "b": [[1]]}, schema)
    assert pt.extraction_quality({"a": ["x", "z", "z"], "b": [1, 300, 400]}, hidden) == 1 / 6
    assert pt.extraction_quality({"a": [], "b": [1]}, hidden) == 0
    narrow = pl.DataFrame({"a": [[0.1]], "b": [[1]]}).cast({"a": pl.List(pl.Float32)})
    assert pt.extraction_quality({"a": [0.1], "b": [1]}, narrow) == 1


def test_quality_reads_labels_in_arrays():
    found, hidden = ({"a": np.array([label]), "b": [1]} for label in (1, 2))
    assert pt.extraction_quality(found, hidden) == 0


@pytest.mark.parametrize(
    ("found", "message"),
    [
        ({"a": [1], "b": [1]}, "lists for"),
        ({"a": ["1"], "b": [1], "c": [1]}, "dtype"),
        ({"a": [1, None], "b": [1], "c": [1]}, "null in 'a'"),
        (dict.fromkeys("abc", range(50_000)), "memory"),
    ],
)
def test_quality_refuses(found, message):
    with pytest.raises(pt.TensorError, match=message):
        pt.extraction_quality(found, {"a": [1], "b": [1], "c": [1]})
