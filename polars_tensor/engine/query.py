"""A miner's parameters: the one form in which its function, sink, tools and command hold them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.model import Layout, forbid_clash, lacks_values, layout_of, schema_of
from polars_tensor.core.parameters import is_several, rereadable
from polars_tensor.core.settings import Per, Settings, per_columns, settings_row
from polars_tensor.engine.prefilter import Prefilter
from polars_tensor.kernel.problem import Problem

if TYPE_CHECKING:
    from polars_tensor.engine.loading import Segment


@dataclass(frozen=True, kw_only=True, eq=False)
class Query(ABC):
    """A field for each parameter, as it was given. Making a query checks it, and reads no data.

    What follows from the fields, such as a parsed parameter, is a `cached_property`.
    """

    #: The public function, and what a row of its result is, in the plural.
    miner: ClassVar[str]
    noun: ClassVar[str]
    #: If so, a frame of two columns has no room for a value, and needs no `value=None`.
    needs_two_dims: ClassVar[bool] = False

    input: pl.Schema
    control: Control
    value: str | None = "value"
    dims: Sequence[str] | None = None
    per: Per = None

    @classmethod
    def of(cls, frame: pl.DataFrame | pl.LazyFrame, **arguments: Any) -> Self:
        """From the arguments of the public function, which passes its `locals()`."""
        control = Control.of(*(arguments.pop(n, None) for n in ("threads", "progress", "timeout")))
        if unknown := sorted(set(arguments) - set(cls.defaults())):
            raise TypeError(f"{cls.miner}() has no parameter {unknown[0]!r}")
        schema, arguments = schema_of(frame), rereadable(arguments)
        per = per_columns(schema, arguments.get("per"))
        columns = {name: dtype for name, dtype in schema.items() if name not in per}
        if not (cls.needs_two_dims and lacks_values(columns, arguments.get("value", "value"))):
            return cls(input=schema, control=control, **arguments)
        query = cls(input=schema, control=control, **arguments | {"value": None})
        query.notice_no_value()
        return query

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {f.name: f.default for f in fields(cls) if f.name not in ("input", "control")}

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments that give this answer, less those that are left at None."""
        given = ((name, getattr(self, name), default) for name, default in self.defaults().items())
        return {name: it for name, it, default in given if not (it is None and default is None)}

    def __post_init__(self) -> None:
        self.check()
        forbid_clash([*self.segmenting, *self.schema], self._settings_row.columns)
        forbid_clash(self.segmenting, self.schema.names())

    def check(self) -> None:
        """Raise `TensorError` if a parameter is wrong. A subclass calls this, then adds its own.

        Parsing a parameter also checks it, so those that are parsed are simply listed.
        """
        _ = self.segmenting, self.layout

    @cached_property
    def segmenting(self) -> list[str]:
        """The columns that `per` names."""
        return per_columns(self.input, self.per)

    @cached_property
    def source(self) -> pl.Schema:
        """A segment's columns."""
        return pl.Schema({n: t for n, t in self.input.items() if n not in self.segmenting})

    @cached_property
    def layout(self) -> Layout:
        dims = self.dims
        if is_several(dims):
            dims = [dim for dim in dims if dim not in self.segmenting]
        return layout_of(self.source, self.value, dims)

    @property
    def numbers_need_lists(self) -> bool:
        """True if a problem reads a row's lists to work out its numbers."""
        return False

    def settings(self) -> Settings:
        """What the result's tools need to know, where it is not the default."""
        return {"per": dict.fromkeys(self.segmenting, True)} if self.segmenting else {}

    @cached_property
    def _settings_row(self) -> pl.DataFrame:
        return settings_row(self.settings())

    @property
    def result_schema(self) -> pl.Schema:
        segment = {name: self.input[name] for name in self.segmenting}
        return pl.Schema({**segment, **self.schema, **self._settings_row.schema})

    def result(self, rows: pl.DataFrame, segment: pl.DataFrame) -> pl.DataFrame:
        """From rows in `schema` to `result_schema`. `segment` has one row, or as many."""
        if not self._settings_row.width:
            return rows

        def repeated(columns: pl.DataFrame) -> list[pl.Series]:
            if columns.height != 1:
                return columns.get_columns()
            return [column.new_from_index(0, rows.height) for column in columns]

        columns = (*repeated(segment), *rows, *repeated(self._settings_row))
        return pl.DataFrame({column.name: column for column in columns})

    @property
    @abstractmethod
    def schema(self) -> pl.Schema:
        """Of the rows that a problem gives."""

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        """Validate and encode the data. A miner has either this or `answer_segment`."""
        raise NotImplementedError

    def answer_segment(
        self, frame: pl.DataFrame, control: Control
    ) -> Iterator[pl.DataFrame] | None:
        """A segment's rows in parts, which may be empty, for a miner that runs several searches."""
        return None

    @property
    def nominal_dims(self) -> list[str]:
        """Dimensions in which no label matters but those that a segment holds. See `enums`."""
        return []

    def for_first(self, n_rows: int) -> Self:
        """A query whose answer starts with the same `n_rows`, and which may find them sooner."""
        return self

    def prefilter(self) -> Prefilter | None:
        """Which rows of a large lazy input need not be loaded, if the miner can tell."""
        return None

    def prepare_segment(
        self, labels: pl.DataFrame, frame: pl.DataFrame, control: Control
    ) -> Problem:
        """`prepare`, for a query whose problem depends on the segment's labels."""
        return self.prepare(frame, control)

    def answer_merged(self, segments: Sequence["Segment"], control: Control) -> pl.DataFrame | None:
        """The rows of many small segments at once, if the miner can. See `merging`."""
        return None

    def notice_parameters(self) -> None:  # noqa: B027
        """Say what looks unintended, before the search."""

    def notice_no_value(self) -> None:  # noqa: B027
        """Say how two columns were read, since one of them may have been meant as the value."""

    def notice_empty_segments(self, n_empty: int, n_segments: int) -> None:  # noqa: B027
        """Say how many segments have no row in the answer, if that is not 0."""

    def notice_no_rows(self) -> None:  # noqa: B027
        """Say what to do about an empty answer."""
