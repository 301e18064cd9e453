"""A plain E-Apriori, after Algorithms 1 and 3 of Yokobayashi and Miura.

It builds the extended transactions, then generates and counts candidates level by level. An
itemset is a sorted tuple of (offset, item) whose first offset is the origin. Unlike in Algorithm 3,
later offsets may be negative after the first dimension, or {a at (0, 1), b at (1, 0)} is missed.
"""

import functools
import itertools
import operator

import numpy as np
import polars as pl


def e_apriori(frame, maxspan, min_count, max_length):
    """The count of each frequent itemset, as a sorted tuple of (offsets from 0, item).

    Each label of a grid dimension must have a row. Columns outside `maxspan` form groups.
    """
    table = extended_transactions(frame, maxspan)
    spans = tuple(maxspan.values())
    candidates = [(((0,) * len(spans), item),) for item in sorted({item for _, item in table})]
    frequent = {}
    for length in range(1, max_length + 1):
        level = {}
        for candidate in candidates:
            itemset = from_corner(candidate)
            # NumPy runs the loop over the transactions.
            holds = functools.reduce(operator.and_, (table[member] for member in itemset))
            if (count := np.count_nonzero(holds)) >= min_count:
                level[candidate] = frequent[itemset] = int(count)
        candidates = pairs(level, spans) if length == 1 else joined(level, spans)
    return frequent


def extended_transactions(frame, maxspan):
    """For each (offset, item), whether each anchor's extended transaction holds it."""
    dims = ["item", *maxspan, *frame.drop("item", "value", *maxspan).columns]
    labels = [frame[dim].unique().sort() for dim in dims]
    rows = frame.filter(pl.col("value") != 0)
    positions = (known.search_sorted(rows[known.name]).to_numpy() for known in labels)
    shape = [len(known) + maxspan.get(known.name, 0) for known in labels]
    present = np.zeros(shape, bool)
    present[tuple(positions)] = True
    table = {}
    for offset in itertools.product(*(range(span + 1) for span in maxspan.values())):
        window = [slice(at, at + len(known)) for at, known in zip(offset, labels[1:], strict=False)]
        for item, cells in zip(labels[0], present, strict=True):
            table[offset, item] = cells[tuple(window)].flatten()
    return table


def shifted(itemset, origin):
    return tuple((tuple(map(operator.sub, offset, origin)), item) for offset, item in itemset)


def from_corner(itemset):
    return shifted(itemset, tuple(map(min, zip(*(offset for offset, _ in itemset), strict=True))))


def pairs(singles, spans):
    offsets = itertools.product(*(range(-span, span + 1) for span in spans))
    for offset, (first,), ((_, item),) in itertools.product(offsets, singles, singles):
        if first < (offset, item):
            yield first, (offset, item)


def joined(level, spans):
    """Join itemsets that differ in their last member, if every subset is frequent."""
    for prefix, siblings in itertools.groupby(sorted(level), key=lambda itemset: itemset[:-1]):
        for one, other in itertools.combinations([itemset[-1] for itemset in siblings], 2):
            if any(abs(a - b) > span for a, b, span in zip(one[0], other[0], spans, strict=True)):
                continue
            candidate = (*prefix, one, other)
            subsets = (candidate[:i] + candidate[i + 1 :] for i in range(len(prefix)))
            if all(shifted(subset, subset[0][0]) in level for subset in subsets):
                yield candidate


def as_counts(found, maxspan):
    """The result of `frequent_itemsets` in the form of `e_apriori`'s."""
    return {
        tuple(sorted((tuple(one[dim] for dim in maxspan), one["item"]) for one in itemset)): count
        for itemset, count in found.select("itemset", "count").iter_rows()
    }
