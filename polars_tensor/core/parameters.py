"""Reading parameters: numbers, choices, and values given per dimension."""

import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeGuard, TypeVar

from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import require_names
from polars_tensor.core.spelling import spell

T = TypeVar("T")

#: An argument that is checked only at run time, since mypy would refuse good calls through `.pipe`:
#: it matches their keywords against positional parameters too, and takes a dict of mixed values
#: for one of objects.
Piped = Any


def exact(parameter: str, number: object) -> Fraction:
    """A finite number as the decimal that it prints as, so that 0.1 is one tenth."""
    if isinstance(number, numbers.Real | Decimal) and not isinstance(number, bool):
        try:
            return Fraction(str(number))
        except ValueError:
            pass
    raise TensorError(f"{spell(parameter)} must be a finite number, got {number!r}")


def whole(parameter: str, number: object, least: int) -> int:
    """A whole number of at least `least`."""
    value = exact(parameter, number)
    if value.denominator != 1 or value < least:
        raise TensorError(
            f"{spell(parameter)} must be a whole number of at least {least}, got {number!r}"
        )
    return int(value)


def require_choice(parameter: str, given: object, allowed: Sequence[object]) -> None:
    """Raise unless the parameter is one of those allowed."""
    if not any(
        given is option or (isinstance(given, str) and given == option) for option in allowed
    ):
        raise TensorError(f"{spell(parameter)} must be one of {list(allowed)}, got {given!r}")


def is_several(given: object) -> TypeGuard[Iterable[Any]]:
    """Whether this is a collection of labels. Text, bytes and a struct's dict are each one."""
    return isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)


def by_dimension(
    parameter: str, given: Mapping[str, T] | None, dims: Sequence[str], kind: str = "dimension"
) -> dict[str, T]:
    """A dict whose keys are all dimensions."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TensorError(f"{spell(parameter)} must be a dict by dimension name, got {given!r}")
    require_names(parameter, given, dims, kind)
    return dict(given)


def one_or_by_dimension(
    parameter: str, given: T | Mapping[str, T] | None, dims: Sequence[str]
) -> dict[str, T]:
    """Like `by_dimension`, but one value stands for every dimension."""
    if given is None or isinstance(given, Mapping):
        return by_dimension(parameter, given, dims)
    return dict.fromkeys(dims, given)


def rereadable(given: Any) -> Any:
    """The same parameters with lists for their generators, which a first reading would empty."""
    if isinstance(given, Mapping):
        return {key: rereadable(entry) for key, entry in given.items()}
    return list(given) if isinstance(given, Iterator) else given
