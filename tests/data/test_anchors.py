import numpy as np

from crack_tf.data import kmeans_anchors
from crack_tf.data.box_samples import BoxSample


def test_kmeans_recovers_nine_distinct_shapes():
    sides = 2.0 ** np.arange(1, 10)
    boxes = np.float32([[0, 0, side, side] for side in sides])
    sample = BoxSample("drawn", (1024, 512), boxes, ("crack",) * 9, frozenset(["crack"]), None)

    assert np.allclose(kmeans_anchors([sample] * 3, input_px=512), sides[:, None] / 2)
