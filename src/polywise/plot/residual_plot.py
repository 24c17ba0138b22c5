"""`residuals`: y minus the fit, on the fitted scale."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from polywise.api.model import Model, get_fit_result
from polywise.array_types import FloatArray, WeightKind
from polywise.data.input_types import ColumnLike, PredictorsLike, TableLike
from polywise.data.schema import Column
from polywise.data.weights import create_weights
from polywise.plot.axes import GRAY, LITERAL_TEXT, add_legend, resolve_axes, truncate_label
from polywise.plot.models import LabeledFit
from polywise.plot.plot_data import PlotData
from polywise.plot.points import create_row_count_entry, get_scatter_style, mark_discounted_rows
from polywise.plot.sampling import Sample, sample_arguments
from polywise.plot.scales import Scale, select_scale
from polywise.results.evaluation import evaluate_columns

_ROWS_PER_BIN = 50
_MIN_BINS, _MAX_BINS = 4, 20


def residuals(
    model: Model,
    x: PredictorsLike | None = None,
    y: ColumnLike | None = None,
    *,
    data: TableLike | None = None,
    weights: ColumnLike | None = None,
    sigma: ColumnLike | None = None,
    counts: ColumnLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw y minus the fit, against the model's only column or else against the fitted values.

    With a transformed response, such as log(y), both are on that scale.

    Args:
        model: a model from `fit`.
        x, y, data: rows as `fit` takes them.
        weights, sigma, counts: as in `fit`. The first two scale the residuals to a constant variance.
        ax: the axes to draw on. Default: those of a new figure.

    Returns:
        The axes.

    Raises:
        InputError: for rows that do not match the model, or if none is complete.
    """
    result = get_fit_result(model, "residuals")
    sample = sample_arguments(result, x, y, data, create_weights(weights, sigma, counts))
    return draw_residuals(PlotData([LabeledFit("", result)], sample), resolve_axes(ax))


def draw_residuals(data: PlotData, ax: Axes) -> Axes:
    result, sample, name = data.result, data.sample, data.result.design.fitted_response_name
    assert sample is not None
    if len(data.free_columns) == 1:
        scale, x = data.select_x_scale(data.free_columns[0]), sample.rows.x[data.free_columns[0]]
    else:
        x = evaluate_columns(result, sample.rows.x).fitted
        offset = 0 if result.design.encoding.response else result.schema.response.offset
        scale = select_scale(Column(f"fitted {name}", offset=offset), x.min(), x.max(), prefers_log=False)
    label, multipliers = _compute_multipliers(sample, name)
    coordinates, y = scale.to_coordinates(x), data.residuals * multipliers

    ax.scatter(coordinates, y, color=GRAY, zorder=2, **get_scatter_style(sample))
    ax.axhline(0, color="C0", linewidth=1.5, zorder=3)
    entries = [create_row_count_entry(sample.rows.size, sample.total_count)] if sample.is_partial else []
    entries += mark_discounted_rows(ax, data.is_discounted, coordinates, y)
    if (bin_count := min(len(x) // _ROWS_PER_BIN, _MAX_BINS)) >= _MIN_BINS and not scale.column.is_categorical:
        entries.append((_draw_running_median(ax, scale, x, y, bin_count), "running median"))
    # The rounding errors of an exact fit must not fill the axes and look like a pattern.
    limit = 1.1 * max(np.abs(y).max(), 1e-13 * np.abs(sample.y * multipliers).max()) or 1
    ax.set_ylim(-limit, limit)
    scale.format_axis(ax.xaxis)
    ax.set_ylabel(truncate_label(label, 40), **LITERAL_TEXT)
    add_legend(ax, entries)
    return ax


def draw_observed_values(data: PlotData, ax: Axes) -> Axes:
    """y against the fit. Unlike a slice, this evaluates the model at actual rows only."""
    sample, scale, decode_response = data.sample, data.y_scale, data.result.design.decode_response
    assert sample is not None
    fitted, observed = decode_response(sample.y - data.residuals), decode_response(sample.y)
    ax.scatter(fitted, observed, color=GRAY, zorder=2, **get_scatter_style(sample))
    limits = scale.compute_limits(observed, [fitted])
    ax.plot(limits, limits, color="C0", linewidth=1.5, zorder=3)
    ax.set(xlim=limits, ylim=limits)
    for axis, prefix in ((ax.xaxis, "fitted"), (ax.yaxis, "observed")):
        scale._replace(column=Column(f"{prefix} {scale.column.name}")).format_axis(axis, 34)
    mark_discounted_rows(ax, data.is_discounted, fitted, observed)
    return ax


def _compute_multipliers(sample: Sample, name: str) -> tuple[str, FloatArray]:
    """The axis label, and the factors that give the residuals equal variances."""
    weight_kind, weights = sample.rows.schema.weight_kind, sample.rows.compute_weights()
    if weight_kind == WeightKind.SIGMA:
        return "residual / sigma", np.sqrt(weights)
    if weight_kind == WeightKind.WEIGHTS:
        return f"weighted residual of {name}", np.sqrt(weights / weights.mean())
    return f"residual of {name}", np.ones(1)


def _draw_running_median(ax: Axes, scale: Scale, x: FloatArray, y: FloatArray, bin_count: int) -> Line2D:
    bins = np.array_split(np.argsort(x, kind="stable"), bin_count)
    x_medians, y_medians = (np.array([np.median(values[rows]) for rows in bins]) for values in (x, y))
    return ax.plot(scale.to_coordinates(x_medians), y_medians, color="C1", zorder=4)[0]
