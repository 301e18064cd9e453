"""The `.tensor` namespaces: the package's functions, bound to a frame or an expression."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import polars as pl


class _Namespace:
    def __init__(self, subject: object) -> None:
        self._subject = subject


class FrameNamespace(_Namespace):
    """Tensor operators and miners. `frame.tensor.f(...)` is `polars_tensor.f(frame, ...)`."""


class ExprNamespace(_Namespace):
    """Membership degrees. `expr.tensor.f(...)` is `polars_tensor.f(expr, ...)`."""


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def method(self: _Namespace, /, *args: Any, **kwargs: Any) -> Any:
        # Polars stores us on the frame. That cycle would hold its data until the next collection.
        vars(self._subject).pop("tensor", None)
        return function(self._subject, *args, **kwargs)

    return method


def register(exports: Iterable[object]) -> None:
    """Make a method of each function whose first parameter is named `frame` or `expr`."""
    owners = {"frame": FrameNamespace, "expr": ExprNamespace}
    for function in filter(inspect.isfunction, exports):
        first = next(iter(inspect.signature(function).parameters), None)
        if first in owners:
            setattr(owners[first], function.__name__, _as_method(function))
    pl.api.register_dataframe_namespace("tensor")(FrameNamespace)
    pl.api.register_lazyframe_namespace("tensor")(FrameNamespace)
    pl.api.register_expr_namespace("tensor")(ExprNamespace)
