"""The files that a plan reads, so that no sink replaces its own input."""

import dataclasses
import functools
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.frames import work_in
from polars_tensor.files.listing import Listing as find, would_find
from polars_tensor.files.writers import Output

_ARROW_SCAN = re.compile(r"Ipc SCAN \[(.*)\]")  # the one kind that `_nodes` cannot show
_PARTITIONED = re.compile(r"([^=]+)[/\\][^=/\\]+=.*[/\\]")  # up to the first key=value folder


def forbid_own_input(output: Output, *sources: object) -> None:
    """Raise if the output is, holds or would join the files that the frames or the query read."""
    files = set(_files(sources, {}))
    for file in sorted(files) if not isinstance(output, Path) or output.exists() else ():
        # A reader holds a URL as a Path too, which drops one of its slashes.
        if Path(file) == Path(output) or (isinstance(output, Path) and _is_within(file, output)):
            raise TensorError(
                f"writing {output} would replace the input {file}; choose a path outside the "
                "input, and if that file is an earlier result, move it out of the input too"
            )
    for folder in {match[1] for file in files if (match := _PARTITIONED.match(file))}:
        if isinstance(output, Path) and would_find(folder, output) and _is_all_of(folder, files):
            raise TensorError(
                f"{output} would be read as part of {folder} the next time; choose a path outside "
                "the input"
            )


def _is_all_of(folder: str, files: set[str]) -> bool:
    """Polars keeps a scan's files, and not whether a folder or a narrower glob led to them."""
    with suppress(TensorError):
        return set(map(os.path.abspath, find(folder).files)) <= set(map(os.path.abspath, files))
    return False


def _is_within(file: str, output: Path) -> bool:
    path = Path(file.removeprefix("file://"))
    with suppress(OSError):
        # By identity, since links, and mounts that ignore case, give one file many names.
        places = (path, *path.resolve().parents, *Path(os.path.abspath(path)).parents)
        return any(output.samefile(place) for place in places)
    return False


def _files(value: object, seen: dict[int, object]) -> Iterator[str]:
    """Search plans, and whatever may hold one: parameters, and the closures of Python sources."""
    if id(value) in seen:
        return
    seen[id(value)] = value  # which keeps its id from being used again
    inside: Any = ()
    if isinstance(value, Path):
        yield str(value)
    elif isinstance(value, pl.LazyFrame):
        explained = value.explain(optimized=False)
        inside = work_in(explained)
        for listed in _ARROW_SCAN.findall(explained):
            yield from listed.split(", ")
        for node in _nodes(value):
            yield from map(str, getattr(node, "paths", ()))
            if type(node).__name__ == "PythonScan":
                yield from _files(node.options[0], seen)
    elif inspect.isfunction(value):
        with suppress(ValueError):  # an empty cell
            inside = [cell.cell_contents for cell in value.__closure__ or ()]
    elif isinstance(value, functools.partial):
        inside = [value.func, value.args, value.keywords]
    elif inspect.ismethod(value):
        inside = [value.__self__]
    elif dataclasses.is_dataclass(value):
        inside = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    elif isinstance(value, Mapping):
        inside = value.values()
    elif isinstance(value, list | tuple):
        inside = value
    for each in inside:
        yield from _files(each, seen)


def _nodes(plan: pl.LazyFrame) -> Iterator[Any]:
    """As Polars shows a plan to other engines. `explain` would name only a scan's first file."""
    visitor = plan._ldf.with_optimizations(pl.QueryOptFlags.none()._pyoptflags).visit()
    waiting, seen = [visitor.get_node()], set()
    while waiting:
        visitor.set_node(number := waiting.pop())
        seen.add(number)
        waiting += set(visitor.get_inputs()) - seen
        with suppress(NotImplementedError):
            yield visitor.view_current_node()
