"""Finding an input's files, on disk or in S3. One that cannot be read is an error, not skipped."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import unquote

from polars_tensor.core.errors import TensorError

S3 = "s3://"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_WILDCARD = re.compile(r"[*?[]")
#: Tables that keep deleted and replaced rows in their files, by the folder that holds their log.
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "_spark_metadata": "a Spark streaming"}

#: From a folder to its entries' names, and whether each is a folder.
Lister = Callable[[str], dict[str, bool]]


@dataclass(frozen=True)
class Listing:
    #: The part of the path that was spelled out, with its last slash. It makes no columns.
    root: str
    files: list[str]

    def partitions(self) -> list[dict[str, str | None]]:
        """For each file, the text in the `key=value` folders that lead to it."""
        rows: list[dict[str, str | None]] = []
        for file in self.files:
            folders = file[len(self.root) :].split("/")[:-1]
            pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name)
            rows.append({key: None if text == _NULL_PARTITION else text for key, text in pairs})
            if rows[-1].keys() != rows[0].keys():
                raise TensorError(
                    f"{file} and {self.files[0]} are not partitioned by the same columns"
                )
        return rows


def find(path: str) -> Listing:
    """The files that a name, a glob or a folder stands for, in order."""
    if "://" in path and not path.startswith(S3):
        raise TensorError(f"cannot read {path}; give a local path, or one that starts with {S3}")
    path = path if path.startswith(S3) else Path(os.path.expanduser(path)).as_posix()
    names = path.rstrip("/").split("/")
    # A name may hold brackets without being a glob.
    globs = (
        [] if os.path.lexists(path) else [at for at, n in enumerate(names) if _WILDCARD.search(n)]
    )
    fixed = min(globs, default=len(names))
    root = "".join(f"{name}/" for name in names[:fixed])
    try:
        if not globs and _is_file(path):
            return Listing(path.removesuffix(names[-1]), [path])
        entries = _s3_lister(root) if path.startswith(S3) else _on_disk
        _refuse_table_above(root)
        files = sorted(set(_walk(root, names[fixed:] or ["**"], entries)))
    except (FileNotFoundError, NotADirectoryError):
        files = []
    except OSError as error:
        raise TensorError(f"cannot read {path}: {error}") from error
    if not files:
        raise TensorError(f"there is no file at {path}")
    return Listing(root, files)


def open_bytes(file: str) -> BinaryIO:
    if file.startswith(S3):
        return cast(BinaryIO, _s3().open_input_file(file.removeprefix(S3)))
    return open(file, "rb")


def has_no_bytes(file: str) -> bool:
    if file.startswith(S3):
        return bool(_s3().get_file_info(file.removeprefix(S3)).size == 0)
    return os.path.isfile(file) and not os.path.getsize(file)


def would_find(path: str, file: Path) -> bool:
    """Whether a local file, once it is written, becomes part of this input."""
    whole = Path(path).expanduser().resolve()
    if not whole.is_dir():
        return not whole.exists() and file.match(str(whole))
    return file.is_relative_to(whole) and all(map(_is_shown, file.relative_to(whole).parts))


def _is_shown(name: str) -> bool:
    """Spark, and our own jobs, keep drafts and records under names that start with `_` or `.`."""
    return name[0] not in "_." or (name[0] == "_" and "=" in name)


def _walk(folder: str, pattern: Sequence[str], entries: Lister) -> Iterator[str]:
    """Python's own glob passes over what it cannot list, and its walk does not follow links."""
    found = entries(folder)
    _refuse_unsettled(folder, found, entries)
    deep = pattern[0] == "**"
    wanted, *rest = (pattern[1:] or ["*"]) if deep else pattern
    for name, is_folder in found.items():
        is_shown = _is_shown(name)
        matches = fnmatchcase(name, wanted) and (is_shown or wanted[0] == name[0])
        if is_folder:
            if deep and is_shown:
                yield from _walk(f"{folder}{name}/", pattern, entries)
            if matches and (rest or ("=" in name and not deep)):
                yield from _walk(f"{folder}{name}/", rest or ["**"], entries)
        elif matches and not rest and not (name.endswith(".opt") and name[:-4] in found):
            yield folder + name


def _on_disk(folder: str) -> dict[str, bool]:
    with os.scandir(folder or ".") as entries:
        found = list(entries)
    for entry in found:
        if entry.is_symlink() and entry.name[0] not in "_." and not os.path.exists(entry):
            raise TensorError(f"the link {entry.path} leads nowhere; mend or remove it")
    return {entry.name: entry.is_dir() for entry in found}


def _refuse_unsettled(folder: str, found: dict[str, bool], entries: Lister) -> None:
    if folder.endswith(".partial/"):
        raise TensorError(f"{folder} is an unfinished job; run it again to finish it")
    kinds = [kind for log, kind in _LOGS.items() if log in found]
    if found.get("metadata") and any(".metadata.json" in n for n in entries(f"{folder}metadata/")):
        kinds.append("an Iceberg")
    if kinds:
        raise _logged_table(folder, kinds[0])


def _refuse_table_above(root: str) -> None:
    for folder in [] if root.startswith(S3) else Path(root).resolve().parents:
        for log, kind in _LOGS.items():
            if os.path.isdir(folder / log):
                raise _logged_table(str(folder), kind)


def _logged_table(folder: str, kind: str) -> TensorError:
    return TensorError(
        f"{folder or '.'} is {kind} table, whose files may hold deleted rows that only its log "
        "tells apart; export its current rows to Parquet with that format's own reader"
    )


def _is_file(path: str) -> bool:
    if path.startswith(S3):
        return bool(_s3().get_file_info(path.removeprefix(S3).rstrip("/")).is_file)
    return os.path.exists(path) and not os.path.isdir(path)


def _s3() -> Any:
    from pyarrow.fs import S3FileSystem

    # PyArrow does not read these itself, and would go to Amazon while Polars went elsewhere.
    endpoints = map(os.environ.get, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
    return S3FileSystem(endpoint_override=next(filter(None, endpoints), None))


def _s3_lister(root: str) -> Lister:
    """One listing serves all the folders, which would otherwise cost a request each."""
    from pyarrow.fs import FileSelector

    tree: dict[str, dict[str, bool]] = defaultdict(dict)
    for entry in _s3().get_file_info(FileSelector(root.removeprefix(S3), recursive=True)):
        folder, _, name = entry.path.rpartition("/")
        tree[f"{S3}{folder}/"][name] = not entry.is_file
    return tree.__getitem__
