"""The warning for a row inside the fitted range."""

import numpy as np
import pytest

import polywise as pw


def test_a_row_of_low_weight_is_not_called_unlike_the_fitted_rows():
    x, weights = np.append(np.linspace(0, 10, 39), 30), np.append(np.ones(39), 1e-6)
    y = np.random.default_rng(0).normal(size=40)
    with pytest.warns(pw.ExtrapolationWarning, match="Row 40 .* far from the rows that carry the weight"):
        pw.fit(x, y, 5, weights=weights).predict(x)  # the other rows leave the curve there undetermined
