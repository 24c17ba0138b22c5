"""How a column maps to an axis: coordinates, limits, ticks and the label."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates, ticker

from polywise.array_types import Array, FloatArray
from polywise.data.schema import Column
from polywise.design.expression import Call, ColumnReference, Expression
from polywise.plot.axes import LITERAL_TEXT, truncate_label

TICK_STEPS = [1, 2, 5, 10]  # the default also has 2.5, which gives years such as 2012.5

_MIN_LOG_RATIO = 100
_MIN_RELATIVE_SPAN = 1e-12  # below it, Matplotlib treats the limits of an axis as equal


class Scale(NamedTuple):
    column: Column
    is_log: bool = False

    def to_coordinates(self, stored: FloatArray) -> Array:
        if self.column.kind == "date":
            return (np.round(stored).astype(np.int64) + self.column.offset).astype("datetime64[us]")
        return stored + float(self.column.offset)

    def to_numbers(self, stored: FloatArray) -> FloatArray:
        """For contours and 3-D axes, which take no dates."""
        coordinates = self.to_coordinates(stored)
        return np.asarray(dates.date2num(coordinates)) if self.column.kind == "date" else coordinates

    def create_grid(self, low: float, high: float, size: int) -> FloatArray:
        """Stored values that are evenly spaced on the axis."""
        if self.column.is_categorical:
            return np.arange(len(self.column.levels), dtype=np.float64)
        padding = 0 if low < high else 3600e6 if self.column.kind == "date" else abs(low) / 20 or 1
        return (np.geomspace if self.is_log else np.linspace)(low - padding, high + padding, size)

    def compute_limits(
        self, required: FloatArray, optional: Iterable[FloatArray] = (), padding: float = 0.3
    ) -> tuple[float, float]:
        """Limits that include all `required` values, and `optional` ones within `padding` times that span."""
        if self.is_log:
            required, *optional = (np.log(np.maximum(values, 1e-300)) for values in (required, *optional))
        low, high = float(np.nanmin(required)), float(np.nanmax(required))
        if high - low <= 1e-13 * abs(high):
            low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
        margin = padding * (high - low)
        visible = np.clip(np.concatenate([[low, high], *map(np.ravel, optional)]), low - margin, high + margin)
        low, high = float(np.nanmin(visible)), float(np.nanmax(visible))
        limits = np.array([low - (high - low) / 20, high + (high - low) / 20])
        low, high = (np.exp(np.clip(limits, -690, 690)) if self.is_log else limits).tolist()
        return low, high

    def format_axis(self, axis: Any, width: int = 50, max_lines: int = 2) -> None:
        """Set the scale, the label and the ticks. `width` is about how many characters fit along the axis."""
        column, is_3d = self.column, axis.axes.name == "3d"
        name = f"{column.name} (days)" if column.kind == "duration" else column.name
        axis.set_label_text(truncate_label(name, width, max_lines), **LITERAL_TEXT)
        if column.kind == "date":
            _set_date_ticks(axis, is_3d)
        elif column.is_categorical:
            _set_level_ticks(axis, column.levels, width)
        elif self.is_log and not is_3d:  # 3-D axes have no log scale
            axis.axes.set(**{f"{axis.axis_name}scale": "log"})
            _set_log_ticks(axis)
        elif axis.get_scale() == "linear":
            _set_linear_ticks(axis, width, is_3d)


def select_scale(column: Column, low: float, high: float, prefers_log: bool) -> Scale:
    """For stored values from `low` to `high`."""
    if column.kind != "date" and high - low < _MIN_RELATIVE_SPAN * abs(column.offset):
        return Scale(column._replace(name=f"{column.name} {-column.offset:+}", offset=0))
    return Scale(column, prefers_log and low > 0 and column.kind in ("number", "duration") and not column.offset)


def is_logarithm(expression: Expression, name: str) -> bool:
    """Whether `expression` is a logarithm of the column `name`."""
    match expression:
        case Call("log" | "log10" | "log2" | "log1p", ColumnReference(argument)):
            return argument == name
    return False


def is_spread_over_decades(values: FloatArray) -> bool:
    """Whether a linear axis would crowd half of the distinct values into its first tenth, and a log axis would not."""
    low, median, high = np.quantile(np.unique(values), [0, 0.5, 1])
    if not 0 < low <= high / _MIN_LOG_RATIO:
        return False
    return bool(median < high / 10 and median > low * (high / low) ** 0.2)


def measure_tick_labels(axis: Any) -> int:
    """The number of characters in the longest tick label, under the current limits."""
    return max(map(len, axis.get_major_formatter().format_ticks(axis.get_majorticklocs())), default=0)


def _set_date_ticks(axis: Any, is_3d: bool) -> None:
    locator = dates.AutoDateLocator(minticks=2, maxticks=5) if is_3d else dates.AutoDateLocator(minticks=3, maxticks=8)
    if is_3d:
        locator.maxticks[dates.DAILY] = 6  # with fewer, no step suits a span of two months
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _set_level_ticks(axis: Any, levels: tuple[str, ...], width: int) -> None:
    codes = range(0, len(levels), -(-len(levels) // (width // 3)))
    labels = [truncate_label(levels[code], 20, max_lines=1) for code in codes]
    is_crowded = len(labels) * max(map(len, labels)) > width
    rotation = {"rotation": 30, "ha": "right", "rotation_mode": "anchor", "size": "small"} if is_crowded else {}
    axis.set_ticks(codes, labels, **LITERAL_TEXT, **rotation)
    axis.grid(False)


def _set_log_ticks(axis: Any) -> None:
    low, high = axis.get_view_interval()
    if high < 10 * low:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=TICK_STEPS))
        axis.set_minor_locator(ticker.NullLocator())
        axis.set_major_formatter(ticker.ScalarFormatter())
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
        axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(ticker.NullFormatter())


def _set_linear_ticks(axis: Any, width: int, is_3d: bool) -> None:
    axis.set_major_locator(ticker.MaxNLocator(5 if is_3d else "auto", steps=TICK_STEPS))
    # Matplotlib's spacing assumes labels of at most four digits.
    if axis.axis_name == "x" and not is_3d and (label_length := measure_tick_labels(axis)) > 4:
        bin_count = min(width // (label_length + 2), axis.get_tick_space())
        axis.set_major_locator(ticker.MaxNLocator(max(bin_count, 2), steps=TICK_STEPS))
