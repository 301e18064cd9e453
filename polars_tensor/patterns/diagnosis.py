"""Why a query has no closed pattern, and which looser queries have one."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_tensor.kernel.cells import Cells
from polars_tensor.kernel.control import Control
from polars_tensor.patterns.bounds import Bounds
from polars_tensor.patterns.loosening import FILTERS, Ladder, fresh_starts, single_changes, without
from polars_tensor.patterns.obstacles import label_counts, proofs, remarks
from polars_tensor.patterns.query import patterns_query
from polars_tensor.patterns.trials import RANKING, Parameters, Trials, trials_on

_WIDTH = 96


@dataclass(frozen=True)
class Suggestion:
    """A looser query: its `change` in words, all its `parameters`, and a pattern that it has."""

    change: str
    parameters: dict[str, Any]
    example: pl.DataFrame


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The answer of `why_empty`, which prints as text. `is_empty` is None if time ran out."""

    is_empty: bool | None
    reasons: tuple[str, ...] = ()
    suggestions: tuple[Suggestion, ...] = ()
    out_of_time: bool = False

    def __repr__(self) -> str:
        if self.is_empty is None:
            lines = ["The search found no pattern in the time allowed, but it did not finish."]
        else:
            lines = ["There is no pattern." if self.is_empty else "The result is not empty."]
        lines += (
            textwrap.fill(reason, _WIDTH, initial_indent="- ", subsequent_indent="  ")
            for reason in self.reasons
        )
        if self.suggestions:
            lines.append("Each of these changes was tried, and gives at least one pattern:")
            lines += (f"- {suggestion.change}" for suggestion in self.suggestions)
        if self.out_of_time:
            lines.append("Some searches ran out of time; a longer timeout may tell more.")
        return "\n".join(lines)


def why_empty(
    frame: pl.DataFrame | pl.LazyFrame,
    epsilon: float | Mapping[str, float] = 0,
    min_size: int | Mapping[str, int] | None = None,
    *,
    threads: int | None = None,
    progress: bool | None = None,
    timeout: float | None = 10,
    **parameters: Any,
) -> Diagnosis:
    """Explain why `closed_patterns` finds nothing, and find looser queries that do.

    Parameters
    ----------
    frame
        Degrees in [0, 1], as for `closed_patterns`. A LazyFrame is collected.
    epsilon, min_size, parameters
        Those of the call to `closed_patterns`.
    threads
        By default, the size of Polars' pool.
    progress
        Whether to show a bar; by default, if a person is watching and the wait is long.
    timeout
        Seconds for all the trial searches together. Passing it is no error: the answer says so.

    Returns
    -------
    A `Diagnosis` to print. Each of its `suggestions` was run until it gave a pattern, and has the
    `parameters` to pass to `closed_patterns`.

    Examples
    --------
    >>> visits = pl.DataFrame({"user": [1, 1, 2, 2, 3], "page": list("ababa")})
    >>> visits.tensor.why_empty(min_size={"user": 2, "page": 3}, value=None)
    There is no pattern.
    - A pattern needs 3 labels of 'page', but the data has 2.
    Each of these changes was tried, and gives at least one pattern:
    - min_size=2
    """
    parameters = {"epsilon": epsilon, "min_size": min_size, **parameters}
    query = patterns_query(frame, **parameters)
    asked = without(parameters, *RANKING)
    ranking = without(parameters, *asked)
    with trials_on(frame, asked, Control.of(threads, progress, timeout)) as trials:
        bounds = Bounds.of(trials.data, asked)
        cells = query.encode(trials.data, Control(trials.control.threads))
        inquiry = _Inquiry(trials)
        reasons = list(proofs(cells, bounds))
        is_empty = True if reasons else inquiry.is_empty(asked)
        if is_empty is False:
            return Diagnosis(is_empty=False)
        if is_empty:
            reasons = [*reasons, *remarks(cells)] if reasons else inquiry.reasons(asked, cells)
        found = inquiry.looser(asked, label_counts(cells, bounds)) if len(cells.degrees) else []
    suggestions = tuple(
        Suggestion(_change(asked, looser), {**looser, **ranking}, example)
        for looser, example in found
    )
    return Diagnosis(is_empty, tuple(reasons), suggestions, inquiry.out_of_time)


class _Inquiry:
    """Trial searches, none of which may take all the time that is left."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.out_of_time = False

    def _first(self, parameters: Parameters, n_shares: int) -> pl.DataFrame | None:
        found = self._trials.first(parameters, self._trials.control.seconds_left / n_shares)
        self.out_of_time |= found is None
        return found

    def is_empty(self, parameters: Parameters) -> bool | None:
        found = self._first(parameters, 3)
        return None if found is None else found.is_empty()

    def reasons(self, asked: Parameters, cells: Cells) -> list[str]:
        """For an empty result that only the search could show to be empty."""
        filters = [name for name in FILTERS if asked.get(name) is not None]
        unfiltered = without(asked, *filters)
        too_noisy = self.is_empty(unfiltered) if filters else True
        if too_noisy is None:
            return []
        if not too_noisy:
            return [f"There are closed patterns, but none meets {' and '.join(filters)}."]
        sizes = Bounds.of(self._trials.data, unfiltered).sizes
        choice = ", ".join(f"{size:,} of {dim!r}" for dim, size in sizes.items())
        within = " within max_gap" if asked.get("max_gap") else ""
        reason = f"No choice of labels{within} ({choice}, or more) keeps each slice within epsilon."
        return [reason, *remarks(cells)]

    def looser(
        self, asked: Parameters, n_labels: dict[str, int]
    ) -> list[tuple[Parameters, pl.DataFrame]]:
        ladders = single_changes(self._trials.data, asked)
        if found := list(self._mildest_of_each(ladders)):
            return found
        for ladder in fresh_starts(self._trials.data, asked, n_labels):
            if mildest := self._mildest(ladder, 2):
                return [mildest]
        return []

    def _mildest_of_each(
        self, ladders: Sequence[Ladder]
    ) -> Iterator[tuple[Parameters, pl.DataFrame]]:
        for n_done, ladder in enumerate(ladders):
            if mildest := self._mildest(ladder, len(ladders) - n_done):
                yield mildest

    def _mildest(self, ladder: Ladder, n_shares: int) -> tuple[Parameters, pl.DataFrame] | None:
        """Bisect. A filter can make a bolder rung fail, which costs a suggestion at worst."""
        low, high, mildest = 0, len(ladder), None
        while low < high:
            middle = (low + high) // 2
            found = self._first(ladder[middle], n_shares * (high - low).bit_length())
            if found is not None and found.height:
                high, mildest = middle, (ladder[middle], found)
            else:
                low = middle + 1
        return mildest


def _change(asked: Parameters, looser: Parameters) -> str:
    dropped = [f"no {name}" for name in asked if name not in looser and asked[name] is not None]
    changed = [
        f"{name}={setting!r}" for name, setting in looser.items() if setting is not asked.get(name)
    ]
    return ", ".join([*dropped, *changed])
