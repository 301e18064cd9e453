import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.engine import enums, segments

#: Not in the order of their texts, so a result that lost the Enum's order would show it.
NAMES = pl.Enum([f"n{i * 7919 % 1500}" for i in range(1500)])


def stores():
    rng = np.random.default_rng(0)
    store, a, b = rng.integers(0, 4, 200), rng.integers(0, 8, 200), rng.integers(0, 8, 200)
    labels = {
        "t": a,
        "^a$": NAMES.categories[9 * store + a],
        "item": NAMES.categories[9 * store + b],
    }
    frame = pl.DataFrame({"store": store, **labels}, schema_overrides={"^a$": NAMES, "item": NAMES})
    return frame.filter(a != b)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("miner", "query"),
    [
        (pt.frequent_itemsets, {"top_k": 5, "dims": ["^a$", "item"]}),
        (pt.frequent_itemsets, {"top_k": 5, "dims": ["t", "item"], "maxspan": {"t": 1}}),
        (
            pt.association_rules,
            {"top_k": 5, "by": "count", "dims": ["t", "item"], "consequent": "n0"},
        ),
        (pt.closed_patterns, {"dims": ["^a$", "item"], "symmetric": ["^a$", "item"]}),
        (pt.closed_patterns, {"dims": ["t", "item"], "top_k": 2}),
    ],
)
def test_shortening_an_enum_changes_no_result(miner, query, monkeypatch):
    monkeypatch.setattr(segments, "merged", lambda *_: None)
    found = miner(stores(), per="store", value=None, **query)
    monkeypatch.setattr(enums, "_FEW_CATEGORIES", 10**9)
    assert found.height
    assert_frame_equal(found, miner(stores(), per="store", value=None, **query))
