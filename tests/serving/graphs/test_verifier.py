import cv2
import keras
import numpy as np
import tensorflow as tf
from drawing import build_threshold_segmenter
from keras import layers

from crack_tf.inference.postprocessing import find_cracks
from crack_tf.inference.segmenter import Segmenter
from crack_tf.inference.served_model import decode_gray_png
from crack_tf.inference.verifier import Verifier
from crack_tf.serving.graphs.base import IMAGE_SPEC
from crack_tf.serving.graphs.segmenter import SegmenterGraph


def build_reddish_cell_verifier():
    """Scores a cell near 1 if its mean red level exceeds its mean blue level, and otherwise 0."""
    image = keras.Input((None, None, 3))
    head = layers.Conv2D(1, 1, activation="sigmoid", use_bias=False, name="cell_scores")
    model = keras.Model(image, head(layers.AveragePooling2D(16)(image)))
    head.set_weights([np.array([1.0, 0, -1]).reshape(1, 1, 3, 1)])
    return model


def test_graph_rejects_same_components_as_python():
    segmenter, verifier = build_threshold_segmenter(), build_reddish_cell_verifier()
    graph = SegmenterGraph(segmenter, verifier)
    predict = tf.function(graph.predict_crack_mask, [IMAGE_SPEC], autograph=False)
    blank = np.full((731, 905, 3), (180, 200, 220), "uint8")
    blank[:, 450:] = (220, 200, 180)
    image = blank.copy()
    for top in range(20, 700, 100):  # Each line is further into the reddish half than the last.
        cv2.line(image, (top, top), (top + 280, top + 10), (0, 0, 0), 3)
    candidates = find_cracks(Segmenter(segmenter), image)
    expected, _ = Verifier(verifier).verify(image, candidates)

    mask = decode_gray_png(predict(image)["mask_png_bytes"].numpy()) > 0

    assert 0 < expected.sum() < candidates.sum()
    assert np.array_equal(mask, expected)
    assert predict(blank)["crack_fraction"] == 0
