"""Rules on an event log, from the definition: every anchor is tried against every row."""

import itertools
from collections import defaultdict


def subsets(items, most):
    return [s for n in range(1, most + 1) for s in itertools.combinations(items, n)]


def log_rules(rows, ranges, *, extent="shared", unknown="skip", max_length=3):
    """N, and the four counts of each rule that occurs.

    Rows are (group, time, item, value). `ranges(t)` gives t - history and t + within.
    """
    by_group = defaultdict(list)
    for group, *row in rows:
        by_group[group].append(row)
    items = sorted({item for _, _, item, _ in rows})
    anchors = sorted({(group, time) for group, time, _, _ in rows})
    extents = {}
    for group in by_group:
        watched = [t for g, t in anchors if extent == "shared" or g == group]
        extents[group] = min(watched), max(watched)

    # For each side and item, the anchors at which it is present, and those at which it is unknown.
    present, hidden, inside = defaultdict(set), defaultdict(set), set()
    for anchor, (group, now) in enumerate(anchors):
        start, end = ranges(now)
        first, last = extents[group]
        if extent == "complete" or (first <= start and end <= last):
            inside.add(anchor)
        for time, item, value in by_group[group]:
            if start <= time <= end and value != 0:
                (hidden if value is None else present)[time > now, item].add(anchor)

    found = {}
    for before in subsets(items, max_length - 1):
        for after in subsets(items, max_length - len(before)):
            sides = [(False, item) for item in before], [(True, item) for item in after]
            windows = set(range(len(anchors)))
            if unknown == "skip":
                windows = inside.difference(*(hidden[x] - present[x] for x in sides[0] + sides[1]))
            causes, effects = (windows.intersection(*(present[x] for x in side)) for side in sides)
            if count := len(causes & effects):
                found[before, after] = count, len(causes), len(effects), len(windows)
    return len(anchors), found
