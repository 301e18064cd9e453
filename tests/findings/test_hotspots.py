import datetime as dt
import functools
import itertools
import math

import numpy as np
import polars as pl
import pytest
from allocations import fails, no_leak
from oracles.measurements import MODELS, UNTIDY, measured, overlap, table, untidy
from polars.testing import assert_frame_equal

import polars_tensor as pt

FIGURES = ["observed", "expected", "evidence", "p_value"]


def plant(rng, shape, side, effect, n_boxes=1):
    effects = np.zeros(shape)
    boxes = [[rng.choice(size, side, replace=False) for size in shape] for _ in range(n_boxes)]
    for box in boxes:
        effects[np.ix_(*box)] = effect
    return effects, boxes


def errors():
    """One of four servers fails six times as often, on each of three days."""
    values = np.full((4, 3), 20)
    values[1] = 120
    return table(value=values, usual=np.full((4, 3), 20.0), n=np.full((4, 3), 1000))


@pytest.mark.parametrize("model", MODELS)
def test_noise_with_uneven_labels_seldom_gives_a_finding(model):
    n_alarms = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        shape = [(5, 4), (20, 15), (7, 6, 5)][seed % 3]
        frame, options = measured(rng, model, np.zeros(shape), given=seed % 2)
        if seed % 5 == 0:
            frame = frame.with_columns(
                pl.when(pl.Series(rng.random(frame.height) < 0.7)).then("value")
            )
        n_alarms += not frame.tensor.hotspots(direction="both", **options).is_empty()
    assert n_alarms <= 3


def test_untidy_floats_seldom_give_a_finding():
    alarms = []
    for kind, seed in itertools.product(UNTIDY, range(4)):
        values, means = untidy(np.random.default_rng(seed), kind, [(60, 45), (9, 7, 6)][seed // 2])
        given = {"expected": means} if seed % 2 and means is not None else {}
        frame, options = table(value=values, **given), {name: name for name in given}
        alarms += [kind] * frame.tensor.hotspots(1, direction="both", **options).height
    assert len(alarms) <= 3 and len(set(alarms)) == len(alarms)


@pytest.mark.kernel
@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("kind", ["revenue", "steady revenue", "many counts"])
def test_a_box_in_untidy_floats_is_reported_in_their_units(kind, given):
    values, means = untidy(np.random.default_rng(0), kind, (60, 40))
    values[:10, :8] *= 7
    frame = table(value=values, usual=means)
    found = frame.tensor.hotspots(expected="usual" if given else None, dims=["d0", "d1"])
    assert found.height == 1 and overlap(found, [range(10), range(8)]) >= 0.85
    box = np.ix_(*found.row(0)[:2])
    expected = means if given else np.outer(values.sum(1), values.sum(0)) / values.sum()
    assert found.row(0)[3:5] == pytest.approx((values[box].sum(), expected[box].sum()), rel=1e-3)
    assert_frame_equal(frame.tensor.score_patterns(found)[FIGURES], found[FIGURES])


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(
    ("shape", "side", "effect"),
    [((20, 15), 1, 10), ((70, 60), 1, 8), ((20, 15), 1, 1e6), ((10, 10), 3, 7), ((60, 50), 4, 3)],
)
def test_what_stands_out_of_normal_noise_is_not_taken_for_a_tail(shape, side, effect, given):
    rng = np.random.default_rng(0)
    effects, (box,) = plant(rng, shape, side, effect)
    frame, options = measured(rng, "normal", effects, given)
    found = frame.tensor.hotspots(**options)
    assert found.height == 1 and overlap(found, box) >= 0.75


@pytest.mark.parametrize("options", [{}, {"expected": "usual"}])
def test_a_block_with_no_noise_at_all(options):
    values = np.full((9, 9), 10.0)
    values[:3, :2] = 12.5
    found = pt.hotspots(table(value=values, usual=values * 0 + 10), dims=["d0", "d1"], **options)
    assert found.select("d0", "d1", "observed").rows() == [([0, 1, 2], [0, 1], 75)]


@pytest.mark.parametrize("kind", ["step", "ramp"])
def test_hotspots_and_score_patterns_agree_on_degrees(kind):
    degrees, _ = untidy(np.random.default_rng(0), kind, (70, 60))
    degrees[:16, :14] = 1
    frame = table(value=degrees)
    found = frame.tensor.hotspots()
    assert found.height == 1
    for rows in (frame, frame.filter(pl.col("value") > 0)):
        scored = rows.tensor.score_patterns(found.select("d0", "d1"))
        assert scored.row(0)[2:5] == pytest.approx(found.row(0)[3:6], rel=0.02)


def test_hotspots_remember_how_to_score_them():
    effects = np.zeros((20, 30))
    effects[:5, :6] = -3
    frame, options = measured(np.random.default_rng(0), "binomial", effects, given=True)
    options["max_gap"] = {"d1": 1}
    found = pl.concat(frame.tensor.hotspots(direction=way, **options) for way in ("low", "both"))
    assert found.height == 2
    assert_frame_equal(frame.tensor.score_patterns(found)[FIGURES], found[FIGURES])
    one = frame.tensor.score_patterns(found.row(0, named=True))
    assert one["evidence"][0] == found["evidence"][0]
    with pytest.raises(pt.TensorError, match="mined with direction='low'"):
        frame.tensor.score_patterns(found, direction="high")
    with pytest.raises(pt.TensorError, match="which the data lack"):
        frame.drop("expected").tensor.score_patterns(found)


def test_input_that_means_something_else():
    frame, _ = measured(np.random.default_rng(0), "binomial", np.zeros((9, 8)), given=True)
    trials = pl.col("trials")
    with pytest.warns(pt.TensorNotice, match="count them with .tensor.tally"):
        pl.concat([frame, frame]).select("d0", "d1").tensor.hotspots(value=None)
    with pytest.warns(pt.TensorNotice, match="trials='trials' or expected='trials'"):
        frame.drop("expected").tensor.hotspots()
    options = {"expected": "expected", "trials": "trials"}
    with pytest.raises(pt.TensorError, match=r"holds rates.*multiply"):
        frame.with_columns(pl.col("value") / trials).tensor.hotspots(**options)
    with pytest.warns(pt.TensorNotice, match="expected seems to hold rates"):
        frame.with_columns(pl.col("expected") / trials).tensor.hotspots(**options)


def test_the_advice_on_an_expected_zero_leads_to_no_finding():
    rng = np.random.default_rng(0)
    before, now = rng.poisson(
        np.outer(rng.uniform(0.5, 3, 30), rng.uniform(0.5, 3, 20)), (2, 30, 20)
    )
    frame = table(value=now, before=before)
    with pytest.raises(pt.TensorError, match=r"Drop all rows.*stack both periods"):
        frame.tensor.hotspots(expected="before")
    assert frame.filter(pl.col("before") > 0).tensor.hotspots(expected="before").is_empty()
    assert table(value=np.stack([before, now])).tensor.hotspots().is_empty()


def test_sparse_and_bursty_noise_gives_no_finding():
    rng = np.random.default_rng(0)
    events = pl.DataFrame({"user": rng.zipf(1.5, 4000) % 900, "film": rng.zipf(1.3, 4000) % 700})
    assert events.unique().tensor.hotspots(value=None).is_empty()
    assert events.tensor.tally("user", "film").tensor.hotspots().is_empty()
    cents = untidy(rng, "revenue", (60, 40))[0].astype(int)
    assert table(value=cents).tensor.hotspots().is_empty()
    means = np.outer(rng.uniform(2, 6, 30), rng.uniform(2, 6, 20))
    assert table(value=rng.negative_binomial(means / 4, 0.2)).tensor.hotspots().is_empty()


@pytest.mark.kernel
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("shape", "side", "effect", "n_boxes"),
    [((60, 50), 8, 3, 2), ((14, 12, 10), 4, 3, 2), ((50, 40), 10, -5, 1), ((50, 40), 10, 6, 1)],
)
def test_planted_boxes_are_recovered_and_nothing_else(model, shape, side, effect, n_boxes):
    rng = np.random.default_rng(1)
    effects, boxes = plant(rng, shape, side, effect, n_boxes)
    frame, options = measured(rng, model, effects)
    found = frame.tensor.hotspots(direction="high" if effect > 0 else "low", **options)
    assert found.height == n_boxes
    assert min(overlap(found, box) for box in boxes) >= 0.8
    assert found["evidence"].is_sorted(descending=True) and found["p_value"].max() <= 0.05
    scored = frame.tensor.score_patterns(
        found, direction="high" if effect > 0 else "low", **options
    )
    same = FIGURES if n_boxes > 1 else FIGURES[:2]  # a dominant box has the spread measured again
    assert_frame_equal(scored[same], found[same])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("given", "mild"), [(True, 0.8), (False, 1.5)])
def test_a_small_dense_box_inside_a_large_mild_one(model, given, mild):
    effects = np.zeros((110, 90))
    effects[:32, :30], effects[:7, :7] = mild, 5
    frame, options = measured(np.random.default_rng(2), model, effects, given)
    found = frame.tensor.hotspots(**options)
    assert overlap(found, [range(32), range(30)]) >= 0.8
    assert overlap(found, [range(7), range(7)]) >= 0.85


def test_both_directions():
    effects = np.zeros((40, 40))
    effects[:8, :8], effects[20:28, 20:28] = 3, -3
    frame, _ = measured(np.random.default_rng(3), "normal", effects)
    found = frame.tensor.hotspots(direction="both")
    assert sorted(found["d0"].to_list()) == [[*range(8)], [*range(20, 28)]]
    assert frame.tensor.hotspots()["d0"].to_list()[0] == [*range(8)]


def test_a_ring_in_sparse_events():
    rng = np.random.default_rng(4)
    noise = (rng.random((20_000, 2)) ** 2 * [4000, 2000]).astype(int)
    ring = [(9000 + a, 1900 + b) for a in range(15) for b in range(10) if rng.random() < 0.8]
    found = (
        pl.DataFrame(np.vstack([noise, ring]), ["user", "group"])
        .unique()
        .tensor.hotspots(value=None)
    )
    assert found.select("user", "group").rows() == [([*range(9000, 9015)], [*range(1900, 1910)])]


def test_a_dimension_that_does_not_matter_holds_all_its_labels():
    rng = np.random.default_rng(5)
    expected = rng.uniform(50, 500, (5, 6, 3))
    lift = np.ones(expected.shape)
    lift[2] = np.array([2, 6, 5, 7, 6, 6])[:, None]  # the first is worth leaving out, but is raised
    frame = table(value=rng.poisson(expected * lift), usual=expected)
    first = frame.tensor.hotspots(expected="usual").row(0)
    assert first[:3] == ([2], [*range(6)], [*range(3)])


@pytest.mark.kernel
@pytest.mark.parametrize("trials", [None, "n"])
def test_figures_and_text(trials):
    found = pt.hotspots(errors(), expected="usual", trials=trials, dims=["d0", "d1"])
    failures = 2640 * math.log(2640 / 2940) if trials else -300
    evidence = 360 * math.log(6) + failures - math.log(4 * 4 * 2)
    assert found.row(0)[:5] == ([1], [0, 1, 2], 3, 360, 60)
    assert found["evidence"].item() == pytest.approx(evidence)
    assert found["p_value"].item() == pytest.approx(math.exp(-evidence), abs=0)
    assert pt.with_text(found.lazy()).collect()["text"].item() == "d0 1: 6 times the expected"


def test_text_of_many_labels_and_of_measurements():
    effects = np.zeros((30, 20))
    effects[:16:2, :3] = 6
    frame, options = measured(np.random.default_rng(0), "normal", effects, given=True)
    found = frame.tensor.hotspots(**options).with_columns(observed=-1.25, expected=12345.6)
    text = "d0 0, 2, 4, 6 or 4 others and d1 0 to 2: -1.25 in all, against an expected 12,346"
    assert found.tensor.with_text()["text"].item() == text


@pytest.mark.kernel
def test_a_count_with_no_row_is_zero_and_a_null_is_not():
    counts = np.random.default_rng(6).poisson(6, (20, 20))
    counts[:6, :6] = 0
    frame = table(value=counts)
    found = frame.filter(pl.col("value") > 0).tensor.hotspots(direction="low")
    assert found.row(0)[:4] == ([*range(6)], [*range(6)], 36, 0)
    assert found["expected"][0] == pytest.approx(
        counts[:6].sum() * counts[:, :6].sum() / counts.sum()
    )
    assert_frame_equal(frame.tensor.hotspots(direction="low"), found)
    unmeasured = frame.with_columns(pl.col("value").replace(0, None))
    assert unmeasured.tensor.hotspots(direction="both").is_empty()


@pytest.mark.kernel
def test_sizes_and_gaps():
    effects = np.zeros((12, 200))
    effects[:4, 50:70], effects[:4, 150:153] = 2.5, 4
    frame, options = measured(np.random.default_rng(7), "normal", effects, given=True)
    day = dt.date(2020, 1, 1)
    dated = frame.with_columns(d1=pl.lit(day) + pl.duration(days="d1"))
    runs = dated.tensor.hotspots(max_gap={"d1": "1d"}, **options)
    assert [((days[0] - day).days, len(days)) for days in runs["d1"]] == [(50, 20), (150, 3)]
    assert "d1 2020-02-20 to 2020-03-10 (20 of them)" in runs.tensor.with_text()["text"][0]
    scored = dated.tensor.score_patterns(runs, max_gap={"d1": "1d"}, **options)
    assert_frame_equal(scored[FIGURES], runs[FIGURES])
    sized = frame.tensor.hotspots(min_size={"d0": 5}, max_size={"d1": 9}, **options)
    assert sized["d0"].list.len().min() >= 5 and sized["d1"].list.len().max() <= 9
    assert frame.tensor.hotspots(min_size=13, **options).is_empty()


@pytest.mark.kernel
@pytest.mark.threads
@pytest.mark.parametrize("model", MODELS)
def test_threads_row_order_and_laziness_change_nothing(model):
    rng = np.random.default_rng(8)
    frame, options = measured(rng, model, plant(rng, (15, 12, 10), 4, 3, 3)[0])
    frame = frame.with_columns(pl.when(pl.Series(rng.random(frame.height) < 0.9)).then("value"))
    first = frame.tensor.hotspots(threads=1, **options)
    again = (
        frame.sample(fraction=1, shuffle=True, seed=0).lazy().tensor.hotspots(threads=5, **options)
    )
    assert first.height
    assert_frame_equal(again.collect(), first, check_exact=True)


def test_segments_are_mined_and_scored_apart():
    calm = errors().with_columns(value=pl.lit(20, pl.Int64))
    parts = {"a": errors(), "b": calm, "c": errors().filter(pl.col("d1") < 2)}
    frame = pl.concat(part.with_columns(site=pl.lit(site)) for site, part in parts.items())
    options = {"expected": "usual", "trials": "n"}
    found = frame.tensor.hotspots(per="site", **options)
    assert found.select("site", "observed").rows() == [("a", 360), ("c", 240)]
    assert found.tensor.with_text()["text"].unique().to_list() == ["d0 1: 6 times the expected"]
    scored = frame.lazy().tensor.score_patterns(found.reverse(), **options).collect()
    assert_frame_equal(scored[FIGURES], found.reverse()[FIGURES])


@pytest.mark.kernel
def test_degrees_are_shares_of_one_trial():
    degrees = np.random.default_rng(9).random((12, 10)).round(1) ** 3
    degrees[:4, :3] = 0.9
    frame = table(value=degrees).filter(pl.col("value") > 0)
    patterns = pl.DataFrame({"d1": [[2, 1, 0, 0, 99], [99], None], "d0": [[0, 1, 2, 3], [0], [0]]})
    scored = frame.tensor.score_patterns(patterns)
    y, m = 10.8, scored["expected"][0]
    assert m == pytest.approx(degrees[:4].sum() * degrees[:, :3].sum() / degrees.sum(), rel=0.15)
    naming = math.log(math.comb(12, 4) * 40 * math.comb(10, 3) * 24)
    evidence = y * math.log(y / m) + (12 - y) * math.log((12 - y) / (12 - m)) - naming
    assert scored.row(0)[2:5] == pytest.approx((y, m, evidence))
    assert scored.select("observed", "expected", "p_value").rows()[1:] == [(0, 0, 1)] * 2


def test_any_names_and_nothing_to_find():
    named = errors().rename({"d0": "^a.*$", "d1": "rank", "usual": "*", "n": "expected"})
    found = named.tensor.hotspots(expected="*", trials="expected")
    assert named.tensor.score_patterns(found, expected="*", trials="expected")["observed"][0] == 360
    for frame in (errors().clear(), errors().head(1), errors().with_columns(value=0)):
        for model in ("poisson", "normal")[: 1 + (frame.height < 2)]:
            assert frame.tensor.hotspots(dims=["d0", "d1"], model=model).is_empty()


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"value": -1}, {}, "negative count"),
        ({"value": 1001}, {"trials": "n"}, "more successes than trials"),
        ({"usual": 0.0}, {"expected": "usual"}, "expected 0 under an observed"),
        ({"usual": 1000.0}, {"expected": "usual", "trials": "n"}, "no failure"),
        ({"usual": pl.lit(None, pl.Float64)}, {"expected": "usual"}, "'usual' has .* null"),
        ({"value": math.nan}, {}, "NaN"),
        ({"value": math.inf}, {}, "infinite"),
        ({"value": 0.1}, {}, "no spread"),
        ({"value": pl.col("d0") * 0.1 + pl.col("d1")}, {}, "no spread"),
        ({"d0": 0}, {}, "repeated"),
        ({}, {"expected": "nope"}, "not a column"),
        ({}, {"expected": "value"}, "the value or a dimension"),
        ({}, {"model": "binomial"}, "needs trials"),
        ({}, {"model": "normal", "trials": "n"}, "trials is for"),
        ({}, {"model": "gamma"}, "model must be"),
        ({}, {"direction": "up"}, "direction must be"),
        ({}, {"alpha": 0}, "alpha must be"),
        ({}, {"k": 0}, "k must be"),
    ],
)
def test_bad_input(changes, options, message):
    with pytest.raises(pt.TensorError, match=message):
        errors().with_columns(**changes).tensor.hotspots(dims=["d0", "d1"], **options)


@pytest.mark.kernel
@pytest.mark.parametrize("threads", [1, 3])
def test_each_failed_allocation_is_an_error_without_a_leak(threads):
    job = functools.partial(pt.hotspots, errors(), expected="usual", trials="n", threads=threads)
    expected = job(threads=1)
    with no_leak():
        assert sum(fails(job, nth, expected) for nth in range(1, 20)) > 3


def test_a_timeout_stops_the_search():
    with no_leak(), pytest.raises(pt.SearchStopped, match="timeout"):
        table(value=np.random.default_rng(0).random((200, 200))).tensor.hotspots(timeout=0)
