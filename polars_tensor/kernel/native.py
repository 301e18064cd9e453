"""The compiled kernel, and the memory that Python lends to it."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from polars_tensor.kernel._native import ffi, lib

__all__ = ["ffi", "lib"]

Scalar = TypeVar("Scalar", bound=np.generic)

_LARGE_BYTES = 1 << 20
_INSTRUCTION_SETS = ("baseline", "avx2", "avx512")
_DTYPES = {
    "uint8_t": np.uint8,
    "int32_t": np.int32,
    "uint32_t": np.uint32,
    "int64_t": np.int64,
    "uint64_t": np.uint64,
    "double": np.float64,
}


class Loan:
    """Makes C pointers to Python's memory, and keeps that memory alive as long as it lives."""

    def __init__(self) -> None:
        self._kept: list[Any] = []

    def array(self, ctype: str, values: npt.ArrayLike) -> Any:
        """Point at the values. An array of the right dtype is not copied, so C may fill it."""
        return self._keep(
            ffi.from_buffer(f"{ctype}[]", np.ascontiguousarray(values, _DTYPES[ctype]))
        )

    def struct(self, ctype: str, **fields: object) -> Any:
        """A field that is a pointer may be given as an array, or as None for NULL."""
        return self._keep(ffi.new(f"{ctype} *", self.fields(ctype, **fields)))

    def fields(self, ctype: str, **fields: object) -> dict[str, object]:
        """What `struct` is made from, for a struct that lies inside another."""
        declared = dict(ffi.typeof(ctype).fields)
        return {
            name: self.array(declared[name].type.item.cname, value)
            if isinstance(value, np.ndarray)
            else value
            for name, value in fields.items()
            if value is not None
        }

    def sequence(self, ctype: str, items: Sequence[object]) -> Any:
        """A C array of pointers, or of structs given as dicts."""
        return self._keep(ffi.new(f"{ctype}[]", list(items)))

    def _keep(self, pointer: Any) -> Any:
        self._kept.append(pointer)
        return pointer


class Handle:
    """Owns a C object, and frees it before letting go of what that object `borrows`.

    `free` must be the kernel's own function. Ctrl-C is raised only while Python code runs, and an
    exception in a finalizer is ignored. So Python code here could lose a Ctrl-C, and leave a search
    running on memory that is then freed.
    """

    def __init__(self, pointer: Any, free: Callable[[Any], None], borrows: object) -> None:
        if pointer == ffi.NULL:
            raise MemoryError("the kernel ran out of memory")
        finalizer = functools.partial(free)  # which, unlike `free`, can hold a reference
        vars(finalizer)["borrows"] = borrows
        self.pointer = ffi.gc(pointer, finalizer)

    def close(self) -> None:
        ffi.release(self.pointer)


def empty(length: int, dtype: type[Scalar]) -> npt.NDArray[Scalar]:
    """Like `np.empty`, but a large array may get memory that need not be paged in again."""
    n_bytes = int(length) * np.dtype(dtype).itemsize
    if n_bytes < _LARGE_BYTES:
        return np.empty(length, dtype)
    block = Handle(lib.pt_take_block(n_bytes), lib.pt_return_block, borrows=None)
    return np.frombuffer(ffi.buffer(block.pointer, n_bytes), dtype)


def own_problem(pointer: Any, loan: Loan) -> Handle:
    """Take a new `pt_problem` that reads the loan's memory."""
    return Handle(pointer, lib.pt_problem_free, borrows=loan)


def constant(name: str) -> int:
    """The kernel's `PT_NAME`."""
    return int(getattr(lib, f"PT_{name.upper()}"))


def fingerprint() -> str:
    """The build's digest of the sources that decide what the name of a task means."""
    return str(ffi.string(lib.pt_fingerprint()).decode())


def instruction_sets() -> tuple[str, ...]:
    """Those that this processor runs, narrowest first."""
    return _INSTRUCTION_SETS[: lib.pt_best_isa() + 1]


def use_instruction_set(name: str) -> None:
    """Keep later searches to this instruction set, or the widest narrower one that runs here."""
    if name not in _INSTRUCTION_SETS:
        raise ValueError(f"POLARS_TENSOR_ISA must be one of {_INSTRUCTION_SETS}, got {name!r}")
    lib.pt_limit_isa(_INSTRUCTION_SETS.index(name))


use_instruction_set(os.environ.get("POLARS_TENSOR_ISA") or _INSTRUCTION_SETS[-1])
