"""The conditions that a column offers, and the price of naming each.

A price is minus the logarithm of a weight, for Bonferroni's correction with weights: if those of
all subgroups add up to at most 1, then so do their chances of a false finding, in units of alpha.

A subgroup's weight is its share of the rows, times a weight for each condition, over a constant.
So the total weight is the mean, over rows, of the weights of the subgroups that hold the row. The
conditions that one row meets in one column weigh at most `_column_weight` together. The constant
is the sum of its powers over all the sets of columns, which makes the total at most 1.
"""

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.kernel.encoding import Ids, encode
from polars_tensor.kernel.subgroups import Attribute, Floats
from polars_tensor.subgroups import sql

N_QUANTILES = 10

#: What the conditions that one row meets can weigh, if its column has b bins: 1 for its label, 1
#: for its half, 1 / b for each of b other ranges with at most one end, and 1 / b**2 for each of
#: b**2 / 4 with two ends.
_WEIGHT_WITH_RANGES = 1 + 1 + 1 + 1 / 4


def _column_weight(n_columns: int) -> float:
    """Below 1, so that short subgroups win. In a wide table, the subgroups of one, two and three
    conditions then get about equal parts of alpha."""
    return 3 / (n_columns + 3)


def base_price(n_columns: int, max_conditions: int, direction: str) -> float:
    """What every subgroup pays. Looking in both directions doubles the chance of a false one.

    The empty set of columns counts too. That leaves a margin in narrow tables, where Bonferroni's
    correction has no slack to cover the error of a normal tail.
    """
    weight = _column_weight(n_columns)
    total = sum(math.comb(n_columns, n) * weight**n for n in range(max_conditions + 1))
    return math.log(total * (2 if direction == "both" else 1))


@dataclass(frozen=True)
class ColumnAttribute(Attribute):
    """Its codes stand for single labels or, if it has `range_prices`, for bins of labels."""

    column: str
    #: By code, the least and the greatest label.
    lowest: pl.Series
    highest: pl.Series
    has_nan: bool = False

    def as_sql(self, first: int, last: int) -> str:
        """A range that reaches an end of the column stays open there, to suit new data too."""
        low, high = self.lowest.slice(first, 1), self.highest.slice(last, 1)
        if self.range_prices is None or low.equals(high):
            return sql.equal_to(self.column, low)
        # In SQL, NaN is above every number, so only an upper end keeps it out.
        is_open_above = last == self.n_codes - 1 and not self.has_nan
        return sql.between(self.column, low if first else None, None if is_open_above else high)


def attributes_of(column: pl.Series, n_columns: int, control: Control) -> list[ColumnAttribute]:
    """One for the column's labels and one for its ranges, if it offers any."""
    name, price = column.name, -math.log(_column_weight(n_columns))
    ids, labels = _encode_with_nulls(sql.as_compared(column), control)
    counts = np.bincount(ids, minlength=len(labels))
    is_offered = counts > 1  # one record is no subgroup, and a column of ids has millions
    attributes = []

    has_nan = labels.dtype.is_float() and bool(labels.is_nan().any())
    n_ordered = len(labels) - labels.null_count() - has_nan  # NaN and null come last
    if (labels.dtype.is_numeric() or labels.dtype.is_temporal()) and n_ordered > 2:
        price += math.log(_WEIGHT_WITH_RANGES)
        ends = _bin_ends(counts[:n_ordered])
        sizes = np.diff(ends, prepend=0)
        starts, n_bins = ends - sizes, len(ends)
        codes = np.repeat(np.arange(n_bins + 1, dtype=np.int32), [*sizes, len(labels) - n_ordered])
        # A bin of one label stands for that label, which often saves a second attribute.
        is_label = (sizes == 1) & is_offered[starts]
        is_offered[starts[is_label]] = False
        prices = _range_prices(np.add.reduceat(counts[:n_ordered], starts), is_label)
        if n_ordered == len(labels):
            prices[0, -1] = math.inf  # every row meets it, so the search need not try it
        lowest, highest = labels[starts], labels[ends - 1]
        attributes.append(
            ColumnAttribute(ids, codes, n_bins, price, prices, name, lowest, highest, has_nan)
        )

    if is_offered.any() and len(labels) > 1:
        offered = labels.filter(is_offered)
        codes = np.where(is_offered, is_offered.cumsum(dtype=np.int32) - 1, len(offered))
        attributes.append(
            ColumnAttribute(ids, codes, len(offered), price, None, name, offered, offered)
        )
    return attributes


def _encode_with_nulls(column: pl.Series, control: Control) -> tuple[Ids, pl.Series]:
    """Null is the last label."""
    known_ids, labels = encode(column.alias("label").drop_nulls(), control)
    if not column.has_nulls():
        return known_ids, labels
    ids = np.full(len(column), len(labels), np.int32)
    ids[column.alias("label").is_not_null().to_numpy()] = known_ids
    return ids, labels.extend_constant(None, 1)


def _bin_ends(counts: npt.NDArray[np.intp]) -> npt.NDArray[np.intp]:
    """The number of labels up to the end of each bin, given each label's number of rows.

    A bin ends with the label at each quantile. One with a quantile's share of the rows is alone.
    """
    so_far = counts.cumsum()
    ranks = np.ceil(so_far[-1] * np.arange(1, N_QUANTILES + 1) / N_QUANTILES).astype(np.intp)
    at_quantiles = np.searchsorted(so_far, ranks)
    common = at_quantiles[counts[at_quantiles] * N_QUANTILES >= so_far[-1]]
    return np.union1d(at_quantiles + 1, common[common > 0])


def _range_prices(bin_rows: npt.NDArray[np.intp], is_label: npt.NDArray[np.bool_]) -> Floats:
    """By first and last bin. The range of all bins, "is not null", pays as for one end."""
    n_bins = len(is_label)
    first, last = np.indices((n_bins, n_bins))
    prices = np.where((first > 0) & (last < n_bins - 1), 2.0, 1.0) * math.log(n_bins)
    prices[(first == last) & is_label] = 0
    # The two halves, up to the median and above it, are as simple as the labels of a truth value.
    median = np.searchsorted(bin_rows.cumsum(), bin_rows.sum() / 2)
    prices[((first == 0) & (last == median)) | ((first == median + 1) & (last == n_bins - 1))] = 0
    return prices
