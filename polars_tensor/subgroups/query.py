"""`subgroups`: its parameters, their checks, and the problem that they make of a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.model import Frame, Layout, layout_of, require_names
from polars_tensor.core.parameters import exact, is_several, require_choice, whole
from polars_tensor.core.settings import Settings
from polars_tensor.core.spelling import spell, spell_any, with_flag
from polars_tensor.engine.query import Query
from polars_tensor.engine.run import run
from polars_tensor.kernel.native import Handle
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.search import Batch
from polars_tensor.kernel.subgroups import MAX_CONDITIONS, Flags, Floats, open_search, subgroups_in
from polars_tensor.subgroups.conditions import ColumnAttribute, attributes_of, base_price
from polars_tensor.subgroups.target import Question, Target

MAX_COLUMNS = 500
#: The search visits every set of `max_conditions` columns.
MAX_COLUMN_SETS = math.comb(MAX_COLUMNS, 3)
MAX_ROWS = 2**31 - 1
_MAX_VALUE = 1e290  # so that no sum overflows


def subgroups(
    frame: Frame,
    k: int = 10,
    *,
    value: str | None = "value",
    compare: str | None = None,
    agg: Literal["mean", "sum"] = "mean",
    direction: Literal["both", "high", "low"] = "both",
    max_conditions: int = 3,
    alpha: float = 0.05,
    dims: Sequence[str] | None = None,
    per: str | Sequence[str] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    timeout: float | None = None,
) -> Frame:
    """Find the records whose mean, or whose change between two periods, differs from the rest's.

    A condition is one label of a column, null included, or a range between deciles of a numeric or
    temporal column. The search is exact: the first row has the most evidence of all conjunctions,
    and each later row the most on the records that no earlier one holds. The answer does not
    depend on the threads or the order of the rows.

    Parameters
    ----------
    frame
        A row for each record. Repeats and nulls are welcome.
    k
        The most subgroups to return. There are none if nothing beats chance.
    value
        A column of numbers or truth values; rows with a null there are left out. With `compare`,
        None compares numbers of rows.
    compare
        A column with two labels, of which the greater is after. A subgroup's change is then set
        against that of the rest, so a change that all rows share is no finding.
    agg
        With `compare`, whether to explain the change in the mean, as a difference, or in the
        total, as a ratio.
    direction
        Whether to look above the rest, below it, or both. Under "both", a subgroup holds at most
        half of the records, since its rest differs as much.
    max_conditions
        The most conditions in a subgroup, up to 5. Each is on a different column.
    alpha
        On independent records with nothing to find, the chance of any row is at most this.
    dims
        The columns that conditions may name, up to 500; by default, all others.
    per
        Columns that split the data into segments, each of which is mined alone.
    threads
        By default, the size of Polars' pool.
    progress
        Whether to show a bar; by default, if a person is watching and the search is slow.
    timeout
        Seconds after which to raise `SearchStopped`.

    Returns
    -------
    One row per subgroup, in the order found: `where`, as SQL for `pl.sql_expr` or a warehouse;
    `n_rows`; `mean` and `rest`, or with `compare` `before`, `after` and `share`, which is 1 less
    the rest's change over the whole change, or null if that is 0; `evidence`, in nats, after the
    price of naming the subgroup; `p_value`, which allows for the whole search; and `mined_with`,
    for `with_text`. The figures before `evidence` are over the whole table.

    Examples
    --------
    >>> orders = pl.DataFrame({"shop": list("abc") * 100, "late": [True, False, False] * 100})
    >>> orders.tensor.subgroups(value="late").select("where", "n_rows", "mean", "rest").rows()
    [('"shop" = \\'a\\'', 100, 1.0, 0.0)]
    """
    return run(frame, SubgroupsQuery.of(**locals()))


@dataclass(frozen=True, kw_only=True, eq=False)
class SubgroupsQuery(Query):
    miner = "subgroups"
    noun = "subgroups"

    k: int = 10
    compare: str | None = None
    agg: str = "mean"
    direction: str = "both"
    max_conditions: int = 3
    alpha: float = 0.05

    def check(self) -> None:
        super().check()
        whole("k", self.k, 1)
        require_choice("agg", self.agg, ("mean", "sum"))
        require_choice("direction", self.direction, ("both", "high", "low"))
        if not 0 < exact("alpha", self.alpha) <= 1:
            raise TensorError(f"{spell('alpha')} must be above 0 and at most 1, got {self.alpha}")
        if self.compare is None and (self.value is None or self.agg == "sum"):
            given = spell("value", None) if self.value is None else spell("agg", "sum")
            raise TensorError(
                f"{given} compares the totals of two periods; name their column with "
                f"{spell_any('compare')}, or look for an unusual mean of a {spell_any('value')}"
            )
        self._check_size()
        for name in self.layout.dims:
            if self.source[name].is_nested():
                raise TensorError(
                    f"column {name!r} has dtype {self.source[name]}, which no condition can name; "
                    f"unnest it, or leave it out with {spell_any('dims')}"
                )

    def _check_size(self) -> None:
        n_columns, length = len(self.described), whole("max_conditions", self.max_conditions, 1)
        if not 0 < n_columns <= MAX_COLUMNS:
            raise TensorError(
                f"conditions need from 1 to {MAX_COLUMNS} columns, got {n_columns}; "
                f"choose them with {spell_any('dims')}"
            )
        allowed = range(1, MAX_CONDITIONS + 1)
        most = max(n for n in allowed if math.comb(n_columns, n) <= MAX_COLUMN_SETS)
        if length > most:
            raise TensorError(
                f"{spell('max_conditions')} can be at most {most} with {n_columns} columns, got "
                f"{length}; lower it"
                + f", or choose fewer with {spell_any('dims')}"
                * (length <= MAX_CONDITIONS)
            )

    @cached_property
    def described(self) -> list[str]:
        """The columns that conditions may name."""
        if self.dims is None:
            return [name for name in self.source if name not in (self.value, self.compare)]
        dims: list[Any] = list(self.dims) if is_several(self.dims) else [self.dims]
        return [name for name in dims if name != self.compare and name not in self.segmenting]

    @cached_property
    def layout(self) -> Layout:
        periods = [] if self.compare is None else [self.compare]
        others = [name for name in self.source if name != self.value]
        require_names("compare", periods, others, "column of labels")
        return layout_of(self.source, self.value, [*self.described, *periods])

    @property
    def question(self) -> Question:
        if self.compare is None:
            return "mean"
        return "change_in_total" if self.value is None or self.agg == "sum" else "change_in_mean"

    @cached_property
    def schema(self) -> pl.Schema:
        figures = ["mean", "rest"] if self.compare is None else ["before", "after", "share"]
        floats = dict.fromkeys([*figures, "evidence", "p_value"], pl.Float64())
        return pl.Schema({"where": pl.String(), "n_rows": pl.Int64(), **floats})

    def settings(self) -> Settings:
        """What the figures are, so that text and pictures can name them."""
        if self.value is None:
            return {**super().settings(), "value": "rows", "figure": "total"}
        figure = "rate" if self.source[self.value] == pl.Boolean else "mean"
        figure = "total" if self.agg == "sum" else figure
        return {**super().settings(), "value": self.value, "figure": figure}

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        if frame.height > MAX_ROWS:
            raise TensorError(f"at most {MAX_ROWS:,} rows fit; split them with {spell_any('per')}")
        if self.value is not None and frame[self.value].has_nulls():
            frame = frame.filter(frame[self.value].alias("value").is_not_null())
        target = Target(self.question, self._values(frame), self._after(frame))
        attributes = []
        for name in self.described:
            attributes += attributes_of(frame[name], len(self.described), control)
        attributes.sort(key=lambda each: (each.range_prices is not None, -each.n_codes))
        return SubgroupsProblem(self, attributes, target)

    def _values(self, frame: pl.DataFrame) -> Floats:
        if self.value is None:
            return np.ones(frame.height)
        values = frame[self.value].cast(pl.Float64).to_numpy()
        if not (fits := np.abs(values) < _MAX_VALUE).all():
            raise TensorError(
                f"the value column {self.value!r} holds {values[~fits][0]}; "
                "make such values null, or drop their rows"
                + with_flag("filter", f"abs({{0}}) < {_MAX_VALUE}", self.value)
            )
        return values

    def _after(self, frame: pl.DataFrame) -> Flags:
        if self.compare is None:
            return np.zeros(frame.height, bool)
        periods = frame[self.compare].alias("period")
        labels = (periods.fill_nan(None) if periods.dtype.is_float() else periods).unique().sort()
        if len(labels) != 2 or labels.has_nulls():
            some = ", ".join(str(label)[:40] for label in labels.head(5))
            raise TensorError(
                f"{spell('compare', self.compare)} needs exactly two labels and no null, but the "
                f"rows that have a value hold {len(labels):,} ({some}{', ...' * (len(labels) > 5)})"
                "; filter the rows to two periods, or add a column that is true for the later one"
            )
        if isinstance(labels.dtype, pl.String | pl.Categorical):
            notify(
                f"{labels[0]!r} is taken as before and {labels[1]!r} as after, since text is in "
                "alphabetical order; to choose, compare a column that is true for the later period"
            )
        return (periods == labels.tail(1)).to_numpy()


@dataclass(frozen=True)
class SubgroupsProblem(Problem):
    query: SubgroupsQuery
    attributes: Sequence[ColumnAttribute]
    target: Target

    def open(self) -> Handle:
        query, target = self.query, self.target
        return open_search(
            self.attributes,
            target.searched() if len(target.values) else target.values,
            target.after,
            target.question,
            query.direction,
            k=min(int(query.k), MAX_ROWS),
            max_conditions=int(query.max_conditions),
            base_price=base_price(len(query.described), int(query.max_conditions), query.direction),
            least_evidence=-math.log(query.alpha),
        )

    def decode(self, batch: Batch) -> pl.DataFrame:
        rows = []
        for codes, evidence in subgroups_in(batch):
            conditions = [(self.attributes[number], first, last) for number, first, last in codes]
            conditions.sort(key=lambda each: self.query.described.index(each[0].column))
            where = " AND ".join(each.as_sql(first, last) for each, first, last in conditions)
            inside = np.all([each.rows_with(first, last) for each, first, last in conditions], 0)
            figures = self.target.figures(inside)
            rows.append((where, int(inside.sum()), *figures, evidence, math.exp(-evidence)))
        return pl.DataFrame(rows, self.query.schema, orient="row")
