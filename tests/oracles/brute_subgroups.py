"""The evidence of every subgroup, from the definitions in docs/subgroups.md, row by row."""

import itertools
import math

import numpy as np


def conditions_of(column):
    """Each condition's rows, and the price that it adds to its column's."""
    labels = column.to_list()
    found = [
        (np.array([each == label for each in labels]), 0.0)
        for label in dict.fromkeys(labels)
        if labels.count(label) > 1
    ]
    known = sorted(label for label in labels if label is not None)
    if not column.dtype.is_numeric() or len(set(known)) <= 2:
        return found
    deciles = [known[math.ceil(len(known) * tenth / 10) - 1] for tenth in range(1, 11)]
    common = [label for label in set(known) if 10 * known.count(label) >= len(known)]
    below = [max(x for x in known if x < label) for label in common if label > known[0]]
    tops = sorted({*deciles, *common, *below})
    numbers, cuts = np.array(labels, float), [-math.inf, *tops]
    for low, high in itertools.combinations(cuts, 2):
        is_half = (low, high) in [(cuts[0], deciles[4]), (deciles[4], cuts[-1])]
        n_ends = 0 if is_half else max((low != cuts[0]) + (high != cuts[-1]), 1)
        found.append(((numbers > low) & (numbers <= high), n_ends * math.log(len(tops))))
    return [(rows, price + math.log(3.25)) for rows, price in found]


def winsorized(values):
    sizes = sorted(abs(x) for x in values if x)
    cap = sizes[-math.isqrt(len(sizes))] if sizes else 0
    return np.clip(values, -cap, cap)


def prepared(values, after, question):
    if question == "mean":
        return winsorized(values - np.median(values))
    if question == "change":
        return values - np.median(values)
    scales = [np.log(abs(values[(after == b) & (values != 0)])) for b in (False, True)]
    return winsorized(
        values / np.exp([each.mean() if len(each) else 0 for each in scales])[after + 0]
    )


def hoeffding(part, values):
    gap = part.mean() - values.mean()
    reach = (values.max() if gap > 0 else values.min()) - values.mean()
    q = values.var() / (values.var() + reach**2)
    p = min(q + gap * reach / (values.var() + reach**2), 1)
    return len(part) * sum(a * math.log(a / b) for a, b in [(p, q), (1 - p, 1 - q)] if a > 0)


def proxy(p, weights, reach, excess):
    kearns_saul = 0.25 if p == 0.5 else (1 - 2 * p) / (2 * math.log((1 - p) / p))
    squares = weights @ weights
    return min(kearns_saul * squares, p * (1 - p) * squares + reach * abs(excess) / 3)


def normal_tail(z_squared):
    return z_squared / 2 + math.log(max(2 * math.pi * z_squared, 1)) / 2


def of_mean(values, after, inside):
    if values.min() == values.max():
        return 0, 0
    gap = values[inside].mean() - values[~inside].mean()
    return gap, hoeffding(values[inside], values) + hoeffding(values[~inside], values)


def of_total(values, after, inside):
    p = after[values != 0].mean() if values.any() else 0
    weights = values * (inside - abs(values[inside]).sum() / (abs(values).sum() or 1))
    if p in (0, 1) or abs(weights).max() < 1e-12:
        return 0, 0
    excess = weights @ (after - p)
    return excess, normal_tail(excess**2 / proxy(p, weights, abs(values).max(), excess))


def of_change(values, after, inside):
    parts = [(values[rows], after[rows]) for rows in (inside, ~inside)]
    if any(b.all() or not b.any() for _, b in parts):
        return 0, 0
    changes = [y[b].mean() - y[~b].mean() for y, b in parts]
    gap, gain = changes[0] - changes[1], values[after].var() - values[~after].var()
    if abs(gap) < 1e-12:
        return 0, 0
    variance = 0
    for (y, b), others in zip(parts, changes[::-1], strict=True):
        weights, size = y - others * b - (y - others * b).mean(), b.sum() * (~b).mean()
        variance += proxy(b.mean(), weights, np.ptp(values), size * gap) / size**2
        variance += gain / b.sum() if gain > 0 else -gain / (~b).sum()
    return gap, normal_tail(gap**2 / variance)


def every_subgroup(columns, max_conditions, direction):
    """The least price of naming each distinct set of rows, but for the part that its size adds."""
    offered, m = [conditions_of(column) for column in columns], len(columns)
    weight, lengths = 3 / (m + 3), range(1, max_conditions + 1)
    base = sum(math.comb(m, n) * weight**n for n in (0, *lengths)) * (1 + (direction == "both"))
    prices = {}
    for chosen in (each for n in lengths for each in itertools.combinations(offered, n)):
        for conditions in itertools.product(*chosen):
            rows = np.logical_and.reduce([rows for rows, _ in conditions]).tobytes()
            price = math.log(base) + sum(price - math.log(weight) for _, price in conditions)
            prices[rows] = min(price, prices.get(rows, math.inf))
    return prices


def evidence_of_all(prices, values, after, left, question, direction):
    """By subgroup, on the rows that are `left`, of values that are `prepared`."""
    statistic = {"mean": of_mean, "change": of_change, "total": of_total}[question]
    evidence = {}
    for rows, price in prices.items():
        whole = np.frombuffer(rows, bool)
        inside = whole[left]
        is_too_large = direction == "both" and max(whole.mean(), inside.mean()) > 0.5
        if inside.any() and not inside.all() and not is_too_large:
            gap, nats = statistic(values[left], after[left], inside)
            if {"high": gap > 0, "low": gap < 0, "both": gap != 0}[direction]:
                evidence[rows] = nats - price + math.log(inside.mean())
    return evidence
