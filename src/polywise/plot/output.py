"""Writing a figure to a file."""

import os
import warnings
from pathlib import Path
from typing import Any, BinaryIO

from matplotlib.figure import Figure

from polywise.atomic_write import write_atomically
from polywise.errors import InputError
from polywise.plot.axes import AxesLike, flatten_axes

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp", "tif", "tiff")


def save(axes: AxesLike, path: str | os.PathLike[str], dpi: float = 150) -> None:
    """Write the figure of `axes` to a file.

    Args:
        axes: what a function of `polywise.plot` returned.
        path: its suffix selects the format: .png, .svg, .pdf, .jpg, .webp or .tif.
        dpi: pixels per inch.

    Raises:
        InputError: for an unknown suffix or a failed write. An existing file is then unchanged.
    """
    image_format = Path(path).suffix.lower().removeprefix(".")
    if image_format not in _FORMATS:
        suffixes = ", ".join(f".{suffix}" for suffix in _FORMATS)
        raise InputError(f"Cannot infer an image format from {os.fspath(path)!r}. Use one of the suffixes {suffixes}.")
    figure = flatten_axes(axes)[0].get_figure(root=True)
    assert figure is not None
    with write_atomically(path) as file:
        render_figure(figure, file, format=image_format, dpi=dpi)


def render_figure(figure: Figure, file: BinaryIO, **options: Any) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # one warning for each character of a name
        figure.savefig(file, **options)
