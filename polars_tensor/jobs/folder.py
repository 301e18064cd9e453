"""A folder of Parquet parts, gathered in `PATH.partial` and renamed to `PATH` once complete.

Replacing the manifest is the one step that commits: it lists the new part and drops that part's
shards together. A file that the manifest does not list does not count, and is removed on resuming.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.files.atomic import locked, replacing, sync_folder
from polars_tensor.files.writers import write_frame
from polars_tensor.jobs.identity import METADATA_KEY, file_metadata
from polars_tensor.jobs.manifest import Manifest, Part

# Polars refuses to read a folder that holds two kinds of file, unless one is empty. That suits an
# unfinished job; a finished one keeps its manifest in a Parquet file of no rows.
_MANIFEST = "_manifest.json"
_FINAL_MANIFEST = "_manifest.parquet"
_LOCK = ".lock"
_OWN_FILE = re.compile(r"(part|_candidates)-\d+\.(parquet|arrow)|_manifest\.(json|parquet)")
_DRAFT = re.compile(rf"\.({_OWN_FILE.pattern})\.partial")


def finished_manifest(path: Path) -> Manifest | None:
    """The manifest of the finished job at `path`, or None if the place is free."""
    if not path.exists() or (path.is_dir() and not path.is_mount() and not any(path.iterdir())):
        return None
    if not (path / _FINAL_MANIFEST).is_file():
        raise TensorError(
            f"{path} already exists, and is not a finished job's folder; choose another path"
        )
    manifest = _read_final(path)
    _require_files(path, manifest)
    listed = {_FINAL_MANIFEST, *(part.file for part in manifest.parts)}
    if strays := sorted({file.name for file in path.glob("*.parquet")} - listed):
        raise TensorError(f"{path} holds {strays[0]}, which is no part of its job; move that away")
    return manifest


class Folder:
    """An unfinished folder, locked by this process."""

    def __init__(self, partial: Path, manifest: Manifest) -> None:
        self.partial = partial
        self.manifest = manifest

    def commit(self, rows: pl.DataFrame | None = None) -> None:
        """Save the plan, with the rows of all shards that have left it since the last commit."""
        if rows is not None:
            name = f"part-{len(self.manifest.parts):06}.parquet"
            write_frame(self.partial / name, rows, file_metadata(self.manifest.query))
            self.manifest.parts.append(self._part(name, rows))
        with replacing(self.partial / _MANIFEST) as file:
            file.write(self.manifest.to_json().encode())

    def commit_candidates(self, rows: pl.DataFrame) -> None:
        """Save the plan, with rows that take the place of the earlier candidates."""
        name = f"_candidates-{self.manifest.plan.n_done}.arrow"
        with replacing(self.partial / name) as file:
            try:
                rows.write_ipc(file)
            except pl.exceptions.PolarsError as error:
                raise OSError(f"could not write {self.partial / name}: {error}") from error
        self.manifest.candidates = self._part(name, rows)
        self.commit()
        self.sweep()

    def candidates(self) -> pl.DataFrame | None:
        saved = self.manifest.candidates
        return None if saved is None else pl.read_ipc((self.partial / saved.file).read_bytes())

    def sweep(self) -> None:
        """Remove the files of ours that the manifest does not list."""
        kept = {_MANIFEST, _FINAL_MANIFEST, *(part.file for part in _files(self.manifest))}
        for name in os.listdir(self.partial):
            if name not in kept and (_OWN_FILE.fullmatch(name) or _DRAFT.fullmatch(name)):
                (self.partial / name).unlink()

    def publish(self, path: Path, schema: pl.Schema) -> None:
        """Rename a folder whose last commit left no shards. Each step may be repeated."""
        self.sweep()
        metadata = {METADATA_KEY: self.manifest.to_json()}
        write_frame(self.partial / _FINAL_MANIFEST, pl.DataFrame(schema=schema), metadata)
        (self.partial / _MANIFEST).unlink(missing_ok=True)
        sync_folder(self.partial)
        self.partial.rename(path)  # which fails rather than replace a file or a folder's content
        (path / _LOCK).unlink(missing_ok=True)
        sync_folder(path.parent)

    def _part(self, name: str, rows: pl.DataFrame) -> Part:
        return Part(name, rows.height, (self.partial / name).stat().st_size)


@contextmanager
def claim(path: Path, wanted: Manifest) -> Iterator[Folder | Manifest]:
    """Lock the job's unfinished folder, new or resumed. A finished job yields only its manifest."""
    if finished := _finished(path, wanted):
        yield finished
        return
    partial = path.with_name(f"{path.name}.partial")
    if partial.is_symlink() or partial.is_file():
        raise TensorError(f"{partial} is in the way of the job's folder; choose another path")
    partial.mkdir(exist_ok=True)
    with locked(partial / _LOCK, path):
        try:
            # Another writer may have finished between our first look and our lock.
            yield _finished(path, wanted) or _open(partial, wanted)
        finally:
            if partial.exists() and not (partial / _MANIFEST).exists():
                _remove_if_unused(partial)


def _finished(path: Path, wanted: Manifest) -> Manifest | None:
    manifest = finished_manifest(path)
    if manifest is not None:
        manifest.require_same_job(wanted, path)
    return manifest


def _open(partial: Path, wanted: Manifest) -> Folder:
    if (partial / _MANIFEST).exists():
        manifest = Manifest.from_json((partial / _MANIFEST).read_bytes(), partial / _MANIFEST)
    elif (partial / _FINAL_MANIFEST).exists():
        manifest = _read_final(partial)
    elif all(name == _LOCK or _DRAFT.fullmatch(name) for name in os.listdir(partial)):
        manifest = wanted
    else:
        raise TensorError(f"{partial} holds files, but no job's manifest; choose another path")
    manifest.require_same_job(wanted, partial)
    _require_files(partial, manifest)
    folder = Folder(partial, manifest)
    folder.sweep()
    return folder


def _remove_if_unused(partial: Path) -> None:
    with suppress(OSError):
        (partial / _LOCK).unlink()
        partial.rmdir()


def _read_final(folder: Path) -> Manifest:
    source = folder / _FINAL_MANIFEST
    try:
        text = pl.read_parquet_metadata(source.read_bytes()).get(METADATA_KEY, "")
    except pl.exceptions.PolarsError:
        text = ""
    return Manifest.from_json(text, source)


def _files(manifest: Manifest) -> list[Part]:
    return manifest.parts + ([manifest.candidates] if manifest.candidates else [])


def _require_files(folder: Path, manifest: Manifest) -> None:
    for part in _files(manifest):
        file = folder / part.file
        if not file.is_file() or file.stat().st_size != part.bytes:
            raise TensorError(
                f"{file} is missing or was changed; restore it, or remove the folder to start again"
            )
