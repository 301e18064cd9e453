"""Input to `hotspots` that is valid, but almost surely means something else."""

import math

import numpy as np
import polars as pl

from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.model import Layout
from polars_tensor.core.names import key, keys, keys_of, plain
from polars_tensor.core.spelling import spell, spell_any
from polars_tensor.kernel.summary import Floats

_SAMPLE = 20_000
#: Labels seldom tell this much about a value, or add nothing to a table that is this full.
_CORRELATED, _FULL = 0.5, 0.2
#: Totals within this factor of each other are of one kind.
_ALIKE = 3


def check_rates(name: str, values: Floats, expected: Floats | None, trials: Floats) -> None:
    """Object to a rate where a number of successes belongs."""
    if not len(values) or np.median(trials) <= 1:
        return
    if 2 * np.count_nonzero(abs(values - values.round()) > 1e-6) > np.count_nonzero(values):
        fix = f"{spell('trials')} needs the number of successes, so multiply it by the trials"
        if values.max() <= 1:
            raise TensorError(f"column {name!r} holds rates, not counts; {fix}")
        notify(f"column {name!r} holds fractions; if they are percentages, {fix} over 100")
    if expected is not None and expected.max() <= 1:
        as_rates, observed = float(expected @ trials), values.sum()
        if observed > _ALIKE * expected.sum() and 1 / _ALIKE < as_rates / observed < _ALIKE:
            notify(
                f"{spell('expected')} seems to hold rates, but is read as a number of successes; "
                "if so, multiply it by the trials"
            )


def notice_measure_as_dimension(frame: pl.DataFrame, layout: Layout) -> None:
    """Say so if a column of integers tells no cells apart, as a count of trials does not."""
    assert layout.value is not None
    rows = plain(frame, keys_of(layout.columns)).collect()
    some = rows.gather_every(1 + rows.height // _SAMPLE)
    suspects = []
    for dim in layout.dims:
        others = keys([name for name in layout.dims if name != dim])
        if not layout.schema[dim].is_integer() or some.select(others).is_duplicated().any():
            continue
        pair = (pl.col(key(name)).cast(pl.Float64).rank() for name in (dim, layout.value))
        follows = some.select(pl.corr(*pair).fill_nan(None)).item() or 0
        volume = math.prod(rows[name].n_unique() for name in others)
        redundant = len(others) > 1 and rows.height >= _FULL * volume
        likely = redundant or (follows > _CORRELATED and some.height > 10)
        if likely and rows[key(dim)].n_unique() > 1 and rows.n_unique(others) == rows.height:
            suspects.append((follows, dim))
    if suspects:
        dim = max(suspects)[1]
        notify(
            f"column {dim!r} is taken as a dimension, though the others tell all cells apart; if "
            f"it is a measure, pass {spell('trials', dim)} or {spell('expected', dim)}, or else "
            f"name the dimensions with {spell_any('dims')}"
        )
