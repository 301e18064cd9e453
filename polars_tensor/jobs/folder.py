"""Deciding what a job does with its folder: nothing, resume, start again, or refuse."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.spelling import spell
from polars_tensor.jobs.manifest import Manifest, Part
from polars_tensor.publishing.drafts import FINISHED, Draft, drafting
from polars_tensor.publishing.outputs import taken


@contextmanager
def claim(
    path: Path, wanted: Manifest, overwrite: bool
) -> Iterator[tuple[Draft, str, Manifest] | Manifest]:
    """Lock the path, and yield its draft, the name of the job's folder there, and its manifest.

    A finished job yields only its manifest.
    """
    # With no draft to clear away, a finished folder may be on a disk that we cannot write to.
    if not Draft(path).folder.exists() and (finished := _finished(path, wanted, overwrite)):
        yield finished
        return
    with drafting(path) as draft:
        begun = {file.parent: Manifest.read(file) for file in draft.manifests()}
        if finished := _finished(path, wanted, overwrite):
            for folder in (each for each in begun if not begun[each].plan.queue):
                draft.discard(folder)  # its run was killed just after it had published
            yield finished
            return
        yield draft, *_resumed(begun, wanted, overwrite)


def require_unchanged(file: Path, part: Part) -> None:
    if not _is_unchanged(file, part):
        raise TensorError(
            f"{file} is missing or was changed; restore it, or remove its folder to start again"
        )


def _is_unchanged(file: Path, part: Part) -> bool:
    return file.is_file() and file.stat().st_size == part.bytes


def _finished(path: Path, wanted: Manifest, overwrite: bool) -> Manifest | None:
    """The manifest at `path` if it is the wanted job's, or None if there is a search to run."""
    if not (path / FINISHED).is_file():
        return None
    manifest = Manifest.read(path / FINISHED)
    other = manifest.difference(wanted)
    is_whole = all(_is_unchanged(path / part.file, part) for part in manifest.parts)
    if overwrite and (other or not is_whole or manifest.build != wanted.build):
        return None
    if other:
        raise taken(path, other)
    for part in manifest.parts:
        require_unchanged(path / part.file, part)
    listed = {FINISHED, *(part.file for part in manifest.parts)}
    if strays := sorted({file.name for file in path.glob("*.parquet")} - listed):
        raise TensorError(f"{path} holds {strays[0]}, which is no part of its job; move that away")
    if manifest.version != wanted.version:
        notify(
            f"{path} holds this job as polars-tensor {manifest.version} finished it, and is left "
            f"so; {spell('overwrite', True)} mines it again"
        )
    return manifest


def _resumed(
    begun: dict[Path, Manifest], wanted: Manifest, overwrite: bool
) -> tuple[str, Manifest]:
    """The wanted job if it was begun, or else a new one. The others stay until it is published."""
    for folder, manifest in begun.items():
        if manifest.kernel == wanted.kernel and not manifest.difference(wanted):
            return folder.name, manifest
    for folder, manifest in begun.items():
        if (other := manifest.difference(wanted)) and not overwrite:
            raise taken(folder, other)
        reason = other or f"begun by another kernel, that of polars-tensor {manifest.build}"
        notify(f"{folder} holds an unfinished job, {reason}; starting again")
    return f"job-{uuid.uuid4().hex[:12]}", wanted
