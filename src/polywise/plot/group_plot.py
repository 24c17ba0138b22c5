"""The fit of each group over that group's rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from polywise.data.fields import resolve_keys
from polywise.data.group_keys import format_key
from polywise.data.source import BatchSource
from polywise.data.weights import Weights
from polywise.design.design_spec import DesignSpec
from polywise.plot.axes import (
    LITERAL_TEXT,
    AxesLike,
    LegendEntry,
    add_caption,
    add_legend,
    resolve_axes,
    resolve_panels,
    truncate_label,
)
from polywise.plot.captions import describe_slices
from polywise.plot.curves import Bands, Panel, format_panels
from polywise.plot.models import Band, LabeledFit, select_bands
from polywise.plot.plot_data import MAX_COLORS, PlotData
from polywise.plot.points import create_row_count_entry
from polywise.plot.sampling import SAMPLE_SIZE, Reservoir, Sample, open_plot_rows
from polywise.plot.scales import Scale
from polywise.results.conditional import read_fixed_values
from polywise.results.grouped_result import GroupedResult

_MAX_PANELS = 30


def list_group_fits(grouped: GroupedResult) -> dict[int, LabeledFit]:
    """The groups to draw, by index: the first that have rows."""
    max_count = _MAX_PANELS if len(grouped.schema.columns) == 1 else MAX_COLORS
    return {
        index: LabeledFit(", ".join(format_key(keys[index]) for keys in grouped.key_columns), result)
        for index in np.flatnonzero(grouped.statistics.n)[:max_count].tolist()
        if (result := grouped.get_result(index))
    }


def sample_groups(
    grouped: GroupedResult, fits: Mapping[int, LabeledFit], x: Any, y: Any, data: Any, weights: Weights, by: Any
) -> dict[int, Sample | None]:
    """One pass for all groups."""
    encoding = replace(next(iter(fits.values())).result.design.encoding, derived=())  # these may differ by group
    rows = open_plot_rows(DesignSpec(grouped.schema, encoding), x, y, data, weights)
    assert isinstance(rows.source, BatchSource)
    source = replace(rows.source, keys=resolve_keys(grouped.by if by is None else by, rows.source.table))
    reservoirs = {fit.result: Reservoir(fit.result, SAMPLE_SIZE // len(fits)) for fit in fits.values()}
    results = {index: fit.result for index, fit in fits.items()}
    drawn = replace(grouped, get_result=results.get)  # skips the rows of the other groups
    for batch in rows._replace(source=source).iter_batches():
        for result, _, part in drawn.split_batch(source, batch):
            reservoirs[result].add_batch(part if encoding.response else part.align_response(result.schema.response))
    return {index: reservoirs[result].create_sample() for index, result in results.items()}


def draw_groups(
    grouped: GroupedResult,
    fits: Mapping[int, LabeledFit],
    samples: Mapping[int, Sample | None],
    ax: AxesLike | None,
    at: Mapping[Any, Any] | None,
    band: Band,
    level: float,
) -> list[Axes]:
    """A color for each group or, if there are more groups than colors, a panel for each."""
    layers = [PlotData([fit], samples.get(index), read_fixed_values(fit.result, at)) for index, fit in fits.items()]
    columns = sorted({column for layer in layers for column in layer.free_columns})[:_MAX_PANELS]
    bands = [Bands(select_bands(layer.fits, band, level, column_count=2), level) for layer in layers]
    has_facets = len(layers) > MAX_COLORS
    panel_count = len(layers) if has_facets else len(columns)
    axes = [resolve_axes(ax)] if panel_count == 1 else resolve_panels(ax, panel_count)
    y_scale = layers[0].y_scale._replace(is_log=all(layer.y_scale.is_log for layer in layers))
    panels: list[Panel] = []
    entries: dict[str, LegendEntry] = {}
    for position, column in enumerate(columns):
        x_scale = _merge_scales(grouped, layers, column)
        for index, layer in enumerate(layers):
            panel_ax, color = (axes[index], "C0") if has_facets else (axes[position], f"C{index}")
            panels.append(panel := Panel(layer, column, panel_ax, x_scale, y_scale, color))
            panel.draw(bands[index])
            entries.setdefault(label := layer.fits[0].label, (panel.lines[0][0], label))
            if has_facets:
                panel_ax.set_title(truncate_label(label, 30, max_lines=1), size="medium", **LITERAL_TEXT)
    format_panels(panels)
    group_count, title = np.count_nonzero(grouped.statistics.n), ", ".join(grouped.by)
    if len(layers) < group_count:
        title = f"first {len(layers)} of {group_count:,}: {title}"
    if not has_facets:
        add_legend(axes[0], [*entries.values(), *_list_row_count_entries(samples)], title)
    if ax is None and len(axes) > 1:
        add_caption(axes, title if has_facets else "", "" if has_facets else describe_slices(layers[0], len(columns)))
    return axes


def _merge_scales(grouped: GroupedResult, layers: list[PlotData], column: int) -> Scale:
    if grouped.schema.columns[column].is_categorical:
        return Scale(grouped.schema.columns[column])
    scales = [layer.select_x_scale(column) for layer in layers]
    return scales[0]._replace(is_log=all(scale.is_log for scale in scales))


def _list_row_count_entries(samples: Mapping[int, Sample | None]) -> list[LegendEntry]:
    drawn_count = sum(sample.rows.size for sample in samples.values() if sample)
    total_count = sum(sample.total_count for sample in samples.values() if sample)
    return [create_row_count_entry(drawn_count, total_count)] if drawn_count < total_count else []
