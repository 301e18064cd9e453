"""The checked parameters of a search for itemsets or rules."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.grid import StepLike
from polars_tensor.core.parameters import exact, is_several, require_choice, whole
from polars_tensor.core.spelling import spell, spell_entry
from polars_tensor.engine.query import Query
from polars_tensor.kernel.events import Events
from polars_tensor.kernel.itemsets import (
    IN_ANTECEDENT,
    IN_CONSEQUENT,
    KINDS,
    RULE_NUMBERS,
    UNBOUNDED,
    ItemsetsProblem,
    RulesProblem,
)
from polars_tensor.kernel.problem import Problem
from polars_tensor.rules.ranking import Ranking
from polars_tensor.rules.space import UNKNOWNS, Space, by_grid_dimension, within_limits
from polars_tensor.rules.table import SIDES


@dataclass(frozen=True, kw_only=True, eq=False)
class _FrequentQuery(Query):
    """What makes an itemset frequent, for both miners."""

    item: str = "item"
    min_support: float | None = None
    min_count: int | None = None
    max_length: int | None = None
    maxspan: Mapping[str, int] | None = None
    step: Mapping[str, StepLike] | None = None
    extent: str | None = None

    @cached_property
    def spans(self) -> dict[str, int]:
        if not isinstance(given := self.maxspan or {}, Mapping):
            raise TensorError(f"maxspan must be a dict such as {{'day': 3}}, got {given!r}")
        return {dim: whole(spell_entry("maxspan", dim), n, 0) for dim, n in given.items()}

    @cached_property
    def space(self) -> Space:
        return Space.of(self, self.item, list(self.spans), self.step, self.extent)

    @cached_property
    def _least(self) -> tuple[Fraction, int]:
        """The share and the count."""
        support, count = spell("min_support"), spell("min_count")
        if (self.min_support is None) == (self.min_count is None):
            raise TensorError(f"give exactly one of {support} (a share) and {count}")
        if self.min_support is None:
            return Fraction(0), whole(count, self.min_count, 1)
        if not 0 < (share := exact(support, self.min_support)) <= 1:
            raise TensorError(
                f"{support} must be above 0 and at most 1, got {self.min_support!r}; "
                f"for a number of occurrences, use {count}"
            )
        return share, 1

    @cached_property
    def longest(self) -> int:
        return _limit("max_length", self.max_length)

    def encode(self, frame: pl.DataFrame, control: Control) -> tuple[Events, int]:
        """The events, and the least count."""
        events = self.space.encode(frame, list(self.spans.values()), control, clip=True)
        share, count = self._least
        least = min(max(count, math.ceil(share * events.n_anchors)), UNBOUNDED)
        return within_limits(events, least), least


def _limit(parameter: str, given: int | None) -> int:
    return UNBOUNDED if given is None else min(whole(parameter, given, 1), UNBOUNDED)


@dataclass(frozen=True, kw_only=True, eq=False)
class ItemsetsQuery(_FrequentQuery):
    miner = "frequent_itemsets"
    noun = "itemsets"

    kind: str = "all"

    @cached_property
    def schema(self) -> pl.Schema:
        require_choice("kind", self.kind, list(KINDS))
        numbers = {"count": pl.Int64(), "support": pl.Float64()}
        return pl.Schema({"itemset": self.space.itemset_dtype, **numbers})

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        return ItemsetsProblem(*self.encode(frame, control), self.longest, self.kind)


@dataclass
class _RankedRulesProblem(RulesProblem):
    ranking: Ranking | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.selective = self.ranking is not None

    def select(self, candidates: pl.DataFrame) -> pl.DataFrame:
        return candidates if self.ranking is None else self.ranking.best(candidates)


@dataclass(frozen=True, kw_only=True, eq=False)
class RulesQuery(_FrequentQuery):
    miner = "association_rules"
    noun = "rules"

    min_confidence: float | None = None
    lead: Mapping[str, int] | None = None
    antecedent: object = None
    consequent: object = None
    max_consequent: int | None = None
    self_prediction: bool = True
    unknown: str = "skip"
    top_k: int | None = None
    by: str = "lift"
    per_consequent: bool = False

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.Schema({**dict.fromkeys(SIDES, self.space.itemset_dtype), **RULE_NUMBERS})

    @cached_property
    def _confidence(self) -> Fraction:
        name, given = spell("min_confidence"), self.min_confidence
        if given is None or not 0 <= (confidence := exact(name, given)) <= 1:
            raise TensorError(f"give {name}, a number from 0 to 1; got {given!r}")
        return confidence

    @cached_property
    def _leads(self) -> dict[str, int]:
        leads = by_grid_dimension("lead", self.lead, list(self.spans))
        for dim, steps in leads.items():
            if whole(entry := spell_entry("lead", dim), steps, 0) > self.spans[dim]:
                raise TensorError(
                    f"{entry} is {steps}, but {spell('maxspan')} is only {self.spans[dim]}, so no "
                    "rule fits; lower the lead, or raise the span"
                )
        return {dim: int(steps) for dim, steps in leads.items()}

    @cached_property
    def _sides(self) -> list[tuple[object, ...] | None]:
        require_choice("self_prediction", self.self_prediction, (True, False))
        require_choice("unknown", self.unknown, UNKNOWNS)
        return [_listed(side, getattr(self, side)) for side in SIDES]

    @cached_property
    def _longest_consequent(self) -> int:
        return _limit("max_consequent", self.max_consequent)

    @cached_property
    def _ranking(self) -> Ranking | None:
        require_choice("by", self.by, RULE_NUMBERS.names())
        if self.top_k is not None:
            return Ranking(whole("top_k", self.top_k, 1), self.by, bool(self.per_consequent))
        if self.per_consequent or self.by != "lift":
            choosing = f"{spell('by')} and {spell('per_consequent')}"
            raise TensorError(f"{choosing} say how to choose the best; give {spell('top_k')} too")
        return None

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        events, min_count = self.encode(frame, control)
        check_windows(events)
        sides = IN_ANTECEDENT * _allowed("antecedent", self._sides[0], events.labels)
        sides += IN_CONSEQUENT * _allowed("consequent", self._sides[1], events.labels)
        return _RankedRulesProblem(
            events,
            min_count,
            self.longest,
            self._confidence,
            sides,
            self._longest_consequent,
            [min(self._leads.get(axis.name, -1), axis.span + 1) for axis in events.axes],
            self.self_prediction,
            self.unknown == "skip",
            self._ranking,
        )


def check_windows(events: Events) -> None:
    """Raise if `n_windows` could not be held."""
    if events.n_anchors >= 2**63:
        raise TensorError(
            f"the grid has {events.n_anchors:.1e} anchors, too many for n_windows; use larger steps"
        )


def _listed(parameter: str, given: object) -> tuple[object, ...] | None:
    if isinstance(given, pl.Expr | Mapping):
        raise TensorError(f"{parameter} must be an item or a list of items, got {given!r}")
    if given is None:
        return None
    return tuple(given) if is_several(given) else (given,)


def _allowed(
    parameter: str, given: tuple[object, ...] | None, labels: pl.Series
) -> npt.NDArray[np.uint8]:
    """A 1 for each item that the parameter lists, as itself or as its text."""
    allowed = np.full(len(labels), given is None, np.uint8)
    if given is None:
        return allowed
    ids: dict[object, int] = {str(label): i for i, label in enumerate(labels)}
    if not labels.dtype.is_nested():
        ids.update((label, i) for i, label in enumerate(labels))
    if labels.dtype.is_float():  # which is the decimal that it prints as
        ids.update((float(text), i) for i, text in enumerate(labels.cast(pl.String)))
    try:
        allowed[[ids[label] for label in given if label in ids]] = 1
    except TypeError:
        raise TensorError(f"{parameter} must be a flat list of items, got {given!r}") from None
    if missing := [label for label in given if label not in ids]:
        notify(
            f"{spell(parameter)} lists {missing[:5]}, which no rule can hold: they are not among "
            f"the items, such as {labels.head(3).to_list()}"
        )
    return allowed
