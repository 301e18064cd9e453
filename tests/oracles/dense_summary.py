"""A summary's figures by their definition, on a dense array whose indices are the labels."""

import numpy as np
import polars as pl


def as_frame(array, keep_zeros=True):
    cells = np.nonzero(np.ones_like(array) if keep_zeros else array)
    columns = {f"d{d}": labels for d, labels in enumerate(cells)}
    return pl.DataFrame({**columns, "value": array[cells]})


def figures(array, boxes):
    """For each box, a list of labels per dimension: n_cells, density and explained so far.

    Cells that are NaN are left out.
    """
    known, highest = ~np.isnan(array), np.full(array.shape, -1.0)
    baseline = array[known].var() * known.sum()
    rows = []
    for box in boxes:
        cells = np.ix_(*box)
        density = np.nanmean(array[cells])
        highest[cells] = np.maximum(highest[cells], density)
        rest = array[known & (highest < 0)]
        error = ((array - highest)[known & (highest >= 0)] ** 2).sum()
        error += rest.var() * rest.size if rest.size else 0
        rows.append((array[cells].size, density, 1 - error / baseline))
    return rows


def planted(rng, shape, side, n_boxes, noise=0.25):
    """Boxes of degree about 1 - noise, on a background of about `noise`; and the boxes."""
    inside = np.zeros(shape, bool)
    boxes = [
        [sorted(rng.choice(size, side, replace=False).tolist()) for size in shape]
        for _ in range(n_boxes)
    ]
    for box in boxes:
        inside[np.ix_(*box)] = True
    errors = rng.beta(1, 1 / noise - 1, shape)
    return np.where(inside, 1 - errors, errors).round(2), boxes
