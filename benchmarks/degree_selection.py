"""How often the default fit of one column finds the true degree, and how often its intervals cover the truth.

python -m benchmarks.degree_selection [--runs N]
"""

import argparse

import numpy as np
from scipy.signal import lfilter

import polywise as pw
from benchmarks.measure import format_table_row

SETTINGS = [(200, 0.9), (1000, 0.95), (200, 0.5), (60, 0.7), (200, 0.0), (60, 0.0), (25, 0.0)]
CURVES = {1: [1.0, 2.0], 3: [1.0, 2.0, -3.0, 15.0]}  # on -1 to 1, with errors of standard deviation 1


def generate_errors(rng, row_count, correlation):
    """A stationary AR(1) series of variance 1."""
    innovations = rng.normal(size=row_count)
    innovations[1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], innovations)


def fit_series(coefficients, row_count, correlation, run_count, seed=0):
    rng, x = np.random.default_rng(seed), np.linspace(-1, 1, row_count)
    curve = np.polynomial.polynomial.polyval(x, coefficients)
    return [pw.fit(x, curve + generate_errors(rng, row_count, correlation)) for _ in range(run_count)]


def measure_recovery(degree, row_count, correlation, run_count):
    return np.mean([model.degree == degree for model in fit_series(CURVES[degree], row_count, correlation, run_count)])


def measure_false_trends(row_count, correlation, run_count):
    return np.mean([model.f_pvalue < 0.05 for model in fit_series([0.0], row_count, correlation, run_count)])


def measure_band_coverage(row_count, correlation, run_count):
    """Of the 95% confidence band of a true line, averaged over x."""
    x = np.linspace(-1, 1, 9)
    truth = np.polynomial.polynomial.polyval(x, CURVES[1])
    bands = [model.interval(x, "confidence") for model in fit_series(CURVES[1], row_count, correlation, run_count)]
    return np.mean([(lower <= truth) & (truth <= upper) for lower, upper in bands])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    run_count = parser.parse_args().runs
    heading = ["rows", "correlation", "finds degree 1", "finds degree 3", "false trends", "band coverage"]
    print(format_table_row(heading), format_table_row(["---"] * len(heading)), sep="\n")
    for setting in SETTINGS:
        fractions = [measure_recovery(degree, *setting, run_count) for degree in CURVES]
        fractions += [measure_false_trends(*setting, run_count), measure_band_coverage(*setting, run_count)]
        print(format_table_row([*map(str, setting), *(f"{fraction:.1%}" for fraction in fractions)]), flush=True)


if __name__ == "__main__":
    main()
