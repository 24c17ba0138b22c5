"""The search on many rows, and on every kind of source."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polywise as pw


def create_table(row_count, formula="a + 2 * log(b) + c**2 + a * c"):
    rng = np.random.default_rng(row_count)
    frame = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=list("abcd")).eval("b = exp(b)")
    return frame.assign(y=frame.eval(formula) + rng.normal(size=row_count))


def split_table(frame, part_count):
    return [frame.iloc[rows] for rows in np.array_split(np.arange(len(frame)), part_count)]


@pytest.mark.parametrize("row_count", [300, 20_000])
@pytest.mark.parametrize("source", ["parts", "file", "dask"])
def test_the_same_rows_give_the_same_model_from_any_source(source, row_count, tmp_path):
    frame = create_table(row_count)
    data = split_table(frame, 7)
    if source == "file":
        frame.to_parquet(data := tmp_path / "rows.parquet", row_group_size=row_count // 3)
    elif source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=5)
    model, expected = pw.fit(y="y", data=data), pw.fit(y="y", data=frame)
    assert model.terms == expected.terms
    assert {"log(b)", "c^2", "a*c"} <= set(model.terms)
    assert_allclose(model.coef, expected.coef, rtol=1e-8)
    assert_allclose(model.selection["score"], expected.selection["score"], atol=1e-4)


def test_many_rows_show_a_term_too_small_for_the_sample():
    model = pw.fit(y="y", data=create_table(400_000, "a + c + d + a**2 + 0.012 * c * d"))
    assert set(model.terms) == {"1", "a", "c", "d", "a^2", "c*d"}


def test_a_column_that_varies_only_outside_the_sample_is_kept():
    frame = create_table(100_000, "a + c**2").assign(flag=0.0)
    frame.loc[[11, 50_001], ["flag", "y"]] = [1, 100]
    assert "flag" in pw.fit(y="y", data=frame).terms


def test_a_column_with_hundreds_of_levels():
    frame = create_table(6000, "a + c**2")
    codes = np.arange(6000) % 300
    model = pw.fit(frame[["a", "c"]].assign(site=codes), frame.y + np.sin(codes) * 2, categorical="site")
    assert "c^2" in model.terms
    assert model.rmse < 1.05


def test_the_sample_is_drawn_from_the_complete_rows():
    frame = create_table(50_000)
    frame.loc[frame.index % 200 > 0, "y"] = np.nan
    with pytest.warns(pw.FitWarning):
        model = pw.fit(y="y", data=frame)
    assert model.terms == pw.fit(y="y", data=frame.dropna()).terms


@pytest.mark.parametrize("keywords", [{}, {"intercept": False}, {"through": [(0, 1, 0, 0, 0)]}])
def test_rows_that_are_read_once_choose_among_their_polynomial_terms(keywords):
    parts = split_table(create_table(2000, "a + c**2 + a * c"), 4)
    accumulator = pw.Accumulator(**keywords)
    for part in parts:
        accumulator.update(y="y", data=part)
    model = accumulator.fit()
    assert set(model.terms) - {"1"} == {"a", "c", "c^2", "a*c"}
    assert_allclose(pw.fit(y="y", data=iter(parts), **keywords).coef, model.coef)


def test_each_group_gets_the_search_of_its_own_rows():
    parts = {"p": create_table(200), "q": create_table(201, "d**2 + a")}
    frame = pd.concat([part.assign(site=key) for key, part in parts.items()])
    groups, models = pw.fit_groups(y="y", by="site", data=frame), [pw.fit(y="y", data=p) for p in parts.values()]
    assert [groups[key].terms for key in parts] == [model.terms for model in models]
    expected = [model.predict(part) for model, part in zip(models, parts.values(), strict=True)]
    assert_allclose(groups.predict(frame), np.concatenate(expected))


@pytest.mark.parametrize("row_count", [100, 30_000])
def test_an_infinite_value_is_reported_with_its_row(row_count):
    frame = create_table(row_count)
    frame.loc[41, "c"] = np.inf
    with pytest.raises(pw.InputError, match="row 42"):
        pw.fit(y="y", data=frame)


@pytest.mark.parametrize("copy_rows", [np.repeat, np.tile])
def test_copies_of_rows_beyond_the_sample_add_no_terms(copy_rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 3))
    y = x[:, 0] + x[:, 1] ** 2 + rng.normal(size=8000)
    indices = copy_rows(np.arange(8000), 30)
    assert pw.fit(x[indices], y[indices]).terms == ["1", "x0", "x1", "x1^2"]


@pytest.mark.parametrize("row_count", [100, 3000])
def test_copies_of_rows_that_are_read_once_add_no_terms(row_count):
    frame = create_table(row_count, "a + c**2").assign(site=np.resize(["p", "q", "r"], row_count))
    parts = split_table(pd.concat([frame.sort_values("site")] * 20), 50)  # the parts differ in their levels
    assert pw.fit(y="y", data=iter(parts)).terms == pw.fit(y="y", data=iter([frame])).terms
    assert pw.fit("c", "y", data=iter(parts)).degree == 2
