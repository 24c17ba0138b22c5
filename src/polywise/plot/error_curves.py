"""Errors against the degree, and against the steps of gradient descent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from polywise.array_types import FloatArray
from polywise.errors import InputError
from polywise.plot.axes import GRAY, LegendEntry, add_legend, resolve_axes
from polywise.plot.scales import TICK_STEPS
from polywise.table import Table

_MAX_MARKERS = 31
_MIN_LOG_RATIO = 30  # errors that differ by a larger factor get a log axis


def degrees(table: Table, *, textbook: bool = False, ax: Axes | None = None) -> Axes:
    """Draw the training and cross-validated error of each degree, and mark the selected degree.

    Args:
        table: the result of `compare_degrees`.
        textbook: whether to draw the training MSE, the variance of the fitted values and the RMSE instead.
        ax: the axes to draw on. Default: those of a new figure.

    Returns:
        The axes.

    Raises:
        InputError: if `table` is not from `compare_degrees`.
    """
    _check_table(table, "compare_degrees", "degree", "rmse", "cv_rmse")
    ax, best = resolve_axes(ax), getattr(table, "best", None)
    if textbook:
        labels = {"mse": "training MSE (“bias”)", "variance": "variance of the fitted values", "rmse": "RMSE"}
        entries = _draw_columns(ax, table, "degree", labels, "on the training rows")
        ax.set_ylim(bottom=0)
    else:
        entries = draw_errors(ax, table, "degree", best)
    if best is not None:
        entries.append((mark_position(ax, best), f"best: degree {best}"))
    add_legend(ax, entries)
    return ax


def bias_variance(table: Table, *, ax: Axes | None = None) -> Axes:
    """Draw the three components of the expected squared error, and their sum, against the degree.

    Args:
        table: the result of `bias_variance`.
        ax: the axes to draw on. Default: those of a new figure.

    Returns:
        The axes.

    Raises:
        InputError: if `table` is not from `bias_variance`.
    """
    _check_table(table, "bias_variance", "degree", "bias2", "variance", "noise", "total")
    ax, total = resolve_axes(ax), table["total"]
    labels = {"bias2": "bias²", "variance": "variance", "noise": "noise", "total": "total"}
    entries = _draw_columns(ax, table, "degree", labels, "expected squared error")
    if np.isfinite(total).any():
        index = int(np.nanargmin(total))
        _set_error_limits(ax, np.append(total[: index + 1], total[total <= 4 * total[index]]), total[index], 100)
        entries.append((mark_position(ax, table["degree"][index]), f"lowest: degree {table['degree'][index]}"))
    add_legend(ax, entries)
    return ax


def descent(errors: Sequence[float] | FloatArray, *, ax: Axes | None = None) -> Axes:
    """Draw the error at each step of gradient descent.

    Args:
        errors: the second result of `gradient_descent`.
        ax: the axes to draw on. Default: those of a new figure.

    Returns:
        The axes.

    Raises:
        InputError: if `errors` is not a non-empty sequence of numbers.
    """
    try:
        (values,) = np.asarray(errors, np.float64).reshape(1, len(errors))
        low, high = values.min(), values.max()
    except (TypeError, ValueError):
        raise InputError("errors must be a list of numbers: the second result of gradient_descent.") from None
    ax = resolve_axes(ax)
    ax.plot(values, linewidth=2, marker="." if len(values) <= _MAX_MARKERS else "")
    if 0 < _MIN_LOG_RATIO * low < high:
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(_create_integer_locator())
    ax.set(xlabel="step", ylabel="error (half the mean squared error)")
    return ax


def draw_errors(ax: Axes, table: Table, x_name: str, selected: int | None) -> list[LegendEntry]:
    """The columns `rmse` and `cv_rmse` against the column `x_name`. The limits include its `selected` value."""
    entries = _draw_columns(ax, table, x_name, {"rmse": "training", "cv_rmse": "cross-validated"}, "error (RMSE)")
    entries[1][0].set(linestyle="--")  # with many rows it coincides with the training error
    held_out = table["cv_rmse"]
    required = held_out[(table[x_name] == selected) | (held_out <= 2 * np.nanmax(table["rmse"]))]
    _set_error_limits(ax, np.append(table["rmse"], required), np.fmin.reduce(held_out), 3)
    return entries


def mark_position(ax: Axes, x: int) -> Line2D:
    return ax.axvline(x, color=GRAY, linestyle=":", linewidth=1.3)


def _check_table(table: object, function_name: str, *column_names: str) -> None:
    if not isinstance(table, Table) or not {*column_names} <= {*table.columns}:
        raise InputError(f"The first argument must be the table that {function_name} returns.")


def _create_integer_locator() -> MaxNLocator:
    return MaxNLocator("auto", integer=True, steps=TICK_STEPS, min_n_ticks=1)


def _draw_columns(ax: Axes, table: Table, x_name: str, labels: dict[str, str], y_label: str) -> list[LegendEntry]:
    style: dict[str, Any] = {"linewidth": 2, "marker": "o" if len(table) <= _MAX_MARKERS else "", "markersize": 4}
    lines = [ax.plot(table[x_name], table[name], label=label, **style)[0] for name, label in labels.items()]
    ax.xaxis.set_major_locator(_create_integer_locator())
    ax.set(xlabel=x_name, ylabel=y_label)
    return list(zip(lines, labels.values(), strict=True))


def _set_error_limits(ax: Axes, required: FloatArray, min_error: float, lower_factor: float) -> None:
    """Errors above the `required` ones are clipped. A log axis ends `lower_factor` times below `min_error`."""
    max_error = float(np.nanmax(required))
    if 1e-12 * max_error < min_error < max_error / _MIN_LOG_RATIO:
        ax.set_yscale("log")
        ax.set_ylim(min_error / lower_factor, max_error * 2)
    else:
        ax.set_ylim(0, 1.15 * max_error or 1)
