"""A fit in two columns: a surface over its rows, or a contour plot on 2-D axes."""

from contextlib import suppress
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from polywise.array_types import FloatArray
from polywise.errors import InputError
from polywise.plot.axes import LITERAL_TEXT, LegendEntry, add_legend, truncate_label
from polywise.plot.plot_data import PlotData
from polywise.plot.points import create_row_count_entry, get_scatter_style, mark_discounted_rows
from polywise.plot.scales import TICK_STEPS, Scale, measure_tick_labels
from polywise.results.conditional import ConditionalModel, decode_value
from polywise.results.optimum import locate_optimum

Goal: TypeAlias = Literal["max", "min"]

_COLORMAP = "viridis"
_PADDING_PER_CHARACTER = {"x": 1.2, "y": 2.0, "z": 2.4}  # in points; more for an axis that is projected more steeply


def draw_surface(data: PlotData, ax: Any) -> None:
    """`ax` is 3-D, and so has linear scales only."""
    scales = [data.select_x_scale(column)._replace(is_log=False) for column in data.free_columns]
    z_scale = data.y_scale._replace(is_log=False)
    x, y, surfaces = _evaluate_meshes(data, scales, 41, 81)
    low, high = z_scale.compute_limits(data.y_range, surfaces)
    ax.computed_zorder = False  # sorting whole artists by depth would hide all of the points or none
    entries: list[LegendEntry] = []
    for index, ((label, _), z) in enumerate(zip(data.fits, surfaces, strict=True)):
        z = np.where((low <= z) & (z <= high), z, np.nan)
        if len(surfaces) > 1:
            ax.plot_wireframe(x, y, z, rcount=10, ccount=10, color=f"C{index}", linewidth=0.9, zorder=2)
            entries.append((Line2D([], [], color=f"C{index}"), label))
        elif np.isfinite(z).any():
            style = {"cmap": _COLORMAP, "vmin": low, "vmax": high, "alpha": 0.65, "linewidth": 0, "rasterized": True}
            ax.plot_surface(x, y, z, rstride=1, cstride=1, zorder=2, **style)
    if sample := data.sample:
        points = _compute_row_coordinates(data, scales)
        for mask, zorder in ((data.residuals < 0, 1), (data.residuals >= 0, 3)):
            style = get_scatter_style(sample, mask)
            ax.scatter(*points[:, mask], color="#2b313a", depthshade=False, zorder=zorder, **style)
        if sample.is_partial:
            entries.append(create_row_count_entry(sample.rows.size, sample.total_count))
        entries += mark_discounted_rows(ax, data.is_discounted, *points)
    ax.set_zlim(low, high)
    for axis, scale in zip((ax.xaxis, ax.yaxis, ax.zaxis), (*scales, z_scale), strict=True):
        _format_3d_axis(axis, scale)
    ax.grid(False)
    ax.view_init(elev=22, azim=_select_azimuth(*(points if sample else (x, y, surfaces[0]))))
    ax.set_box_aspect((4, 4, 3), zoom=0.9)
    add_legend(ax, entries)


def draw_contours(data: PlotData, ax: Axes, optima: dict[str, FloatArray]) -> None:
    """A row is colored by its y, so that a large residual contrasts with the background."""
    scales = [data.select_x_scale(column) for column in data.free_columns]
    x, y, (z,) = _evaluate_meshes(data, scales, 150, 400)
    limits = data.y_scale._replace(is_log=False).compute_limits(data.y_range)
    levels = np.asarray(MaxNLocator(14, steps=TICK_STEPS).tick_values(*limits))
    colors: dict[str, Any] = {"cmap": _COLORMAP, "norm": Normalize(levels[0], levels[-1])}
    contours = ax.contourf(x, y, z, levels, extend="both", **colors)
    ax.figure.colorbar(contours, ax=ax).set_label(truncate_label(data.y_scale.column.name, 40), **LITERAL_TEXT)
    entries: list[LegendEntry] = []
    if sample := data.sample:
        row_x, row_y, row_z = _compute_row_coordinates(data, scales)
        style: dict[str, Any] = get_scatter_style(sample) | colors
        style |= {"alpha": 1, "linewidths": 0.6, "edgecolors": "white"}
        style["s"] *= 1.6
        ax.scatter(row_x, row_y, c=row_z, clip_on=False, zorder=3, **style)
        entries += mark_discounted_rows(ax, data.is_discounted, row_x, row_y)
    for label, point in optima.items():
        coordinates = (scale.to_numbers(point[[c]]) for scale, c in zip(scales, data.free_columns, strict=True))
        style = {"marker": "*", "s": 200, "edgecolors": "black", "linewidths": 0.7, "clip_on": False, "zorder": 4}
        entries.append((ax.scatter(*coordinates, color="C3" if label.startswith("max") else "white", **style), label))
    for axis, scale in zip((ax.xaxis, ax.yaxis), scales, strict=True):
        scale.format_axis(axis, 40)
    add_legend(ax, entries)


def locate_optima(data: PlotData, goal: Goal | None) -> dict[str, FloatArray]:
    """The stored point for `goal`, by its label. For None: the interior extremes or, if there is none, both."""
    held = [column for column in range(len(data.columns)) if column not in data.free_columns]
    at = {data.columns[c].name: decode_value(data.columns[c], data.held_values[c]) for c in held}
    model, optima = ConditionalModel(data.result, at), {}
    for name in [goal] if goal else ["max", "min"]:
        with suppress(*(() if goal else (InputError,))):  # no point may be supported by the data
            optima[name] = locate_optimum(model, name)
    interior = {name: optimum for name, optimum in optima.items() if not optimum[1]}
    labeled = {}
    for name, (point, is_on_boundary) in (interior or optima).items():
        value = data.predict_values(data.result, dict(enumerate(point))).item()
        labeled[f"{name}imum {value:.4g}" + " (edge of the data)" * is_on_boundary] = point
    return labeled


def _format_3d_axis(axis: Any, scale: Scale) -> None:
    """Matplotlib centers these labels at a fixed distance from the axis, so wide ones need padding."""
    scale.format_axis(axis, 26, max_lines=1)
    padding = max(measure_tick_labels(axis) - 2, 0) * _PADDING_PER_CHARACTER[axis.axis_name]
    axis.set_tick_params(labelsize="small", pad=1 + padding / 2)
    axis.labelpad = 1.5 * padding
    axis.set_pane_color((0.5, 0.5, 0.5, 0.08))
    if scale.column.kind == "date" and (offset_text := axis.get_major_formatter().get_offset()):
        axis.get_major_formatter().show_offset = False  # it would overlap the label
        axis.set_label_text(f"{truncate_label(scale.column.name, 16, max_lines=1)} ({offset_text})", **LITERAL_TEXT)


def _evaluate_meshes(
    data: PlotData, scales: list[Scale], min_size: int, max_size: int
) -> tuple[FloatArray, FloatArray, list[FloatArray]]:
    (first, second), (x_scale, y_scale) = data.free_columns, scales
    x, y = np.meshgrid(
        data.create_grid(first, min_size, max_size, x_scale), data.create_grid(second, min_size, max_size, y_scale)
    )
    points = {first: x.ravel(), second: y.ravel()}
    surfaces = [data.predict_values(result, points).reshape(x.shape) for _, result in data.fits]
    return x_scale.to_numbers(x), y_scale.to_numbers(y), surfaces


def _compute_row_coordinates(data: PlotData, scales: list[Scale]) -> FloatArray:
    """[axis, row]"""
    assert data.sample is not None
    x = [scale.to_numbers(data.sample.rows.x[column]) for scale, column in zip(scales, data.free_columns, strict=True)]
    return np.array([*x, data.result.design.decode_response(data.compute_partial_residuals(data.free_columns))])


def _select_azimuth(x: FloatArray, y: FloatArray, z: FloatArray) -> float:
    """Facing the ascending slope, so that a plane is not seen edge-on."""
    rises_with_x, rises_with_y = (np.nansum(np.sign(v - v.mean()) * (z - np.nanmean(z))) >= 0 for v in (x, y))
    return (125 if rises_with_x else 55) * (-1 if rises_with_y else 1)
