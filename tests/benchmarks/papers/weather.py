"""Tables 6 and 7 of Yokobayashi and Miura, on European weather stations."""

import itertools
from collections import Counter

import polars as pl
from caps import run_capped
from tables import markdown

import polars_tensor as pt

PERIODS = [(1, 7), (2, 8), (3, 9), (4, 10)]
#: The paper's support, and one that gives about as many results as it reports.
SUPPORTS = (0.5, 0.2)
WEEK = {"maxspan": {"day": 6}, "progress": False}
RULES = {"min_confidence": 0.8, "unknown": "miss", **WEEK}


def april(weather):
    """Each April, with `day` as the day of the month."""
    day = pl.col("day").dt
    return weather.filter(day.month() == 4).with_columns(year=day.year(), day=day.day())


def days_of_2000(aprils, first, last):
    return aprils.filter(pl.col("day").is_between(first, last), year=2000).drop("year")


def members(side):
    return tuple((one["day"], one["item"]) for one in side)


def itemsets_of(period, support):
    found = pt.frequent_itemsets(period, min_support=support, **WEEK)
    return {(members(itemset),) for itemset in found["itemset"].to_list()}


def rules_of(period, support):
    found = pt.association_rules(period, min_support=support, **RULES)
    return {tuple(map(members, sides)) for sides in found["antecedent", "consequent"].rows()}


def by_length_table(aprils, mine, cap):
    """Table 6: the results of each period by their number of items, and those common to all."""
    named = []
    for support in SUPPORTS:
        found = [run_capped(cap, mine, days_of_2000(aprils, *days), support)[0] for days in PERIODS]
        names = [f"April {first} to {last}" for first, last in PERIODS]
        common = None if None in found else set.intersection(*found)
        named += zip(itertools.repeat(str(support)), [*names, "Common to all"], [*found, common])
    counts = [Counter(sum(map(len, sides)) for sides in found or ()) for _, _, found in named]
    lengths = sorted(set().union(*counts))
    rows = []
    for (support, name, found), count in zip(named, counts, strict=True):
        cells = ["capped"] * (len(lengths) + 2)
        if found is not None:
            offsets = [offset for sides in found for side in sides for offset, _ in side]
            cells = [*(count[length] for length in lengths), len(found), max(offsets, default="")]
        rows.append([support, name, *cells])
    header = ["Support", "Period", *(f"{length} item{'s' * (length > 1)}" for length in lengths)]
    return markdown([*header, "Total", "Largest offset"], rows, n_text=2)


def count_rules(frame, cap):
    rules, _ = run_capped(cap, pt.association_rules, frame, min_support=SUPPORTS[0], **RULES)
    return "capped" if rules is None else rules.height


def by_place_table(aprils, cap):
    """Table 7: the rules of each station alone."""
    rows = []
    for (station,), own in aprils.sort("station").group_by("station", maintain_order=True):
        ten_days = count_rules(days_of_2000(own, 1, 10), cap)
        rows.append([station.replace("_", " "), ten_days, count_rules(own.drop("station"), cap)])
    return markdown(["Station", "April 1 to 10, 2000", "Every April"], rows)
