"""What `polywise fit` prints, as text and as JSON fields."""

from __future__ import annotations

from argparse import Namespace
from typing import Any, NamedTuple

import polywise as pw
from polywise.api.model import get_fit_result
from polywise.data.data_source import DataSource
from polywise.data.weights import create_weights
from polywise.design.model_rows import open_model_rows
from polywise.diagnostics.diagnosis import Diagnosis, create_diagnosis, format_findings
from polywise.diagnostics.finding import Argument, list_parts
from polywise.diagnostics.sampling import SAMPLE_SIZE, list_sample_findings
from polywise.export.aliases import replace_names, shorten_names
from polywise.export.calibration_table import list_calibration_sections
from polywise.export.coefficient_grid import has_standard_errors, is_hierarchical
from polywise.export.experiment import code_factors, is_designed_experiment, list_experiment_sections
from polywise.formatting import get_terminal_width
from polywise.results.coefficients import compute_coefficients
from polywise.results.fit_result import FitResult
from polywise.results.inference import explain_invalid_inference, get_error_scale
from polywise.results.objective import LEAST_SQUARES

_FIELDS = (
    "degree",
    "terms",
    "coef",
    "n",
    "dropped",
    "aliased",
    "skipped",
    "r2",
    "adj_r2",
    "rmse",
    "residual_sd",
    "aic",
    "bic",
)


class FitOutput(NamedTuple):
    """Only the one that `--json` selects is filled."""

    text: str
    fields: dict[str, Any]


def collect_weight_arguments(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("weights", "sigma", "counts")}


def describe_fit(fitted: pw.Model | pw.Groups | pw.Responses, data: DataSource, options: Namespace) -> FitOutput:
    if isinstance(fitted, pw.Model):
        return _describe_model(fitted, data, options)
    if isinstance(fitted, pw.Responses):
        outputs = {key: _describe_model(model, data, options) for key, model in fitted.items()}
        blocks = [
            fitted.table().text(max_width=get_terminal_width()),
            *(f"Response {key!r}\n\n{output.text}" for key, output in outputs.items()),
        ]
        return FitOutput("\n\n".join(blocks), {"responses": [{"key": key, **outputs[key].fields} for key in outputs]})
    if not options.json:
        return FitOutput(fitted.table(stderr=True).text(max_width=get_terminal_width(), key_count=len(fitted.by)), {})
    groups = [{"key": key, **_collect_model_fields(model)} for key, model in fitted.items()]
    return FitOutput("", {"by": fitted.by, "groups": groups})


def _describe_model(model: pw.Model, data: DataSource, options: Namespace) -> FitOutput:
    result, weights = get_fit_result(model), collect_weight_arguments(options)
    rows = open_model_rows(result.design, None, None, data, create_weights(**weights), is_training=True)
    blocks, fields = ([], _collect_model_fields(model)) if options.json else ([str(model.summary())], {})
    if options.json:
        fields["equation"] = model.equation()
    is_approximation = options.max_error is not None or options.loss == "minimax"  # its residuals are not noise
    has_findings = options.findings and not (options.scheduler or is_approximation)
    is_small = result.totals.row_count <= SAMPLE_SIZE
    diagnosis = create_diagnosis(result, rows) if options.anova or (has_findings and is_small) else None
    if options.anova:
        get_error_scale(result)  # refuses a fit that has no valid tests
    if diagnosis and (options.anova or is_designed_experiment(result, diagnosis)):
        blocks += [section.render_text() for section in list_experiment_sections(result, diagnosis)]
        fields |= _collect_experiment_fields(model, result, diagnosis)
    if options.calibration:
        check = pw.check_calibration(model, data=data, **weights)
        blocks += [section.render_text() for section in list_calibration_sections(check)]
        fields["calibration"] = {"standards": check.standards, "lod": check.lod, "loq": check.loq}
    if has_findings:
        findings, count = (
            (diagnosis.findings, result.observation_count) if diagnosis else list_sample_findings(result, rows)
        )
        legend, fields["findings"] = shorten_names(result)[1], findings
        sentences = [_format_finding(finding, legend) for finding in findings]
        blocks.append(format_findings(sentences, count, "" if diagnosis else "a sample of "))
    return FitOutput("\n\n".join(blocks), fields)


def _format_finding(finding: str, legend: dict[str, str]) -> str:
    """With flags for its arguments, and the aliases of `legend` for long names."""
    parts = list_parts(finding)
    return "".join(replace_names(part, legend) if isinstance(part, str) else _format_flag(part) for part in parts)


def _format_flag(argument: Argument) -> str:
    name, value = argument.name.replace("_", "-"), argument.value
    if value is False:
        return f"--no-{name}"
    return f"--{name} {','.join(map(str, value)) if isinstance(value, list) else value}"


def _collect_model_fields(model: pw.Model) -> dict[str, Any]:
    result = get_fit_result(model)
    fields = {"x": result.schema.names, "y": result.design.fitted_response_name}
    optional: dict[str, Any] = {"origins": model.origins} if model.origins else {}
    if penalty := result.method.penalty:
        optional[penalty.name] = penalty.alpha
    if result.method.objective != LEAST_SQUARES:
        optional |= {name: value for name, value in result.method.objective._asdict().items() if value}
    if not explain_invalid_inference(result):
        optional["stderr"] = model.stderr
    return fields | {name: getattr(model, name) for name in _FIELDS} | optional


def _collect_experiment_fields(model: pw.Model, result: FitResult, diagnosis: Diagnosis) -> dict[str, Any]:
    test = diagnosis.lack_of_fit
    fields: dict[str, Any] = {"predicted_r2": diagnosis.predicted_r2, "lack_of_fit": test and test._asdict()}
    if has_standard_errors(result):
        fields["anova"] = model.anova()
    if is_designed_experiment(result, diagnosis) and is_hierarchical(result):
        coded, codings = code_factors(result, diagnosis)
        variables = result.design.variables
        fields["coded_coef"] = compute_coefficients(coded)
        fields["coding"] = {
            variables[v].name: {"center": center, "step": step} for v, (center, step) in codings.items()
        }
    return fields
