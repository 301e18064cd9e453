import os

import numpy as np
import pytest
from oracles.brute_patterns import brute_patterns, random_query, random_tensor

pytestmark = pytest.mark.filterwarnings("ignore::polars_tensor.TensorNotice")

#: Raise this for a longer hunt.
ROUNDS = int(os.environ.get("POLARS_TENSOR_TEST_ROUNDS", "1"))

SHAPES = [
    (7, 7),
    (5, 9),
    (5, 5, 4),
    (4, 4, 6),
    (3, 4, 3, 4),
    (3, 2, 3, 2, 3),
    (2, 2, 2, 1, 2, 2, 2, 2),
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_equals_brute_force(shape, instruction_set, each_path):
    n_found = 0
    for seed in range(20 * ROUNDS):
        rng = np.random.default_rng([seed, len(instruction_set), *shape])
        frame = random_tensor(rng, shape)
        query = random_query(rng, frame, largest_min=max(min(shape) // 2 + 1, 1))
        if sum(shape) + sum(max(shape) - min(shape) for _ in query.get("symmetric", ())) > 19:
            del query["symmetric"]
        expected = brute_patterns(frame, **query) if frame.height else []
        n_found += len(expected)
        for path in each_path():
            found = frame.tensor.closed_patterns(**query, threads=1 + seed % 3).rows()
            assert [row[:-1] for row in found] == [row[:-1] for row in expected], (
                seed,
                path,
                query,
            )
            assert [row[-1] for row in found] == [row[-1] for row in expected], (seed, path, query)
    assert n_found
