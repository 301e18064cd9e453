import numpy as np
import polars as pl
import pytest
from oracles.dense_summary import as_frame

import polars_tensor as pt

BLOCK = as_frame(np.pad(np.ones((3, 4)), (0, 2)))


def changes(diagnosis):
    return [suggestion.change for suggestion in diagnosis.suggestions]


def random_query(rng, dims):
    query = {
        "epsilon": float(rng.choice([0, 0.3, 0.5, 1])),
        "min_size": {dim: int(rng.integers(2, 5)) for dim in dims if rng.random() < 0.7},
    }
    extras = {
        "symmetric": ("d0", "d1"),
        "max_gap": {dims[-1]: 1},
        "include": {"d0": [0, 2]},
        "min_cells": int(rng.integers(1, 20)),
        "max_size": 4,
    }
    return query | {name: extra for name, extra in extras.items() if rng.random() < 0.25}


@pytest.mark.parametrize("seed", range(60))
def test_the_verdict_and_each_suggestion_agree_with_the_miner(seed):
    rng = np.random.default_rng(seed)
    array = rng.choice([0, 0.3, 0.7, 0.9, 1], rng.integers(3, 6, rng.integers(2, 4)))
    frame = as_frame(array)
    query = random_query(rng, frame.columns[:-1])
    diagnosis = frame.tensor.why_empty(**query, timeout=None, threads=1)
    assert diagnosis.is_empty == frame.tensor.closed_patterns(**query).is_empty()
    assert bool(diagnosis.reasons) == bool(diagnosis.suggestions) == diagnosis.is_empty
    assert not diagnosis.out_of_time
    for suggestion in diagnosis.suggestions:
        found = frame.tensor.closed_patterns(**suggestion.parameters)
        assert suggestion.example.row(0) in found.rows()


def test_low_degrees_get_a_proved_bound_and_a_remark():
    diagnosis = as_frame(np.full((4, 4), 0.3)).tensor.why_empty(epsilon=1, min_size=3)
    assert "must be at least 2.1." in diagnosis.reasons[0]
    assert "stretch them" in diagnosis.reasons[-1]
    assert changes(diagnosis) == ["epsilon=2.1"]


def test_a_tie_with_epsilon_is_no_obstacle():
    frame = as_frame(np.full((3, 3), 0.9))
    assert frame.tensor.why_empty(epsilon=0.3, min_size=3).is_empty is False
    assert str(frame.tensor.why_empty(epsilon=0.3, min_size=3)) == "The result is not empty."


def test_a_size_is_lowered_no_further_than_needed():
    diagnosis = BLOCK.tensor.why_empty(min_size={"d0": 5, "d1": 2})
    assert "min_size={'d0': 3, 'd1': 2}" in changes(diagnosis)


def test_a_filter_is_named_when_patterns_exist_without_it():
    diagnosis = BLOCK.lazy().tensor.why_empty(max_cells=5, top_k=2)
    assert diagnosis.reasons == ("There are closed patterns, but none meets max_cells.",)
    assert changes(diagnosis) == ["no max_cells"]
    parameters = diagnosis.suggestions[0].parameters
    assert parameters["top_k"] == 2 and "max_cells" not in parameters


def test_a_misspelt_label_is_named():
    diagnosis = BLOCK.tensor.why_empty(include={"d0": 99})
    assert diagnosis.reasons == ("include names 99 for 'd0', but no row has that label.",)
    assert changes(diagnosis) == ["no include"]


def test_twins_of_different_dtypes():
    links = pl.DataFrame({"from": ["a", "b"], "to": pl.Series(["b", "a"], dtype=pl.Categorical)})
    diagnosis = links.tensor.why_empty(0, 3, symmetric=("from", "to"), value=None)
    assert changes(diagnosis) == ["min_size=2"]


def test_labels_that_fit_alone_but_not_together():
    diagnosis = as_frame(1 - np.eye(3)).tensor.why_empty(min_size=2)
    assert diagnosis.reasons[0].startswith("No choice of labels (2 of 'd0', 2 of 'd1', or more)")


def test_several_changes_at_once_if_one_is_not_enough():
    diagnosis = BLOCK.tensor.why_empty(min_size=50, min_cells=1000)
    assert len(diagnosis.reasons) == 3
    (suggestion,) = diagnosis.suggestions
    assert suggestion.change.startswith("no min_cells, min_size=")
    assert BLOCK.tensor.closed_patterns(**suggestion.parameters).height


def test_the_shape_is_given_up_last():
    pair = as_frame(np.pad(np.ones((2, 2)), (0, 1)))
    diagnosis = pair.tensor.why_empty(min_size=3, symmetric=("d0", "d1"), min_cells=9)
    assert "symmetric" in diagnosis.suggestions[0].parameters
    lone = as_frame(np.array([[0, 1.0], [0, 0]]))
    diagnosis = lone.tensor.why_empty(min_size=3, symmetric=("d0", "d1"))
    assert changes(diagnosis)[0].startswith("no symmetric, ")


def test_no_rows_and_no_degrees():
    assert BLOCK.clear().tensor.why_empty().reasons == ("The frame has no rows.",)
    zeros = BLOCK.with_columns(value=0.0).tensor.why_empty()
    assert zeros.is_empty and not zeros.suggestions


def test_running_out_of_time_is_not_called_empty():
    diagnosis = BLOCK.tensor.why_empty(timeout=0)
    assert diagnosis.is_empty is None and diagnosis.out_of_time
    assert "did not finish" in str(diagnosis)


def test_any_column_names():
    frame = BLOCK.rename({"d0": "^a.*$", "d1": "label", "value": "*"})
    diagnosis = frame.lazy().tensor.why_empty(value="*", min_size={"label": 5})
    assert "min_size={'^a.*$': 1, 'label': 4}" in changes(diagnosis)


def test_bad_input_is_the_miners_error():
    with pytest.raises(pt.TensorError, match="nope"):
        BLOCK.tensor.why_empty(min_size={"nope": 2})
    with pytest.raises(pt.TensorError, match="degrees in"):
        BLOCK.with_columns(value=pl.col("value") * 2).tensor.why_empty()


def test_a_generator_of_labels_holds_for_every_trial():
    assert changes(BLOCK.tensor.why_empty(include={"d0": iter([99])})) == ["no include"]


def test_links_in_one_direction_are_noticed_once_and_get_a_suggestion():
    links = pl.DataFrame([(a, b) for a in range(5) for b in range(a)], ["a", "b"], orient="row")
    with pytest.warns(pt.TensorNotice, match="undirected") as notices:
        diagnosis = links.tensor.why_empty(min_size=4, symmetric=("a", "b"), value=None)
    assert len(notices) == 1
    assert diagnosis.suggestions[0].change == "undirected=True"
    with pytest.warns(pt.TensorNotice, match="raise min_size$"):
        links.tensor.closed_patterns(3, symmetric=("a", "b"), undirected=True, value=None)
