"""A job's folder: its draft, which resumes, and the finished result.

Replacing the manifest is the one step that commits: it lists the new part and drops that part's
shards together. A file that the manifest does not list does not count, and is removed.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.spelling import spell
from polars_tensor.files.atomic import locked
from polars_tensor.files.writers import parquet_bytes
from polars_tensor.jobs.drafts import (
    MANIFEST,
    Draft,
    drafting,
    own_metadata,
    part_name,
    require_replaceable,
)
from polars_tensor.jobs.identity import METADATA_KEY, file_metadata
from polars_tensor.jobs.manifest import Manifest, Part

# Release 0.1.0 kept its drafts in `PATH.partial`, where readers see them.
_VISIBLE_DRAFT_FILE = re.compile(r"\.?(part-\d+|_candidates-\d+|_manifest)\.\w+(\.partial)?")


class Folder:
    """An unfinished folder, locked by this process."""

    def __init__(self, draft: Draft, manifest: Manifest, schema: pl.Schema) -> None:
        self.draft = draft
        self.manifest = manifest
        self._empty = schema.to_frame()
        self._veil = parquet_bytes(self._empty, {})

    def commit(self, rows: pl.DataFrame | None, candidates: pl.DataFrame | None = None) -> None:
        """Save the plan, with the rows of all shards that have left it since the last commit."""
        manifest, outdated = self.manifest, self.manifest.candidates
        if rows is not None:
            content = parquet_bytes(rows, file_metadata(manifest.query))
            manifest.parts.append(self._write(part_name(len(manifest.parts)), content, rows))
        manifest.candidates = None
        if candidates is not None:  # as Arrow, which keeps every dtype
            name = f"_candidates-{manifest.plan.n_done}.parquet"
            manifest.candidates = self._write(
                name, candidates.write_ipc(None).getvalue(), candidates
            )
        self.draft.write(MANIFEST, parquet_bytes(self._empty, {METADATA_KEY: manifest.to_json()}))
        if outdated:
            self._sweep()

    def candidates(self) -> pl.DataFrame | None:
        if (saved := self.manifest.candidates) is None:
            return None
        return pl.read_ipc((self.draft.folder / saved.file).read_bytes()[: saved.bytes])

    def publish(self) -> None:
        """For a folder whose last commit left no shards."""
        self._sweep()
        self.draft.publish({part.file: part.bytes for part in self.manifest.parts})

    def check(self) -> None:
        """Raise unless each file is there. An interrupted `publish` has unveiled some."""
        for part in self.manifest.files:
            file = self.draft.folder / part.file
            ending = _ending(file, part)
            if ending is None or ending[:4] not in (b"", self._veil[:4]):
                raise _changed(file)

    def _write(self, name: str, content: bytes, rows: pl.DataFrame) -> Part:
        self.draft.write(name, content, self._veil)
        return Part(name, rows.height, len(content))

    def _sweep(self) -> None:
        kept = {MANIFEST, *(part.file for part in self.manifest.files)}
        for name in set(os.listdir(self.draft.folder)) - kept:
            (self.draft.folder / name).unlink()


@contextmanager
def claim(
    path: Path, wanted: Manifest, schema: pl.Schema, overwrite: bool
) -> Iterator[Folder | Manifest]:
    """Lock the job's draft, new or resumed. A finished job yields only its manifest."""
    # With no draft to clear away, a finished folder may be on a disk that we cannot write to.
    if not Draft(path).exists() and (finished := _finished(path, wanted, overwrite)):
        yield finished
        return
    with drafting(path) as draft:
        begun = _read(draft.folder) if (draft.folder / MANIFEST).exists() else None
        if finished := _finished(path, wanted, overwrite):
            if begun is None or not begun.plan.queue:  # the result that this one replaced
                draft.discard()
            yield finished
            return
        _clear_visible_draft(path, wanted, overwrite)
        if begun is None or not _resumes(begun, wanted, draft.holder, overwrite):
            draft.discard()
            begun = wanted
        folder = Folder(draft, begun, schema)
        folder.check()
        yield folder


def _finished(path: Path, wanted: Manifest, overwrite: bool) -> Manifest | None:
    """The manifest at `path` if it is the wanted job's, or None if we may write there."""
    if not (path / MANIFEST).is_file():
        require_replaceable(path)
        if path.exists() and any(path.iterdir()) and not overwrite:
            raise _taken(path, "another result")
        return None
    manifest = _read(path)
    other = manifest.difference(wanted)
    changed = [part.file for part in manifest.parts if _ending(path / part.file, part) != b""]
    if overwrite and (other or changed or manifest.build != wanted.build):
        require_replaceable(path)
        return None
    if other:
        raise _taken(path, other)
    if changed:
        raise _changed(path / changed[0])
    listed = {MANIFEST, *(part.file for part in manifest.parts)}
    if strays := sorted({file.name for file in path.glob("*.parquet")} - listed):
        raise TensorError(f"{path} holds {strays[0]}, which is no part of its job; move that away")
    if manifest.version != wanted.version:
        notify(
            f"{path} holds this job as polars-tensor {manifest.version} finished it, and is left "
            f"so; {spell('overwrite', True)} mines it again"
        )
    return manifest


def _resumes(begun: Manifest, wanted: Manifest, place: Path, overwrite: bool) -> bool:
    if (other := begun.difference(wanted)) and not overwrite:
        raise _taken(place, other)
    if other:
        notify(f"{place} held an unfinished job, {other}; starting again")
    elif begun.kernel != wanted.kernel:
        notify(
            f"{place} was begun by another kernel, that of polars-tensor {begun.build}, whose "
            "shards mean nothing to this one; starting again"
        )
    return not other and begun.kernel == wanted.kernel


def _clear_visible_draft(path: Path, wanted: Manifest, overwrite: bool) -> None:
    draft = path.with_name(f"{path.name}.partial")
    manifest = draft / "_manifest.json"
    if draft.is_symlink() or not (manifest.is_file() or (draft / MANIFEST).is_file()):
        return
    with locked(path, draft / ".lock"):
        begun = (
            Manifest.from_json(manifest.read_bytes(), manifest)
            if manifest.exists()
            else _read(draft)
        )
        _resumes(begun, wanted, draft, overwrite)
        for name in sorted(os.listdir(draft), reverse=True):  # the parts before their manifest
            if _VISIBLE_DRAFT_FILE.fullmatch(name):
                (draft / name).unlink()
    if not any(draft.iterdir()):
        draft.rmdir()


def _read(folder: Path) -> Manifest:
    return Manifest.from_json(own_metadata(folder / MANIFEST), folder / MANIFEST)


def _ending(file: Path, part: Part) -> bytes | None:
    """What follows the part's own bytes, or None if they are not all there."""
    if not file.is_file() or file.stat().st_size < part.bytes:
        return None
    with file.open("rb") as opened:
        opened.seek(part.bytes)
        return opened.read()


def _changed(file: Path) -> TensorError:
    return TensorError(
        f"{file} is missing or was changed; restore it, or remove its folder to start again"
    )


def _taken(place: Path, other: str) -> TensorError:
    return TensorError(
        f"{place} holds {other}; choose another path, or replace it with {spell('overwrite', True)}"
    )
