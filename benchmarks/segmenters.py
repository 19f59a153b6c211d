"""Times the segmentation loss for each mask layout, and inference with `backbone_unet`."""

from functools import partial

import numpy as np
import tensorflow as tf
from timing import create_parser, time_call

import crack_tf


def time_losses(batch_size: int, side_px: int, repeats: int) -> None:
    rng = np.random.default_rng(0)
    class_ids = rng.integers(0, 3, (batch_size, side_px, side_px))
    binary_masks = class_ids == 1
    cases = {
        "0/1 masks": (binary_masks[..., None], 1),
        "0/255 masks without a channel axis": (255 * binary_masks, 1),
        "three classes as indices": (class_ids, 3),
    }
    for name, (labels, num_classes) in cases.items():
        predictions = rng.random((*class_ids.shape, num_classes), "float32")
        inputs = tf.constant(labels.astype("float32")), tf.constant(predictions)
        loss = tf.function(crack_tf.losses.FocalDice())
        timing = time_call(partial(loss, *inputs), repeats=repeats, warmups=1)
        print(f"FocalDice, {batch_size} images of {side_px} px, {name}: {timing}")


def time_backbone_unet(sides_px: list[int], repeats: int) -> None:
    predict = tf.function(crack_tf.models.backbone_unet("MobileNet"))
    for side_px in sides_px:
        images = tf.zeros((1, side_px, side_px, 3))
        timing = time_call(partial(predict, images), repeats=repeats, warmups=1)
        print(f"backbone_unet('MobileNet'), one image of {side_px} px: {timing}")


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    if arguments.smoke:
        time_losses(batch_size=1, side_px=32, repeats=1)
        time_backbone_unet([32], repeats=1)
        return
    for batch_size in (8, 80):
        time_losses(batch_size, side_px=256, repeats=arguments.repeats)
    time_backbone_unet([512, 1620], arguments.repeats)


if __name__ == "__main__":
    main()
