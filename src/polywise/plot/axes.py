"""Creating axes, and adding labels and legends in which the user's text stays text."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from polywise.errors import InputError
from polywise.formatting import escape_control_characters

AxesArray: TypeAlias = NDArray[np.object_]
AxesLike: TypeAlias = Axes | Sequence[Axes] | AxesArray
LegendEntry: TypeAlias = tuple[Artist, str]

GRAY = "#5b6470"
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # a $ in a name does not start mathtext


def create_figure(width: float = 6.4, height: float = 4.2) -> Figure:
    """A figure registered with pyplot, so that `pyplot.show` and notebooks display it."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def apply_style(ax: Axes) -> Axes:
    """For axes that polywise creates. Those that a user passes keep their own style."""
    if ax.name != "3d":
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25, linewidth=0.6)
        ax.set_axisbelow(True)
    return ax


def resolve_axes(ax: object) -> Axes:
    """The argument `ax`, or new axes for None."""
    if ax is None:
        return apply_style(create_figure().add_subplot())
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib axes, got {type(ax).__name__}.")
    return ax


def flatten_axes(axes: AxesLike) -> list[Axes]:
    flattened = np.ravel(np.asarray(axes, object)).tolist()
    if not flattened or not all(isinstance(ax, Axes) for ax in flattened):
        raise InputError(f"Expected Matplotlib axes, or an array of them, got {type(axes).__name__}.")
    return flattened  # type: ignore[no-any-return]


def resolve_panels(ax: AxesLike | None, panel_count: int) -> list[Axes]:
    """Axes for each panel: new ones, a subdivision of a single `ax`, or those in `ax`."""
    column_count = panel_count if panel_count <= 3 else min(5, math.ceil(math.sqrt(panel_count)))
    row_count = math.ceil(panel_count / column_count)
    if ax is None:
        figure = create_figure(0.6 + 3.1 * column_count, 0.9 + 2.6 * row_count)
        return [apply_style(figure.add_subplot(row_count, column_count, index + 1)) for index in range(panel_count)]
    if isinstance(ax, Axes) and (subplot_spec := ax.get_subplotspec()):
        parent, grid = ax.figure, subplot_spec.subgridspec(row_count, column_count)
        ax.remove()
        return [parent.add_subplot(grid[index]) for index in range(panel_count)]
    panels = flatten_axes(ax)
    if len(panels) < panel_count:
        raise InputError(f"This model is drawn in {panel_count} panels, but ax has {len(panels)}. Pass one for each.")
    return panels[:panel_count]


def add_caption(panels: Sequence[Axes], title: str, note: str) -> None:
    """For panels that share a new figure and a y scale."""
    figure: Any = panels[0].figure
    figure.suptitle(title, size="medium", **LITERAL_TEXT)
    figure.supxlabel(textwrap.fill(note, int(15 * figure.get_figwidth())), size="small", color=GRAY, **LITERAL_TEXT)
    for panel in panels:
        if (subplot_spec := panel.get_subplotspec()) and not subplot_spec.is_first_col():
            panel.set_ylabel("")
            panel.tick_params(labelleft=False)


def truncate_label(text: str, width: int, max_lines: int = 2) -> str:
    """`text` wrapped at `width` characters, with an ellipsis for what exceeds `max_lines`."""
    text = escape_control_characters(text)
    if len(text) <= width:
        return text
    if max_lines == 1:
        return text[: width - 1] + "…"
    lines = textwrap.wrap(text, width)
    return "\n".join(lines[:max_lines]) + "…" * (len(lines) > max_lines)


def add_legend(ax: Axes, entries: Sequence[LegendEntry], title: str = "") -> None:
    """Extend the legend. Matplotlib would skip a label that starts with _, unless it is passed explicitly."""
    handles: dict[str, Any] = {}
    if (previous := ax.get_legend()) is not None:
        handles = dict(zip((text.get_text() for text in previous.get_texts()), previous.legend_handles, strict=True))
    labeled = [*handles.items(), *((label, artist) for artist, label in entries if label not in handles)]
    if not labeled:
        return
    legend = ax.legend(
        [artist for _, artist in labeled],
        [truncate_label(label, 36, max_lines=1) for label, _ in labeled],
        title=truncate_label(title, 30, max_lines=1),
        loc="best",
        ncols=1 + (len(labeled) > 7),
        fontsize="small",
        title_fontsize="small",
        framealpha=0.8,
        edgecolor="none",
    )
    legend.set_in_layout(False)
    for text in (*legend.get_texts(), legend.get_title()):
        text.set(**LITERAL_TEXT)
