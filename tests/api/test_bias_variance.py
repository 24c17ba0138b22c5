import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import polynomial
from numpy.testing import assert_allclose

import polywise as pw

RNG = np.random.default_rng(0)
X = np.sort(RNG.uniform(0, 3, 25))
Y = np.sin(2 * X) + RNG.normal(0, 0.3, 25)
NOISE_SDS = RNG.uniform(0.1, 0.6, 25)
COMPONENTS = ["bias2", "variance", "noise", "total"]


def compute_truth(x):
    return np.sin(2 * x)


def assert_tables_close(first, second):
    assert_allclose(
        [first[batch] for batch in COMPONENTS], [second[batch] for batch in COMPONENTS], rtol=1e-9, atol=1e-14
    )


@pytest.mark.parametrize("at", [None, np.linspace(0.2, 3.1, 9)])
@pytest.mark.parametrize("weighted", [False, True])
def test_agrees_with_many_refits(at, weighted):
    noise_sds, rng = NOISE_SDS if weighted else np.full(25, 0.3), np.random.default_rng(1)
    table = pw.bias_variance(
        X, Y, range(6), compute_truth, at=at, **({"sigma": noise_sds} if weighted else {"noise": 0.3})
    )
    indices, fractions = (X, noise_sds**-2) if at is None else (at, None)
    new_noise_sds = noise_sds if at is None else np.mean(noise_sds**-2) ** -0.5
    for degree in range(6):
        observations = compute_truth(X) + noise_sds * rng.normal(size=(40_000, 25))
        curves = polynomial.polyval(indices, polynomial.polyfit(X, observations.T, degree, w=1 / noise_sds))
        new_observations = compute_truth(indices) + new_noise_sds * rng.normal(size=curves.shape)
        simulated = (
            (curves.mean(0) - compute_truth(indices)) ** 2,
            curves.var(0),
            ((curves - new_observations) ** 2).mean(0),
        )
        closed_form = [table[batch][degree] for batch in ("bias2", "variance", "total")]
        assert_allclose(closed_form, np.average(simulated, axis=1, weights=fractions), rtol=0.03, atol=1e-4)
    assert table.note == ""


def test_the_estimate_is_mallows_cp():
    table = pw.bias_variance(X, Y, range(5))
    sums = np.array([np.polyfit(X, Y, degree, full=True)[1][0] for degree in range(5)])
    variance, terms = sums[-1] / 20, np.arange(1, 6)
    assert_allclose(table["noise"], variance)
    assert_allclose(table["total"], np.maximum(sums + 2 * terms * variance, (25 + terms) * variance) / 25)
    assert "estimate" in table.note


def test_degrees_past_the_rows_do_not_affect_the_noise_estimate():
    table = pw.bias_variance(X, Y, range(40))
    assert_allclose(table["noise"], pw.fit(X, Y, 11).residual_sd ** 2)
    assert_allclose(table["variance"][24:], table["noise"][24:])


def test_truth_alone_or_noise_alone_is_an_estimate():
    with_truth, with_noise = pw.bias_variance(X, Y, [1], compute_truth), pw.bias_variance(X, Y, [1], noise=0.3)
    assert_allclose(with_truth["noise"], np.mean((Y - compute_truth(X)) ** 2))
    assert_allclose(with_noise["bias2"], (np.polyfit(X, Y, 1, full=True)[1] - 23 * 0.09) / 25)
    assert "estimate" in with_truth.note
    assert "estimate" in with_noise.note


@pytest.mark.parametrize("known", [{}, {"truth": compute_truth, "noise": 0.3}, {"truth": compute_truth, "at": [1, 2]}])
def test_counts_and_batches_and_missing_rows(known):
    counts = np.arange(25) % 3
    expected = pw.bias_variance(X.repeat(counts), Y.repeat(counts), range(4), **known)
    assert_tables_close(pw.bias_variance(X, Y, range(4), counts=counts, **known), expected)
    frame = pd.DataFrame({"a": X.repeat(counts), "b": Y.repeat(counts)})
    batches = [frame[:7], pd.DataFrame({"a": [9.0], "b": [np.nan]}), frame[7:]]
    with pytest.warns(pw.FitWarning, match="1 row"):
        assert_tables_close(pw.bias_variance("a", "b", range(4), data=batches, **known), expected)


def test_truth_gets_x_in_the_form_it_was_given():
    frame = pd.DataFrame({"a": X, "b": NOISE_SDS})
    by_name = pw.bias_variance(frame, Y, [1, 2], lambda f: f["a"] * f["b"], 1, at=frame[:5])
    assert_tables_close(
        by_name, pw.bias_variance(frame.values, Y, [1, 2], lambda m: m[:, 0] * m[:, 1], 1, frame.values[:5])
    )
    assert by_name["bias2"][1] < 1e-25 < by_name["bias2"][0]
    column = pw.bias_variance(X[:, None], Y, [1], lambda m: compute_truth(m[:, 0]), 1, at=[1, 2])
    assert_tables_close(column, pw.bias_variance(list(X), Y, [1], compute_truth, 1, at=[1, 2]))


def test_a_degree_too_low_for_the_fixed_points_is_nan():
    table = pw.bias_variance(X, Y, range(4), compute_truth, 0.3, through=[(0, 0), (3, compute_truth(3))])
    assert_allclose(table["variance"], [np.nan, 0, 0.09 / 25, 0.18 / 25])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": [1]}, "without truth"),
        ({"truth": Y}, "function"),
        ({"truth": lambda x: x[:3]}, "each of 25"),
        ({"truth": lambda x: x * np.nan}, "row 1"),
        ({"truth": compute_truth, "at": [np.nan]}, "no complete row"),
        ({"noise": -1}, "noise"),
        ({"noise": 1, "sigma": NOISE_SDS}, "sigma already"),
        ({"degrees": [30]}, "noise is unknown"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(pw.InputError, match=message):
        pw.bias_variance(X, Y, **arguments)
