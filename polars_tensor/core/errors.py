"""The package's exceptions and warnings."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from types import FrameType
from typing import Any, cast

import polars as pl

_NOT_THE_USER = ("polars_tensor", "polars")
_said: ContextVar[set[str] | None] = ContextVar("said", default=None)
#: A file, a line, its module, and the module's record of the warnings that it has shown.
_Line = tuple[str, int, str, dict[Any, Any]]
_caller: ContextVar[_Line | None] = ContextVar("caller", default=None)


class TensorError(ValueError):
    """The input is not a valid tensor, or a parameter does not fit it."""


class SearchStopped(RuntimeError):
    """A search ended before its answer was complete.

    Attributes
    ----------
    partial
        The rows that a DataFrame call had found, in no particular order. None for a lazy or
        streamed search.
    """

    def __init__(
        self, message: str, partial: pl.DataFrame | Callable[[], pl.DataFrame] | None = None
    ) -> None:
        super().__init__(message)
        self._partial = partial

    @property
    def partial(self) -> pl.DataFrame | None:
        # Decoding the rows can take as long as finding them did, so it waits until they are wanted.
        if callable(self._partial):
            self._partial = self._partial()
        return self._partial

    def __reduce__(self) -> tuple[type["SearchStopped"], tuple[str, pl.DataFrame | None]]:
        return type(self), (str(self), self.partial)


class GridError(TensorError):
    """Labels do not fit their grid. The message ends in advice for a miner's caller."""

    def __init__(self, fault: str, advice: str = "") -> None:
        super().__init__(f"{fault}; {advice}" if advice else fault)
        self.advice = advice


class ResultTooLarge(SearchStopped):
    """The result would not fit in memory."""


class TensorNotice(UserWarning):
    """The answer is right, but the query may not say what its author meant."""


@contextmanager
def each_notice_once() -> Iterator[None]:
    """For a tool that reads the same data many times."""
    token = _said.set(set())
    try:
        yield
    finally:
        _said.reset(token)


def notify(message: str) -> None:
    """Issue a `TensorNotice` at the user's own line, since Python shows one only once per line."""
    if (said := _said.get()) is not None:
        if message in said:
            return
        said.add(message)
    caller = _caller.get() or _users_line()
    warnings.warn_explicit(message, TensorNotice, *caller)


def _users_line() -> _Line:
    frame = cast(FrameType, inspect.currentframe())
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USER:
        frame = frame.f_back
    shown = frame.f_globals.setdefault("__warningregistry__", {})
    return frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__", ""), shown


def context_of_caller() -> Context:
    """For work on another thread, whose notices should still point at the user's line."""
    context = copy_context()
    context.run(_caller.set, _caller.get() or _users_line())
    return context
