"""The search for subgroups, as the kernel reads it and hands it back. See csrc/subgroups/api.h."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.native import Handle, Loan, constant, ffi, lib, own_problem
from polars_tensor.kernel.search import Batch

Floats = npt.NDArray[np.float64]
Flags = npt.NDArray[np.bool_]

MAX_CONDITIONS: int = lib.PT_MAX_CONDITIONS
_SIGNS = {"high": 1, "low": -1, "both": 0}


@dataclass(frozen=True)
class Attribute:
    """A way to part the rows by one column, as in `pt_attribute`."""

    ids: Ids
    codes: Ids
    n_codes: int
    price: float
    range_prices: Floats | None

    def rows_with(self, first: int, last: int) -> Flags:
        """Whether each row's code is in this range."""
        return ((self.codes >= first) & (self.codes <= last))[self.ids]


def open_search(
    attributes: Sequence[Attribute],
    values: Floats,
    after: Flags,
    question: str,
    direction: str,
    **limits: float,
) -> Handle:
    """The `limits` are the remaining fields of `pt_records`."""
    loan = Loan()
    fields = [
        {
            "ids": loan.array("int32_t", each.ids),
            "codes": loan.array("int32_t", each.codes),
            "n_codes": each.n_codes,
            "price": each.price,
            "range_prices": (
                ffi.NULL if each.range_prices is None else loan.array("double", each.range_prices)
            ),
        }
        for each in attributes
    ]
    records = loan.struct(
        "pt_records",
        n_rows=len(values),
        n_attributes=len(fields),
        attributes=loan.sequence("pt_attribute", fields),
        values=loan.array("double", values),
        after=loan.array("uint8_t", after),
        question=constant(question),
        direction=_SIGNS[direction],
        **limits,
    )
    return own_problem(lib.pt_subgroups_new(records), loan)


def subgroups_in(batch: Batch) -> Iterator[tuple[list[list[int]], float]]:
    """Each subgroup's conditions, as attribute, first code and last code; and its evidence."""
    evidence = batch.numbers(lib.PT_SUBGROUP_EVIDENCE).view(np.float64).tolist()
    conditions = (each.to_numpy().reshape(-1, 3).tolist() for each in batch.lists(0))
    return zip(conditions, evidence, strict=True)
