"""Polynomial and multiple linear regression that is right by default, and fast.

>>> import polywise as pw
>>> print(pw.fit([0, 1, 2, 3], [1, 3, 5, 7]).predict(10))
21.0
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from polywise.errors import ConvergenceWarning, ExtrapolationWarning, FitWarning, InputError

if TYPE_CHECKING:
    from polywise import descent, plot
    from polywise.api.accumulator import Accumulator
    from polywise.api.anova import anova
    from polywise.api.bias_variance import bias_variance
    from polywise.api.comparison import DegreeTable, compare_degrees
    from polywise.api.diagnosis import check_calibration, diagnose
    from polywise.api.fit import fit, fit_groups
    from polywise.api.groups import Groups
    from polywise.api.model import Model
    from polywise.api.persistence import load
    from polywise.api.responses import Responses
    from polywise.data.file_options import File
    from polywise.diagnostics.diagnosis import Diagnosis
    from polywise.export.summary import Summary
    from polywise.reporting import report
    from polywise.results.calibration import Root
    from polywise.results.calibration_check import CalibrationCheck
    from polywise.results.inference import FTest
    from polywise.results.optimum import Optimum
    from polywise.results.scoring import Scores
    from polywise.table import Table

__version__ = "0.2.0"

# Each name is imported on first use, so that `import polywise` costs nothing.
_MODULES = {
    "Accumulator": "api.accumulator",
    "File": "data.file_options",
    "Groups": "api.groups",
    "Model": "api.model",
    "Responses": "api.responses",
    "Table": "table",
    "anova": "api.anova",
    "CalibrationCheck": "results.calibration_check",
    "DegreeTable": "api.comparison",
    "Diagnosis": "diagnostics.diagnosis",
    "FTest": "results.inference",
    "Optimum": "results.optimum",
    "Root": "results.calibration",
    "Scores": "results.scoring",
    "Summary": "export.summary",
    "bias_variance": "api.bias_variance",
    "check_calibration": "api.diagnosis",
    "compare_degrees": "api.comparison",
    "diagnose": "api.diagnosis",
    "fit": "api.fit",
    "fit_groups": "api.fit",
    "load": "api.persistence",
    "report": "reporting",
}

__all__ = [
    "Accumulator",
    "CalibrationCheck",
    "ConvergenceWarning",
    "DegreeTable",
    "Diagnosis",
    "ExtrapolationWarning",
    "FTest",
    "File",
    "FitWarning",
    "Groups",
    "InputError",
    "Model",
    "Optimum",
    "Responses",
    "Root",
    "Scores",
    "Summary",
    "Table",
    "anova",
    "bias_variance",
    "check_calibration",
    "compare_degrees",
    "descent",
    "diagnose",
    "fit",
    "fit_groups",
    "load",
    "plot",
    "report",
]


def __getattr__(name: str) -> Any:
    if name in ("descent", "plot", "sklearn"):
        return import_module(f"polywise.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'polywise' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"polywise.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
