"""Run the benchmarks, and print a Markdown table for each suite."""

import argparse
import warnings

import numpy as np

from benchmarks import calls, fits, formulas, penalties, processes, responses, robust, studies, wide
from benchmarks.measure import Machine, print_suite

SUITES = {
    "design": fits.build_design_suite,
    "large": fits.build_large_suite,
    "inputs": fits.build_inputs_suite,
    "hard": fits.build_hard_suite,
    "wide": wide.build_wide_suite,
    "small": fits.build_small_suite,
    "penalties": penalties.build_penalties_suite,
    "formulas": formulas.build_formulas_suite,
    "responses": responses.build_responses_suite,
    "predict": studies.build_prediction_suite,
    "studies": studies.build_studies_suite,
    "calls": calls.build_calls_suite,
    "robust": robust.build_robust_suite,
    "processes": processes.build_process_suite,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; default: all")
parser.add_argument("--seed", type=int, default=0, help="draws the data; any but 0 also draws new sizes")
parser.add_argument("--only", default="", help="only the jobs whose names contain this text")
parser.add_argument("--peers", action="store_true", help="list every peer's time and error")
options = parser.parse_args()

warnings.simplefilter("ignore")
machine = Machine.measure_throughput()
print(machine)
for name in options.suites or SUITES:
    rng = np.random.default_rng(options.seed)

    def draw_row_count(nominal_count: float, rng: np.random.Generator = rng) -> int:
        return int(nominal_count * rng.uniform(1, 1.3)) if options.seed else int(nominal_count)

    jobs = (build_job() for title, build_job in SUITES[name](rng, draw_row_count) if options.only in title)
    print_suite(name, jobs, machine, options.peers)
