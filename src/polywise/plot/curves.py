"""A fit along one column at a time: a curve, a curve for each level or group, or a slice for each column."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from polywise.array_types import Array, FloatArray, WeightKind
from polywise.plot.axes import GRAY, LegendEntry, add_legend, truncate_label
from polywise.plot.plot_data import MAX_COLORS, PlotData
from polywise.plot.points import create_row_count_entry, get_scatter_style, mark_discounted_rows
from polywise.plot.scales import Scale

_LINE_STYLES: Any = ("-", "--", ":", "-.")
_BAND_OPACITY = {"confidence": 0.22, "prediction": 0.09}
_LEVEL_HALF_WIDTH = 0.35
_MAX_ERROR_BARS = 300
_MIN_GRID_SIZE, _MAX_GRID_SIZE = 400, 20_000


class Bands(NamedTuple):
    kinds: Sequence[str] = ()
    level: float = 0.95


def list_panel_columns(data: PlotData, max_count: int) -> list[int]:
    """The columns that get a panel. Beyond `max_count`, those along which the fit changes most, in that order."""
    columns = [column for column in data.free_columns if column != _find_sole_color_column(data)]
    return data.rank_columns(columns)[:max_count] if len(columns) > max_count else columns


def find_color_column(data: PlotData, column: int) -> int | None:
    """The categorical column whose levels each get a curve along `column`: its only companion, or one it multiplies."""
    if (color_column := _find_sole_color_column(data)) is not None:
        return color_column
    design = data.result.design
    for monomial in data.result.monomials:
        sources = [source for variable in monomial for source in design.list_source_columns(variable)]
        color_columns = [source for source in sources if _can_color(data, source)]
        if color_columns and column in sources and not data.columns[column].is_categorical:
            return color_columns[0]
    return None


def draw_curves(data: PlotData, axes: Mapping[int, Axes], bands: Bands) -> list["Panel"]:
    """Draw each column on its axes, with shared y limits."""
    previous_limits = [ax.get_ylim() for ax in axes.values() if ax.has_data()]
    panels = [Panel(data, column, ax, data.select_x_scale(column), data.y_scale) for column, ax in axes.items()]
    for index, panel in enumerate(panels):
        entries = panel.draw(bands)
        if panel.color_column is not None:
            add_legend(panel.ax, entries, data.columns[panel.color_column].name)
        elif index == 0:
            add_legend(panel.ax, entries)
    format_panels(panels, previous_limits)
    return panels


def format_panels(panels: Sequence["Panel"], previous_limits: Sequence[tuple[float, float]] = ()) -> None:
    """Give the panels the same y limits, and then their ticks and labels."""
    y_scale, y_range = panels[0].y_scale, np.concatenate([panel.data.y_range for panel in panels])
    # Where columns are correlated, a slice and its partial residuals can leave the range of y by far.
    bounds = y_scale.compute_limits(y_range, [np.array([-np.inf, np.inf])], padding=0.1)
    required = [np.clip(panel.point_values, *bounds) for panel in panels] + [panel.fixed_y for panel in panels]
    optional, is_single = [y for panel in panels for y in panel.curve_values], len({p.ax for p in panels}) == 1
    low, high = y_scale.compute_limits(np.concatenate(required), optional, padding=0.3 if is_single else 0.1)
    limits = np.append([low, high], previous_limits)
    width = 50 if is_single else 34
    for panel in panels:
        panel.ax.set_ylim(limits.min(), limits.max())
        panel.x_scale.format_axis(panel.ax.xaxis, width)
        y_scale.format_axis(panel.ax.yaxis, width - 10)


class Panel:
    """One column of `data` on `ax`. With a `color`, everything is drawn in it."""

    def __init__(self, data: PlotData, column: int, ax: Axes, x_scale: Scale, y_scale: Scale, color: str = "") -> None:
        self.data, self.column, self.ax, self.x_scale, self.y_scale = data, column, ax, x_scale, y_scale
        self._color, self.color_column = color, None if color else find_color_column(data, column)
        self._shown_columns = [column] if self.color_column is None else [column, self.color_column]
        self.point_values, self.fixed_y = data.y_range, np.empty(0)
        self.curve_values: list[FloatArray] = []
        self.lines: list[list[Line2D]] = [[] for _ in data.fits]  # for each fit

    def draw(self, bands: Bands) -> list[LegendEntry]:
        row_entries, curve_entries = self._draw_rows(), self._draw_fits(bands)
        entries = [*row_entries, *curve_entries] if self.color_column is None else [*curve_entries, *row_entries]
        return entries + self._draw_fixed_points()

    def _to_coordinates(self, stored: FloatArray) -> Array:
        """A group's levels and offset may differ from those of the axis."""
        column, axis_column = self.data.columns[self.column], self.x_scale.column
        if column.is_categorical:
            stored = np.array([axis_column.levels.index(level) for level in column.levels], float)[stored.astype(int)]
        return self.x_scale.to_coordinates(stored)

    def _draw_rows(self) -> list[LegendEntry]:
        data, sample, decode_response = self.data, self.data.sample, self.data.result.design.decode_response
        if sample is None:
            return []
        partial_residuals = data.compute_partial_residuals(self._shown_columns)
        self.point_values = y = decode_response(partial_residuals)
        x = self._to_coordinates(sample.rows.x[self.column])
        if self.x_scale.column.is_categorical:
            x = x + np.random.default_rng(0).uniform(-0.7, 0.7, len(x)) * _LEVEL_HALF_WIDTH
        colors: Any = self._color or GRAY
        if self.color_column is not None:
            colors = [f"C{code:.0f}" for code in sample.rows.x[self.color_column]]
        if sample.rows.schema.weight_kind == WeightKind.SIGMA and len(x) <= _MAX_ERROR_BARS:
            lower, upper = data.result.design.decode_interval(partial_residuals, np.asarray(sample.rows.weight, float))
            self.ax.vlines(x, lower, upper, colors, linewidth=0.8, alpha=0.7)
            self.curve_values += [lower, upper]
        self.ax.scatter(x, y, c=colors, zorder=2, **get_scatter_style(sample))
        has_count = self.color_column is None or sample.is_partial
        entries = [create_row_count_entry(sample.rows.size, sample.total_count)] if has_count else []
        return entries + mark_discounted_rows(self.ax, data.is_discounted, x, y)

    def _draw_fits(self, bands: Bands) -> list[LegendEntry]:
        data, ax, color_column = self.data, self.ax, self.color_column
        is_categorical = self.x_scale.column.is_categorical
        grid = data.create_grid(self.column, _MIN_GRID_SIZE, _MAX_GRID_SIZE, None if is_categorical else self.x_scale)
        x, line_width = self._to_coordinates(grid), 2 if len(grid) < 1000 else 0.8
        if is_categorical:  # a short segment at each level
            x, grid = (x[:, None] + [-_LEVEL_HALF_WIDTH, _LEVEL_HALF_WIDTH, np.nan]).ravel(), grid.repeat(3)
        levels = () if color_column is None else data.columns[color_column].levels
        entries: list[LegendEntry] = []
        band_entries: dict[str, LegendEntry] = {}
        for index, (label, result) in enumerate(data.fits):
            for code in range(len(levels) or 1):
                points = {self.column: grid} | ({} if color_column is None else {color_column: float(code)})
                color = f"C{code}" if levels else self._color or f"C{len(ax.lines)}"
                self.curve_values.append(y := data.predict_values(result, points))
                line_style = _LINE_STYLES[index % 4] if levels else "-"
                self.lines[index] += ax.plot(x, y, color=color, linestyle=line_style, linewidth=line_width, zorder=3)
                for kind in bands.kinds:
                    band = self._draw_band(x, data.predict_band(result, points, kind, bands.level), color, kind)
                    band_entries.setdefault(kind, (band, f"{100 * bands.level:g}% {kind}"))
            if not levels:
                self.lines[index][0].set_label(truncate_label(label, 36, max_lines=1).replace("$", r"\$"))
                entries.append((self.lines[index][0], label))
            elif len(data.fits) > 1:
                entries.append((Line2D([], [], color=GRAY, linestyle=_LINE_STYLES[index % 4]), label))
        return [*zip(self.lines[0], levels, strict=True), *entries] if levels else [*entries, *band_entries.values()]

    def _draw_band(self, x: Array, ends: FloatArray, color: str, kind: str) -> Any:
        self.curve_values.append(ends)
        # Renderers overflow on polygons that extend very far outside the axes.
        lower, upper = np.clip(ends, *self.y_scale.compute_limits(self.data.y_range, [ends], padding=20))
        return self.ax.fill_between(x, lower, upper, color=color, alpha=_BAND_OPACITY[kind], linewidth=0, zorder=1)

    def _draw_fixed_points(self) -> list[LegendEntry]:
        result = self.data.result
        if (points := result.method.fixed_points) is None or not {*result.active_columns} <= {*self._shown_columns}:
            return []
        self.fixed_y = result.design.decode_response(points[:, -1])
        style: dict[str, Any] = {"marker": "D", "color": "C3", "edgecolors": "white", "zorder": 4}
        return [
            (self.ax.scatter(self._to_coordinates(points[:, self.column]), self.fixed_y, 50, **style), "fixed point")
        ]


def _can_color(data: PlotData, column: int) -> bool:
    return column in data.free_columns and 0 < len(data.columns[column].levels) <= MAX_COLORS


def _find_sole_color_column(data: PlotData) -> int | None:
    """Of two free columns, the categorical one. If both are, the second, provided that they interact."""
    if len(data.free_columns) != 2:
        return None
    categorical = [column for column in data.free_columns if data.columns[column].is_categorical]
    if len(categorical) == 2 and tuple(categorical) not in data.result.monomials:
        return None
    return next((column for column in reversed(categorical) if _can_color(data, column)), None)
