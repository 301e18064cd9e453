"""The kernel's searches for itemsets and rules."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import SearchStopped, TensorError
from polars_tensor.core.spelling import spell
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.events import Events, Integers
from polars_tensor.kernel.native import Handle, Loan, constant, empty, lib, own_problem
from polars_tensor.kernel.problem import Problem, check_outcome, complete
from polars_tensor.kernel.search import Batch, Search, Status

KINDS: dict[str, int] = {"all": lib.PT_ALL, "closed": lib.PT_CLOSED, "maximal": lib.PT_MAXIMAL}
IN_ANTECEDENT: int = lib.PT_IN_ANTECEDENT
IN_CONSEQUENT: int = lib.PT_IN_CONSEQUENT
MAX_RULE_LENGTH: int = lib.PT_MAX_RULE_LENGTH
#: No count or length reaches this, so it stands for any larger threshold.
UNBOUNDED = 2**31 - 1

#: What the kernel can rank by. See `pt_ranked_by`.
SCORES = ("count", "confidence", "lift", "leverage", "p_value", "evidence")

RULE_COUNTS = ("count", "n_antecedent", "n_consequent", "n_windows")
RULE_NUMBERS = pl.Schema(
    dict.fromkeys(RULE_COUNTS, pl.Int64)
    | dict.fromkeys(("support", "confidence", "lift"), pl.Float64)
)


def with_ratios(counts: list[Integers], n_anchors: int | Integers) -> list[pl.Series]:
    """The columns of `RULE_NUMBERS`. A ratio of 0 to 0 is null."""
    count, n_antecedent, n_consequent, n_windows = counts
    # Fresh memory costs more than the arithmetic, so the ratios take no temporary.
    support, confidence, lift = ratios = [empty(len(count), np.float64) for _ in range(3)]
    with np.errstate(invalid="ignore"):
        np.multiply(count, n_windows, out=lift, dtype=np.float64)
        lift /= np.multiply(n_antecedent, n_consequent, out=support)
        np.divide(count, np.asarray(n_anchors, np.float64), out=support)
        np.divide(count, n_antecedent, out=confidence)
    columns = zip(RULE_NUMBERS, [*counts, *ratios], strict=True)
    return [pl.Series(name, numbers, nan_to_null=True) for name, numbers in columns]


def count_to_reach(by: str, score: float, n_windows: int) -> int:
    return int(lib.pt_count_to_reach(constant(f"by_{by}"), score, n_windows))


def curveball(rows: Events, starts: Integers, n_rounds: int, seed: int, control: Control) -> Ids:
    """The rows' items once their baskets have traded. See `pt_trades`."""
    loan, items = Loan(), rows.items.astype(np.int32)
    sizes = {"n_baskets": rows.n_groups, "n_items": len(rows.labels), "n_rounds": n_rounds}
    trades = loan.struct("pt_trades", seed=seed, starts=starts, items=items, **sizes)
    size = n_rounds * (len(items) + rows.n_groups)
    complete(own_problem(lib.pt_curveball_new(trades), loan), control, size=size)
    return items


@dataclass(frozen=True)
class TreeLimits:
    """See `pt_itemset_limits`."""

    min_count: int
    min_length: int
    max_length: int
    min_confidence: float
    min_lift: float
    top_k: int
    by: str
    min_groups: int = 0
    group_starts: Integers | None = None

    def lend(self, loan: Loan) -> Any:
        n_starts = 0 if self.group_starts is None else len(self.group_starts)
        given = vars(self) | {"by": constant(f"by_{self.by}"), "n_group_starts": n_starts}
        return loan.struct("pt_itemset_limits", **given)


@dataclass(frozen=True)
class Shape:
    """The ways in which an itemset may be split. See `pt_rule_options`."""

    #: For each item, or each pair of them, `IN_ANTECEDENT` plus `IN_CONSEQUENT`.
    sides: npt.NDArray[np.uint8]
    max_consequent: int
    leads: list[int]
    self_prediction: bool
    skip_unknown: bool


@dataclass(frozen=True)
class Strata:
    """Stretches of anchors, each with rates of its own. See `pt_rule_options`."""

    starts: Integers
    couplings: npt.NDArray[np.float64] | None = None


@dataclass
class _TreeProblem(Problem):
    events: Events
    limits: TreeLimits

    def __post_init__(self) -> None:
        self.id_bytes = self.events.id_bytes

    def error(self, status: Status, detail: int) -> Exception:
        if status != Status.PAST_LIMIT:
            return super().error(status, detail)
        if detail == lib.PT_BAD_ITEMSET_TASK:
            return TensorError("a saved shard is damaged, or belongs to another search")
        if detail == lib.PT_TOO_MANY_TIES:
            return SearchStopped(
                f"over a million tie for the last place in {spell('top_k')}, as do all subsets of "
                f"items that occur only together; set {spell('max_length')}, such as to 3"
            )
        return SearchStopped(
            f"a frequent itemset has over {MAX_RULE_LENGTH} items, so its rules are too many to "
            f"list; set {spell('max_length')}, or raise the support"
        )


@dataclass
class ItemsetsProblem(_TreeProblem):
    kind: str

    def open(self) -> Handle:
        loan = Loan()
        events, limits = self.events.lend(loan), self.limits.lend(loan)
        return own_problem(lib.pt_itemsets_new(events, limits, KINDS[self.kind]), loan)

    def decode(self, batch: Batch) -> pl.DataFrame:
        count = batch.numbers(0)
        support = count / float(self.events.n_anchors)
        itemsets = self.events.itemsets(batch, 0)
        return pl.DataFrame({"itemset": itemsets, "count": count, "support": support})


@dataclass
class RulesProblem(_TreeProblem):
    """Its rows have a `score` if no other column is that, and with `strata` they have `expected`
    and `evidence`."""

    shape: Shape
    strata: Strata | None

    def open(self) -> Handle:
        loan, shape, sides = Loan(), self.shape, self.shape.sides
        if self.events.paired:
            sides = np.concatenate([sides & IN_ANTECEDENT, sides & IN_CONSEQUENT])
        given = vars(shape) | {"sides": sides, "copy_offset": len(sides) - len(shape.sides)}
        if self.strata:
            starts, couplings = self.strata.starts, self.strata.couplings
            given |= {"n_strata": len(starts) - 1, "strata": starts, "couplings": couplings}
        options = loan.struct("pt_rule_options", **given)
        events, limits = self.events.lend(loan), self.limits.lend(loan)
        return own_problem(lib.pt_rules_new(events, limits, options), loan)

    def decode(self, batch: Batch) -> pl.DataFrame:
        counts = [batch.numbers(column) for column in range(len(RULE_COUNTS))]
        reals = [] if self.limits.by in RULE_NUMBERS else ["score"]
        reals += [] if self.strata is None else ["expected", "evidence"]
        groups = [lib.PT_RULE_GROUPS] if self.limits.min_groups else []
        return pl.DataFrame(
            [
                self.events.itemsets(batch, 0).alias("antecedent"),
                self.events.itemsets(batch, 1).alias("consequent"),
                *with_ratios(counts, self.events.n_anchors),
                *(pl.Series("n_groups", batch.numbers(column)) for column in groups),
                *(pl.Series(name, _reals(batch, name)) for name in reals),
            ]
        )

    def search(self, control: Control, take: Callable[[Batch], None], *, no_lists: bool) -> None:
        """Run the whole search, and hand over each batch that has rows."""
        with Search(self.open(), control, no_lists=no_lists) as search:
            for batch in search.batches():
                if batch.n_rows:
                    take(batch)
            check_outcome(search, control, self.error)

    def highest_score(self, control: Control) -> float:
        best = [-math.inf]
        self.search(control, lambda batch: best.append(_reals(batch, "score").max()), no_lists=True)
        return float(max(best))


def _reals(batch: Batch, name: str) -> npt.NDArray[np.float64]:
    return batch.numbers(constant(f"rule_{name}")).view(np.float64)
