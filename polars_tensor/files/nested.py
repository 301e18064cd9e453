"""Lists and structs written as JSON: in JSON Lines, and in the cells of our CSV results."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.matching import is_text
from polars_tensor.core.names import named
from polars_tensor.core.settings import SETTINGS
from polars_tensor.files.fields import (
    TEXT,
    TextColumn,
    amounts,
    column_of,
    converted,
    dates,
    labels,
    matches,
    readings,
)
from polars_tensor.files.records import TextFile
from polars_tensor.files.source import Roles, Source
from polars_tensor.files.spool import Spool
from polars_tensor.files.writers import unguarded

_RESULTS = ({"itemset", "count"}, {"antecedent", "consequent"}, {"n_cells"})
_OBJECT = "/"  # a name that no folder can give
_PREDICTIONS = {"confidence", "lift", "rule"}
_SIDES = ("itemset", "antecedent", "consequent")


def read_json_lines(text: TextFile, roles: Roles) -> Iterator[pl.DataFrame]:
    """The objects as text, since their fields' types are known only after the last."""
    for lines in text.lines():
        yield lines.filter(TEXT.str.strip_chars() != "").select(TEXT.alias(_OBJECT))


def decoded_objects(objects: Spool, roles: Roles, source: Source) -> Spool:
    """A column for each key, and then those of the files' folders."""
    decoding = _json(column_of(objects, [_OBJECT], source))
    if not isinstance(_dtype(decoding), pl.Struct):
        raise TensorError(f"{source.path} must hold one JSON object on each line")
    folders = readings(objects, roles, source, objects.schema.names()[1:])

    def unnested(rows: pl.DataFrame) -> pl.DataFrame:
        own = rows.to_series().struct.unnest()
        return own.hstack([cells for cells in rows[:, 1:] if cells.name not in own])

    table = Spool(map(unnested, converted(objects, folders | {_OBJECT: decoding})), source.check)
    # Text stays text, unless it is put to use as a number.
    if measured := readings(table, roles, source, [*roles.ordered, *roles.numbers, roles.value]):
        table = Spool(converted(table, measured), source.check)
    return _with_dates(table, table.schema.names(), roles, source)


def is_result(table: Spool) -> bool:
    """By its columns, and by a list in its first row, since data may have such names too."""
    first = next(table.batches()).head(1)
    has_lists = first.is_empty() or any(str(cell).startswith("[") for cell in first.row(0))
    names = set(table.schema)
    return names >= _PREDICTIONS or (has_lists and any(names >= each for each in _RESULTS))


def decoded_result(table: Spool, roles: Roles, source: Source) -> Spool:
    """A result that was written as CSV, with its lists, its numbers and its labels as they were."""
    names = pl.DataFrame({"text": table.schema.names()}).select(unguarded(TEXT)).to_series()
    bare = converted(table, dict.fromkeys(table.schema, unguarded(TEXT)))
    # With no row to hold them, the settings are lost.
    kept = (named(rows, names).drop([] if rows.height else SETTINGS, strict=False) for rows in bare)
    table = Spool(kept, source.check)
    chosen, nested = {}, list[str]()
    for name in table.schema:
        column = column_of(table, [name], source)
        if column.is_empty():
            chosen[name] = _without_rows(name, table.schema.names())
        elif column.all(matches(r"(?s)\[.*\]|\{.*\}")) and name != "text":
            chosen[name] = _json(column)
            nested.append(name)
        elif name != "text":
            chosen[name] = (
                _number(column) if nested or name in _PREDICTIONS else labels(column, roles)
            )
    return _with_dates(Spool(converted(table, chosen), source.check), nested, roles, source)


def list_readings(table: Spool, source: Source) -> dict[str, pl.Expr]:
    """For columns of baskets such as `["tea", "jam"]`, or `['tea', 'jam']` as pandas saves them."""
    chosen = {}
    for name in (name for name, dtype in table.schema.items() if dtype == pl.String):
        column = column_of(table, [name], source)
        if column.all(matches(r"""\[(["'].*["'])?\]""")) and not column.is_empty():
            as_json = TEXT.str.replace_all(r"""'([^'"]*)'|"([^"]*)["]""", '"${1}${2}"')
            chosen[name] = _json(column, as_json if column.first(matches(r"\['.*")) else TEXT)
    return chosen


def _without_rows(name: str, names: list[str]) -> pl.Expr:
    """With no cell to go by, a column's place in a result tells its kind."""
    if name in _SIDES or ("n_cells" in names and names.index(name) < names.index("n_cells")):
        return TEXT.str.split(",")
    if name in ("count", "rule") or name.startswith("n_"):
        return TEXT.cast(pl.Int64)
    measures = [at for at, other in enumerate(names) if other in ("count", "n_cells", "confidence")]
    return (
        TEXT
        if name == "text" or names.index(name) < min(measures, default=0)
        else TEXT.cast(pl.Float64)
    )


def _number(column: TextColumn) -> pl.Expr:
    if column.all(matches(r"-?\d{1,18}")):
        return TEXT.cast(pl.Int64)
    if column.all(TEXT.cast(pl.Float64, strict=False).is_not_null()):
        return TEXT.cast(pl.Float64)
    is_resaved = column.all(matches(r"[-+0-9,eE]+"))
    return (
        amounts(replace(column, source=replace(column.source, decimal="comma")))
        if is_resaved
        else TEXT
    )


def _json(column: TextColumn, text: pl.Expr = TEXT) -> pl.Expr:
    """Decoding to a type that holds every cell."""
    try:
        kinds = [
            piece.to_frame("text")
            .select(text)
            .to_series()
            .str.json_decode(infer_schema_length=None)
            .clear()
            for piece in column.pieces()
        ]
        common = pl.concat([kind.to_frame("text") for kind in kinds], how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0][:300]
        raise TensorError(f"{column.source.path} has JSON that cannot be read: {cause}") from error
    return text.str.json_decode(common.dtypes[0])


def _dtype(reading: pl.Expr) -> pl.DataType:
    return pl.LazyFrame(schema={"text": pl.String}).select(reading).collect_schema().dtypes()[0]


def _with_dates(table: Spool, names: list[str], roles: Roles, source: Source) -> Spool:
    """JSON has no dates. Labels that all look like them become dates, as in a CSV file."""
    chosen = {}
    for name in names:
        if name != SETTINGS and not (name in roles.like and is_text(roles.like[name])):
            alike = [side for side in _SIDES if side in names] if name in _SIDES else [name]
            column = column_of(table, alike, source)
            if (reading := _dated(column, table.schema[name], TEXT)) is not None:
                chosen[name] = reading
    return Spool(converted(table, chosen), source.check) if chosen else table


def _dated(column: TextColumn, dtype: Any, cells: pl.Expr) -> pl.Expr | None:
    """Dates in place of text, of a list's elements, or of the item that starts a struct."""

    def inner(part: Callable[[pl.Series], pl.Series]) -> TextColumn:
        return replace(column, pieces=lambda: map(part, column.pieces()))

    if isinstance(dtype, pl.List):
        elements = _dated(inner(pl.Series.explode), dtype.inner, pl.element())
        return None if elements is None else cells.list.eval(elements)
    if isinstance(dtype, pl.Struct) and dtype.fields:
        firsts = inner(lambda structs: structs.struct.unnest().to_series())
        items = _dated(firsts, dtype.fields[0].dtype, cells.struct[0])
        return None if items is None else cells.struct.with_fields(items)
    return dates(column, cells) if dtype == pl.String and not column.is_empty() else None
