"""The package's exceptions and warnings."""

from collections.abc import Callable

import polars as pl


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


class TensorNotice(UserWarning):
    """The answer is right, but the query may not say what its author meant."""
