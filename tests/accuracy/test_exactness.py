"""Hard random problems against the exact oracle, on both kernels, in any order and partition of the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polywise as pw
from polywise.numerics.gram.precision_policy import MAX_DOUBLE_DOUBLE_ROWS
from support.oracle import ExactFit, list_monomials
from support.problems import (
    SHAPES,
    Problem,
    assert_exact,
    compute_condition,
    compute_rss,
    create_hard_problem,
    predict_fitted_rows,
    suppress_fit_warnings,
)

each_shape = pytest.mark.parametrize("shape", SHAPES)
each_kernel = pytest.mark.parametrize("many_rows", [False, True], ids=["few rows", "many rows"])


def fit_arrangements(problem):
    """The same rows: as given, sorted, in sorted chunks, with the extreme row alone, and merged as a tree."""
    order = np.argsort(problem.x[:, 0])
    chunks = np.array_split(order, min(len(order) // 3, 40))
    yield problem.fit()
    yield problem.take_rows(order[::-1]).fit()
    yield problem.accumulate_chunks(chunks).fit()
    yield problem.accumulate_chunks([order[-1:], order[:-1]]).fit()
    yield problem.accumulate_chunks(chunks[1::2]).merge(problem.accumulate_chunks(chunks[::2])).fit()


@each_shape
@each_kernel
def test_every_one_column_problem_is_exact_in_any_arrangement(shape, many_rows):
    for seed in range(3 if many_rows else 15):
        problem = create_hard_problem(seed, shape, many_rows=many_rows, highest=12)
        exact = problem.fit_exactly()
        for model in fit_arrangements(problem):
            assert_exact(model, problem, exact)
        if exact.rss > 1e-18 * exact.tss:
            model = problem.fit()
            assert_allclose(model.stderr, exact.stderr, rtol=1e-9)
            assert (abs(model.coef - exact.coef) <= 1e-9 * (abs(exact.coef) + exact.stderr)).all()


@pytest.mark.parametrize("rows", [MAX_DOUBLE_DOUBLE_ROWS - 1, MAX_DOUBLE_DOUBLE_ROWS, MAX_DOUBLE_DOUBLE_ROWS + 1])
@pytest.mark.parametrize("noise", [1, 1e-10])
def test_fit_is_exact_at_the_precision_threshold(rows, noise):
    x, errors = np.random.default_rng(rows).normal(size=(2, rows))
    problem = Problem(1e12 + 1e6 * x[:, None], x**3 + noise * errors, 3, {})
    assert_exact(problem.fit(), problem, problem.fit_exactly())


def test_outlier_outside_the_basis_sample():
    x, errors = np.random.default_rng(0).normal(size=(2, 20_000))
    x[1] = 1e7
    problem = Problem(x[:, None], np.tanh(x) + errors, 3, {})
    assert_exact(problem.fit(), problem, problem.fit_exactly())


def assert_statistics_match_predictions(model, problem, exact):
    """Up to the rounding of the predictions themselves."""
    norm = np.sqrt(exact.weights @ (predict_fitted_rows(model, problem) - problem.y) ** 2)
    rounding = np.spacing(abs(problem.y).max()) * np.sqrt(exact.weights.sum()) + 1e-11 * np.sqrt(exact.tss)
    assert abs(np.sqrt(compute_rss(model)) - norm) <= 1e-8 * norm + rounding
    assert not model.coef[np.isin(model.terms, model.aliased)].any()


@each_shape
@each_kernel
def test_several_columns_are_exact_up_to_condition_1e10_and_consistent_above_it(shape, many_rows):
    for seed in range(3 if many_rows else 12):
        columns = 2 + (seed % 4 == 1)
        problem = create_hard_problem(
            seed, shape, many_rows=many_rows, columns=columns, highest=6 - columns, collinear=seed % 3 == 0
        )
        exact = problem.fit_exactly()
        # Two dilution series made collinear differ only by the rounding of their values, so one may be aliased.
        is_resolved = compute_condition(problem, exact) <= 1e10 and not (shape == "diluted" and seed % 3 == 0)
        with suppress_fit_warnings():
            for model in fit_arrangements(problem):
                assert_statistics_match_predictions(model, problem, exact)
                if is_resolved or not model.aliased:
                    assert_exact(model, problem, exact)


@pytest.mark.parametrize(("separation", "degree"), [(1e-3, 2), (1e-2, 3)])
def test_columns_far_from_zero_keep_terms_that_their_digits_resolve(separation, degree):
    a, b, errors = np.random.default_rng(0).normal(size=(3, 200))
    problem = Problem(1.7e9 + np.column_stack([a, a + separation * b]), b**degree + 0.1 * errors, degree, {})
    assert_exact(problem.fit(), problem, problem.fit_exactly())


def test_a_term_that_cannot_be_resolved_is_reported():
    a, b, errors = np.random.default_rng(0).normal(size=(3, 200))
    problem = Problem(np.column_stack([a, a + 1e-6 * b]), a + b + errors, 3, {})
    with pytest.warns(pw.FitWarning, match="aliased"):
        model = problem.fit()
    assert_statistics_match_predictions(model, problem, problem.fit_exactly())


@pytest.mark.parametrize("rows", [60, 3000])
@pytest.mark.parametrize("offset", [0, 1e3, 1e6])
def test_derived_column_is_aliased_despite_its_rounding(rows, offset):
    a, b, y = np.random.default_rng(0).normal(size=(3, rows))
    x = np.column_stack([a + offset, b, 1.8 * (a + offset) + 0.1 * b + 32])
    with pytest.warns(pw.FitWarning):
        model = pw.fit(x, y, 2)
    assert model.aliased == ["x2", "x0*x2", "x1*x2", "x2^2"]
    assert_allclose(model.predict(x), ExactFit(x[:, :2], y, 2).fitted, atol=1e-9)


def list_constraint_cases(problem, rng):
    """Pairs of options for polywise, and the same model from the oracle."""
    x, y, degree, weighting = problem
    selected = [term for term in list_monomials(x.shape[1], degree)[1:] if rng.random() < 0.6] or [(0,)]
    names = ["*".join(f"x{column}" for column in term) for term in selected]
    points = [(*x[row], y[row] + y.std() * rng.normal()) for row in range(min(2, degree))]
    for options in ({"intercept": False}, {"through": points}, {"through": [(0,) * (x.shape[1] + 1)]}):
        yield options, problem.fit_exactly(**options)
    for options in ({}, {"intercept": False}, {"through": points[:1]}):
        yield {"terms": names, **options}, ExactFit(x, y, [(), *selected], **weighting, **options)


@pytest.mark.parametrize(("shape", "columns"), [*((shape, 1) for shape in SHAPES), ("uniform", 2), ("skewed", 2)])
def test_constrained_fits_are_exact_near_timestamps(shape, columns):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, _, degree, weighting = create_hard_problem(
            seed, shape, many_rows=seed == 3, columns=columns, highest=6 // columns
        )
        x = (x - x.mean(axis=0)) / x.std(axis=0)
        y = np.sin(x.sum(axis=1)) + 0.1 * rng.normal(size=len(x))
        problem = Problem(1.7e9 + 1e7 * x, y, degree, weighting)
        chunks = np.array_split(np.argsort(x[:, 0]), 8)
        for options, exact in list_constraint_cases(problem, rng):
            for model in (problem.fit(**options), problem.accumulate_chunks(chunks, **options).fit()):
                assert_exact(model, problem, exact)
                assert_allclose(model.stderr, exact.stderr, rtol=1e-9)
                assert (abs(model.coef - exact.coef) <= 1e-9 * (abs(exact.coef) + exact.stderr)).all()


@pytest.mark.parametrize(("seed", "shape", "many_rows"), [(4, "skewed", True), (5, "skewed", False)])
def test_curve_constrained_far_from_its_rows_is_exact(seed, shape, many_rows):
    problem = create_hard_problem(seed, shape, many_rows=many_rows, columns=2, highest=3)
    exact = problem.fit_exactly(intercept=False)
    assert exact.r2 < -1e6
    assert_exact(problem.fit(intercept=False), problem, exact)


def test_a_point_at_the_origin_sets_the_constant_exactly():
    x = 1.7e9 + np.arange(30.0)
    model = pw.fit(x, np.sin(x), 5, through=[(0, 2.5)])
    assert (model.coef[0], model.stderr[0]) == (2.5, 0)
    assert np.isnan(model.pvalues[0])


def test_fixed_points_may_determine_every_coefficient():
    model = pw.fit([0, 1, 2, 3], [1, 2, 4, 3], 1, through=[(1, 2), (2, 3)])
    assert_allclose(model.coef, [1, 1], rtol=1e-15)
    assert (list(model.stderr), model.df_residual) == ([0, 0], 4)
    assert model.rmse == pytest.approx(0.5**0.5, rel=1e-15)


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"through": "a point"}], ids=str)
def test_small_grids_alias_just_the_terms_that_exact_arithmetic_does(options):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        rows, columns, degree = rng.integers(2, 25), rng.integers(1, 4), int(rng.integers(1, 4))
        x, y = rng.integers(0, 3, (rows, columns)) + rng.choice([0, -1, 2000]), rng.normal(size=rows)
        arguments = {"through": [(*(x[0] + seed % 2), 1)]} if "through" in options else options
        with suppress_fit_warnings():
            model, exact = pw.fit(x, y, degree, **arguments), ExactFit(x, y, degree, **arguments)
        assert model.aliased == [model.terms[term] for term in exact.aliased]
        assert_allclose([model.coef, model.stderr], [exact.coef, exact.stderr], rtol=1e-9, atol=1e-12)
        assert_allclose(pw.compare_degrees(x, y, [degree], **arguments)["cv_rmse"], exact.leave_one_out_rmse, rtol=1e-9)


def test_a_fixed_point_among_few_distinct_values_leaves_no_rounding_to_fit():
    """As in a calibration with a blank. The values are not powers of two, so that decimals round."""
    for seed in range(150):
        rng = np.random.default_rng(seed)
        columns, degree, offset = rng.integers(1, 3), int(rng.integers(2, 5)), rng.choice([0, 0, 1.7e9])
        distinct_values = [np.append(0, rng.integers(1, 30, rng.choice([1, 2, 12]))) for _ in range(columns)]
        x, y = offset + np.column_stack([rng.choice(s, 25) for s in distinct_values]), rng.normal(size=25)
        arguments = {"intercept": False} if seed % 2 and not offset else {"through": [(*[offset] * columns, 0.5)]}
        with suppress_fit_warnings():
            model, exact = pw.fit(x, y, degree, **arguments), ExactFit(x, y, degree, **arguments)
        assert model.aliased == [model.terms[term] for term in exact.aliased]
        assert_allclose(model.predict(x), exact.fitted, atol=1e-9)


def test_merging_leaves_no_rounding_of_a_product_that_vanishes_on_every_row():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        x = np.column_stack([rng.choice(rng.lognormal(size=3), 6) for _ in range(3)])
        y, merged = rng.normal(size=6), pw.Accumulator(3)
        for rows in np.array_split(np.arange(6), 3):
            merged.update(x[rows], y[rows])
        with suppress_fit_warnings():
            model, exact = merged.fit(), ExactFit(x, y, 3)
        assert model.aliased == [model.terms[term] for term in exact.aliased]
        assert model.rmse == pytest.approx(exact.rmse, abs=1e-9)


def test_aliased_term_has_coefficient_0_without_interactions():
    a, y = np.random.default_rng(0).integers(0, 50, (2, 40)).astype(float)
    x = np.column_stack([a, a**2, a % 2])
    exact = ExactFit(x, y, list_monomials(3, 2, interactions=False))
    with pytest.warns(pw.FitWarning):
        model = pw.fit(x, y, 2, interactions=False)
    assert model.aliased == [model.terms[term] for term in exact.aliased] == ["x0^2", "x2^2"]
    assert_allclose(model.coef, exact.coef, rtol=1e-12)
    assert_allclose(model.stderr, exact.stderr, rtol=1e-12)
