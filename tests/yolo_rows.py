"""Detector outputs with known values."""

import numpy as np

from crack_tf.layers import YoloGrids

ANCHORS = [(side, side) for side in (2, 4, 8, 16, 32, 64, 128, 256, 512)]
LOG_2 = np.log(2)


def create_zero_rows(**options):
    """Returns all-zero logits for a 32×64 image: 3 × (32 + 8 + 2) rows, with two classes."""
    grids = [np.zeros((1, 32 // s, 64 // s, 3 * 7), "float32") for s in (8, 16, 32)]
    return YoloGrids(["crack", "spalling"], ANCHORS, **options)(grids).numpy()
