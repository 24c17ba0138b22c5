"""What the report says about one model."""

import re
from contextlib import suppress
from typing import NamedTuple

from polywise.data.pipeline import BatchPipeline
from polywise.diagnostics.diagnosis import create_diagnosis
from polywise.errors import InputError
from polywise.export.aliases import replace_names, shorten_names
from polywise.export.equation import render_equation
from polywise.export.excel import format_cell_reference
from polywise.export.experiment import is_designed_experiment, list_experiment_sections
from polywise.export.sections import Section
from polywise.export.summary import SummaryParts, build_summary_parts
from polywise.plot.models import LabeledFit, describe_fit
from polywise.plot.plot_data import PlotData
from polywise.plot.sampling import sample_rows
from polywise.reporting import figures
from polywise.reporting.degree_slider import create_degree_slider
from polywise.reporting.figures import PanelGroup
from polywise.reporting.search_slider import create_search_slider
from polywise.reporting.slider import Slider, can_refit
from polywise.results.conditional import decode_value
from polywise.results.fit_result import FitResult
from polywise.results.optimum import find_optimum

_LANGUAGES: dict[str, str] = {
    "excel": "Excel",
    "python": "Python",
    "c": "C",
    "sql": "SQL",
    "latex": "LaTeX",
    "text": "Text",
}
_SAMPLE_SIZE, _SLICE_SAMPLE_SIZE = 4000, 1000  # these bound the size of the file


class Export(NamedTuple):
    language: str
    code: str
    note: str  # how to use the code or, without code, why the language cannot express the model


class Experiment(NamedTuple):
    tables: list[Section]
    optima: list[str]
    contours: PanelGroup


class ModelContent(NamedTuple):
    response: str
    summary: SummaryParts
    equation: list[list[str]]  # for each line, the parts between which it may wrap
    fit: PanelGroup
    residuals: PanelGroup
    findings: list[str]
    slider: Slider | None
    slider_panels: PanelGroup | None
    experiment: Experiment | None
    exports: dict[str, Export]


def build_content(result: FitResult, rows: BatchPipeline) -> ModelContent:
    """`rows` are the model's own, encoded. The exports have the full names, and everything else the aliases."""
    diagnosis = create_diagnosis(result, rows)  # first, since it checks the rows
    (aliased, legend), summary = shorten_names(result), build_summary_parts(result)
    sample = sample_rows(aliased, rows, _SAMPLE_SIZE if len(result.active_columns) <= 2 else _SLICE_SAMPLE_SIZE)
    data = PlotData([LabeledFit(describe_fit(aliased), aliased)], sample)
    slider, experiment = create_slider(result, rows), None
    if slider:
        slider = slider._replace(steps=[s._replace(change=replace_names(s.change, legend)) for s in slider.steps])
    with figures.use_report_style():
        if is_designed_experiment(result, diagnosis):
            tables = list_experiment_sections(result, diagnosis)
            experiment = Experiment(tables, _describe_optima(data), figures.render_contours(data))
        return ModelContent(
            aliased.design.response_name,
            summary,
            [re.split(r"(?<![-+]) ", line) for line in summary.equation],  # not after a sign, nor inside 1e-10
            figures.render_fit(data),
            figures.render_residuals(data),
            [replace_names(finding, legend) for finding in diagnosis.findings],
            slider,
            slider and figures.render_slider(data, slider),
            experiment,
            {style: _render_export(result, style) for style in _LANGUAGES},
        )


def create_slider(result: FitResult, rows: BatchPipeline) -> Slider | None:
    """None if there is no other model to show, or if other models would not be fitted by the same method."""
    if not can_refit(result):
        return None
    slider = (create_search_slider if result.selection else create_degree_slider)(result, rows)
    return slider if len(slider.steps) > 1 else None


def _describe_optima(data: PlotData) -> list[str]:
    """Over the numeric columns, at the levels that the contour plots show."""
    at = {
        column.name: decode_value(column, value)
        for column, value in zip(data.columns, data.held_values, strict=True)
        if column.is_categorical
    }
    optima = []
    for goal in ("max", "min"):
        with suppress(InputError):  # no point may be supported by the data
            optima.append(find_optimum(data.result, goal, at, 0.95))
    return [repr(optimum) for optimum in [o for o in optima if not o.on_boundary] or optima]


def _render_export(result: FitResult, style: str) -> Export:
    try:
        code = render_equation(result, style)
    except InputError as error:
        return Export(_LANGUAGES[style], "", str(error))
    if style != "excel":
        return Export(_LANGUAGES[style], code, "")
    cells = ", ".join(f"{name} from {format_cell_reference(index)}" for index, name in enumerate(result.schema.names))
    return Export(_LANGUAGES[style], code, f"The formula reads {cells}.")
