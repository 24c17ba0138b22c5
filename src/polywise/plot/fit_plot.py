"""`fit`: selecting the plot that suits a model, and the axes for it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from polywise.api.groups import Groups, get_grouped_result
from polywise.api.model import get_fit_result
from polywise.api.responses import Responses
from polywise.data.input_types import ColumnLike, PredictorsLike, TableLike
from polywise.data.weights import create_weights
from polywise.errors import InputError
from polywise.plot.axes import (
    LITERAL_TEXT,
    AxesArray,
    AxesLike,
    add_caption,
    apply_style,
    create_figure,
    flatten_axes,
    resolve_axes,
    resolve_panels,
    truncate_label,
)
from polywise.plot.captions import describe_held_values, describe_slices, format_title
from polywise.plot.curves import Bands, draw_curves, list_panel_columns
from polywise.plot.group_plot import draw_groups, list_group_fits, sample_groups
from polywise.plot.models import Band, ModelsLike, label_models, pair_responses, select_bands
from polywise.plot.plot_data import PlotData
from polywise.plot.sampling import sample_arguments
from polywise.plot.surfaces import Goal, draw_contours, draw_surface, locate_optima
from polywise.results.conditional import read_fixed_values

_MAX_PANELS = 30
_GOAL_MESSAGE = "goal marks an optimum in a contour plot, which shows one model in two numeric columns. "


def fit(
    model: ModelsLike,
    x: PredictorsLike | None = None,
    y: ColumnLike | None = None,
    *,
    data: TableLike | None = None,
    weights: ColumnLike | None = None,
    sigma: ColumnLike | None = None,
    counts: ColumnLike | None = None,
    by: ColumnLike | None = None,
    at: Mapping[Any, object] | None = None,
    ax: AxesLike | None = None,
    band: Band = True,
    level: float = 0.95,
    equation: bool | None = None,
    slices: bool = False,
    goal: Goal | None = None,
) -> Axes | AxesArray:
    """Draw a fit over its rows: a curve for one column, a surface for two, and a slice for each of more.

    Args:
        model: a model, a list or a mapping from labels to models to overlay, groups, or several responses.
        x, y, data, weights, sigma, counts: rows as `fit` takes them. With none, the fit is drawn alone.
        by: for groups, a key for each row. Default: the key columns of `data`.
        at: values at which to hold columns. The rest are drawn, two numeric ones as a contour plot.
        ax: the axes to draw on. 2-D axes show a surface as a contour plot. Slices take one each, or split one.
        band: `"confidence"`, `"prediction"` or `False`. By default a single model gets those that it has.
        level: the coverage of the bands.
        equation: whether the title is the equation. By default it is, if the equation is short.
        slices: whether to draw two numeric columns as slices, and not as a surface.
        goal: `"max"` or `"min"` draws a contour plot with that optimum. By default a contour plot marks an
            interior optimum, or else both extremes.

    Returns:
        The axes; for several panels, an array of them.

    Raises:
        InputError: for rows that do not match the model, or a band that the fit does not have.
    """
    has_rows, row_weights = not (x is None and y is None and data is None), create_weights(weights, sigma, counts)
    if isinstance(model, Groups) and (data is not None or by is not None or not has_rows):
        if goal or equation:
            raise InputError("goal and equation apply to one model. Omit them, or draw one group: groups[key].")
        fits = list_group_fits(grouped := get_grouped_result(model))
        samples = sample_groups(grouped, fits, x, y, data, row_weights, by) if has_rows else {}
        return _pack_axes(draw_groups(grouped, fits, samples, ax, at, band, level))
    if by is not None:
        raise InputError("by applies to the result of fit_groups. Omit by.")

    if isinstance(model, Responses):
        pairs, drawn = pair_responses(model, y), []
        if isinstance(data, Iterator):
            raise InputError(
                "Each response needs a pass over the rows, and an iterator can be read only once. Pass a table."
            )
        options: dict[str, Any] = {"data": data, "weights": weights, "sigma": sigma, "counts": counts, "at": at}
        options |= {"band": band, "level": level, "equation": equation, "slices": slices, "goal": goal}
        for (response_model, response), panel in zip(pairs, _resolve_response_axes(model, ax), strict=True):
            drawn += flatten_axes(fit(response_model, x, response, ax=panel, **options))
        return _pack_axes(drawn)

    labeled = label_models(model)
    result = labeled[0].result
    sample = sample_arguments(result, x, y, data, row_weights) if has_rows else None
    plot_data = PlotData(labeled, sample, read_fixed_values(result, at))
    bands = Bands(select_bands(labeled, band, level, len(plot_data.free_columns)), level)
    lines = [format_title(result, equation) if len(labeled) == 1 else ""]
    lines.append(truncate_label(describe_held_values(plot_data, plot_data.fixed_values), 68))
    title = "\n".join(filter(None, lines))

    if plot_data.is_surface and not slices:
        axes = [_draw_two_columns(plot_data, ax, goal)]
    elif goal:
        raise InputError(_GOAL_MESSAGE + "Hold the other columns with at, or omit goal.")
    else:
        columns = list_panel_columns(plot_data, _MAX_PANELS)
        axes = [resolve_axes(ax)] if len(columns) == 1 else resolve_panels(ax, len(columns))
        draw_curves(plot_data, dict(zip(columns, axes, strict=True)), bands)
    if len(axes) == 1 and title:
        axes[0].set_title(title, size="medium", **LITERAL_TEXT)
    elif len(axes) > 1 and ax is None:
        add_caption(axes, title, describe_slices(plot_data, len(axes)))
    return _pack_axes(axes)


def _draw_two_columns(data: PlotData, ax: AxesLike | None, goal: Goal | None) -> Axes:
    is_single = len(data.fits) == 1
    is_3d = not (is_single and (goal or data.fixed_values)) if ax is None else resolve_axes(ax).name == "3d"
    if goal and (is_3d or not is_single):
        raise InputError(_GOAL_MESSAGE + "Pass one model and 2-D axes, or omit goal.")
    if is_3d:
        axes = create_figure(6.4, 5).add_subplot(projection="3d") if ax is None else resolve_axes(ax)
        draw_surface(data, axes)
    elif is_single:
        optima = locate_optima(data, goal)
        draw_contours(data, axes := create_figure(6.4, 5).add_subplot() if ax is None else resolve_axes(ax), optima)
    else:
        raise InputError('Several surfaces need axes with projection="3d". Pass such axes, or slices=True.')
    return axes


def _resolve_response_axes(responses: Responses, ax: AxesLike | None) -> list[Axes]:
    """By default one above the other, each large enough to be split into slices."""
    if ax is not None:
        return resolve_panels(ax, len(responses))
    column_count = max(len(get_fit_result(model).active_columns) for model in responses.values())
    width, height = (6.4, 3.6) if column_count <= 2 else (11, 2.6 * math.ceil(min(column_count, _MAX_PANELS) / 3))
    return list(map(apply_style, create_figure(width, height * len(responses)).subplots(len(responses))))


def _pack_axes(axes: list[Axes]) -> Axes | AxesArray:
    return axes[0] if len(axes) == 1 else np.array(axes)
