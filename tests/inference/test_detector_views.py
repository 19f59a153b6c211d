import keras
import numpy as np
from drawing import save_image

import crack_tf
from crack_tf import Defect
from crack_tf.inference.defects import merge_views
from crack_tf.layers import YoloGrids


def build_darkness_detector():
    """Predicts a box on each dark 8 px cell of its 64 px input."""
    images, grids = keras.Input((None, None, 3)), []
    for stride in (8, 16, 32):
        conv = keras.layers.Conv2D(18, 1)
        grids.append(conv(keras.layers.AveragePooling2D(stride)(images)))
        kernel, bias = np.zeros((1, 1, 3, 18)), np.tile([0, 0, 0, 0, -50, 50], 3)
        if stride == 8:
            kernel[..., 4], bias[4] = -1 / 3, 60
        conv.set_weights([kernel, bias])
    return keras.Model(images, YoloGrids(["cavity"], [(8, 8)] * 9, input_px=64)(grids))


def test_boxes_of_one_defect_merge_across_tiles_and_others_do_not():
    left, right = (0, 0, 100, 100), (75, 0, 175, 100)
    defects = [
        Defect("crack", 0.6, (10, 40, 100, 50)),
        Defect("crack", 0.9, (75, 41, 160, 52)),
        Defect("crack", 0.5, (75, 60, 160, 70)),
        Defect("seepage", 0.4, (75, 41, 160, 52)),
    ]

    merged = merge_views(defects, [left, right, right, right])

    assert merged == [Defect("crack", 0.9, (10, 40, 160, 52)), *defects[2:]]


def test_boxes_are_in_image_pixels_and_tiles_find_small_defects(tmp_path):
    image, model = np.full((256, 512, 3), 200, "uint8"), build_darkness_detector()
    image[64:128, 384:448] = 0
    image[8:16, 16:24] = 0

    (untiled,) = crack_tf.detect(save_image(tmp_path / "a.png", image), model=model)
    tiled = crack_tf.detect(image, model=model, tile_px=64)

    assert (untiled.label, untiled.box) == ("cavity", (384, 64, 448, 128))
    assert (16, 8, 24, 16) in [defect.box for defect in tiled]
    assert crack_tf.detect(np.full((1, 1), 200, "uint8"), model=model) == []
