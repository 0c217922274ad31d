"""A grid of images, with one row for each stage of a method."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from jisrc.report.page import HIDDEN_COLOUR

# Each row's name, and its pictures in an array of shape (columns, height, width).
Rows = Mapping[str, np.ndarray]


def image_panels(images: Rows, errors: Rows, titles: Sequence[str], caption: str) -> Figure:
    """Rows of `images` on one grey scale, above rows of signed `errors` on a scale of their own.

    NaN is drawn in blue among the images and in white among the errors.
    """
    first = next(iter(images.values()))
    columns, height, width = first.shape
    greys = colormaps["gray"].with_extremes(bad=HIDDEN_COLOUR)
    grey = greys, Normalize(np.nanmin(first), np.nanmax(first))
    limit = np.nanquantile(np.abs(np.nan_to_num(list(errors.values()))), 0.995) or 1.0
    signed = colormaps["RdBu_r"], Normalize(-limit, limit)
    rows = [(*row, grey) for row in images.items()] + [(*row, signed) for row in errors.items()]

    size = (1.15 * columns + 1.1, 1.15 * height / width * len(rows) + 0.7)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for axes, (name, pictures, style) in zip(grid, rows, strict=True):
        for axis, picture in zip(axes, pictures, strict=True):
            drawn = axis.imshow(picture, *style, interpolation="nearest")
            axis.set(xticks=[], yticks=[])
        axes[0].set_ylabel(name)
    figure.colorbar(drawn, ax=grid[len(images) :], aspect=8, pad=0.01)
    for axis, title in zip(grid[0], titles, strict=True):
        axis.set_title(title, fontsize=9)
    figure.supxlabel(caption, fontsize=9)
    return figure
