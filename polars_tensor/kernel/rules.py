"""The kernel's work on rules that are given: counting, finding, comparing and testing them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.events import Events, Integers
from polars_tensor.kernel.itemsets import rule_numbers
from polars_tensor.kernel.native import Handle, Loan, lib, own_problem
from polars_tensor.kernel.problem import Explain, Problem, complete
from polars_tensor.kernel.search import Batch

Floats = npt.NDArray[np.float64]

_ONE_THREAD = Control(threads=1)


@dataclass(frozen=True)
class RuleList:
    """See `pt_rule_list`."""

    starts: Integers
    splits: Integers
    ids: Ids

    def lend(self, loan: Loan) -> Any:
        return loan.struct(
            "pt_rule_list",
            n_rules=len(self.splits),
            starts=loan.array("int64_t", self.starts),
            splits=loan.array("int64_t", self.splits),
            ids=loan.array("int32_t", self.ids),
        )


@dataclass
class ScoresProblem(Problem):
    """One row of numbers for each rule, in the rules' order."""

    events: Events
    rules: RuleList
    skip_unknown: bool

    def open(self) -> Handle:
        loan = Loan()
        events, rules = self.events.lend(loan), self.rules.lend(loan)
        return own_problem(lib.pt_scores_new(events, rules, self.skip_unknown), loan)

    def decode(self, batch: Batch) -> pl.DataFrame:
        return pl.DataFrame(rule_numbers(batch, 1, self.events.n_anchors))


@dataclass
class OccurrencesProblem(Problem):
    """One row for each window that holds a rule or, with `misses`, its antecedent."""

    events: Events
    rules: RuleList
    skip_unknown: bool
    misses: bool
    #: The labels of the anchors that have these keys.
    labels_at: Callable[[Integers], list[pl.Series]]

    def __post_init__(self) -> None:
        self.id_bytes = 16 * (len(self.events.axes) + 1)

    def open(self) -> Handle:
        loan = Loan()
        events, rules = self.events.lend(loan), self.rules.lend(loan)
        pointer = lib.pt_occurrences_new(events, rules, self.skip_unknown, self.misses)
        return own_problem(pointer, loan)

    def decode(self, batch: Batch) -> pl.DataFrame:
        rule = pl.Series("rule", -batch.numbers(0), pl.UInt32)
        held = pl.Series("held", batch.numbers(2) != 0)
        columns = [rule, *self.labels_at(batch.numbers(1)), held]
        return pl.DataFrame({column.name: column for column in columns})


def find_redundant(rules: RuleList, confidences: Floats, margin: float) -> npt.NDArray[np.bool_]:
    """See `pt_redundancy_new`."""
    loan, redundant = Loan(), np.empty(len(confidences), np.uint8)
    pointer = lib.pt_redundancy_new(
        rules.lend(loan),
        loan.array("double", confidences),
        margin,
        loan.array("uint8_t", redundant),
    )
    complete(own_problem(pointer, loan), _ONE_THREAD)
    return redundant.view(np.bool_)


def fisher_tails(counts: Integers, explain: Explain) -> Floats:
    """See `pt_fisher_new`."""
    loan, chances = Loan(), np.empty(len(counts))
    pointer = lib.pt_fisher_new(
        len(counts), loan.array("int64_t", counts), loan.array("double", chances)
    )
    complete(own_problem(pointer, loan), _ONE_THREAD, explain)
    return np.exp(chances)
