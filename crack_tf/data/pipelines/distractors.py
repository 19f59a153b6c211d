"""Synthetic distractors (graffiti, joints, cables), drawn once and composited in the graph.

Drawing a distractor changes each pixel by an affine function of its value, so an overlay stores

    output = gain * input + offset * mean_brightness

Paint and shadows are all gain, and opaque objects are all offset.
"""

import numpy as np
import tensorflow as tf

from crack_tf.data.pipelines.packing import (
    compile_with_xla,
    merge_channels,
    pack_image,
    split_channels,
)
from crack_tf.data.pipelines.photometric import estimate_brightness
from crack_tf.data.pipelines.sampling import StatelessRandom, derive_seed
from crack_tf.data.pipelines.warping import Size
from crack_tf.data.synthetic.canvas import Canvas
from crack_tf.data.synthetic.lookalikes import draw_lookalikes

MIN_OVERLAY_COUNT = 8
MAX_OVERLAY_PIXELS = 512 * 256 * 256  # At 7 bytes per pixel, 235 MB.
FIXED_POINT_ONE = 128  # Gains and offsets are stored as uint8 multiples of 1/128.
DARK_LEVEL, BRIGHT_LEVEL, MEAN_LEVEL = 40, 160, 128


class DistractorOverlays:
    """A fixed collection of overlays, each used with random flips.

    Args:
        count: How many to draw. It is clipped to the limits above.
        size: `(height, width)` of the crops.
        seed: Seeds the drawing.
    """

    def __init__(self, count: int, size: Size, seed: int) -> None:
        count = max(min(count, MAX_OVERLAY_PIXELS // (size[0] * size[1])), MIN_OVERLAY_COUNT)
        overlays = [_draw_overlay(size, derive_seed(seed, "overlay", i)) for i in range(count)]
        with tf.device("CPU"):
            self.layers = [tf.constant(np.stack(layer)) for layer in zip(*overlays, strict=True)]

    def composite(
        self, image: tf.Tensor, mask: tf.Tensor, rng: StatelessRandom
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Applies a random overlay to a packed `image`, and clears what it occludes in `mask`."""
        index = rng.integers(self.layers[0].shape[0])
        flipped_axes = tf.where(rng.uniform(0.0, 1.0, [2]) < 0.5)[:, 0]
        gain, offset, is_visible = [
            tf.reverse(tf.gather(layer, index), flipped_axes) for layer in self.layers
        ]
        return _apply_overlay(image, pack_image(gain), pack_image(offset)), mask & is_visible


def _draw_overlay(size: Size, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws one distractor on two gray levels, and solves for the gain and the offset."""
    dark, _ = _draw_on_gray(DARK_LEVEL, size, seed)
    bright, is_visible = _draw_on_gray(BRIGHT_LEVEL, size, seed)
    gain = (bright - dark) / (BRIGHT_LEVEL - DARK_LEVEL)
    offset = (dark - gain * DARK_LEVEL) / MEAN_LEVEL
    gain, offset = (np.rint(layer * FIXED_POINT_ONE).clip(0, 255) for layer in (gain, offset))
    return gain.astype(np.uint8), offset.astype(np.uint8), is_visible[..., None]


def _draw_on_gray(level: int, size: Size, seed: int) -> tuple[np.ndarray, np.ndarray]:
    image, is_visible = np.full((*size, 3), level, np.uint8), np.ones(size, bool)
    canvas = Canvas(image, is_visible, np.random.default_rng(seed))
    canvas.brightness = MEAN_LEVEL  # Opaque objects must have one color on both levels.
    draw_lookalikes(canvas, 1)
    return image.astype(np.float32), is_visible


@compile_with_xla
def _apply_overlay(image: tf.Tensor, gain: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
    brightness = estimate_brightness(image)
    channels = zip(*map(split_channels, (image, gain, offset)), strict=True)
    return merge_channels(
        [
            (gains * values + offsets * brightness) / FIXED_POINT_ONE
            for values, gains, offsets in channels
        ]
    )
