"""The column to explain: what the search is given of it, and the figures that a result shows.

Floats are sorted before they are added up, so that the order of the rows changes no digit.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from polars_tensor.kernel.subgroups import Flags, Floats

Question = Literal["mean", "change_in_mean", "change_in_total"]


@dataclass(frozen=True)
class Target:
    question: Question
    values: Floats
    #: Whether each row is of the later period.
    after: Flags

    def searched(self) -> Floats:
        """The values that the evidence is computed from."""
        if self.question == "change_in_total":
            return _winsorized(self._on_one_scale())
        # Centred values keep their digits when they are squared.
        centred: Floats = self.values - np.median(self.values)
        # Under a cap, rows would not show a change that all share, and would so seem to differ.
        return _winsorized(centred) if self.question == "mean" else centred

    def _on_one_scale(self) -> Floats:
        """Each value over its period's geometric mean, so that one cap suits both periods."""
        scales = np.ones(2)
        for period in (False, True):
            sizes = _sorted_sizes(self.values.compress(self.after == period))
            scales[int(period)] = math.exp(np.log(sizes).mean()) if len(sizes) else 1
        return self.values / scales.take(self.after)

    def figures(self, inside: Flags) -> tuple[float | None, ...]:
        """`mean` and `rest`; or `before`, `after` and `share`."""
        if self.question == "mean":
            return self._figure(inside), self._figure(~inside)
        before, after = self._by_period(inside)
        rest_before, rest_after = self._by_period(~inside)
        all_before, all_after = self._by_period(np.ones_like(inside))
        if all_after == all_before:
            return before, after, None
        return before, after, 1 - (rest_after - rest_before) / (all_after - all_before)

    def _by_period(self, rows: Flags) -> tuple[float, float]:
        return self._figure(rows & ~self.after), self._figure(rows & self.after)

    def _figure(self, rows: Flags) -> float:
        values = np.sort(self.values.compress(rows))
        return float(values.sum() if self.question == "change_in_total" else values.mean())


def _winsorized(values: Floats) -> Floats:
    """Of the n values that are not 0, cap the square root of n that are furthest from it.

    Otherwise a few huge values would make the variance, and hide every finding.
    """
    sizes = _sorted_sizes(values)
    cap = sizes[-math.isqrt(len(sizes))] if len(sizes) else 0
    return values.clip(-cap, cap)


def _sorted_sizes(values: Floats) -> Floats:
    return np.sort(np.abs(values.compress(values != 0)))
