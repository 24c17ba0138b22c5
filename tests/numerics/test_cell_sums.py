"""The pass by cell gives the Gram matrix of the dense pass. tests/accuracy/test_levels.py checks the fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polywise as pw
from polywise.array_types import DOUBLE_DOUBLE
from polywise.numerics.basis.newton import select_basis
from polywise.numerics.basis.term_set import create_covering_term_set
from polywise.numerics.gram import precision_policy
from polywise.numerics.gram.accumulation import sum_rows
from polywise.numerics.gram.cell_sums import sum_rows_by_cell
from polywise.numerics.kernels.row_blocks import WEIGHTS, RowView
from support.spies import record_successes


@pytest.mark.parametrize(("precision", "tolerance"), [(np.float64, 1e-15), (DOUBLE_DOUBLE, 1e-29)])
@pytest.mark.parametrize("seed", range(8))
def test_sums_match_the_dense_pass(seed, precision, tolerance):
    rng = np.random.default_rng(seed)
    level_counts, row_count = (3, 0, 5, 0, 2), int(rng.integers(300, 20_000))
    monomials = [(2,), *(tuple(np.flatnonzero(rng.random(5) < 0.5).tolist()) for _ in range(3)), (0, 1, 1)]
    terms = create_covering_term_set(monomials, level_counts)
    columns = [rng.integers(0, n, row_count) + 0.0 if n else rng.normal(size=row_count) for n in (*level_counts, 0)]
    columns[2][::11] = np.nan if seed else 5  # 5 is not a level
    rows = RowView([*columns, rng.integers(0, 4, row_count)], WEIGHTS)
    basis = select_basis(rows, terms)
    actual, expected = sum_rows_by_cell(rows, terms, basis, precision), sum_rows(rows, terms, basis, DOUBLE_DOUBLE)
    difference, norms = (actual.matrix - expected.matrix)[0], np.sqrt(expected.matrix[0].diagonal().real)
    assert (abs(difference.real + difference.imag) <= tolerance * np.outer(norms, norms)).all()
    assert_array_equal(actual.ranges, expected.ranges)
    assert_allclose(actual.totals, expected.totals, rtol=1e-13)


def test_many_levels_match_the_within_estimator(monkeypatch):
    successes = record_successes(monkeypatch, precision_policy, "sum_rows_by_cell")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": rng.integers(0, 500, 50_000), "x": rng.normal(size=50_000)})
    frame["y"] = np.sin(frame.g) + frame.x + rng.normal(size=len(frame))
    model = pw.fit(["g", "x"], "y", 1, data=frame, categorical=["g"])
    x, y = (frame[name] - frame.groupby("g")[name].transform("mean") for name in "xy")
    slope = x @ y / (x @ x)
    stderr = np.linalg.norm(y - slope * x) / np.sqrt((len(x) - 501) * (x @ x))
    assert successes == [True]
    assert_allclose([model.coef[-1], model.stderr[-1]], [slope, stderr], rtol=1e-12)
