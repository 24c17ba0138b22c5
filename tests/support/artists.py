"""Reading back what was drawn."""

import numpy as np
from matplotlib.collections import PathCollection, PolyCollection


def list_scatters(ax):
    return [np.asarray(artist.get_offsets()) for artist in ax.collections if isinstance(artist, PathCollection)]


def get_points(ax):
    return list_scatters(ax)[0]


def get_band_vertices(ax):
    return [artist.get_paths()[0].vertices for artist in ax.collections if isinstance(artist, PolyCollection)]


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]
