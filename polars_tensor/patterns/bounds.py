"""What a query's parameters say about the smallest slices, and the noise that they may hold."""

import math

from polars_tensor.core.matching import label_series
from polars_tensor.kernel.cells import FULL_DEGREE
from polars_tensor.kernel.patterns import UNLIMITED
from polars_tensor.patterns.query import PatternsQuery, empty_slice, slice_cells


class Bounds:
    """By dimension, in the tensor's order. `sizes` is `min_size` as `include` raises it."""

    def __init__(self, query: PatternsQuery) -> None:
        limits, dims = query.limits, query.layout.dims
        self.twins, self.twin, self.min_cells = query.twins, limits.twin, limits.min_cells
        self.admits_empty_slice = empty_slice(limits) is not None
        noises = (math.inf if n == UNLIMITED else n / FULL_DEGREE for n in limits.epsilon)
        self.epsilon = dict(zip(dims, noises, strict=True))
        self.min_size = dict(zip(dims, limits.min_size, strict=True))
        self.sizes = dict(self.min_size)
        self.included = {d: label_series(d, given) for d, given in (query.include or {}).items()}
        for dim, labels in self.included.items():
            for same in self.twins if dim in self.twins else (dim,):
                self.sizes[same] = max(self.sizes[same], labels.n_unique())

    def slice_cells(self, dim: str) -> int:
        """The fewest cells that can hold noise in a slice of `dim`, so without self-loops."""
        return slice_cells(list(self.sizes.values()), self.twin, list(self.sizes).index(dim))

    def looseness(self) -> float:
        """The share of a smallest slice that may be noise, summed over the dimensions."""
        return sum(min(e / max(self.slice_cells(dim), 1), 1) for dim, e in self.epsilon.items())
