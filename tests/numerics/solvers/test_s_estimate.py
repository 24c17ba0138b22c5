import numpy as np
import pytest

from polywise.numerics.solvers.s_estimate import find_s_estimate


@pytest.mark.parametrize("distance", [5, 1e9])
def test_remote_rows_do_not_move_an_exact_fit(distance):
    """At 1e9 the clean rows are nearly singular in the orthonormal design, beyond what normal equations resolve."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    y = x @ [1, 2, 3] + 1e-3 * rng.normal(size=200)
    x[:30, 0], y[:30] = distance * rng.uniform(1, 2, 30), -50
    design = np.linalg.qr(np.column_stack([np.ones(200), x]))[0].T
    residuals = (y - find_s_estimate(design, y, None, 1e-12, 1e-6) @ design)[30:]
    assert residuals.std() < 1.2e-3
