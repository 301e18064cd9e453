"""The kernel's searches for itemsets and rules."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.errors import SearchStopped
from polars_tensor.core.spelling import spell
from polars_tensor.kernel.events import Events
from polars_tensor.kernel.native import Handle, Loan, lib, own_problem
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.search import Batch, Status

KINDS: dict[str, int] = {"all": lib.PT_ALL, "closed": lib.PT_CLOSED, "maximal": lib.PT_MAXIMAL}
IN_ANTECEDENT: int = lib.PT_IN_ANTECEDENT
IN_CONSEQUENT: int = lib.PT_IN_CONSEQUENT
MAX_RULE_LENGTH: int = lib.PT_MAX_RULE_LENGTH
#: No count or length reaches this, so it stands for any larger threshold.
UNBOUNDED = 2**31 - 1

RULE_COUNTS = ("count", "n_antecedent", "n_consequent", "n_windows")
RULE_NUMBERS = pl.Schema(
    dict.fromkeys(RULE_COUNTS, pl.Int64)
    | dict.fromkeys(("support", "confidence", "lift"), pl.Float64)
)


def rule_numbers(batch: Batch, first_column: int, n_anchors: int) -> list[pl.Series]:
    """The columns of `RULE_NUMBERS`. A ratio of 0 to 0 is null."""
    counts = [batch.numbers(first_column + i) for i in range(len(RULE_COUNTS))]
    count, n_antecedent, n_consequent, n_windows = counts
    with np.errstate(invalid="ignore"):
        ratios = [
            count / float(n_anchors),
            count / n_antecedent,
            count * n_windows.astype(np.float64) / (n_antecedent * n_consequent),
        ]
    return [
        pl.Series(name, numbers, nan_to_null=True)
        for name, numbers in zip(RULE_NUMBERS, [*counts, *ratios], strict=True)
    ]


@dataclass
class ItemsetsProblem(Problem):
    events: Events
    min_count: int
    max_length: int
    kind: str

    def __post_init__(self) -> None:
        self.id_bytes = self.events.id_bytes

    def open(self) -> Handle:
        loan = Loan()
        events, kind = self.events.lend(loan), KINDS[self.kind]
        return own_problem(lib.pt_itemsets_new(events, self.min_count, self.max_length, kind), loan)

    def decode(self, batch: Batch) -> pl.DataFrame:
        count = batch.numbers(0)
        support = count / float(self.events.n_anchors)
        itemsets = self.events.itemsets(batch, 0)
        return pl.DataFrame({"itemset": itemsets, "count": count, "support": support})


@dataclass
class RulesProblem(Problem):
    events: Events
    min_count: int
    max_length: int
    min_confidence: Fraction
    sides: npt.NDArray[np.uint8]
    max_consequent: int
    leads: list[int]
    self_prediction: bool
    skip_unknown: bool

    def __post_init__(self) -> None:
        self.id_bytes = self.events.id_bytes

    def open(self) -> Handle:
        # No confidence lies between the threshold and the nearest fraction of two counts.
        nearest = self.min_confidence.limit_denominator(UNBOUNDED)
        loan = Loan()
        options = loan.struct(
            "pt_rule_options",
            sides=loan.array("uint8_t", self.sides),
            numerator=nearest.numerator,
            denominator=nearest.denominator,
            strict=nearest < self.min_confidence,
            max_consequent=self.max_consequent,
            leads=self.leads,
            self_prediction=self.self_prediction,
            skip_unknown=self.skip_unknown,
        )
        events = self.events.lend(loan)
        return own_problem(lib.pt_rules_new(events, self.min_count, self.max_length, options), loan)

    def decode(self, batch: Batch) -> pl.DataFrame:
        return pl.DataFrame(
            [
                self.events.itemsets(batch, 0).alias("antecedent"),
                self.events.itemsets(batch, 1).alias("consequent"),
                *rule_numbers(batch, 0, self.events.n_anchors),
            ]
        )

    def error(self, status: Status, detail: int) -> Exception:
        if status != Status.PAST_LIMIT:
            return super().error(status, detail)
        return SearchStopped(
            f"a frequent itemset has over {MAX_RULE_LENGTH} items, so its rules are too many to "
            f"list; set {spell('max_length')}, or raise the support"
        )
