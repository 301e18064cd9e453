"""Given rules on a tensor of events: their counts there, and the windows in which they occur."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.core.frames import collect_columns, on_all_rows
from polars_tensor.core.grid import StepLike
from polars_tensor.core.matching import convert, positions_in, require_comparable
from polars_tensor.core.model import Frame, forbid_clash, require_names
from polars_tensor.core.parameters import Piped, require_choice
from polars_tensor.engine.query import Query
from polars_tensor.engine.run import run
from polars_tensor.kernel.events import Events
from polars_tensor.kernel.itemsets import MAX_RULE_LENGTH, RULE_NUMBERS
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.rules import OccurrencesProblem, RuleList, ScoresProblem
from polars_tensor.rules.interest import MEASURES
from polars_tensor.rules.query import check_windows
from polars_tensor.rules.space import UNKNOWNS, Space, within_limits
from polars_tensor.rules.table import Elements, item_dtype, rules_schema, side_fields


def score_rules(
    frame: Frame,
    data: pl.DataFrame | pl.LazyFrame,
    *,
    suffix: str = "",
    item: str | None = None,
    step: Mapping[str, Piped] | None = None,
    extent: Literal["shared", "group"] | None = None,
    unknown: Literal["skip", "miss"] = "skip",
    value: str | None = "value",
    dims: Sequence[str] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    timeout: float | None = None,
) -> Frame:
    """Count the rules on other data, such as a period that was held out.

    Every rule keeps its row. An item that the data lack is absent everywhere, and a ratio of 0 to 0
    is null.

    Parameters
    ----------
    data
        A tensor with the rules' item and grid dimensions.
    suffix
        Put after the new columns' names, to keep the old ones beside them. With none, the counts,
        `support`, `confidence` and `lift` are replaced, and the columns of `rule_measures` dropped.
    item
        The data's dimension of items; by default, the one that the rules name, or "item".
    step, extent, unknown, value, dims, threads, progress, timeout
        As in `association_rules`. Offsets count steps, so give the `step` of the mining.

    Examples
    --------
    >>> may = pl.DataFrame({"basket": [1, 1, 2], "item": ["jam", "bread", "bread"]})
    >>> june = pl.DataFrame({"basket": [1, 1, 2], "item": ["jam", "bread", "jam"]})
    >>> rules = may.tensor.association_rules(min_count=1, min_confidence=1, value=None)
    >>> scored = rules.tensor.score_rules(june, suffix="_june", value=None)
    >>> scored.select("antecedent", "consequent", "confidence", "confidence_june").rows()
    [(['jam'], ['bread'], 1.0, 0.5)]
    """
    query = _query(_ScoresQuery, **locals())
    schema = frame.collect_schema()
    if not isinstance(suffix, str):
        raise TensorError(f"suffix must be a string, got {suffix!r}")
    added = {name + suffix: dtype for name, dtype in RULE_NUMBERS.items()}
    if suffix:
        forbid_clash(schema, list(added))
    stale = [] if suffix else [name for name in MEASURES if name in schema]

    def scored(rules: pl.DataFrame) -> pl.DataFrame:
        numbers = _answer(data, query, rules)
        return rules.drop(stale).with_columns(numbers.select(pl.all().name.suffix(suffix)))

    kept = {name: dtype for name, dtype in schema.items() if name not in stale}
    return on_all_rows(frame, scored, kept | added)


def rule_occurrences(
    frame: Frame,
    data: pl.DataFrame | pl.LazyFrame,
    *,
    misses: bool = False,
    item: str | None = None,
    step: Mapping[str, Piped] | None = None,
    extent: Literal["shared", "group"] | None = None,
    unknown: Literal["skip", "miss"] = "skip",
    value: str | None = "value",
    dims: Sequence[str] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    timeout: float | None = None,
) -> Frame:
    """List the windows in which each rule occurs: `count` rows for each.

    Parameters
    ----------
    data, item, step, extent, unknown, value, dims, threads, progress, timeout
        As in `score_rules`.
    misses
        Also list the windows that hold the antecedent without the consequent, for `n_antecedent`
        rows in all.

    Returns
    -------
    `rule`, the rule's row as `with_row_index("rule")` numbers it; the labels of the group, and of
    the grid at offset 0; and `held`, which is false for a miss.

    Examples
    --------
    >>> days = pl.DataFrame({"day": [1, 2, 3, 4, 5], "item": ["a", "b", "a", "c", "a"]})
    >>> rules = days.tensor.association_rules(
    ...     maxspan={"day": 1}, lead={"day": 1}, consequent="b", min_count=1, min_confidence=0.5,
    ...     value=None,
    ... )
    >>> rules.tensor.rule_occurrences(days, misses=True, value=None).rows()
    [(0, 1, True), (0, 3, False)]
    """
    query = _query(_OccurrencesQuery, **locals())
    return on_all_rows(frame, partial(_answer, data, query), query.schema)


@dataclass(frozen=True, kw_only=True, eq=False)
class _ScoresQuery(Query):
    miner = "score_rules"
    noun = "rules"

    #: Only their schema, until they are read.
    rules: pl.DataFrame
    item: str | None = None
    step: Mapping[str, StepLike] | None = None
    extent: str | None = None
    unknown: str = "skip"

    @cached_property
    def space(self) -> Space:
        require_choice("unknown", self.unknown, UNKNOWNS)
        sides = self.rules.schema["antecedent"]
        named, *grid = side_fields(sides) or ["item"]
        require_names("a rule's offset", grid, self.layout.dims, "dimension of the data")
        item = named if self.item is None else self.item
        space = Space.of(self, item, grid, self.step, self.extent)
        require_comparable(item, self.source[item], item_dtype(sides))
        return space

    @cached_property
    def schema(self) -> pl.Schema:
        return RULE_NUMBERS

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        return ScoresProblem(*self._encode(frame, control), self.unknown == "skip")

    def _encode(self, frame: pl.DataFrame, control: Control) -> tuple[Events, RuleList]:
        """The events of the rules' items, numbered as the rules number them."""
        rules = Elements.of(self.rules)
        if np.diff(rules.starts).max(initial=0) > MAX_RULE_LENGTH:
            raise TensorError(f"a rule has over {MAX_RULE_LENGTH} items, which is the limit")
        offsets = rules.offsets_from_zero()
        spans = [int(along.max(initial=0)) for along in offsets]
        events = self.space.encode(frame, spans, control, clip=False)
        check_windows(events)
        label = convert(pl.nth(0), events.labels.dtype, rules.labels.dtype)
        ours = events.labels.to_frame().select(label).to_series()
        new_ids = positions_in(rules.labels, ours).cast(pl.Int32).fill_null(-1).to_numpy()
        events = within_limits(events.renumbered(rules.labels, new_ids))
        return events, RuleList(
            rules.starts, rules.splits, events.extended_ids(rules.items, offsets)
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class _OccurrencesQuery(_ScoresQuery):
    miner = "rule_occurrences"
    noun = "occurrences"

    misses: bool = False

    @cached_property
    def schema(self) -> pl.Schema:
        anchor = {dim: self.source[dim] for dim in (*self.space.groups, *self.space.grid)}
        forbid_clash(anchor, ["rule", "held"])
        return pl.Schema({"rule": pl.UInt32(), **anchor, "held": pl.Boolean()})

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        events, rules = self._encode(frame, control)
        labels = partial(self.space.anchor_labels, events, self.space.group_labels(frame, events))
        return OccurrencesProblem(events, rules, self.unknown == "skip", bool(self.misses), labels)


def _query(kind: type[Query], frame: Any, data: Any, suffix: str = "", **given: Any) -> Query:
    return kind.of(data, rules=rules_schema(frame).to_frame(), **given)


def _answer(data: pl.DataFrame | pl.LazyFrame, query: Any, rules: pl.DataFrame) -> pl.DataFrame:
    """The rows in the kernel's fixed order, which a lazy run would not keep."""
    return run(collect_columns(data, query.layout.columns), replace(query, rules=rules))
