"""Matplotlib figures that render in Jupyter without pyplot, and the images that they show."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

# Covers images scaled to 0..1 or -1..1, and images standardized with ImageNet's statistics.
MAX_NORMALIZED_VALUE = 3


class NotebookFigure(Figure):
    """A figure with a PNG representation. A plain `Figure` has one only after pyplot is used."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def create_figure(
    row_count: int, column_count: int, cell_inches: tuple[float, float]
) -> tuple[Figure, np.ndarray]:
    """Returns a figure and its 2-D array of axes, each of `(width, height)` `cell_inches`."""
    size_inches = (cell_inches[0] * column_count, cell_inches[1] * row_count)
    figure = NotebookFigure(size_inches, layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False)


def convert_to_uint8(images: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Converts RGB images with values from 0 to 255, and rejects normalized ones."""
    low = min(float(image.min()) for image in images)
    high = max(float(image.max()) for image in images)
    is_float = images[0].dtype.kind not in "iu"
    if is_float and 0 < max(high, -low) <= MAX_NORMALIZED_VALUE:
        raise ValueError(
            f"Expected RGB values from 0 to 255, got {low:.2g} to {high:.2g}. The models rescale "
            "their input themselves, so they receive a normalized image as black and predict a "
            "blank mask. Remove the division by 255 or the `Rescaling` layer from the pipeline."
        )
    return [image.clip(0, 255).astype(np.uint8) for image in images]
