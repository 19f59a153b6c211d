import numpy as np
import tensorflow as tf
from scipy import ndimage

from crack_tf.serving.graphs.components import label_points


def test_label_points_matches_scipy():
    label = tf.function(label_points, [tf.TensorSpec((None, 2), tf.int32)], autograph=False)
    rng = np.random.default_rng(0)
    for density in np.linspace(0, 1, 50):
        mask = rng.random(rng.integers(1, 60, 2)) < density
        expected_labels, expected_count = ndimage.label(mask, np.ones((3, 3)))

        labels, count = label(np.argwhere(mask).astype("int32"))

        assert count == expected_count
        assert np.array_equal(labels + 1, expected_labels[mask])
