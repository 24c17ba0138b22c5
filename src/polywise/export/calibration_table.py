"""The table of a calibration check."""

import math

from polywise.export.sections import Section
from polywise.results.calibration_check import CalibrationCheck


def list_calibration_sections(check: CalibrationCheck) -> list[Section]:
    def format_value(value: float, specification: str) -> str:
        return "" if math.isnan(value) else format(value, specification).removesuffix(".")

    specifications = {"x": ".6g", "n": "g", "mean": "#.5g", "recovery": ".1f", "rsd": ".2f"}
    columns = [
        [format_value(value, spec) for value in check.standards[name].tolist()] for name, spec in specifications.items()
    ]
    grid = [["standard", "n", "back-calculated", "recovery %", "RSD %"], *map(list, zip(*columns, strict=True))]
    if not any(columns[-1]):  # no standard has replicates
        grid = [row[:-1] for row in grid]
    return [Section("Calibration standards", grid, check.describe_limits())]
