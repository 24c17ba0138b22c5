"""Robust and clustered standard errors: their speed beside the peers, and the coverage of their intervals.

python -m benchmarks.inference [speed] [coverage] [--rows N ...] [--runs N]
"""

import argparse

import numpy as np
import pandas as pd

import polywise as pw
from benchmarks.degree_selection import generate_errors
from benchmarks.measure import Job, Machine, format_table_row, print_suite

_COEFFICIENTS = np.array([1.0, 2.0, -1.0, 0.5])
_ROWS_PER_CLUSTER = 200


def create_job(kind, row_count):
    """Each task goes from the columns to the standard errors of a cubic. The peers get their powers for free."""
    import pyfixest
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    x, site = rng.uniform(-1, 1, row_count), rng.integers(0, row_count // _ROWS_PER_CLUSTER, row_count)
    design = np.vander(x, 4, increasing=True)
    y = design @ _COEFFICIENTS + rng.normal(size=row_count) * (1 + x**2)
    frame = pd.DataFrame({"y": y, "x1": x, "x2": x**2, "x3": x**3, "site": site})
    is_clustered = kind == "cluster"
    options = {"cluster": site} if is_clustered else {"cov_type": kind}
    peers = {
        "statsmodels": lambda: (
            sm.OLS(y, design).fit(cov_type=kind, cov_kwds={"groups": site} if is_clustered else {}).bse
        ),
        "pyfixest": lambda: pyfixest.feols("y ~ x1 + x2 + x3", frame, {"CRV1": "site"} if is_clustered else kind).se(),
    }
    expected = peers["statsmodels"]()
    return Job(
        f"{kind}, {row_count:,} rows, degree 3",
        lambda: pw.fit(x, y, 3, **options).stderr,
        peers,
        target_ratio=5,
        error=lambda errors: np.abs(np.asarray(errors) / expected - 1).max(),
        bytes_moved=row_count * 8 * (4 + is_clustered),
    )


def generate_problem(rng, kind):
    """(x, errors, options of fit) under the conditions that this kind of covariance is made for."""
    if kind == "cluster":  # 100 clusters of 10, each with its own x and its own error
        site = np.arange(1000) // 10
        x = 0.7 * rng.uniform(-1, 1, 100)[site] + 0.3 * rng.uniform(-1, 1, 1000)
        return x, rng.normal(size=100)[site] + rng.normal(size=1000), {"cluster": site}
    if kind == "HAC":
        return np.linspace(-1, 1, 4000), generate_errors(rng, 4000, 0.5), {"cov_type": kind, "lags": 30}
    x = rng.uniform(-1, 1, 500)
    return x, rng.normal(size=500) * (1 if kind == "classical" else 0.2 + 2 * x**2), {"cov_type": kind}


def measure_coverage(kind, run_count, seed=0):
    """Of the 95% intervals of a parabola: for each coefficient, and last for the curve at x = 0.5."""
    rng, truth, hits = np.random.default_rng(seed), np.append(_COEFFICIENTS[:3], 1.75), []
    for _ in range(run_count):
        x, errors, options = generate_problem(rng, kind)
        model = pw.fit(x, np.polynomial.polynomial.polyval(x, truth[:3]) + errors, 2, **options)
        lower, upper = np.vstack([model.conf_int(), model.interval(0.5, "confidence")]).T
        hits.append((lower <= truth) & (truth <= upper))
    return np.mean(hits, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="speed|coverage")
    parser.add_argument("--rows", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--runs", type=int, default=2000)
    arguments = parser.parse_args()
    parts = arguments.parts or ["speed", "coverage"]
    if "speed" in parts:
        jobs = (create_job(kind, row_count) for row_count in arguments.rows for kind in ("HC3", "cluster"))
        print_suite("Robust standard errors", jobs, Machine.measure_throughput(), list_peers=True)
    if "coverage" in parts:
        heading = ["covariance", "1", "x", "x^2", "curve"]
        print(format_table_row(heading), format_table_row(["---"] * len(heading)), sep="\n")
        for kind in ("classical", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster"):
            fractions = measure_coverage(kind, arguments.runs)
            print(format_table_row([kind, *(f"{fraction:.1%}" for fraction in fractions)]), flush=True)


if __name__ == "__main__":
    main()
