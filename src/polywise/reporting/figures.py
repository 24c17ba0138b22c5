"""The plots of `polywise.plot` as inline SVG. Each panel is an image of its own, so a narrow page can stack them."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations, islice
from typing import Any, NamedTuple

from markupsafe import Markup
from matplotlib import rc_context, style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from polywise.plot.axes import LITERAL_TEXT, add_legend, apply_style, truncate_label
from polywise.plot.captions import describe_held_values, describe_slices
from polywise.plot.curves import Bands, draw_curves, list_panel_columns
from polywise.plot.error_curves import draw_errors, mark_position
from polywise.plot.models import LabeledFit, select_bands
from polywise.plot.output import render_figure
from polywise.plot.plot_data import PlotData
from polywise.plot.residual_plot import draw_observed_values, draw_residuals
from polywise.plot.surfaces import draw_contours, draw_surface, locate_optima
from polywise.reporting.slider import Slider
from polywise.table import Table

_MAX_PANELS, _MAX_SLIDER_PANELS, _MAX_CONTOUR_PANELS = 12, 3, 6
_LEVEL = 0.95


class PanelGroup(NamedTuple):
    images: list[Markup]
    caption: str = ""


@contextmanager
def use_report_style() -> Iterator[None]:
    """Independent of the user's settings, with text left to the browser and reproducible ids."""
    with style.context("default"), rc_context({"svg.fonttype": "none", "svg.hashsalt": "polywise"}):
        yield


def render_fit(data: PlotData) -> PanelGroup:
    if data.is_surface:
        ax = _create_axes((5.2, 4), projection="3d")
        draw_surface(data, ax)
        return PanelGroup([_render_svg(ax, "The fitted surface over the rows")])
    columns = list_panel_columns(data, _MAX_PANELS)
    axes = {column: _create_axes(_get_panel_size(len(columns))) for column in columns}
    draw_curves(data, axes, Bands(select_bands(data.fits, True, _LEVEL, len(data.free_columns)), _LEVEL))
    caption = describe_slices(data, len(columns)) if len(columns) > 1 else ""
    return PanelGroup([_render_svg(ax, "The fit over the rows") for ax in axes.values()], caption)


def render_residuals(data: PlotData) -> PanelGroup:
    if len(data.free_columns) == 1:
        return PanelGroup([_render_svg(draw_residuals(data, _create_axes(_get_panel_size(1))), "Residuals")])
    residuals, observed = (
        draw(data, _create_axes(_get_panel_size(2))) for draw in (draw_residuals, draw_observed_values)
    )
    return PanelGroup([_render_svg(residuals, "Residuals"), _render_svg(observed, "Observed against fitted values")])


def render_contours(data: PlotData) -> PanelGroup:
    """A contour plot for each pair of numeric columns, the most influential first."""
    ranked = data.rank_columns(column for column in data.free_columns if not data.columns[column].is_categorical)
    pairs, images = list(islice(combinations(ranked[:4], 2), _MAX_CONTOUR_PANELS)), []
    for pair in pairs:
        held = {column: data.held_values[column] for column in data.free_columns if column not in pair}
        plane, ax = PlotData(data.fits, data.sample, held), _create_axes((5.2, 4) if len(pairs) == 1 else (4.2, 3.4))
        draw_contours(plane, ax, locate_optima(plane, None))
        ax.grid(False)
        ax.set_title(truncate_label(describe_held_values(plane, held), 44), size="medium", **LITERAL_TEXT)
        images.append(_render_svg(ax, "Contours of the fit"))
    return PanelGroup(images, "Circles are runs, colored by their response. A star marks an optimum in that plane.")


def render_slider(data: PlotData, slider: Slider) -> PanelGroup:
    """Each image has the curves of every step, marked with `data-step`."""
    steps = sorted(slider.steps, key=lambda step: step.number != slider.current)
    overlay = PlotData([*data.fits, *(LabeledFit("", step.result) for step in steps[1:])], data.sample)
    numeric = [c for c in list_panel_columns(overlay, len(data.columns)) if not data.columns[c].is_categorical]
    columns = sorted(data.rank_columns(numeric)[:_MAX_SLIDER_PANELS])
    size = _get_panel_size(len(columns) + 1)
    panels = draw_curves(overlay, {column: _create_axes(size) for column in columns}, Bands()) if columns else []
    for panel in panels:
        for step, lines in zip(steps, panel.lines, strict=True):
            for code, line in enumerate(lines):
                line.set(gid=f"step-{step.number}", linestyle="-", color=f"C{code}")
        if legend := panel.ax.get_legend():
            legend.remove()
    images = [_render_svg(panel.ax, f"The fit at the selected {slider.kind}") for panel in panels]
    is_sliced = any(len(overlay.free_columns) > 1 + (panel.color_column is not None) for panel in panels)
    caption = "Other columns are held at typical values. Only the curves follow the slider, not the points."
    return PanelGroup([*images, _render_errors(slider, size)], caption if is_sliced else "")


def _render_errors(slider: Slider, size: tuple[float, float]) -> Markup:
    ax, (numbers, results, criteria, _) = _create_axes(size), zip(*slider.steps, strict=True)
    rmse = [result.rmse for result in results]
    if slider.kind == "degree":
        entries = draw_errors(ax, Table({"degree": numbers, "rmse": rmse, "cv_rmse": criteria}), "degree", slider.best)
        add_legend(ax, [*entries, (mark_position(ax, slider.best), f"best: degree {slider.best}")])
    else:
        ax.plot(numbers, rmse, linewidth=2, marker="o", markersize=4)
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        ax.set(xlabel="step", ylabel="training RMSE", ylim=(0, 1.1 * max(rmse) or 1))
    low, high = ax.get_xlim()
    half_width = max(0.4, (high - low) / 60)
    for number in numbers:
        ax.axvspan(number - half_width, number + half_width, color="C0", alpha=0.13, linewidth=0, gid=f"step-{number}")
    ax.set_xlim(min(low, numbers[0] - half_width), max(high, numbers[-1] + half_width))
    return _render_svg(ax, f"The error at each {slider.kind}")


def _get_panel_size(panel_count: int) -> tuple[float, float]:
    """In inches, for panels that a wide page shows one, two or three to a row."""
    return (5.2, 3.3) if panel_count == 1 else (3.9, 2.9) if panel_count in (2, 4) else (3.2, 2.5)


def _create_axes(size: tuple[float, float], **options: Any) -> Any:
    return apply_style(Figure(size, layout="constrained").add_subplot(**options))


def _render_svg(ax: Any, description: str) -> Markup:
    """Matplotlib escapes the text, so every < in its output starts one of its own tags."""
    file, metadata = io.BytesIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
    render_figure(ax.figure, file, format="svg", dpi=170, metadata=metadata)
    svg = re.sub(r'(?s)^.*?<svg [^>]*(viewBox="[^"]*")[^>]*>', r"\1>", file.getvalue().decode())
    svg = re.sub(r'<g id="step-(\d+)"', r'<g data-step="\1"', svg)
    svg = re.sub(r'(?s)<g id="[^"]*"', "<g", re.sub(r"(?s)<style.*?</style>", "", svg))  # ids would repeat
    return Markup(f'<svg role="img" aria-label="{description}" {svg}')
