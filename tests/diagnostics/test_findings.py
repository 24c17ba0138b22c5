import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import polywise as pw

KINDS = [
    "influential",
    "outlier",
    "Curvature",
    "Heteroscedasticity",
    "serial",
    "overfits",
    "collinear",
    "sigma says",
    "slope",
]


def list_findings(x, y, degree, **options):
    rows = {name: options[name] for name in ("weights", "sigma", "counts") if name in options}
    return pw.diagnose(pw.fit(x, y, degree, **options), x, y, **rows).findings


def classify_findings(sentences):
    return tuple(next(kind for kind in KINDS if kind in sentence) for sentence in sentences)


def evaluate_parabola(x):
    return 2 + 3 * x - 0.5 * x**2


def mark_rows(row_count, *indices):
    return np.isin(np.arange(row_count), indices)


def diagnose_clean_data(random, rows, shape):
    noise = random.normal(size=rows)
    if shape == "columns":
        x = random.normal(size=(rows, 3))
        return list_findings(x, x @ [1, 2, 3] + noise, 1)
    x = random.lognormal(size=rows) if shape == "skewed" else np.linspace(0, 10, rows)
    if shape == "sigma":
        sigma = random.uniform(0.2, 3, rows)
        return list_findings(x, evaluate_parabola(x) + sigma * noise, 2, sigma=sigma)
    return list_findings(x + 2000, evaluate_parabola(x) + noise, "auto" if shape == "auto" else 2)


@pytest.mark.parametrize(("rows", "draws"), [(10, 80), (30, 80), (300, 60), (100_000, 2)])
def test_clean_data_get_no_findings(rows, draws):
    random, shapes = np.random.default_rng(rows), ["even", "auto", "skewed", "sigma", "columns"]
    assert np.mean([bool(diagnose_clean_data(random, rows, shape)) for shape in shapes for _ in range(draws)]) <= 0.03


FAULTS = {
    "outlier": lambda x, e: list_findings(x, evaluate_parabola(x) + e + 8 * mark_rows(len(x), 40), 2),
    "outlier gross": lambda x, e: list_findings(x, evaluate_parabola(x) + e + 1e9 * mark_rows(len(x), 40), 2),
    "outlier three": lambda x, e: list_findings(x, evaluate_parabola(x) + e + 9 * mark_rows(len(x), 40, 41, 60), 2),
    "influential": lambda x, e: list_findings(np.append(x, 300), np.append(2 * x + e, 500), 1),
    "Curvature": lambda x, e: list_findings(x, evaluate_parabola(x) + e, 1),
    "Curvature wave": lambda x, e: list_findings(x, np.sin(x) + e / 5, 1),
    "Curvature growth": lambda x, e: list_findings(x, np.exp(x / 2) + e / 10, 1),
    "Heteroscedasticity": lambda x, e: list_findings(x, evaluate_parabola(x) + e * (0.1 + x), 2),
    "Heteroscedasticity steep": lambda x, e: list_findings(x, evaluate_parabola(x) + e * np.exp(x / 3), 2),
    "serial": lambda x, e: list_findings(x, evaluate_parabola(x) + lfilter([1], [1, -0.7], e), 2),
    "serial negative": lambda x, e: list_findings(x, evaluate_parabola(x) + lfilter([1], [1, 0.7], e), 2),
    "overfits": lambda x, e: list_findings(x[::4], evaluate_parabola(x[::4]) + e[::4], 15),
    "collinear": lambda x, e: list_findings(np.column_stack([x, x + e[::-1] / 10]), x + np.roll(e, 1), 1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_found_and_alone(fault):
    random = np.random.default_rng(0)
    draws = [FAULTS[fault](np.sort(random.uniform(0, 10, 120)), random.normal(size=120)) for _ in range(40)]
    counts = Counter(map(classify_findings, draws))
    assert counts[(fault.split()[0],)] >= 36, counts


@pytest.fixture
def line():
    random = np.random.default_rng(3)
    x = random.uniform(0, 10, 200)
    return x, 2 * x + random.normal(size=200)


def test_two_faults_are_both_found(line):
    x, y = line
    assert classify_findings(list_findings(x, y + x**2 / 3 + 30 * mark_rows(200, 5), 1)) == ("outlier", "Curvature")
    assert classify_findings(list_findings(x, (y - 2 * x) * (1 + x) + 200 * mark_rows(200, 5), 1)) == (
        "outlier",
        "Heteroscedasticity",
    )


def test_rows_are_named_from_one_and_by_their_label(line):
    x, y = line
    y = y - 9 * mark_rows(200, 16)
    y[2] = np.nan
    frame = pd.DataFrame({"dose": x, "signal": y}, index=[f"s{row}" for row in range(200)])
    with pytest.warns(pw.FitWarning):
        model = pw.fit("dose", "signal", 1, data=frame)
    assert pw.diagnose(model, x, y).findings[0].startswith("Row 17 is an outlier")
    for diagnosis in (pw.diagnose(model, data=frame), pw.diagnose(model, frame["dose"], frame["signal"])):
        assert diagnosis.findings[0].startswith("Row 17 (index 's16') is an outlier: its 'signal'")
        assert "below" in diagnosis.findings[0]


def test_columns_are_named(line):
    a, y = line
    frame = pd.DataFrame({"a": a, "b": np.random.default_rng(4).uniform(0, 10, 200)})
    assert "follow 'b'" in list_findings(frame, y + frame["b"] ** 2, 1)[0]
    assert "product of 'a' and 'b'" in list_findings(frame, y + a * frame["b"], 1)[0]
    assert "decreases with 'b'" in list_findings(frame, 20 * a + (y - 2 * a) * (10.5 - frame["b"]), 1)[0]


def test_many_outliers_make_one_sentence():
    random = np.random.default_rng(0)
    x = random.normal(size=150_000)
    (sentence,) = list_findings(x, x + random.normal(size=150_000) + 40 * (np.arange(150_000) % 500 == 0), 1)
    assert "and 295 more are outliers" in sentence


def test_one_wrong_row_among_exact_ones():
    x = np.arange(12.0)
    assert classify_findings(list_findings(x, 0.1 * x + mark_rows(12, 5), 1)) == ("outlier",)


def test_anscombes_quartet():
    x = [10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]
    assert list_findings(x, [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68], 1) == []
    assert classify_findings(list_findings(x, [9.14, 8.14, 8.74, 8.77, 9.26, 8.1, 6.13, 3.1, 9.13, 7.26, 4.74], 1)) == (
        "Curvature",
    )
    (third,) = list_findings(x, [7.46, 6.77, 12.74, 7.11, 7.81, 8.84, 6.08, 5.39, 8.15, 6.42, 5.73], 1)
    assert third.startswith("Row 3 is an outlier")
    (fourth,) = list_findings(
        [8] * 7 + [19] + [8] * 3, [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.5, 5.56, 7.91, 6.89], 1
    )
    assert fourth.startswith("Row 8 is influential")


def test_a_curve_through_every_row_overfits():
    assert classify_findings(list_findings([1, 2, 3, 4], [1, 4, 2, 3], 3)) == ("overfits",)


def test_weights_that_match_the_variance_give_no_finding(line):
    x, y = line
    y = 2 * x + (y - 2 * x) * (0.2 + x)
    assert list_findings(x, y, 1, weights=(0.2 + x) ** -2) == list_findings(x, y, 1, sigma=0.2 + x) == []
    assert classify_findings(list_findings(x, y, 1, sigma=(0.2 + x) / 3)) == ("sigma says",)


def test_a_fixed_point_that_contradicts_the_data(line):
    x, y = line
    assert list_findings(x, y, 1, intercept=False) == list_findings(x, y, 1, through=[(5, 10)]) == []
    for constraint in ({"intercept": False}, {"through": [(5, 10)]}):
        (sentence,) = list_findings(x, y + 5, 1, **constraint)
        assert "intercept=False or through" in sentence


def test_rows_with_counts():
    random = np.random.default_rng(0)
    x = random.integers(0, 6, 5000)
    pairs, counts = np.unique([x, x + np.round(random.normal(0, 2, 5000))], axis=1, return_counts=True)
    assert list_findings(*pairs, 1, counts=counts) == []
    assert classify_findings(list_findings(pairs[0], pairs[1] + pairs[0] ** 2, 1, counts=counts)) == ("Curvature",)


def test_memory_does_not_grow_with_a_stream():
    random = np.random.default_rng(0)
    part = {"x": (x := random.normal(size=20_000)), "y": x**2 + random.normal(size=20_000)}
    peaks = []
    for copies in (3, 3, 30):
        model = pw.fit("x", "y", 1, data=[part] * copies)
        tracemalloc.start()
        assert "Curvature" in classify_findings(pw.diagnose(model, data=[part] * copies).findings)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


FLOW = np.arange(0, 121, 10)
HEAD = [49.9, 49.9, 48.9, 47.7, 38, 43.6, 40.7, 37.9, 33.8, 29.6, 25.1, 31, 13.9]


@pytest.mark.parametrize(
    "options", [{}, {"loss": "bisquare"}, {"loss": "huber", "degree": 2}, {"quantile": 0.5, "degree": 2}]
)
def test_outliers_that_mask_each_other_are_named(options):
    finding = pw.diagnose(pw.fit(FLOW, HEAD, **options), FLOW, HEAD).findings[0]
    assert finding.startswith("Rows 5 and 12 are outliers")
    assert ("discounted" if "loss" in options else "drop_rows=[5, 12]") in finding


def test_the_suggested_drop_rows_leave_no_finding():
    assert list_findings(FLOW, HEAD, "auto", drop_rows=[5, 12]) == []


def test_a_variance_proportional_to_x_is_found_in_eight_rows():
    x, y = [1, 2, 5, 10, 50, 100, 500, 1000], [1.02, 1.96, 5.1, 9.8, 51, 99, 485, 1030]
    (finding,) = list_findings(x, y, "auto")
    assert 'weights="auto"' in finding


def test_slopes_that_differ_by_level_name_the_term(line):
    x, y = line
    frame = pd.DataFrame({"x": x, "g": np.resize(["a", "b"], 200)})
    y = y + x * (frame["g"] == "b")
    (finding,) = list_findings(frame, y, 1)
    assert "Add 'x*g'" in finding
    assert pw.diagnose(pw.fit(frame, y, terms=["x", "g", "x*g"]), frame, y).findings == []


@pytest.mark.parametrize("options", [{"quantile": 0.9}, {"shape": "increasing"}, {"loss": "minimax"}])
def test_other_objectives_on_clean_data_get_no_findings(line, options):
    assert list_findings(*line, 1, **options) == []


def test_a_robust_covariance_is_not_recommended_twice(line):
    x, y = line
    y = 2 * x + (y - 2 * x) * (0.2 + x)
    assert "cov_type" in list_findings(x, y, 1)[0]
    assert "cov_type" not in list_findings(x, y, 1, cov_type="HC3")[0]
