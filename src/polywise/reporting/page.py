"""`report`: from the arguments to the HTML file."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from polywise import __version__
from polywise.api.groups import Groups
from polywise.api.model import Model, get_fit_result
from polywise.atomic_write import write_atomically
from polywise.data.input_types import ColumnLike, PredictorsLike, TableLike
from polywise.data.pipeline import require_repeatable
from polywise.data.weights import create_weights
from polywise.design.model_rows import open_model_rows
from polywise.errors import InputError
from polywise.export.calibration_table import list_calibration_sections
from polywise.formatting import format_number
from polywise.plot.models import pair_responses
from polywise.reporting.content import build_content
from polywise.results.calibration_check import compute_calibration_check


def report(
    model: Model | Mapping[Any, Model],
    x: PredictorsLike | None = None,
    y: ColumnLike | TableLike | None = None,
    path: str | os.PathLike[str] = "report.html",
    *,
    data: TableLike | None = None,
    weights: ColumnLike | None = None,
    sigma: ColumnLike | None = None,
    counts: ColumnLike | None = None,
    calibration: bool = False,
) -> Path:
    """Write a fit as one HTML file that needs no network.

    Args:
        model: a model from `fit`, or the models of up to 20 responses.
        x, y, data, weights, sigma, counts: the rows that the model was fitted to, as `fit` took them.
        path: the file to write.
        calibration: whether to add each standard's recovery and %RSD, and the LOD and LOQ.

    Returns:
        `path`.

    Raises:
        InputError: for other rows than the model's, an iterator, or a failed write. An existing file is then unchanged.
    """
    row_weights, contents, calibrations = create_weights(weights, sigma, counts), [], []
    for response_model, response in _list_models(model, y):
        result = get_fit_result(response_model, "report")
        rows = require_repeatable(
            open_model_rows(result.design, x, response, data, row_weights, is_training=True), "A report"
        )
        if calibration:
            raw_rows = open_model_rows(
                result.design, x, response, data, row_weights, is_encoded=False, is_training=True
            )
            calibrations.append(list_calibration_sections(compute_calibration_check(result, raw_rows)))
        contents.append(build_content(result, rows))
    template = _create_environment().get_template("page.html")
    page = template.render(contents=contents, calibrations=calibrations, version=__version__)
    with write_atomically(path) as file:
        file.write(page.encode(errors="replace"))
    return Path(path)


def _list_models(model: Model | Mapping[Any, Model], y: Any) -> list[tuple[Model, Any]]:
    """Each model with its part of `y`: None if `data` has it under the model's name for it."""
    if isinstance(model, Groups):
        raise InputError("report does not take groups. Pass one group's model, groups[key], with that group's rows.")
    if not isinstance(model, Mapping):
        return [(model, y)]
    return pair_responses(model, y)


def _create_environment() -> Environment:
    loader = PackageLoader(__package__, ".")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = lambda value: "undefined" if math.isnan(value) else format_number(value, 4)
    return environment
