"""No column name is special to a miner or to the tools around it, eager or lazy."""

import polars as pl
import pytest

import polars_tensor as pt

CELLS = pl.DataFrame({"a": [1, 1, 2, 2, 3], "item": list("xyxyx"), "value": 1})


def rules(frame, **more):
    return pt.association_rules(frame, min_count=2, min_confidence=0.9, **more)


def on_grid(frame, name):
    scored = pt.score_rules(rules(frame, maxspan={name: 1}), frame)
    return scored.select("count", "n_windows")


def sunk(frame, path):
    pt.sink_patterns(frame, path)
    return pl.read_parquet(path)


CALLS = {
    "patterns": lambda frame, name: pt.closed_patterns(frame, where=pt.cover(name, [3]) == 0),
    "summary": lambda frame, name: pt.summarize(frame, 1, effort=0.01),
    "occurrences": lambda frame, name: pt.rule_occurrences(rules(frame), frame),
    "scores": on_grid,
    "file": lambda frame, name: sunk(frame, f"{len(name)}.parquet"),
    "folder": lambda frame, name: sunk(frame, f"{len(name)}"),
    "rows": lambda frame, name: pt.covered_rows(frame, {name: [1, 3], "item": ["x"]}),
    "shares": lambda frame, name: pt.data_share(frame, pt.closed_patterns(frame)),
}


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", ["", "^a.*$", "key 1"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_name_changes_nothing(call, name, lazy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = call(CELLS, "a")
    renamed = CELLS.rename({"a": name})
    found = call(renamed.lazy() if lazy else renamed, name).lazy().collect()
    assert found.columns == [name if old == "a" else old for old in expected.columns]
    assert sorted(map(str, found.rows())) == sorted(map(str, expected.rows()))
