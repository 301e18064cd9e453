"""Given rules on a tensor of events: each segment's rules are applied to that segment's data."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import GridError, ResultTooLarge, SearchStopped, TensorError, notify
from polars_tensor.core.frames import collect_columns
from polars_tensor.core.grid import StepLike
from polars_tensor.core.matching import convert, positions_in, require_comparable
from polars_tensor.core.memory import row_bytes
from polars_tensor.core.model import Layout, check_labels, require_names, schema_of
from polars_tensor.core.names import column, keys_of, plain
from polars_tensor.core.parameters import rereadable
from polars_tensor.core.settings import SETTINGS, Per, remembered_names, segment_columns
from polars_tensor.core.spelling import spell
from polars_tensor.engine.loading import Segment
from polars_tensor.engine.merging import SEGMENT, first_of_each
from polars_tensor.engine.run import collect
from polars_tensor.engine.streaming import Delivery, stream
from polars_tensor.events.query import EventsQuery
from polars_tensor.events.roles import EventRoles
from polars_tensor.kernel.events import Integers
from polars_tensor.kernel.problem import Problem
from polars_tensor.rule_tools.encoding import SegmentRules
from polars_tensor.rule_tools.segments import SegmentedRules, distinct_rows
from polars_tensor.rule_tools.settings import RuleSettings
from polars_tensor.rule_tools.table import item_dtype, rules_schema, side_fields


@dataclass(frozen=True, kw_only=True, eq=False)
class AppliedQuery(EventsQuery):
    """`per`, `item` and the like describe the data."""

    data: pl.DataFrame | pl.LazyFrame
    #: It has no rules until they are read.
    stack: SegmentedRules
    given: RuleSettings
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
            stack=SegmentedRules.of(rules.to_frame(), per),
            given=RuleSettings.given(rules, sides, *settings),
            item=(side_fields(sides) or ["item"])[0] if item is None else item,
            per=per,
            **arguments,
        )
        if not query.plain_roles.numbered:
            return query
        # Before the segments part, so that a basket's number is its row in the whole.
        name = next(name for name in ("basket", "row", "row_number") if name not in columns)
        data = data.with_row_index(name)
        return replace(query, data=data, input=data.collect_schema(), dims=[name, query.item])

    def check(self) -> None:
        super().check()
        _ = self.grid, self.plain_roles
        self._check_parents()

    def _check_parents(self) -> None:
        recorded = self.stack.rules.schema.get(SETTINGS)
        if not isinstance(recorded, pl.Struct):
            return
        had_parents = "parents" in recorded.to_schema()
        if had_parents and self.parents is None:
            raise TensorError(
                f"the rules were mined with {spell('parents')}; pass it here too, or the data will "
                "seem to lack every ancestor"
            )
        if self.parents is not None and not had_parents:
            raise TensorError(f"the rules were mined without {spell('parents')}; leave it out")

    def notice_no_value(self) -> None:
        self.plain_roles.notice_basket_column()

    @property
    def time_names(self) -> Collection[str]:
        return remembered_names(self.stack.rules.schema, "within") or self.given.within

    @cached_property
    def grid(self) -> list[str]:
        grid = side_fields(self.stack.rules.schema["antecedent"])[1:]
        require_names("a rule's offset", grid, self.layout.dims, "dimension of the data")
        return grid

    @cached_property
    def plain_roles(self) -> EventRoles:
        """The dimensions' roles, with any step or length, since no row of the rules is read yet."""
        settings, rules = self.given, self.stack.rules.schema
        if SETTINGS in rules:
            within = {dim: self._unit(dim) for dim in self.time_names}
            settings = RuleSettings(dict.fromkeys(self.grid, "observed"), within, {}, None)
        roles = self._roles(settings)
        require_comparable(self.item, roles.items_dtype, item_dtype(rules["antecedent"]))
        return roles

    @cached_property
    def anchor_schema(self) -> dict[str, pl.DataType]:
        """The columns that name a basket, or a group at a point."""
        roles = self.plain_roles
        dims = (*roles.groups, *self.grid, *([roles.time_ranges.dim] if roles.time_ranges else []))
        return {dim: self.source[dim] for dim in dims}

    def watched(self) -> str | None:
        """The `extent` under which the data are read."""
        return self.extent

    def _unit(self, dim: str) -> StepLike:
        return "1d" if self.source.get(dim, pl.Null).is_temporal() else 1

    def _roles(self, settings: RuleSettings) -> EventRoles:
        within, history = settings.within or None, settings.history or None
        step = dict(settings.step)
        if SETTINGS in self.stack.rules:  # a step that is known to be the default is not questioned
            step = {dim: self._unit(dim) for dim in self.grid} | step
        return EventRoles.of(self, self.grid, step, self.watched(), within, history)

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
    def _segments(self) -> dict[str, tuple[Integers, tuple[EventRoles, bool]]]:
        """The fields of `SegmentRules` but the elements, by the text of the segment's labels."""
        stack = self.stack
        remembering = [SETTINGS] * (SETTINGS in stack.rules)
        kinds, firsts = distinct_rows(stack.rules, remembering)
        each_kind = [self.given.of_row(stack.rules, int(row), self.source) for row in firsts]
        try:
            ways = [(self._roles(settings), settings.unknown != "miss") for settings in each_kind]
        except TensorError as error:
            dtypes = {dim: self.source[dim] for dim in (*self.grid, *self.time_names)}
            raise TensorError(
                f"the data's {dtypes} does not fit the lengths that the rules were mined with; "
                "give that column the dtype that it had then"
            ) from error
        if any(roles.groups != self.plain_roles.groups for roles, _ in ways):
            raise TensorError(f"only some rules were mined {spell('within')}; pass those apart")
        labels = self._labels.rows() if self.segmenting else [()] * len(stack.members)
        return {
            repr(row): (numbers, ways[kinds[numbers[0]]])
            for row, numbers in zip(labels, stack.members, strict=True)
        }

    def answer(self, rules: pl.DataFrame) -> pl.DataFrame:
        """The rows of `schema` after the `per` columns, in one fixed order."""
        stack = SegmentedRules.of(rules, self.segmenting)
        self.check_rules(stack)
        query, data = replace(self, stack=stack), self.data
        for labels in query._labels:  # segments that have no rules are not worth encoding
            data = data.filter(
                column(self.input, labels.name)
                .is_in(labels.alias("label").implode())
                .fill_null(True)
            )
        try:
            found = collect(data, query) if stack.rules.height else query.result_schema.to_frame()
        except ResultTooLarge:
            raise SearchStopped(f"the result would not fit in memory; {self.advice}") from None
        except SearchStopped as stopped:
            raise SearchStopped(str(stopped)) from None  # its partial rows are not the tool's
        except GridError as error:
            advice = (
                "the rules' offsets count the steps of their mining, so put the labels on those"
            )
            if SETTINGS not in rules:
                default = spell("step", {self.grid[0]: 1})
                advice += f", and give that {spell('step')}, which is {default} if it had none"
            raise TensorError(str(error).removesuffix(error.advice) + advice) from None
        matched = found["n_antecedent"].sum() if "n_antecedent" in self.schema else found.height
        if stack.rules.height and not matched and not self.hierarchy:
            self._notice_strangers(data, stack)
        return collect_columns(found, list(self.answer_schema))

    def _notice_strangers(self, data: pl.DataFrame | pl.LazyFrame, stack: SegmentedRules) -> None:
        """Say so if the data have none of the rules' items or segments, which is rarely meant."""
        if self.data.lazy().head(1).collect().is_empty():  # as a stream is, once it has been read
            return
        items = column(data.collect_schema(), self.item).alias("item")
        items = items.explode() if self.plain_roles.has_lists else items
        theirs = data.lazy().select(items.drop_nulls().unique()).collect()
        if theirs.is_empty() and self.segmenting:
            mined, given = (
                plain(rows, keys_of(self.segmenting)).head(1).collect()
                for rows in (stack.rules, self.data)
            )
            notify(
                f"the data have none of the rules' segments of {self.segmenting}; check how labels "
                f"are spelled. The rules have {mined.rows()}, and the data {given.rows()}"
            )
            return
        ours = stack.elements.labels
        comparable = theirs.select(convert(pl.col("item"), theirs.dtypes[0], ours.dtype))
        if positions_in(ours, comparable.to_series()).is_null().all():
            where = f" in any of their segments of {self.segmenting}" * bool(self.segmenting)
            notify(
                f"the data have none of the rules' items{where}; check how labels are spelled. The "
                f"rules have {ours.head(3).to_list()}, and the data {theirs['item'][:3].to_list()}"
            )

    @property
    def advice(self) -> str:
        """What to do about an answer that cannot fit in memory."""
        return "pass fewer rules"

    def check_rules(self, stack: SegmentedRules) -> None:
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
        known = self._segments.get(_key(labels))
        if known is None:
            known, frame = (np.empty(0, np.int64), (self.plain_roles, True)), frame.clear()
        numbers, (roles, skip_unknown) = known
        rules = SegmentRules(numbers, self.stack.elements.take(numbers), roles, skip_unknown)
        return self.apply(rules, frame, control)

    def answer_merged(self, segments: Sequence[Segment], control: Control) -> pl.DataFrame | None:
        """Baskets only, since a grid or a log has an extent of its own in each segment."""
        keys = [_key(each.labels) for each in segments]
        known = {n: self._segments[key] for n, key in enumerate(keys) if key in self._segments}
        ways = [way for _, way in known.values()]
        if self.grid or self.time_names or not ways or any(way is not ways[0] for way in ways):
            return None
        roles, skip_unknown = ways[0]
        segment_of_rule = np.full(self.stack.rules.height, -1)
        for n, (numbers, _) in known.items():
            segment_of_rule[numbers] = n
        numbers = np.flatnonzero(segment_of_rule >= 0)
        rows = pl.concat([segments[n].rows for n in known], rechunk=True)
        heights = [segments[n].rows.height for n in known]
        rows = rows.hstack([pl.Series(SEGMENT, np.repeat(list(known), heights))])
        layout = Layout((SEGMENT, *roles.layout.dims), roles.layout.value, rows.schema)
        roles = replace(roles, layout=layout, groups=(SEGMENT, *roles.groups))
        elements = self.stack.elements.take(numbers)
        rules = SegmentRules(numbers, elements, roles, skip_unknown, segment_of_rule[numbers])
        problem = self.apply(rules, rows, control)
        parts = [
            part for part in stream(problem, self, control, Delivery(ordered=True)) if part.height
        ]
        found = collect_columns(pl.concat(parts or [self.schema.to_frame()]), self.schema.names())
        segment = pl.Series(SEGMENT, segment_of_rule[found["rule"].to_numpy()])
        return first_of_each(found.hstack([segment]), None)

    @abstractmethod
    def apply(self, rules: SegmentRules, frame: pl.DataFrame, control: Control) -> Problem:
        """Encode one segment's data for its rules."""


def _key(labels: pl.DataFrame) -> str:
    return repr(labels.row(0) if labels.width else ())
