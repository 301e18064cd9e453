import numpy as np
import pytest

from polars_tensor.patterns import front


@pytest.mark.parametrize("n_objectives", [1, 2, 3, 5])
def test_equals_comparing_every_pair(n_objectives, monkeypatch):
    monkeypatch.setattr(front, "_FEW", 8)
    rng = np.random.default_rng(n_objectives)
    for highest in (2, 5, 100):
        points = rng.integers(0, highest, (150, n_objectives))
        points[:, -1] -= points[:, :-1].sum(axis=1)  # so that many are on the front
        points = np.unique(points, axis=0)
        expected = (points >= points[:, None]).all(axis=2).sum(axis=1) == 1
        assert (front.on_front(points) == expected).all()
