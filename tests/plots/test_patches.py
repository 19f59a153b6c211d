import numpy as np
import pytest
from matplotlib import colormaps

from crack_tf.plots import plot_pictures


def test_rgb_is_clipped_and_maps_use_fixed_colormap():
    image = np.full((4, 6, 3), (300.0, 128.0, -5.0))
    figure = plot_pictures({"image": image, "half": np.full((4, 6, 1), 0.5)})

    first_pixels = {
        axis.get_title(): axis.images[0].get_array()[0, 0].tolist() for axis in figure.axes
    }
    assert first_pixels == {
        "image": [255, 128, 0],
        "half": [*colormaps["magma"](0.5, bytes=True)[:3]],
    }


def test_batch_is_rejected():
    with pytest.raises(ValueError, match=r"got the shape \(2, 4, 6, 3\)"):
        plot_pictures({"batch": np.zeros((2, 4, 6, 3))})
