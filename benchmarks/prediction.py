"""The default fit's error on new rows, against the best peer on each table.

    python -m benchmarks.prediction PROTOTYPES_DIRECTORY [--set main tuning held-out] [--cache FILE] [--time]

The directory holds `tables.py`, with the main tables and the splits, and `peer_scores.json`, with the peers' errors on
them. On the other sets the scikit-learn peers are run here, which takes some minutes unless `--cache` has them.
"""

import argparse
import json
import runpy
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import polywise as pw
from benchmarks.prediction_peers import PEER_NAMES, compute_relative_rmse, score_peer
from benchmarks.prediction_tables import HELD_OUT_TABLES, TUNING_TABLES


class TableResult(NamedTuple):
    rmse: float
    covered_count: int
    test_row_count: int
    coefficient_count: float
    seconds: float


def score_default_fit(features, y, splits):
    residuals, coefficient_counts, covered_count, seconds = [], [], 0, 0.0
    for train, test in splits:
        start = time.process_time()
        model = pw.fit(features.iloc[train], y[train])
        seconds += time.process_time() - start
        new_rows = replace_unseen_levels(features.iloc[test], features.iloc[train])
        lower, upper = model.interval(new_rows, kind="prediction")
        residuals.append(model.predict(new_rows) - y[test])
        covered_count += int(np.sum((lower <= y[test]) & (y[test] <= upper)))
        coefficient_counts.append(len(model.coef))
    test_row_count = sum(map(len, residuals))
    rmse = compute_relative_rmse(residuals, y)
    return TableResult(rmse, covered_count, test_row_count, float(np.median(coefficient_counts)), seconds)


def replace_unseen_levels(new_rows, fitted_rows):
    """A model refuses a level that it never saw, so such rows are predicted at the most frequent level."""
    categorical = fitted_rows.select_dtypes(exclude=["number", "bool"])
    return new_rows.assign(
        **{name: new_rows[name].where(new_rows[name].isin(seen), seen.mode()[0]) for name, seen in categorical.items()}
    )


def load_table_set(set_name, prototype):
    if set_name == "main":
        return prototype["load_tables"]()
    tables = TUNING_TABLES if set_name == "tuning" else HELD_OUT_TABLES
    load_table = prototype["load_r_table"]
    return {name: load_table(*name.split("/"), response, drop=drop) for name, (response, drop) in tables.items()}


def report_table_set(set_name, prototype, peer_scores, times_lasso):
    results, to_best, to_linear, lasso_seconds = [], {}, {}, 0.0
    for name, (features, y) in load_table_set(set_name, prototype).items():
        splits = list(prototype["generate_splits"](len(y)))
        if name not in peer_scores:
            peer_scores[name] = {peer: score_peer(peer, features, y, splits) for peer in PEER_NAMES}
        if times_lasso:
            start = time.process_time()
            score_peer("lasso", features, y, splits)
            lasso_seconds += time.process_time() - start
        results.append(result := score_default_fit(features, y, splits))
        scores = peer_scores[name]
        to_best[name] = result.rmse / min(scores[peer] for peer in (*PEER_NAMES, "mars") if peer in scores)
        to_linear[name] = result.rmse / scores["linear"]
        print(
            f"{name:28} {to_best[name]:5.2f} of the best peer {to_linear[name]:5.2f} of linear "
            f"{result.coefficient_count:4.0f} coefficients {result.covered_count / result.test_row_count:6.1%} covered",
            flush=True,
        )
    _, covered_counts, test_row_counts, coefficient_counts, seconds = np.transpose(results)
    worst = max(to_linear, key=to_linear.get)
    print(f"== {set_name}: {len(results)} tables")
    print(f"== against the best peer (goal 1.00 or less): {np.exp(np.log(list(to_best.values())).mean()):.3f}")
    print(f"== worst against linear (goal 1.05 or less): {to_linear[worst]:.3f}, on {worst}")
    print(f"== tables over 5% worse than linear: {sum(ratio > 1.05 for ratio in to_linear.values())}")
    print(f"== coverage of 95% prediction intervals (goal 92%): {covered_counts.sum() / test_row_counts.sum():.1%}")
    print(f"== median coefficients: {np.median(coefficient_counts):.0f}; fits: {seconds.sum():.1f} s of CPU")
    if times_lasso:
        print(f"== speed against the LassoCV pipeline (goal 5x): {lasso_seconds / seconds.sum():.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--set", nargs="+", choices=["main", "tuning", "held-out"], default=["main"])
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' errors between runs")
    parser.add_argument("--time", action="store_true", help="also time the LassoCV pipeline")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    prototype = runpy.run_path(str(arguments.directory / "tables.py"))
    peer_scores = json.loads((arguments.directory / "peer_scores.json").read_text())
    if arguments.cache and arguments.cache.exists():
        peer_scores |= json.loads(arguments.cache.read_text())
    pw.fit(np.random.default_rng(0).normal(size=(3000, 2)), np.arange(3000))  # loads the compiled kernels
    for set_name in arguments.set:
        report_table_set(set_name, prototype, peer_scores, arguments.time)
    if arguments.cache:
        arguments.cache.write_text(json.dumps(peer_scores))


if __name__ == "__main__":
    main()
