"""The points that no other beats, by divide and conquer (Kung, Luccio and Preparata, 1975)."""

import numpy as np
import numpy.typing as npt

Points = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]

#: Up to this many comparisons, making them all costs less than dividing further.
_FEW = 1 << 16


def on_front(points: Points) -> Mask:
    """Which points no other matches on every coordinate. They are distinct, and in rising order."""
    if len(points) ** 2 * points.shape[1] <= _FEW or len(points) < 2:
        return np.asarray(_at_least(points, points).sum(axis=1) == 1)
    low, high = np.array_split(points, 2)
    kept_low, kept_high = on_front(low), on_front(high)
    # No low point beats a high one, and every high one is as good on the first coordinate.
    kept_low[kept_low] = ~_matched(low[kept_low, 1:], high[kept_high, 1:])
    return np.concatenate([kept_low, kept_high])


def _at_least(points: Points, rivals: Points) -> Mask:
    return np.asarray((rivals >= points[:, None]).all(axis=2))


def _matched(points: Points, rivals: Points) -> Mask:
    """Which points have a rival that is as good on every coordinate."""
    if points.size * len(rivals) <= _FEW or min(len(points), len(rivals)) < 2:
        return np.asarray(_at_least(points, rivals).any(axis=1))
    if points.shape[1] == 1:
        return np.asarray(points[:, 0] <= rivals.max())
    # Halve both by the first coordinate. A stable sort puts a rival after the points it ties.
    order = np.concatenate([points[:, 0], rivals[:, 0]]).argsort(kind="stable")
    is_high = np.zeros(len(order), np.bool_)
    is_high[order[len(order) // 2 :]] = True
    high, strong = is_high[: len(points)], is_high[len(points) :]
    matched = np.empty(len(points), np.bool_)
    matched[high] = _matched(points[high], rivals[strong])
    matched[~high] = _matched(points[~high, 1:], rivals[strong, 1:])
    left = ~high & ~matched
    matched[left] = _matched(points[left], rivals[~strong])
    return matched
