"""A folder of Parquet parts that no reader sees until it takes the place of the last one.

Polars and DuckDB read hidden folders too, and Polars refuses a tree that holds two kinds of file.
So each file of a draft is *veiled*: its bytes are followed by a Parquet file of no rows, and since
Parquet is read from the end, that is all a reader finds. Publishing cuts the veils off.
"""

import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from polars_tensor.core import system
from polars_tensor.core.errors import TensorError
from polars_tensor.files.atomic import hidden, locked, replacing
from polars_tensor.jobs.identity import METADATA_KEY

MANIFEST = "_manifest.parquet"
PART_BYTES = 128 << 20  # in memory
_SYNCS_AT_ONCE = 16  # a disk serves many in the time of one
_PART = re.compile(r"part-\d+\.parquet")
_OLD = "old.folder"  # which no result is called, since it has a suffix


def part_name(number: int) -> str:
    return f"part-{number:06}.parquet"


class Draft:
    """`.NAME.partial/NAME`, so that a NAME such as `region=south` fits among its neighbours."""

    def __init__(self, output: Path) -> None:
        self.output = output
        self.holder = hidden(output, "partial")
        self.folder = self.holder / output.name
        table = next(above for above in output.parents if "=" not in above.name)
        # Out of sight of whoever reads the parent folder, for the moment that the veils are off.
        self._aside = hidden(output, "partial", table.parent)

    def exists(self) -> bool:
        return os.path.lexists(self.holder) or os.path.lexists(self._aside)

    def write(self, name: str, content: bytes, veil: bytes = b"", *, sync: bool = True) -> None:
        """A draft that will never be resumed needs no `sync` before it is published."""
        if not self.folder.exists():
            self.folder.mkdir(parents=True)
            system.inherit_mode(self.output, self.folder, also=0o700)
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            with replacing(self.folder / name, sync=sync) as file:
                file.writelines([content, veil])
        except OSError as error:
            raise OSError(f"could not write {self.folder / name}: {error}") from error

    def publish(self, sizes: Mapping[str, int]) -> None:
        """Cut each veiled file to its size, and replace the output. Each step may be repeated."""
        require_replaceable(self.output)
        holder = self.holder
        with suppress(OSError):  # such as at the top of a mount, where we must do without
            holder = holder.rename(self._aside)
        folder = holder / self.output.name
        with ThreadPoolExecutor(_SYNCS_AT_ONCE, "polars-tensor sync") as threads:
            list(threads.map(_unveil, (folder / name for name in sizes), sizes.values()))
        if not (self.output.exists() and system.exchange(folder, self.output)):
            with suppress(FileNotFoundError):
                system.patiently(self.output.rename, holder / _OLD)
            system.patiently(folder.rename, self.output)
        system.sync_folder(self.output.parent)
        _remove(folder)
        _tidy(holder)

    def discard(self) -> None:
        _remove(self.folder)

    def recover(self) -> None:
        """Put back what an interrupted `publish` had moved."""
        aside = self._aside
        if os.path.isdir(aside) and not aside.is_symlink() and system.is_own(aside):
            self._restore(aside)
            if (aside / self.output.name).exists() and not self.holder.exists():
                aside.rename(self.holder)
        if self.holder.is_symlink() or self.holder.is_file():
            raise TensorError(f"{self.holder} is in the way of the draft; choose another path")
        self._restore(self.holder)

    def _restore(self, holder: Path) -> None:
        if (holder / _OLD).exists() and not self.output.exists():
            system.patiently((holder / _OLD).rename, self.output)
        _tidy(holder)


@contextmanager
def drafting(output: Path) -> Iterator[Draft]:
    """Lock the output, and yield its draft as the last run left it."""
    with locked(output):
        draft = Draft(output)
        draft.recover()
        try:
            yield draft
        finally:
            draft.recover()


def _unveil(part: Path, size: int) -> None:
    with part.open("r+b") as file:
        file.truncate(size)
        os.fsync(file.fileno())


def _remove(folder: Path) -> None:
    """Rename first, so that a half-removed folder is never taken for a whole one."""
    with suppress(FileNotFoundError):
        folder.rename(folder.with_name(f"{uuid.uuid4().hex}.trash"))
    for trash in folder.parent.glob("*.trash"):
        # Some mounts keep a file while a reader has it open. A later run will remove that.
        shutil.rmtree(trash, ignore_errors=True)


def _tidy(holder: Path) -> None:
    _remove(holder / _OLD)
    with suppress(OSError):
        holder.rmdir()


def require_replaceable(output: Path) -> None:
    """Only a folder that holds nothing but our own results may ever be removed."""
    if output.is_file() or os.path.ismount(output):
        raise TensorError(f"{output} is a file or a mount point, not a result; choose another path")
    if output.exists() and (stray := next(_strays(output), None)):
        raise TensorError(
            f"{output} holds {stray.relative_to(output)}, which is no part of a result of this "
            "package; move that away, or choose another path"
        )


def _strays(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.is_dir() and not entry.is_symlink() and "=" in entry.name:
            yield from _strays(entry)
        elif entry.name not in (*system.LITTER, ".lock") and not (
            (entry.name == MANIFEST or _PART.fullmatch(entry.name)) and own_metadata(entry)
        ):
            yield entry


def own_metadata(file: Path) -> str:
    """What we wrote into a Parquet file's footer; empty if the file is another's, or damaged."""
    try:
        return pl.read_parquet_metadata(file).get(METADATA_KEY, "") if file.is_file() else ""
    except pl.exceptions.PolarsError:
        return ""
