"""Rows that arrive in batches, from threads and from other processes."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polywise as pw


def assert_models_close(model, other):
    assert (model.terms, model.n, model.dropped) == (other.terms, other.n, other.dropped)
    assert_allclose([model.coef, model.stderr], [other.coef, other.stderr], rtol=1e-10)
    assert_allclose([model.r2, model.aic], [other.r2, other.aic], rtol=1e-10)


def create_history(rows):
    """Later rows bring earlier dates, and levels that sort before the first ones."""
    rng = np.random.default_rng(rows)
    return pd.DataFrame(
        {
            "day": np.datetime64("2024-06-01", "s") - np.arange(rows) * 3600,
            "site": np.repeat(["c", "b", "a"], rows // 3),
            "on": np.arange(rows) % 7 == 6,
            "w": rng.uniform(1, 3, rows),
            "y": rng.normal(size=rows),
        }
    )


@pytest.mark.parametrize("rows", [30, 15_000])
@pytest.mark.parametrize(
    "options", [{}, {"intercept": False}, {"ridge": 3}, {"through": [("2024-06-01", "a", True, 1)]}], ids=str
)
def test_the_reference_level_and_the_date_origin_are_set_at_the_fit(options, rows):
    frame = create_history(rows)
    first, second = pw.Accumulator(2, **options), pw.Accumulator(2, **options)
    for number, start in enumerate(range(0, rows, rows // 6)):
        (second if number % 2 else first).update(y="y", data=frame[start : start + rows // 6], weights="w")
    model = first.merge(pickle.loads(pickle.dumps(second))).fit()
    single_fit = pw.fit(y="y", degree=2, data=frame, weights="w", **options)
    assert (model.terms, model.n) == (single_fit.terms, rows)
    assert_allclose(model.coef, single_fit.coef, rtol=1e-10)
    assert_allclose(model.predict(frame), single_fit.predict(frame), atol=1e-12)


def test_rows_may_come_one_at_a_time_and_after_a_fit():
    rows = np.random.default_rng(0).normal(size=(12, 3))
    curve, plane, named = pw.Accumulator(2), pw.Accumulator(1), pw.Accumulator(1)
    for count, (a, b, y) in enumerate(rows, start=1):
        curve.update(a, y), plane.update([a, b], y), named.update({"x0": a, "x1": b}, y)
        if count > 4:
            assert_models_close(curve.fit(), pw.fit(rows[:count, 0], rows[:count, 2], 2))
    assert_models_close(plane.fit(), pw.fit(rows[:, :2], rows[:, 2], 1))
    assert_models_close(named.fit(), plane.fit())


def test_a_later_batch_may_be_empty_reordered_or_lack_all_values_of_a_column():
    frame = create_history(30)
    batches = [
        frame[:0],
        frame[:20],
        frame[20:].assign(site=None),
        frame[20:].assign(day=None),
        frame[frame.columns[::-1]],
    ]
    accumulator = pw.Accumulator(1).update(["day", "site", "on", "w"], "y", data=batches[0])
    for batch in batches[1:]:
        accumulator.update(y="y", data=batch)
    with pytest.warns(pw.FitWarning, match="20 rows"):
        assert_models_close(accumulator.fit(), pw.fit(y="y", degree=1, data=batches))


def test_a_column_that_starts_empty_is_never_dropped_silently():
    frame = create_history(30)
    batches = [frame[:2].assign(w=np.nan), frame[2:]]
    with pytest.warns(pw.FitWarning, match="2 rows"):
        assert "w" in pw.fit(y="y", degree=1, data=iter(batches)).terms
    with pytest.raises(pw.InputError, match="'w', but earlier"):
        pw.Accumulator(1).update(y="y", data=batches[0]).update(y="y", data=batches[1])


def test_refused_rows_and_merging_leave_an_accumulator_as_it_was():
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    accumulator = pw.Accumulator(2).update(x, y)
    for invalid_batch in ({"x": [1, np.inf]}, {"x": ["a", "b"]}, {"x": np.eye(2)}, {"x": [1, 2], "sigma": 1}):
        with pytest.raises(pw.InputError):
            accumulator.update(y=[1, 2], **invalid_batch)
    with pytest.raises(pw.InputError, match="same arguments"):
        accumulator.merge(pw.Accumulator(3))
    pw.Accumulator(2).merge(accumulator).update(y, x).merge(accumulator)
    assert_array_equal(accumulator.fit().coef, pw.fit(x, y, 2).coef)
    with pytest.raises(pw.InputError, match="update first"):
        pw.Accumulator().fit()


def test_the_same_arguments_in_other_containers_merge():
    x, y = np.column_stack([np.arange(9), np.arange(9) % 2]), np.sin(np.arange(9))
    first = pw.Accumulator(1, categorical=np.array(["x1"]), through=[(np.zeros(2), 1)]).update(x, y)
    second = pw.Accumulator(1, categorical="x1", through=[[[0, 0], 1]]).update(x, y)
    assert first.merge(second).fit().n == 18


def fit_large_table(seed):
    """Large enough to use the kernels' thread pool."""
    x, y = np.random.default_rng(seed).normal(size=(2, 300_000))
    model = pw.fit(x, y + x**3, max_degree=6)
    return [*model.coef, *model.stderr, model.predict(x).sum()]


def test_fits_from_several_threads_repeat_to_the_bit():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_large_table, [0, 1] * 4)) == [fit_large_table(0), fit_large_table(1)] * 4


def test_threads_may_share_one_accumulator():
    batches, accumulator = np.random.default_rng(0).normal(size=(200, 2, 50)), pw.Accumulator(3)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda batch: accumulator.update(*batch), batches))
    assert_models_close(accumulator.fit(), pw.fit(*np.hstack(batches), 3))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_repeat_their_parent_to_the_bit():
    expected = [fit_large_table(0), fit_large_table(1)]  # so that the parent's threads exist at the fork
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(fit_large_table, [0, 1]).get(timeout=120) == expected
