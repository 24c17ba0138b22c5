"""The arguments `model` and `band` of a plot function."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from polywise.api.model import Model, get_fit_result
from polywise.array_types import WeightKind
from polywise.data.adapters import is_list_of
from polywise.design.response_list import find_responses
from polywise.errors import InputError
from polywise.results.fit_result import FitResult
from polywise.results.inference import compute_critical_value, explain_missing_intervals, get_error_scale

Band: TypeAlias = bool | Literal["confidence", "prediction"] | None
ModelsLike: TypeAlias = Model | Iterable[Model] | Mapping[Any, Model]

_MAX_RESPONSES = 20


class LabeledFit(NamedTuple):
    label: str
    result: FitResult


def label_models(models: ModelsLike) -> list[LabeledFit]:
    """The fits to overlay, which must have the same columns."""
    items = list(
        models.values() if isinstance(models, Mapping) else models if isinstance(models, Iterable) else [models]
    )
    if not items or not all(isinstance(model, Model) for model in items):
        raise InputError("The first argument must be a model from fit, or a list or mapping of them.")
    results = [get_fit_result(model) for model in items]
    layouts = {tuple((column.kind, column.levels) for column in result.schema.columns) for result in results}
    if len(layouts) > 1 or len({tuple(result.schema.names) for result in results if result.schema.has_names}) > 1:
        raise InputError("Models in one plot must have the same columns, in the same order. Draw them separately.")
    labels = [describe_fit(result) for result in results]
    if isinstance(models, Mapping) and list(models) != [result.degree for result in results]:
        labels = [str(key) for key in models]
    elif len({*labels}) < len(labels):
        labels = [f"model {number}: {label}" for number, label in enumerate(labels, 1)]
    return list(map(LabeledFit, labels, results))


def pair_responses(models: Mapping[Any, Model], y: Any) -> list[tuple[Model, Any]]:
    """Each response's model with its part of `y`: None if `data` has it under the model's name for it."""
    if not 0 < len(models) <= _MAX_RESPONSES:
        raise InputError(f"A plot or a report takes 1 to {_MAX_RESPONSES} responses, got {len(models):,}. Pass fewer.")
    if y is None or is_list_of(y, lambda name: isinstance(name, str)):
        return [(model, None) for model in models.values()]
    responses = find_responses(None, y, None)
    if responses is None or not {*models} <= {*responses.keys}:
        raise InputError("y must have a column for each response. Pass y as fit took it.")
    return [(models[key], responses.create_arguments(None, responses.keys.index(key))[1]) for key in models]


def describe_fit(result: FitResult) -> str:
    """A legend label, such as "degree 2, huber"."""
    penalty, objective = result.method.penalty, result.method.objective
    has_degree = not (result.selection or result.design.encoding.derived)
    parts = [f"degree {result.degree}" if has_degree else "fit"]
    if penalty:
        parts.append(f"{penalty.name} {penalty.alpha:.3g}")
    if not objective.is_squared:
        parts.append(objective.loss if objective.quantile is None else f"quantile {objective.quantile:g}")
    return ", ".join([*parts, *objective.shape])


def select_bands(fits: Sequence[LabeledFit], band: Band, level: float, column_count: int) -> list[str]:
    """The kinds of band to draw: the requested one or, for True, those that a single fit has."""
    first = fits[0].result
    if band is True:
        kinds = ["confidence", "prediction"][: 1 + (column_count == 1)] if len(fits) == 1 else []
        kinds = [kind for kind in kinds if not _explain_missing_band(first, kind) and get_error_scale(first).sd]
    elif not band:
        kinds = []
    elif band in ("confidence", "prediction"):
        kinds = [band]
        for _, result in fits:
            if reason := _explain_missing_band(result, band):
                raise InputError(f"There is no {band} band, since {reason}. Omit band.")
    else:
        raise InputError(f'band must be True, False, "confidence" or "prediction", got {band!r}.')
    if kinds:  # an invalid level is refused before a figure is created
        compute_critical_value(first, level)
    return kinds


def _explain_missing_band(result: FitResult, kind: str) -> str:
    if reason := explain_missing_intervals(result):
        return reason
    weight_kind, encoding = result.schema.weight_kind, result.design.encoding
    can_compute_weights = encoding.weights and not encoding.auxiliary
    if kind == "prediction" and weight_kind in (WeightKind.WEIGHTS, WeightKind.SIGMA) and not can_compute_weights:
        return f"it would depend on the {weight_kind.argument} of the new observation"
    return ""
