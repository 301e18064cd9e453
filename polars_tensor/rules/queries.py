"""The checked parameters of a search for itemsets or rules."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.errors import TensorError, notify
from polars_tensor.grid import StepLike
from polars_tensor.kernel.control import Control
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
from polars_tensor.kernel.problem import Problem, Query
from polars_tensor.parameters import exact, is_several, require_choice, whole
from polars_tensor.rules.ranking import Ranking
from polars_tensor.rules.space import Space, by_grid_dimension, within_limits


@dataclass(frozen=True)
class _Frequent:
    """What makes an itemset frequent, for both miners."""

    space: Space
    spans: tuple[int, ...]
    min_support: Fraction
    min_count: int
    max_length: int

    @classmethod
    def of(
        cls,
        frame: pl.DataFrame | pl.LazyFrame,
        *,
        item: str = "item",
        maxspan: Mapping[str, int] | None = None,
        step: Mapping[str, StepLike] | None = None,
        extent: str | None = None,
        min_support: float | None = None,
        min_count: int | None = None,
        max_length: int | None = None,
        value: str | None = "value",
        dims: Sequence[str] | None = None,
    ) -> "_Frequent":
        if maxspan is not None and not isinstance(maxspan, Mapping):
            raise TensorError(f"maxspan must be a dict such as {{'day': 3}}, got {maxspan!r}")
        spans = {dim: whole(f"maxspan[{dim!r}]", n, 0) for dim, n in (maxspan or {}).items()}
        space = Space.of(frame, item, list(spans), step, extent, value, dims)
        if (min_support is None) == (min_count is None):
            raise TensorError("give exactly one of min_support (a share) and min_count")
        share = Fraction(0) if min_support is None else exact("min_support", min_support)
        if min_support is not None and not 0 < share <= 1:
            raise TensorError(
                f"min_support must be above 0 and at most 1, got {min_support!r}; "
                "for a number of occurrences, use min_count"
            )
        count = 1 if min_count is None else whole("min_count", min_count, 1)
        return cls(space, tuple(spans.values()), share, count, _limit("max_length", max_length))

    def encode(self, frame: pl.DataFrame, control: Control) -> tuple[Events, int]:
        """The events, and the least count."""
        events = self.space.encode(frame, self.spans, control, clip=True)
        least = min(max(self.min_count, math.ceil(self.min_support * events.n_anchors)), UNBOUNDED)
        return within_limits(events, least), least


def _limit(parameter: str, given: int | None) -> int:
    return UNBOUNDED if given is None else min(whole(parameter, given, 1), UNBOUNDED)


class _ItemsetsQuery(Query):
    noun = "itemsets"

    def __init__(self, frequent: _Frequent, kind: str) -> None:
        require_choice("kind", kind, list(KINDS))
        self._frequent, self._kind = frequent, kind
        self.columns = frequent.space.layout.columns
        self.schema = pl.Schema(
            {"itemset": frequent.space.itemset_dtype, "count": pl.Int64(), "support": pl.Float64()}
        )

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        events, min_count = self._frequent.encode(frame, control)
        return ItemsetsProblem(events, min_count, self._frequent.max_length, self._kind)


def itemsets_query(
    frame: pl.DataFrame | pl.LazyFrame, *, kind: str = "all", **parameters: Any
) -> Query:
    """The query of `frequent_itemsets`, from its parameters less the controls."""
    return _ItemsetsQuery(_Frequent.of(frame, **parameters), kind)


@dataclass
class _RankedRulesProblem(RulesProblem):
    ranking: Ranking | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.selective = self.ranking is not None

    def select(self, candidates: pl.DataFrame) -> pl.DataFrame:
        return candidates if self.ranking is None else self.ranking.best(candidates)


@dataclass
class _RulesQuery(Query):
    frequent: _Frequent
    min_confidence: Fraction
    antecedent: tuple[object, ...] | None
    consequent: tuple[object, ...] | None
    max_consequent: int
    leads: dict[str, int]
    self_prediction: bool
    skip_unknown: bool
    ranking: Ranking | None

    noun = "rules"

    def __post_init__(self) -> None:
        space = self.frequent.space
        self.columns = space.layout.columns
        sides = dict.fromkeys(("antecedent", "consequent"), space.itemset_dtype)
        self.schema = pl.Schema({**sides, **RULE_NUMBERS})

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        events, min_count = self.frequent.encode(frame, control)
        check_windows(events)
        sides = IN_ANTECEDENT * _allowed("antecedent", self.antecedent, events.labels)
        sides += IN_CONSEQUENT * _allowed("consequent", self.consequent, events.labels)
        return _RankedRulesProblem(
            events,
            min_count,
            self.frequent.max_length,
            self.min_confidence,
            sides,
            self.max_consequent,
            [min(self.leads.get(axis.name, -1), axis.span + 1) for axis in events.axes],
            self.self_prediction,
            self.skip_unknown,
            self.ranking,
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
            f"{parameter} lists {missing[:5]}, which no rule can hold: they are not among the "
            f"items, such as {labels.head(3).to_list()}"
        )
    return allowed


def skips_unknown(unknown: str) -> bool:
    require_choice("unknown", unknown, ("skip", "miss"))
    return unknown == "skip"


def rules_query(
    frame: pl.DataFrame | pl.LazyFrame,
    *,
    min_confidence: float | None = None,
    antecedent: object = None,
    consequent: object = None,
    max_consequent: int | None = None,
    lead: Mapping[str, int] | None = None,
    self_prediction: bool = True,
    unknown: str = "skip",
    top_k: int | None = None,
    by: str = "lift",
    per_consequent: bool = False,
    **parameters: Any,
) -> Query:
    """The query of `association_rules`, from its parameters less the controls."""
    frequent = _Frequent.of(frame, **parameters)
    if min_confidence is None:
        raise TensorError("give min_confidence, a number from 0 to 1")
    confidence = exact("min_confidence", min_confidence)
    if not 0 <= confidence <= 1:
        raise TensorError(f"min_confidence must be from 0 to 1, got {min_confidence!r}")
    spans = dict(zip(frequent.space.grid, frequent.spans, strict=True))
    leads = {
        dim: whole(f"lead[{dim!r}]", steps, 0)
        for dim, steps in by_grid_dimension("lead", lead, list(spans)).items()
    }
    for dim, steps in leads.items():
        if steps > spans[dim]:
            raise TensorError(
                f"lead[{dim!r}] is {steps}, but maxspan is only {spans[dim]}, so no rule fits; "
                "lower the lead, or raise maxspan"
            )
    require_choice("self_prediction", self_prediction, (True, False))
    require_choice("by", by, RULE_NUMBERS.names())
    if top_k is None and (per_consequent or by != "lift"):
        raise TensorError("by and per_consequent say how to choose the top_k; give top_k too")
    return _RulesQuery(
        frequent,
        confidence,
        _listed("antecedent", antecedent),
        _listed("consequent", consequent),
        _limit("max_consequent", max_consequent),
        leads,
        self_prediction,
        skips_unknown(unknown),
        None if top_k is None else Ranking(whole("top_k", top_k, 1), by, bool(per_consequent)),
    )
