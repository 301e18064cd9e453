"""The package's exceptions and warnings."""

import polars as pl


class TensorError(ValueError):
    """The input is not a valid tensor, or a parameter does not fit it."""


class SearchStopped(RuntimeError):
    """A search ended before its answer was complete.

    `partial` holds the rows that a DataFrame call had found, in no particular order. It is None
    for a lazy or streamed search.
    """

    def __init__(self, message: str, partial: pl.DataFrame | None = None) -> None:
        super().__init__(message)
        self.partial = partial


class TensorNotice(UserWarning):
    """The answer is right, but the query may not say what its author meant."""
