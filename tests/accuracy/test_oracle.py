"""The oracle is itself tested against independently computed values."""

import numpy as np
from numpy.testing import assert_allclose

from support.oracle import ExactFit


def test_constrained_fits_have_their_known_values():
    x, y = [1, 2, 3, 4, 5, 6, 8], [3.4, 5.9, 9.8, 13.1, 18.2, 23.0, 35.9]
    origin, constrained = ExactFit(x, y, 2, intercept=False), ExactFit(x, y, 2, through=[(2, 6)])
    assert_allclose(origin.coef, [2.33115163438257, 0.264293280871671], rtol=1e-13)
    assert_allclose(origin.stderr, [0.151948761866355, 0.0237005929883732], rtol=1e-13)
    assert_allclose(constrained.coef, [1.3001404494382, 1.69445224719101, 0.327738764044944], rtol=1e-13)
    assert constrained.df == 5


def test_powers_beyond_the_distinct_values_are_aliased():
    exact = ExactFit([2, 2, 2, 5, 5, 5, 9, 9, 9], [1.1, 1.4, 0.8, 4.2, 3.7, 4.1, 3.0, 3.3, 2.4], 4)
    assert exact.aliased == [3, 4]
    assert_allclose(exact.predict([7]), 4.15952380952381, rtol=1e-14)


def test_leverage_and_leave_one_out_errors_follow_their_definitions():
    x, y, weights = np.random.default_rng(0).uniform(1, 2, (3, 12))
    exact = ExactFit(x, y, 2, weights=weights)
    q = np.linalg.qr(np.vander(x, 3) * np.sqrt(weights)[:, None])[0]
    assert_allclose(exact.leverage, (q**2).sum(axis=1), rtol=1e-11)
    errors = [y[i] - ExactFit(x, y, 2, weights=weights * (np.arange(12) != i)).fitted[i] for i in range(12)]
    assert_allclose(exact.leave_one_out_rmse**2, np.average(np.square(errors), weights=weights), rtol=1e-13)
    assert_allclose(ExactFit(x, y, 2, counts=[1] * 12).leverage.sum(), 3, rtol=1e-14)
