"""What a reader is told: how the input is written, and what its columns are for."""

import codecs
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.parameters import whole
from polars_tensor.core.spelling import spell

DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class Source:
    """A file, a glob or a folder, and what its content cannot tell. See `scan` for the options."""

    path: str
    format: str | None = None
    columns: Sequence[str] | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    separator: str | None = None
    quote: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    #: Options that were given for several inputs at once, and so need not apply to this one.
    shared: Sequence[str] = ()
    #: Called between batches. It raises to stop the reading.
    check: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        if self.skip_rows is not None:
            whole("skip_rows", self.skip_rows, 0)
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise TensorError(f"{spell('decimal')} is 'point' or 'comma', got {self.decimal!r}")
        if self.quote not in (None, "none") and len(str(self.quote)) != 1:
            raise TensorError(f"{spell('quote')} is one character, or 'none'; got {self.quote!r}")
        if self.separator is not None and self.separator in ("", "\n", "\r", self.quote or '"'):
            raise TensorError(f"{self.separator!r} cannot be the {spell('separator')}")
        if self.columns is not None and len(set(self.columns)) < len(self.columns):
            raise TensorError(f"{spell('columns')} names a column twice: {list(self.columns)}")
        if "%Z" in (self.date_format or "").replace("%%", ""):
            raise TensorError(
                f"%Z in {spell('date_format')} would drop the zone, since names such as CST are "
                "ambiguous; save offsets and use %z, or if all rows have one zone write its name"
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            given = spell("encoding", self.encoding)
            raise TensorError(f"{given} is not a known text encoding") from None

    @property
    def codec(self) -> str:
        return codecs.lookup(self.encoding or "utf-8").name


@dataclass(frozen=True)
class Roles:
    """What the caller does with the columns, which finds the header and settles their types."""

    value: str | None = "value"
    #: False if the value column is read when it is there, and is not missed when it is not.
    needs_value: bool = True
    #: Further columns that must hold numbers.
    numbers: Sequence[str] = ()
    #: Columns named as dimensions, and among them the one of items.
    labels: Sequence[str] = ()
    item: str | None = None
    #: Columns whose labels are measured, and so must be numbers or dates.
    ordered: Sequence[str] = ()
    #: Columns that share their labels, and so must get one type.
    twins: Sequence[str] = ()
    #: Which columns are read besides the named ones. By default, all.
    also: Callable[[str], bool] = lambda _: True
    #: The dtypes of a table that is already read, whose labels this one's must match.
    like: Mapping[str, pl.DataType] = field(default_factory=dict)

    @property
    def named(self) -> list[str]:
        names = [*self.labels, self.item, *self.ordered, *self.twins, *self.numbers, self.value]
        return [name for name in dict.fromkeys(names) if name is not None]

    def without(self, names: Container[str]) -> "Roles":
        """For a file that lacks these columns, since its folders or a formula give them."""

        def rest(given: Sequence[str]) -> list[str]:
            return [name for name in given if name not in names]

        item = None if self.item is not None and self.item in names else self.item
        return replace(
            self,
            labels=rest(self.labels),
            value=None if self.value is not None and self.value in names else self.value,
            numbers=rest(self.numbers),
            item=item,
            ordered=rest(self.ordered),
            twins=rest(self.twins),
            also=self.reads,
        )

    def reads(self, name: str) -> bool:
        return name in self.named or self.also(name)

    def is_ordered(self, name: str) -> bool:
        if name in self.like:
            return self.like[name].is_numeric() or self.like[name].is_temporal()
        return any(same in self.ordered for same in (self.twins if name in self.twins else [name]))
