"""Correct digits on NIST's certified regression sets. The argument is the directory of their .dat files."""

import re
import sys
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import polywise as pw
from benchmarks.measure import format_table_row
from benchmarks.peers import Array, build_design_matrix


def format_correct_digits(actual: Array, certified: Array) -> str:
    """The minimum over the nonzero certified values, which have 15 digits."""
    errors = np.abs(actual - certified)[certified != 0] / np.abs(certified[certified != 0])
    return f"{np.clip(-np.log10(errors.max() + 1e-99), 0, 15):.1f}" if len(errors) else ""


def compare_accuracy(path: Path) -> list[str]:
    lines = path.read_text().splitlines()
    parameters = [line.split() for line in lines[:60] if re.match(r"\s*B\d+ ", line)]
    coef, stderr = np.array([fields for _, *fields in parameters], float).T
    rows, intercept = np.loadtxt(lines[60:]), parameters[0][0] == "B0"
    x, y = rows[:, 1:], rows[:, 0]
    degree = (len(coef) - intercept) // x.shape[1]
    model, design = pw.fit(x, y, degree, intercept=intercept), build_design_matrix(x, degree)
    estimator = LinearRegression(fit_intercept=intercept).fit(design, y)
    peer_coefficients = [
        np.append([estimator.intercept_] * intercept, estimator.coef_),
        sm.OLS(y, sm.add_constant(design) if intercept else design).fit(method="qr").params,
    ]
    polyfit = format_correct_digits(np.polyfit(x[:, 0], y, degree)[::-1], coef) if intercept and x.shape[1] == 1 else ""
    return [
        path.stem,
        format_correct_digits(model.coef, coef),
        format_correct_digits(model.stderr, stderr),
        *(format_correct_digits(r, coef) for r in peer_coefficients),
        polyfit,
    ]


heading = ["set", "polywise", "its standard errors", "scikit-learn", "statsmodels, QR", "np.polyfit"]
for cells in (heading, ["---"] * len(heading), *map(compare_accuracy, sorted(Path(sys.argv[1]).glob("*.dat")))):
    print(format_table_row(cells))
