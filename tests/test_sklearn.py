import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import polywise as pw
from polywise.sklearn import PolynomialFeatures, PolynomialRegressor


@pytest.fixture
def surface():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (120, 2))
    return X, 1 + X[:, 0] - 3 * X[:, 0] * X[:, 1] + rng.normal(0, 0.1, 120)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", [PolynomialRegressor(), PolynomialRegressor(2), PolynomialFeatures()], ids=repr)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: str(r["exception"])[:500] for r in results if r["status"] == "failed"} == {}
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("ridge", [None, 3.0])
def test_regressor_equals_the_pipeline(surface, ridge):
    X, y = surface
    steps = [preprocessing.StandardScaler()] if ridge else []
    last = Ridge(ridge) if ridge else LinearRegression()
    peer = make_pipeline(*steps, preprocessing.PolynomialFeatures(3, include_bias=False), last).fit(X, y)
    actual = PolynomialRegressor(3, ridge=ridge).fit(X, y)
    assert_allclose(actual.predict(X), peer.predict(X), atol=1e-10)
    assert_array_equal(actual.predict(X[:1]), actual.predict(X[:1].tolist()))
    if not ridge:
        assert_allclose([actual.intercept_, *actual.coef_], [last.intercept_, *last.coef_], atol=1e-10)


def test_sample_weight_means_counts(surface):
    X, y = surface
    counts = np.arange(120) % 4
    weighted = PolynomialRegressor(2).fit(X, y, sample_weight=counts).model_
    repeated = PolynomialRegressor(2).fit(X.repeat(counts, axis=0), y.repeat(counts)).model_
    assert_allclose(weighted.stderr, repeated.stderr)


@pytest.mark.filterwarnings("ignore::polywise.ExtrapolationWarning")
def test_grid_search_over_a_pipeline_of_frames(surface):
    X, y = pd.DataFrame(surface[0], columns=["a", "b"]), surface[1]
    pipeline = make_pipeline(preprocessing.StandardScaler(), PolynomialRegressor()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"polynomialregressor__degree": [0, 1, 2, 8]}).fit(X, y)
    assert search.best_estimator_[-1].model_.terms == ["1", "a", "b", "a^2", "a*b", "b^2"]


def test_terms_that_omit_a_column(surface):
    X, y = surface
    for x_argument, name in ((X, "x1"), (pd.DataFrame(X, columns=["a", "b"]), "b")):
        actual = PolynomialRegressor(terms=[name]).fit(x_argument, y)
        assert_allclose(actual.predict(x_argument), np.polyval(np.polyfit(X[:, 1], y, 1), X[:, 1]))


def test_categorical_columns():
    X, y = np.array([[10], [10], [20], [20], [30], [30]]), [1, 3, 7, 9, 0, 2]
    assert_allclose(PolynomialRegressor(1, categorical=[0]).fit(X, y).predict(X[::2]), [2, 8, 1])


def test_a_refit_resets_feature_names(surface):
    X, y = surface
    assert not hasattr(
        PolynomialRegressor(1).fit(pd.DataFrame(X, columns=["a", "b"]), y).fit(X, y), "feature_names_in_"
    )


def test_a_bad_parameter_is_named(surface):
    with pytest.raises(pw.InputError, match="degree"):
        PolynomialRegressor(-1).fit(*surface)


@settings(max_examples=150)
@given(
    st.sampled_from([1, 2, 700]),
    st.integers(1, 6),
    st.sampled_from([1, 2, 3, 5, (0, 2), (1, 1), (2, 2), (2, 4), (3, 4)]),
    st.fixed_dictionaries(
        {"interaction_only": st.booleans(), "include_bias": st.booleans(), "order": st.sampled_from("CF")}
    ),
    st.sampled_from([np.float64, np.float32, np.float16, np.int32]),
)
def test_features_equal_scikit_learns_to_the_bit(rows, columns, degree, options, dtype):
    X = np.random.default_rng(rows).uniform(-3, 3, (rows, columns)).astype(dtype)
    if options["interaction_only"] and np.min(degree) > columns:
        return
    actual, peer = (
        PolynomialFeatures(degree, **options).fit(X),
        preprocessing.PolynomialFeatures(degree, **options).fit(X),
    )
    assert_array_equal(actual.transform(X), peer.transform(X), strict=True)
    assert actual.transform(X).flags[options["order"] + "_CONTIGUOUS"]


@pytest.mark.parametrize(("degree", "order"), [(3, "C"), (3, "F"), ((2, 3), "C"), ((2, 4), "F")])
def test_features_of_many_strided_rows(degree, order):
    X = np.random.default_rng(0).normal(size=(100_000, 8))[:, ::2]
    actual = PolynomialFeatures(degree, order=order).fit(X)
    assert_array_equal(actual.transform(X), preprocessing.PolynomialFeatures(degree).fit_transform(X))
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        actual.transform(X)


def test_features_keep_names_frames_and_sparse_input():
    X = pd.DataFrame({"a": [2.0, 3.0], "b": [5, 7]}, index=["p", "q"])
    expected = pd.DataFrame([[1, 2, 5, 4, 10, 25], [1, 3, 7, 9, 21, 49]], X.index, ["1", "a", "b", "a^2", "a b", "b^2"])
    pd.testing.assert_frame_equal(PolynomialFeatures().set_output(transform="pandas").fit_transform(X), expected * 1.0)
    assert_array_equal(PolynomialFeatures().fit_transform(sparse.csr_array(X.to_numpy())).toarray(), expected)


def test_without_scikit_learn_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "polywise.sklearn")
    with pytest.raises(ImportError, match=r"extra \[sklearn\]"):
        importlib.import_module("polywise.sklearn")


@pytest.mark.parametrize("intercept", [True, False])
def test_regressor_takes_several_outputs(surface, intercept):
    X, y = surface
    outputs = np.column_stack([y, y**2, X[:, 1]])
    regressor = PolynomialRegressor(1, intercept=intercept).fit(X, outputs)
    expected = LinearRegression(fit_intercept=intercept).fit(X, outputs)
    assert regressor.degree_.tolist() == [1, 1, 1]
    assert_allclose(regressor.coef_, expected.coef_, atol=1e-12)
    assert_allclose(regressor.intercept_, expected.intercept_, atol=1e-12)
    assert_allclose(regressor.predict(X), expected.predict(X), atol=1e-12)
