"""Grids of captioned images."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from crack_tf.plots.figures import convert_to_uint8, create_figure

MAX_COLUMNS = 6


def plot_patch_grid(
    images: Sequence[np.ndarray], captions: Sequence[str], inches: float = 2.2
) -> Figure:
    """Plots uint8 RGB `images` in rows, each `inches` wide and below its caption."""
    row_count = max(math.ceil(len(images) / MAX_COLUMNS), 1)
    column_count = min(max(len(images), 2), MAX_COLUMNS)
    figure, axes = create_figure(row_count, column_count, (inches, inches + 0.4))
    for axis in axes.flat:
        axis.set_axis_off()
    for axis, image, caption in zip(axes.flat, images, captions, strict=False):
        axis.imshow(image)
        axis.set_title(caption, fontsize="small", parse_math=False)
    return figure


def plot_pictures(images: Mapping[str, ArrayLike], inches: float = 3.0) -> Figure:
    """Plots images and probability maps in a grid.

    Args:
        images: From a caption to `(height, width, 3)` RGB from 0 to 255, or to a
            `(height, width)` or `(height, width, 1)` map from 0 to 1.
        inches: The width of each image.

    Returns:
        A figure with up to six images per row.

    Example:
        >>> plot_pictures({"image": scene.photo, "mask": scene.mask})
    """
    rgb_images = [_convert_to_rgb(image) for image in images.values()]
    return plot_patch_grid(rgb_images, list(images), inches)


def _convert_to_rgb(image: ArrayLike) -> np.ndarray:
    pixels = np.atleast_3d(np.asarray(image))
    if pixels.shape[2:] == (1,):
        return colormaps["magma"](pixels[..., 0].astype(float), bytes=True)[..., :3]
    if pixels.shape[2:] != (3,):
        raise ValueError(f"Expected an image with 1 or 3 channels, got the shape {pixels.shape}.")
    return convert_to_uint8([pixels])[0]
