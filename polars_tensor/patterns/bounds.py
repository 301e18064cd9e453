"""What a query's parameters say about the smallest slices, and the noise that they may hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_tensor.kernel.cells import FULL_DEGREE
from polars_tensor.kernel.patterns import UNLIMITED
from polars_tensor.ops.alignment import label_series
from polars_tensor.patterns.query import empty_slice, patterns_query, slice_cells
from polars_tensor.patterns.trials import Parameters


@dataclass(frozen=True)
class Bounds:
    """By dimension, in the tensor's order. `sizes` is `min_size` as `include` raises it."""

    twins: tuple[str, ...]
    twin: Sequence[int]
    epsilon: dict[str, float]
    min_size: dict[str, int]
    sizes: dict[str, int]
    included: dict[str, pl.Series]
    min_cells: int
    admits_empty_slice: bool

    @classmethod
    def of(cls, frame: pl.DataFrame | pl.LazyFrame, parameters: Parameters) -> "Bounds":
        """Check and read the parameters of `closed_patterns`."""
        query = patterns_query(frame, **parameters)
        limits = query.limits
        dims = query.schema.names()[: len(limits.twin)]
        twins = tuple(dim for place, dim in enumerate(dims) if limits.twin[place] != place)
        noises = (math.inf if n == UNLIMITED else n / FULL_DEGREE for n in limits.epsilon)
        sizes = dict(zip(dims, limits.min_size, strict=True))
        given = parameters.get("include") or {}
        included = {dim: label_series(dim, labels) for dim, labels in given.items()}
        for dim, labels in included.items():
            for same in twins if dim in twins else (dim,):
                sizes[same] = max(sizes[same], labels.n_unique())
        return cls(
            twins,
            limits.twin,
            dict(zip(dims, noises, strict=True)),
            dict(zip(dims, limits.min_size, strict=True)),
            sizes,
            included,
            limits.min_cells,
            empty_slice(query) is not None,
        )

    def slice_cells(self, dim: str) -> int:
        """The fewest cells that can hold noise in a slice of `dim`, so without self-loops."""
        return slice_cells(list(self.sizes.values()), self.twin, list(self.sizes).index(dim))

    def looseness(self) -> float:
        """The share of a smallest slice that may be noise, summed over the dimensions."""
        return sum(min(e / max(self.slice_cells(dim), 1), 1) for dim, e in self.epsilon.items())
