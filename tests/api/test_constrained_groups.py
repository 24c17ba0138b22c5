"""Groups under constraints or a penalty are solved together, and each must still get the model that `fit` gives."""

import numpy as np
import pytest

import polywise as pw
from polywise.estimation import grouped
from tests.support.models import assert_models_equal

pytestmark = pytest.mark.filterwarnings("ignore::polywise.FitWarning", "ignore::polywise.ExtrapolationWarning")

OPTIONS = [
    {"degree": 2, "intercept": False},
    {"degree": 4, "intercept": False, "weights": "w"},
    {"intercept": False, "max_degree": 5},
    {"through": [(1.5, 2.0)], "max_degree": 4},
    {"degree": 3, "through": [(0, 0.1), (2, 1)]},
    {"terms": ["x", "x^3"]},
    {"terms": ["x^5"], "intercept": False},
    {"terms": ["x", "x^2"], "counts": "w"},
    {"degree": 3, "ridge": 0.3, "counts": "w"},
    {"x": ["x", "z"], "terms": ["x*z", "z"]},
    {"x": ["x", "z"], "degree": 2, "intercept": False},
    {"x": ["x", "z"], "degree": 2, "ridge": 2.0},
]


def generate_group(rng, is_ordinary):
    """Unless it is ordinary: at any location and scale, with few distinct values, exact, constant or missing."""
    size = 30 if is_ordinary else rng.choice([1, 2, 3, 6, 25, 60])
    unit, z, noise = rng.normal(size=(3, size))
    x, y = unit, 1 + unit + unit**2 + z + 0.3 * noise
    if not is_ordinary:
        unit = [unit, np.sort(unit), np.round(unit), 0 * unit][rng.choice(4, p=[0.5, 0.3, 0.15, 0.05])]
        x = rng.choice([0, 0, 3, 2000, 1.7e9]) + rng.choice([1e-3, 1, 1, 1e3, 1e9]) * unit
        y = [y, 1e8 + y, 1e-6 * y, 2 * x, 0 * y + 3, np.nan * y][rng.choice(6, p=[0.5, 0.15, 0.1, 0.15, 0.05, 0.05])]
    return {"x": x, "z": z, "w": rng.integers(1, 4, size).astype(float), "y": y}


def list_natural_scales(terms, table):
    """The coefficient with which each term alone is as large as y. One that is exactly 0 has only this scale."""
    spans = {name: np.ptp(table[name]) or 1 for name in ("x", "z")} | {"1": 1}
    factors = [[factor.partition("^") for factor in term.split("*")] for term in terms]
    return np.abs(table["y"]).max() / [np.prod([spans[name] ** int(p or 1) for name, _, p in f]) for f in factors]


def fit_all_groups(tables, options):
    data = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    data["g"] = np.repeat(np.arange(len(tables)), [len(table["x"]) for table in tables])
    return pw.fit_groups(**{"x": "x"} | options, y="y", by="g", data=data), data


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("seed", [0, 1, 18])
def test_unlike_groups_get_the_model_of_a_single_fit(options, seed):
    rng = np.random.default_rng(seed)
    tables = [generate_group(rng, is_ordinary=rng.random() < 0.3 * (seed % 3)) for _ in range(40)]
    groups, _ = fit_all_groups(tables, options)
    table = groups.table()
    assert list(groups) == [key for key, rows in enumerate(tables) if not np.isnan(rows["y"][0])]
    for row, (key, model) in enumerate(groups.items()):
        expected = pw.fit(**{"x": "x"} | options, y="y", data=tables[key])
        assert (model.terms, model.aliased) == (expected.terms, expected.aliased)
        assert model.df_residual == pytest.approx(expected.df_residual, rel=1e-12)
        tolerance = 1e-11 * np.abs(expected.coef) + 1e-22 * list_natural_scales(expected.terms, tables[key])
        for actual in (model.coef, [table[term][row] for term in model.terms]):
            assert (np.abs(actual - expected.coef) <= tolerance).all(), (key, actual, expected.coef)
        assert model.rmse == pytest.approx(expected.rmse, rel=1e-11, abs=1e-15 * np.abs(tables[key]["y"]).max())


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_ordinary_groups_are_solved_together_and_saved_whole(options, monkeypatch, tmp_path):
    monkeypatch.delattr(grouped, "estimate_model")
    rng = np.random.default_rng(2)
    tables = [generate_group(rng, is_ordinary=True) for _ in range(120)]
    groups, data = fit_all_groups(tables, options)
    groups.save(tmp_path / "groups.json")
    loaded = pw.load(tmp_path / "groups.json")
    predicted = loaded.predict(data).reshape(len(tables), -1)
    for key in (0, 57, 119):
        expected = pw.fit(**{"x": "x"} | options, y="y", data=tables[key])
        assert_models_equal(loaded[key], groups[key])
        assert_models_equal(groups[key], expected, rtol=1e-12)
        assert str(groups[key].summary()) == str(expected.summary())
        assert predicted[key] == pytest.approx(expected.predict(tables[key]), rel=1e-10)


@pytest.mark.parametrize("options", [{}, {"degree": 2, "sigma": "w"}, {"degree": 5}, *OPTIONS[:8]], ids=str)
def test_standard_errors_in_the_table_are_those_of_each_model(options):
    rng = np.random.default_rng(3)
    groups, _ = fit_all_groups([generate_group(rng, is_ordinary=index % 2) for index in range(60)], options)
    table = groups.table(stderr=True)
    for row, model in enumerate(groups.values()):
        actual = {term[3:-1]: table[term][row] for term in table if term.startswith("se(")}
        np.testing.assert_allclose([actual.pop(term) for term in model.terms], model.stderr, rtol=1e-14)
        assert np.isnan(list(actual.values())).all()
