"""Reading `--where`, `--by` and `--skyline`. Their text is parsed as Python, and never run."""

import ast
import functools
import itertools
import operator
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_tensor.cli.values import typed_labels
from polars_tensor.core.errors import TensorError
from polars_tensor.core.parameters import exact
from polars_tensor.patterns import measures

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    **dict.fromkeys([ast.And, ast.BitAnd], operator.and_),
    **dict.fromkeys([ast.Or, ast.BitOr], operator.or_),
    **dict.fromkeys([ast.Not, ast.Invert], operator.invert),
}
_OF_DIMENSION = {"size": measures.size, "lowest": measures.lowest, "highest": measures.highest}
_FORMS = "size(DIM), lowest(DIM), highest(DIM), cover(DIM, [LABEL, ...]) and total('FILE')"


@dataclass(frozen=True)
class MeasureReader:
    tensor: pl.LazyFrame
    #: Reads the file that a `total` names.
    load: Callable[[str], pl.DataFrame]

    def read(self, flag: str, text: str) -> Any:
        """The measure or condition that the text spells."""
        try:
            return self._build(_parse(text.strip()))
        except (SyntaxError, TypeError, ZeroDivisionError, RecursionError, MemoryError) as error:
            raise TensorError(
                f"cannot read {flag} {text[:200]!r}; it takes numbers, + - * /, comparisons, "
                f"and, or, not, {_FORMS}. Quote a name or label that is not one word"
            ) from error

    def _build(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return exact("a number", number)
            case ast.BinOp(left, op, right):
                return _operator(op)(self._build(left), self._build(right))
            case ast.UnaryOp(op, operand):
                return _operator(op)(self._build(operand))
            case ast.BoolOp(op, operands):
                return functools.reduce(_operator(op), map(self._build, operands))
            case ast.Compare(first, ops, others):
                pairs = itertools.pairwise(map(self._build, [first, *others]))
                links = (_operator(op)(*pair) for op, pair in zip(ops, pairs, strict=True))
                return functools.reduce(operator.and_, links)
            case ast.Call(ast.Name(name), [dim], []) if name in _OF_DIMENSION:
                return _OF_DIMENSION[name](_word(dim))
            case ast.Call(ast.Name("cover"), [dim, ast.List(labels)], []):
                words = list(map(_word, labels))
                return measures.cover(_word(dim), typed_labels(words, _word(dim), self.tensor))
            case ast.Call(ast.Name("total"), [ast.Constant(str(path))], []):
                weights = self.load(path)
                return measures.total(weights, dims=[n for n in weights.columns if n != "value"])
        raise SyntaxError


def arguments_of(functions: Container[str], texts: Iterable[str]) -> list[str]:
    """The dimensions or files that these measures are given, which the reader must know first."""
    arguments = []
    for text in filter(None, texts):
        with suppress(SyntaxError, RecursionError, MemoryError):  # which `read` reports
            for node in ast.walk(_parse(text.strip())):
                match node:
                    case ast.Call(ast.Name(name), [argument], []) if name in functions:
                        arguments.append(_word(argument))
    return arguments


def _parse(text: str) -> ast.expr:
    """The tree, with each bare name or label as it was typed: the label 1.50 is not 1.5."""
    tree = ast.parse(text, mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Call | ast.List):
            words = node.args if isinstance(node, ast.Call) else node.elts
            for at, word in enumerate(words):
                match word:
                    case ast.Constant(str()):
                        pass
                    case ast.Name() | ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
                        words[at] = ast.Constant(ast.get_source_segment(text, word))
    return tree


def _operator(op: ast.AST) -> Callable[..., Any]:
    if type(op) not in _OPERATORS:
        raise SyntaxError
    return _OPERATORS[type(op)]


def _word(node: ast.expr) -> str:
    """A name or a label, with or without quotes."""
    match node:
        case ast.Constant(str(text)):
            return text
    raise SyntaxError
