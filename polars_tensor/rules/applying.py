"""Given rules on a tensor of events: each segment's rules meet that segment's data."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import SearchStopped, TensorError
from polars_tensor.core.frames import collect_columns
from polars_tensor.core.grid import StepLike
from polars_tensor.core.matching import convert, require_comparable
from polars_tensor.core.memory import row_bytes
from polars_tensor.core.model import check_labels, require_names, schema_of
from polars_tensor.core.names import column
from polars_tensor.core.parameters import rereadable
from polars_tensor.core.settings import SETTINGS, Per, remembered_names, segment_columns
from polars_tensor.core.spelling import spell
from polars_tensor.engine.run import collect
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.events import Events, Integers
from polars_tensor.kernel.logs import Log
from polars_tensor.kernel.problem import Problem
from polars_tensor.rules.remembered import Reading
from polars_tensor.rules.space import EventsQuery, Space
from polars_tensor.rules.stack import Stack, distinct_rows
from polars_tensor.rules.table import Elements, item_dtype, rules_schema, side_fields


@dataclass(frozen=True)
class SegmentRules:
    """One segment's rules, and how they read its data."""

    numbers: Integers
    elements: Elements
    space: Space
    skip_unknown: bool

    def paired(self, log: Log) -> tuple[Events, Ids]:
        """A log's baskets under the ids of the rules' items, and each element's id there."""
        elements, n = self.elements, len(self.elements.labels)
        past = elements.ids_of(log.labels)
        new_ids = np.concatenate([past, np.where(past < 0, past, past + n)])
        ids = elements.items.copy()
        ids[elements.in_antecedents :] += n
        return log.events.renumbered(pl.concat([elements.labels] * 2), new_ids), ids


@dataclass(frozen=True, kw_only=True, eq=False)
class AppliedQuery(EventsQuery):
    """`per`, `item` and the like describe the data."""

    #: What to do about an answer that cannot fit in memory.
    advice: ClassVar[str] = "pass fewer rules, or the data in parts"

    data: pl.DataFrame | pl.LazyFrame
    item: str
    #: It has no rules until they are read.
    stack: Stack
    reading: Reading
    extent: str | None = None

    @classmethod
    def between(
        cls,
        frame: pl.DataFrame | pl.LazyFrame,
        data: pl.DataFrame | pl.LazyFrame,
        item: str | None,
        per: Per,
        **arguments: Any,
    ) -> Self:
        """From the arguments of the public function."""
        rules, columns = rules_schema(frame), schema_of(data)
        sides, per = rules["antecedent"], segment_columns(rules, rereadable(per))
        for name in per:
            if name not in columns:
                raise TensorError(
                    f"the rules are kept apart by {name!r}, but the data have no such column; add "
                    "it, so that each row says which segment's rules it is to meet"
                )
            require_comparable(name, columns[name], rules[name])
        settings = (arguments.pop(name, None) for name in ("step", "within", "history", "unknown"))
        query = cls.of(
            data,
            data=data,
            stack=Stack.of(rules.to_frame(), per),
            reading=Reading.given(rules, sides, *settings),
            item=(side_fields(sides) or ["item"])[0] if item is None else item,
            per=per,
            **arguments,
        )
        if not query.outline.numbered:
            return query
        # Before the segments part, so that a basket's number is its row in the whole.
        name = next(name for name in ("basket", "row", "row_number") if name not in columns)
        data = data.with_row_index(name)
        return replace(query, data=data, input=data.collect_schema(), dims=[name, query.item])

    @property
    def time_names(self) -> Collection[str]:
        return remembered_names(self.stack.rules.schema, "within") or self.reading.within

    @cached_property
    def grid(self) -> list[str]:
        grid = side_fields(self.stack.rules.schema["antecedent"])[1:]
        require_names("a rule's offset", grid, self.layout.dims, "dimension of the data")
        return grid

    @cached_property
    def outline(self) -> Space:
        """The dimensions' roles, which need none of the values that the rules remember."""
        reading, rules = self.reading, self.stack.rules.schema
        if SETTINGS in rules:
            within = {dim: self._unit(dim) for dim in self.time_names}
            reading = Reading(dict.fromkeys(self.grid, "observed"), within, {}, None)
        space = self._space(reading)
        require_comparable(self.item, space.items_dtype, item_dtype(rules["antecedent"]))
        return space

    @cached_property
    def anchor_schema(self) -> dict[str, pl.DataType]:
        """The columns that name a basket, or a group at a point."""
        space = self.outline
        dims = (*space.groups, *self.grid, *([space.period.dim] if space.period else []))
        return {dim: self.source[dim] for dim in dims}

    def watched(self) -> str | None:
        """The `extent` under which the data are read."""
        return self.extent

    def _unit(self, dim: str) -> StepLike:
        return "1d" if self.source.get(dim, pl.Null).is_temporal() else 1

    def _space(self, reading: Reading) -> Space:
        within, history = reading.within or None, reading.history or None
        step = dict(reading.step)
        if SETTINGS in self.stack.rules:  # a step that is known to be the default is not questioned
            step = {dim: self._unit(dim) for dim in self.grid} | step
        return Space.of(self, self.item, self.grid, step, self.watched(), within, history)

    @cached_property
    def _labels(self) -> pl.DataFrame:
        """Each segment's, as the data would hold them."""
        labels = collect_columns(self.stack.rules, self.segmenting)
        check_labels(labels, self.segmenting)
        return pl.DataFrame(
            {
                own.name: own[self.stack.firsts]
                .to_frame("label")
                .select(convert(pl.nth(0), own.dtype, self.input[own.name]))
                .to_series()
                for own in labels
            }
        )

    @cached_property
    def _segments(self) -> dict[str, tuple[Integers, tuple[Space, bool]]]:
        """The fields of `SegmentRules` but the elements, by the text of the segment's labels."""
        stack = self.stack
        remembering = [SETTINGS] * (SETTINGS in stack.rules)
        kinds, firsts = distinct_rows(stack.rules, remembering)
        readings = [self.reading.of_row(stack.rules, int(row)) for row in firsts]
        ways = [(self._space(reading), reading.unknown != "miss") for reading in readings]
        if any(space.groups != self.outline.groups for space, _ in ways):
            raise TensorError(f"only some rules were mined {spell('within')}; pass those apart")
        labels = self._labels.rows() if self.segmenting else [()] * len(stack.members)
        return {
            repr(row): (numbers, ways[kinds[numbers[0]]])
            for row, numbers in zip(labels, stack.members, strict=True)
        }

    def answer(self, rules: pl.DataFrame) -> pl.DataFrame:
        """The rows of `schema` after the `per` columns, in one fixed order."""
        stack = Stack.of(rules, self.segmenting)
        self.check(stack)
        query, data = replace(self, stack=stack), self.data
        for labels in query._labels:  # segments that have no rules are not worth encoding
            data = data.filter(
                column(self.input, labels.name)
                .is_in(labels.alias("label").implode())
                .fill_null(True)
            )
        try:
            found = collect(data, query) if stack.rules.height else query.result_schema.to_frame()
        except SearchStopped as stopped:
            raise SearchStopped(f"{str(stopped).rpartition(';')[0]}; {self.advice}") from None
        except TensorError as error:
            if not (self.grid and spell("step") in str(error)):
                raise
            raise TensorError(
                f"{error}. But the rules' offsets count the steps of their mining, so no other "
                f"step will do; the default is {spell('step', {self.grid[0]: 1})}"
            ) from None
        return collect_columns(found, list(self.answer_schema))

    def check(self, stack: Stack) -> None:
        """Raise unless each segment is one result."""
        stack.families()

    @property
    def row_bytes(self) -> int:
        """What a row of the answer takes, with the numbers from which it is made."""
        return 2 * row_bytes(self.result_schema.dtypes())

    @property
    def answer_schema(self) -> dict[str, pl.DataType]:
        return {**{name: self.input[name] for name in self.segmenting}, **self.schema}

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        return self.prepare_segment(pl.DataFrame(), frame, control)

    def prepare_segment(
        self, labels: pl.DataFrame, frame: pl.DataFrame, control: Control
    ) -> Problem:
        known = self._segments.get(repr(labels.row(0) if labels.width else ()))
        if known is None:
            known, frame = (np.empty(0, np.int64), (self.outline, True)), frame.clear()
        numbers, (space, skip_unknown) = known
        rules = SegmentRules(numbers, self.stack.elements.take(numbers), space, skip_unknown)
        return self.apply(rules, frame, control)

    @abstractmethod
    def apply(self, rules: SegmentRules, frame: pl.DataFrame, control: Control) -> Problem:
        """Encode one segment's data for its rules."""
