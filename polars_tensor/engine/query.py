"""A miner's parameters: the one form in which its function, sink, tools and command hold them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.model import Layout, layout_of, schema_of
from polars_tensor.core.parameters import rereadable
from polars_tensor.kernel.problem import Problem


@dataclass(frozen=True, kw_only=True, eq=False)
class Query(ABC):
    """A field for each parameter, as it was given. Making a query checks it, and reads no data.

    What follows from the fields is a `cached_property`, which raises if they are wrong.
    """

    #: The public function, and what a row of its result is, in the plural.
    miner: ClassVar[str]
    noun: ClassVar[str]

    source: pl.Schema
    control: Control
    value: str | None = "value"
    dims: Sequence[str] | None = None

    @classmethod
    def of(cls, frame: pl.DataFrame | pl.LazyFrame, **arguments: Any) -> Self:
        """From the arguments of the public function, which passes its `locals()`."""
        control = Control.of(*(arguments.pop(n, None) for n in ("threads", "progress", "timeout")))
        if unknown := sorted(set(arguments) - set(cls.defaults())):
            raise TypeError(f"{cls.miner}() has no parameter {unknown[0]!r}")
        return cls(source=schema_of(frame), control=control, **rereadable(arguments))

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {f.name: f.default for f in fields(cls) if f.name not in ("source", "control")}

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments that give this answer, less those that are left at None."""
        given = ((name, getattr(self, name), default) for name, default in self.defaults().items())
        return {name: it for name, it, default in given if not (it is None and default is None)}

    def __post_init__(self) -> None:
        for owner in reversed(type(self).__mro__):
            for name, member in vars(owner).items():
                if isinstance(member, cached_property):
                    getattr(self, name)

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.source, self.value, self.dims)

    @property
    @abstractmethod
    def schema(self) -> pl.Schema:
        """The result's."""

    @abstractmethod
    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        """Validate and encode the data."""

    def notice_parameters(self) -> None:  # noqa: B027
        """Say what looks unintended, before the search."""

    def notice_no_rows(self) -> None:  # noqa: B027
        """Say what to do about an empty answer."""
