"""The scan statistic: find the best box, test it, remove its cells, and ask again."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polars_tensor.findings import tuning
from polars_tensor.findings.counts import count_means, standardize_counts
from polars_tensor.findings.levels import Means, fit_levels
from polars_tensor.findings.measurements import standardize_measurements
from polars_tensor.findings.spreads import Standardized
from polars_tensor.findings.table import Table
from polars_tensor.kernel.cover import Boxes, Slices
from polars_tensor.kernel.hotspots import Box, Floats, Observations, Scanner, as_boxes, box_at


@dataclass(frozen=True)
class Hotspot:
    box: Box
    evidence: float
    means: Means


@dataclass(frozen=True)
class Scan:
    """One segment's observations, under one of the kernel's laws."""

    table: Table
    model: str
    scanner: Scanner
    #: Makes one for the opposite direction, if levels are fitted and only one direction is wanted.
    opposite: Callable[[], Scanner] | None

    @cached_property
    def slices(self) -> Slices:
        return Slices.of([ids.astype(np.int32) for ids in self.table.ids], self.table.shape)

    def hotspots(self, least_evidence: float) -> Iterator[Hotspot]:
        """Each is the best box on the cells that no earlier one holds.

        As in any step-down test, none has more evidence than the one before it. A drop lowers its
        labels' levels, and then their other cells look high. So before the first hotspot, any
        smaller box in the opposite direction with far more evidence is removed, and not reported.
        """
        table, most = self.table, math.inf
        noise = self._standardize(table) if table.n_used else None
        other = None
        while noise and (best := self._best(table, noise, least_evidence)):
            box, evidence, tested = best
            dominant = None
            if self.opposite and math.isinf(most):
                other = other or replace(self, scanner=self.opposite())
                dominant = other._best(table, noise, tuning.DOMINANT * evidence, quickly=True)
            if dominant and math.prod(map(len, dominant[0])) < math.prod(map(len, box)):
                box, _, tested = dominant
            else:
                most = min(most, evidence)
                yield Hotspot(box, most, self._means(table, noise))
            table = table.without(box)
            if not table.shows_spread:
                return
            is_current = np.array_equal(tested.estimated_from, table.used)
            noise = tested if is_current else self._standardize(table, tested)

    def score(self, boxes: Boxes) -> tuple[Floats, Means]:
        """Each box's evidence, with no other box set aside; and what is expected."""
        if not self.table.n_used:
            return np.zeros(len(boxes)), Means(self.table.values)
        table, noise = self.table, self._standardize(self.table)
        evidence = [each for each, _ in self._tests(table, noise, boxes)]
        return np.array(evidence), self._means(table, noise)

    def means(self) -> Means:
        """What is expected, from all the cells."""
        return self._means(self.table, self._standardize(self.table))

    def _best(
        self, table: Table, noise: Standardized, least_evidence: float, quickly: bool = False
    ) -> tuple[Box, float, Standardized] | None:
        """A box with so much evidence, that evidence, and the noise that it was tested against."""
        if strong := self._strong(table, noise, least_evidence):
            return strong
        observations = self._observations(table, noise)
        # Earlier searches have left candidates, so only giving up needs the full effort.
        allowance = _allowance(noise)
        attempts = [(allowance, effort) for effort in sorted({1 / (1 + len(table.removed)), 1})]
        if quickly:
            attempts = [(allowance, tuning.EFFORT_FOR_STRONG)]
        if table.degrees_of_freedom < tuning.SMALL_TABLE:
            attempts.append((tuning.MOST_INFLATION, tuning.EFFORT_FOR_STRONG))
        for attempt in attempts:
            if (box := self.scanner.best_box(observations, *attempt)) is None:
                continue
            evidence, tested = next(self._tests(table, noise, as_boxes([box]), observations))
            if evidence >= least_evidence:
                return box, evidence, tested
        return None

    def _strong(
        self, table: Table, noise: Standardized, least_evidence: float
    ) -> tuple[Box, float, Standardized] | None:
        """As `_best`, for counts whose overdispersion may be only a few strong effects.

        These would mask each other. So they are set aside one by one until the last is significant,
        as in Rosner's test for outliers, and the first is then judged against the noise that is
        left.
        """
        rest = table
        boxes: list[Box] = []
        while noise.unwinsorized and rest.n_used and len(boxes) < tuning.MOST_MASKED:
            effort = tuning.EFFORT_FOR_STRONG / (1 + len(rest.removed))
            box = self.scanner.best_box(self._observations(rest, noise.unwinsorized), 1, effort)
            if box is None:
                break
            boxes.append(box)
            evidence, tested = next(self._tests(rest, noise, as_boxes([box])))
            if tested is noise and evidence < least_evidence:
                break  # it was too weak to mask another
            noise = tested
            if evidence >= least_evidence:
                evidence = evidence if rest is table else self._evidence(table, noise, boxes[0])
                return (boxes[0], evidence, noise) if evidence >= least_evidence else None
            rest = rest.without(box)
        return None

    def _tests(
        self,
        table: Table,
        noise: Standardized,
        boxes: Boxes,
        observations: Observations | None = None,
    ) -> Iterator[tuple[float, Standardized]]:
        """Each box's evidence, and the noise that it was tested against.

        A strong box distorts the estimate of the noise, and so would hide itself. That is so if it
        explains a part of the variance, or if winsorizing took most of its evidence. The noise is
        then estimated again without it, as for an externally studentized residual.
        """
        ratios, lengths = self.scanner.score(
            observations or self._observations(table, noise), boxes
        )
        is_strong = 2 * ratios >= tuning.DISTORTING_SHARE * table.degrees_of_freedom
        is_strong &= ratios * tuning.MOST_INFLATION > lengths
        if noise.unwinsorized:
            whole = self.scanner.score(self._observations(table, noise.unwinsorized), boxes)[0]
            is_strong |= whole > np.maximum(2 * ratios, lengths)
        for b, evidence in enumerate(_studentized(ratios, noise) - lengths):
            if is_strong[b] and self.table.shows_spread:
                apart = self._noise_apart(table, box := box_at(boxes, b))
                yield self._evidence(table, apart, box), apart
            else:
                yield float(evidence), noise

    def _evidence(self, table: Table, noise: Standardized, box: Box) -> float:
        ratio, length = self.scanner.score(self._observations(table, noise), as_boxes([box]))
        return float((_studentized(ratio, noise) - length)[0])

    def _noise_apart(self, table: Table, box: Box) -> Standardized:
        """The noise without the box; or within it, if it is most of the table."""
        others = table.without(box)
        if not others.n_used or (not table.fitted and 2 * others.n_used < table.n_used):
            others = replace(table, used=table.used & ~others.used)
        noise = self._standardize(others)
        if table.is_sparse or math.isfinite(noise.degrees_of_freedom):
            return noise
        # A few counts that are left may agree with the law by luck, so they only estimate it too.
        freedom = others.degrees_of_freedom + tuning.LAW_FREEDOM
        return replace(noise, degrees_of_freedom=freedom)

    def _standardize(self, table: Table, like: Standardized | None = None) -> Standardized:
        if self.model == "normal":
            return standardize_measurements(table, like.link if like else None)
        return standardize_counts(table)

    def _observations(self, table: Table, noise: Standardized) -> Observations:
        """The used rows, against levels fitted to them all, as the null hypothesis has it."""
        values, weights = noise.values * table.used, noise.weights * table.used
        trials = None if self.model == "poisson" else weights
        if not table.fitted and noise.expected is not None:
            return Observations(values, noise.expected * table.used, trials)
        if self.model == "normal":
            means, sizes = Means(fit_levels(table, values, weights, "identity")), weights
        else:
            means = count_means(table, values, weights)
            sizes = values  # whose margins the levels match
        margins = [
            table.sums(d, sizes) if d in table.fitted else None for d in range(len(table.ids))
        ]
        if not table.is_sparse:
            return Observations(values, means.of_rows * table.used, trials, margins)
        unobserved = -means.of_rows * table.nulls if self.table.nulls.any() else None
        return Observations(values, unobserved, None, margins, means.levels, table.removed)

    def _means(self, table: Table, noise: Standardized) -> Means:
        """What is expected, in the user's units. Fitted ones match each label's total."""
        if table.expected is not None:
            return Means(table.expected)
        if self.model == "normal":
            link, unit = noise.link
            return Means(unit * fit_levels(table, table.values / unit, table.used * 1.0, link))
        trials = np.ones(len(table.values)) if table.trials is None else table.trials
        return count_means(table, table.values, trials)


def _studentized(ratios: Floats, noise: Standardized) -> Floats:
    """Log-likelihood ratios under Student's law, which allows for the error in the spread."""
    freedom = noise.degrees_of_freedom
    return ratios if math.isinf(freedom) else freedom / 2 * np.log1p(2 * ratios / freedom)


def _allowance(noise: Standardized) -> float:
    """How much a box that is worth testing may have inflated the variance of a small table."""
    return min(1 + 2 * tuning.HIDDEN_NATS / noise.degrees_of_freedom, tuning.MOST_INFLATION)
