"""What `subgroups` finds, refuses and shows."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.cli import run

N = 4000
SOUTH = "\"region\" = 'south'"


def records(seed=0, share_after=0.5):
    rng = np.random.default_rng(seed)
    columns = {
        "region": rng.choice(["north", "south", "east", "west"], N),
        "age": rng.integers(18, 80, N),
        "month": np.where(rng.random(N) < share_after, "2024-02", "2024-01"),
    }
    return pl.DataFrame(columns), rng


def changed():
    """In the south, more is late in February, and prices have doubled."""
    table, rng = records()
    hit = ((table["region"] == "south") & (table["month"] == "2024-02")).to_numpy()
    late, price = rng.random(N) < 0.2 + 0.4 * hit, rng.lognormal(3, 0.5, N) * (1 + hit)
    return table.with_columns(late=late, price=price)


CHANGED = changed()
LATE = {"value": "late", "compare": "month", "dims": ["region", "age"]}


def test_figures_are_those_of_the_whole_table():
    table = CHANGED.with_columns(price=pl.when(pl.int_range(N) % 7 > 0).then("price"))
    found = pt.subgroups(table, value="price", dims=["region", "age", "month"])
    assert found["where"][0] == SOUTH + " AND \"month\" = '2024-02'"
    for row in found.iter_rows(named=True):
        inside, rest = (
            table.filter(pl.sql_expr(row["where"]) == met)["price"] for met in (True, False)
        )
        expected = inside.count(), inside.mean(), rest.mean(), np.exp(-row["evidence"])
        assert (row["n_rows"], row["mean"], row["rest"], row["p_value"]) == pytest.approx(expected)


@pytest.mark.parametrize(("value", "agg"), [("late", "mean"), ("price", "sum"), (None, "mean")])
def test_a_change_and_its_share(value, agg):
    table = CHANGED if value else CHANGED.filter("late")
    found = pt.subgroups(table, value=value, compare="month", agg=agg, dims=["region", "age"])
    figure = getattr(pl.col(value), agg)() if value else pl.len()
    inside, rest, whole = (
        rows.group_by("month").agg(figure).sort("month")[:, 1].cast(float).to_numpy()
        for rows in (table.filter(region="south"), table.filter(pl.col("region") != "south"), table)
    )
    share = 1 - (rest[1] - rest[0]) / (whole[1] - whole[0])
    assert found["where"].to_list() == [SOUTH]
    assert found.select("before", "after", "share").row(0) == pytest.approx((*inside, share))


def test_no_share_of_no_change():
    table = pl.DataFrame({"shop": list("ab") * 50, "month": [1, 2] * 50})
    assert pt.subgroups(table, 1, value=None, compare="month")["share"].to_list() == [None]


def test_only_one_direction_gives_more_than_half():
    table = pl.DataFrame({"shop": list("aab") * 100, "value": [1, 1, 0] * 100})
    assert pt.subgroups(table)["n_rows"].to_list() == [100]
    assert pt.subgroups(table, direction="high")["n_rows"].to_list() == [200]


VALUES = {
    "rare": lambda rng: rng.random(N) < 0.01,
    "pareto": lambda rng: rng.pareto(0.9, N),
    "mostly zero": lambda rng: rng.lognormal(0, 2, N) * (rng.random(N) < 0.1),
}


@pytest.mark.parametrize("given", [{}, {"compare": "month"}, {"compare": "month", "agg": "sum"}])
def test_noise_is_seldom_a_finding(given):
    n_alarms = 0
    for seed in range(18):
        table, rng = records(seed, share_after=[0.5, 0.02][seed % 2])
        table = table.with_columns(value=list(VALUES.values())[seed % 3](rng))
        n_alarms += pt.subgroups(table, 1, **given).height
    assert n_alarms <= 1


@pytest.mark.parametrize(
    ("agg", "value"),
    [
        ("mean", lambda age, after, rng: rng.random(N) < 0.01 + 0.5 * after),
        ("mean", lambda age, after, rng: age * 1.7 + 0.1 * after),
        ("mean", lambda age, after, rng: 1e12 + age + after),
        ("sum", lambda age, after, rng: np.exp(age / 5) * (1 + 2 * after)),
        ("sum", lambda age, after, rng: (age - 48 + rng.normal(size=N)) * (1 + 2 * after)),
    ],
)
def test_a_change_that_all_share_is_no_finding(agg, value):
    table, rng = records(share_after=0.2)
    values = value(table["age"].to_numpy(), (table["month"] == "2024-02").to_numpy(), rng)
    assert pt.subgroups(table.with_columns(value=values), compare="month", agg=agg).is_empty()


def test_a_dear_region_that_grows_has_not_changed_its_mean():
    table, rng = records()
    is_south = (table["region"] == "south").to_numpy()
    table = table.with_columns(month=rng.random(N) < 0.3 + 0.4 * is_south)
    table = table.with_columns(value=rng.normal(size=N) + is_south)
    assert SOUTH not in pt.subgroups(table, compare="month", dims=["region"])["where"]


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame(schema={"a": pl.String, "b": pl.Float64, "value": pl.Float64}),
        pl.DataFrame({"a": ["x"], "value": [1]}),
        pl.DataFrame({"a": [1, 2, 3] * 9, "value": 5}),
        pl.DataFrame({"a": [1, 2, 3] * 9, "value": None}),
        pl.DataFrame({"a": None, "b": "x", "id": list("abcdef"), "value": range(6)}),
    ],
)
def test_nothing_to_compare(table):
    assert pt.subgroups(table).schema == pt.subgroups(table.lazy()).collect_schema()
    assert pt.subgroups(table).is_empty()


def test_lazy_and_per():
    shops = pl.concat([CHANGED.with_columns(shop=1), CHANGED[:3000].with_columns(shop=2)])
    found = pt.subgroups(shops, per="shop", **LATE)
    alone = pl.concat([pt.subgroups(rows, **LATE) for rows in (CHANGED, CHANGED[:3000])])
    assert found["shop"].to_list() == [1, 2]
    assert_frame_equal(found.drop("shop", "mined_with"), alone.drop("mined_with"))
    assert_frame_equal(shops.lazy().tensor.subgroups(per="shop", **LATE).collect(), found)


@pytest.mark.parametrize("name", ["", "*", "^a.*$", "where", "label"])
@pytest.mark.parametrize("role", ["late", "month"])
def test_a_name_changes_nothing(name, role):
    table = CHANGED.with_columns(late=pl.when(pl.int_range(N) > 0).then("late"))
    given = {key: name if it == role else it for key, it in LATE.items()}
    found = pt.subgroups(table.lazy().rename({role: name}), **given).collect()
    assert_frame_equal(found.drop("mined_with"), pt.subgroups(table, **LATE).drop("mined_with"))


WIDE = pl.DataFrame({**{f"c{c}": [1] for c in range(501)}, "value": [1]})


@pytest.mark.parametrize(
    ("table", "given", "message"),
    [
        (CHANGED, {"value": "late", "compare": "region"}, r"two labels.* 4 \(east, .*filter"),
        (CHANGED.filter(month="2024-01"), LATE, r"two labels.* 1 \(2024-01\)"),
        (CHANGED.with_columns(month=pl.when("late").then(1).otherwise(np.nan)), LATE, "None, 1"),
        (CHANGED, {"value": "late", "compare": "late"}, "compare names 'late'"),
        (CHANGED, {"value": None}, "compare="),
        (CHANGED, {"value": "price", "agg": "sum"}, "compare="),
        (CHANGED, {"value": "region"}, "cast it"),
        (CHANGED, {"value": "late", "dims": ["late"]}, "both the value"),
        (CHANGED, {"value": "late", "alpha": 0}, "alpha"),
        (CHANGED, {"value": "late", "max_conditions": 6}, "at most 5"),
        (CHANGED.with_columns(value=float("nan")), {}, "holds nan"),
        (CHANGED.with_columns(value=1, s=pl.struct("age")), {}, "'s' has dtype Struct"),
        (WIDE, {}, "to 500 columns, got 501; choose them with dims"),
        (WIDE.drop("c0"), {"max_conditions": 4}, "at most 3 with 500 columns"),
    ],
)
def test_errors_name_the_fix(table, given, message):
    with pytest.raises(pt.TensorError, match=message):
        pt.subgroups(table, **given)


@pytest.mark.kernel
def test_a_timeout_stops_a_wide_search():
    numbers = np.random.default_rng(0).normal(size=(2000, 80))
    table = pl.DataFrame(numbers).rename({"column_0": "value"})
    with pytest.raises(pt.SearchStopped) as stopped:
        pt.subgroups(table, max_conditions=4, timeout=0.3, threads=1)
    assert stopped.value.partial.is_empty()


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ({"value": "late"}, "shop a: late 75% of 1,200 rows, against 25%"),
        ({"value": "price"}, "shop a: price 1000.2 on average in 1,200 rows, against 1000.1"),
        (
            {"value": "late", "compare": "month"},
            "shop a: late from 50% to 100% in 1,200 rows, 100% of the whole change",
        ),
        (
            {"value": "late", "compare": "month", "agg": "sum"},
            "shop a: late from 300 to 600 in 1,200 rows, 100% of the whole change",
        ),
    ],
)
def test_text(given, text):
    late = [0, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0]
    table = pl.DataFrame({"shop": list("aaaabbbbbbbb"), "month": [1, 2] * 6, "late": late})
    price = pl.when(shop="a").then(1000.2).otherwise(1000.1)
    table = pl.concat([table] * 300).with_columns(pl.col("late") == 1, price=price)
    found = table.lazy().tensor.subgroups(1, dims=["shop"], direction="high", **given)
    assert found.tensor.with_text().collect()["text"].to_list() == [text]


def test_the_picture_has_both_figures_and_keeps_labels_as_text():
    table = CHANGED.with_columns(pl.col("region").replace("south", "</script>"))
    found = pt.subgroups(table, **LATE)
    chart = pt.plot_subgroups(found).to_dict()
    (points,) = chart["datasets"].values() if "datasets" in chart else [chart["data"]["values"]]
    assert {p["figure"]: p["value"] for p in points} == found["before", "after"].row(0, named=True)
    assert "</script>" not in json.dumps(chart)
    with pytest.raises(pt.TensorError, match="result of subgroups"):
        pt.plot_subgroups(CHANGED)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    CHANGED.write_csv("in.csv")
    flags = ["subgroups", "in.csv", "out.parquet", "--value", "price", "--agg", "sum"]
    assert run([*flags, "--compare", "month", "--dims", "region,age"]) == 0
    expected = pt.subgroups(CHANGED, **LATE | {"value": "price", "agg": "sum"})
    assert_frame_equal(pl.read_parquet("out.parquet"), pt.with_text(expected))
    assert run([*flags, "--compare", "region"]) == 2
    assert "--compare region needs exactly two labels" in capsys.readouterr().err


def test_periods_in_text_are_told_which_is_after():
    rows = pl.DataFrame({"month": ["March", "April"] * 9, "shop": 1, "value": 1.0})
    with pytest.warns(pt.TensorNotice, match="'April' is taken as before and 'March' as after"):
        pt.subgroups(rows, compare="month")
