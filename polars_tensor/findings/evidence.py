"""The evidence that `hotspots` goes by, for any patterns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.core.frames import collect_columns
from polars_tensor.core.model import Frame, describe_row, forbid_clash
from polars_tensor.core.names import keys_of, plain
from polars_tensor.core.parameters import Piped
from polars_tensor.core.settings import SETTINGS
from polars_tensor.core.spelling import spell, spell_any
from polars_tensor.engine.loading import segments
from polars_tensor.findings.boxes import PatternsBySegment
from polars_tensor.findings.observations import EVIDENCE, ObservationsQuery
from polars_tensor.kernel.cover import Boxes
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.summary import evidence_columns
from polars_tensor.patterns.given import GivenPatterns
from polars_tensor.patterns.links import Links
from polars_tensor.patterns.lists import Patterns, lists_for, lists_schema

_REMEMBERED = ("expected", "trials", "model", "direction", "max_gap")


def score_patterns(
    frame: Frame,
    patterns: Patterns,
    *,
    expected: str | None = None,
    trials: str | None = None,
    model: Literal["normal", "poisson", "binomial"] | None = None,
    direction: Literal["high", "low", "both"] | None = None,
    max_gap: Mapping[str, Piped] | None = None,
    per: str | Sequence[str] | None = None,
    value: str | None = "value",
    dims: Sequence[str] | None = None,
    threads: int | None = None,
    timeout: float | None = None,
) -> Frame:
    """Add to each pattern how far it is from expectation, and whether chance allows that.

    The p-value allows for having chosen the pattern among all that there are, by any method.

    Parameters
    ----------
    frame
        Counts or measurements, as for `hotspots`; or degrees, which are floats in [0, 1]. Each
        degree counts as a share of one trial, and a cell with no row as 0.
    patterns
        A frame with a list of labels per dimension, or one pattern as a dict of lists.
    expected, trials, model, direction, value, threads, timeout
        As for `hotspots`. Pass `model="normal"` for measurements that happen to lie in [0, 1].
        Hotspots remember the first four, and `max_gap`.
    max_gap
        The gaps that the patterns were mined under, which make their labels cheaper to name.
    per
        For results that you stacked, the columns that say which rows each pattern is about.
    dims
        By default, the patterns' List columns.

    Returns
    -------
    The patterns' columns, then `observed`, `expected`, `evidence` and `p_value`, which replace any
    of those names.

    Examples
    --------
    >>> cells = pl.DataFrame({"app": list("aabb"), "city": list("xyxy"), "value": [90, 10, 10, 90]})
    >>> cells.tensor.score_patterns({"app": ["a"], "city": ["x"]}).row(0)[2:4]
    (90.0, 50.0)
    """
    arguments = dict(locals())
    given = GivenPatterns.of(frame, arguments.pop("patterns"), value, per)
    arguments.update(per=given.per or None, dims=given.dims if dims is None else dims)
    arguments.update(direction="high" if direction is None else direction)
    query = _EvidenceQuery.of(**arguments)
    lists_for(given.patterns, query.source, query.layout.dims)
    forbid_clash(given.per, list(EVIDENCE))
    kept = {n: t for n, t in given.patterns.collect_schema().items() if n not in EVIDENCE}

    def with_evidence(found: pl.DataFrame) -> pl.DataFrame:
        scores = np.zeros((found.height, 3))
        for memory, rows in _by_memory(found):
            own = query.as_mined(memory, direction)
            scores[rows] = own.score_as_mined(given, found[rows])
        added = pl.DataFrame(evidence_columns(*scores.T))
        return collect_columns(found, list(kept)).hstack(added)

    return given.answer(frame, with_evidence, {**kept, **EVIDENCE})


def _by_memory(found: pl.DataFrame) -> list[tuple[Mapping[str, Any], list[int]]]:
    """What hotspots remember, each with its rows. Other patterns remember nothing of use."""
    dtype = found.schema.get(SETTINGS)
    if not isinstance(dtype, pl.Struct) or "model" not in dtype.to_schema():
        return [({}, list(range(found.height)))] if found.height else []
    names = [name for name in _REMEMBERED if name in dtype.to_schema()]
    memories = found.get_column(SETTINGS).struct.unnest().select(names).with_row_index()
    groups = memories.group_by(names, maintain_order=True).agg("index").rows(named=True)
    return [(group, group.pop("index")) for group in groups]


@dataclass(frozen=True, kw_only=True, eq=False)
class _EvidenceQuery(ObservationsQuery):
    miner = "score_patterns"
    noun = "patterns"

    @property
    def schema(self) -> pl.Schema:
        return lists_schema(self.dtypes, EVIDENCE)

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        raise NotImplementedError("there is nothing to search for")

    def as_mined(self, memory: Mapping[str, Any], direction: str | None) -> "_EvidenceQuery":
        """With what the patterns remember in place of the arguments that were left out."""
        given = {name: getattr(self, name) for name in _REMEMBERED} | {"direction": direction}
        mined = {name: it for name, it in memory.items() if it is not None}
        for name in ("model", "direction"):
            if given[name] not in (None, mined.get(name, given[name])):
                raise TensorError(
                    f"these hotspots were mined with {spell(name, mined[name])}, which "
                    f"{spell(name, given[name])} contradicts; leave it out, or drop the column "
                    f"{SETTINGS!r} to judge them anew"
                )
        changes = {name: it for name, it in mined.items() if given[name] is None}
        for name in ("expected", "trials"):
            if name in changes and changes[name] not in self.input:
                raise TensorError(
                    f"these hotspots were mined with {spell(name, changes[name])}, which the data "
                    f"lack; pass {spell_any(name)}, or drop the column {SETTINGS!r} to do without"
                )
        return replace(self, **changes)

    def score_as_mined(self, given: GivenPatterns, found: pl.DataFrame) -> np.ndarray:
        """Self-loops of symmetric patterns are no observations, and a mutual link is only one."""
        query = self._with_model_for(given.table)
        if not (links := Links.of(given, found)):
            return query.score(given.table, found)
        value = self.value or "".join(self.input) + "value"
        table = links.table(
            found, value, [n for n in (self.expected, self.trials) if n is not None]
        )
        scores = replace(query, input=table.schema, value=value).score(table, found)
        if links.is_mutual():
            scores[:, 2] /= 2  # each link was counted twice, and each label named twice
        return scores

    def _with_model_for(self, frame: pl.DataFrame | pl.LazyFrame) -> "_EvidenceQuery":
        """Floats in [0, 1] are degrees, unless they are said to be measurements."""
        if self.model is not None or self.law != "normal":
            return self
        numbers = plain(frame, keys_of(n for n in (self.value, self.expected) if n is not None))
        within = numbers.select(pl.all_horizontal(pl.all().is_between(0, 1).all())).collect().item()
        return replace(self, model="binomial") if within else self

    def score(self, frame: pl.DataFrame | pl.LazyFrame, found: pl.DataFrame) -> np.ndarray:
        """A row of observed, expected and evidence for each pattern; zeros if it has no data."""
        patterns = PatternsBySegment.of(found, self.input, self.layout.dims, self.segmenting)
        scores, control = np.zeros((found.height, 3)), self.control.started()
        for segment in segments(frame, self, control):
            if not (rows := patterns.rows_of(segment.labels)):
                continue
            try:
                observations = self.observe(segment.rows, control)
                boxes = Boxes.of(patterns.ids(rows, observations.cells.labels))
                scores[rows] = observations.score(boxes, control)
            except TensorError as error:
                if not self.segmenting:
                    raise
                where = describe_row(segment.labels, 0)
                raise TensorError(f"in the segment ({where}): {error}") from None
        return scores
