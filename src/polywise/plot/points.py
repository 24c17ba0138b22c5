"""The markers of sampled rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from polywise.array_types import Array, BoolArray
from polywise.plot.axes import GRAY, LegendEntry
from polywise.plot.sampling import Sample


def get_scatter_style(sample: Sample, mask: BoolArray | slice = slice(None)) -> dict[str, Any]:
    """Markers get smaller and lighter with the number of rows, and larger with a row's weight."""
    log_count, weights = np.log10(sample.rows.size), sample.rows.compute_weights()
    area = np.interp(log_count, [1.5, 3.5], [24, 6]) * np.clip(np.sqrt(weights / np.median(weights)), 0.7, 2.2)
    return {
        "s": area[mask] if np.ptp(area) else area[0],
        "alpha": np.interp(log_count, [1.5, 3.5], [0.8, 0.35]),
        "linewidths": 0,
        "rasterized": sample.rows.size > 300,
    }


def create_row_count_entry(drawn_count: int, total_count: int) -> LegendEntry:
    prefix = f"{drawn_count:,} of " if drawn_count < total_count else ""
    marker = Line2D([], [], color=GRAY, marker="o", markersize=4, linestyle="")
    return marker, f"{prefix}{total_count:,} row{'s' * (total_count > 1)}"


def mark_discounted_rows(ax: Axes, is_discounted: BoolArray, *coordinates: Array) -> list[LegendEntry]:
    """Circle the rows to which a robust loss gave little weight."""
    if not is_discounted.any():
        return []
    is_dense = np.count_nonzero(is_discounted) > 50
    style: dict[str, Any] = {"facecolors": "none", "edgecolors": "C3", "linewidths": 0.6 if is_dense else 1.2}
    style |= {"s": 24 if is_dense else 70, "zorder": 4, "rasterized": is_dense}
    return [(ax.scatter(*(values[is_discounted] for values in coordinates), **style), "discounted")]
