"""Photometric augmentation: it changes pixel values and leaves the labels valid.

Images are packed (see `packing`), and only their RGB is kept. Inside `Dataset.map`, AutoGraph turns
each `if` on a random tensor into a `tf.cond`.
"""

from collections.abc import Collection

import tensorflow as tf

from crack_tf.data.pipelines.packing import (
    compile_with_xla,
    merge_channels,
    pack_image,
    split_channels,
    unpack_rgb,
)
from crack_tf.data.pipelines.sampling import StatelessRandom

BLUR_RADIUS_PX = 3
NOISE_TILE_PX = 64


def apply_photometric_augmentation(
    image: tf.Tensor, rng: StatelessRandom, augmentations: Collection[str]
) -> tf.Tensor:
    """Applies those of `"light"` and `"camera"` that are in `augmentations`."""
    if "light" in augmentations:
        image = randomize_lighting(image, rng)
    if "camera" in augmentations:
        image = add_camera_artifacts(image, rng)
    return image


def randomize_lighting(image: tf.Tensor, rng: StatelessRandom) -> tf.Tensor:
    """Jitters contrast, tone curve, exposure, tint and saturation, and may cast a shadow."""
    if rng.random() < 0.12:
        image = _cast_shadow(image, rng)
    exposure = rng.normal(0.0, 1.0) * tf.where(rng.random() < 0.85, 0.2, 0.55) - 0.03
    return _adjust_colors(
        image,
        contrast=tf.exp(rng.normal(0.0, 0.2)),
        midtone_gain=rng.normal(0.0, 0.2),
        channel_gains=tf.exp(exposure + rng.normal(0.0, 0.04, [3])),
        saturation=tf.where(rng.random() < 0.05, 0.0, rng.uniform(0.6, 1.4)),
    )


def add_camera_artifacts(image: tf.Tensor, rng: StatelessRandom) -> tf.Tensor:
    """May blur or sharpen, add sensor noise and compress as JPEG."""
    height, width = image.shape
    if rng.random() < 0.3:
        blurred = apply_gaussian_blur(image, sigma_px=rng.uniform(0.5, 1.3))
        # A negative weight extrapolates away from the blurred image: unsharp masking.
        image = _blend(image, blurred, weight=tf.where(rng.random() < 0.6, 1.0, -0.7))
    if rng.random() < 0.2:
        # Drawing a normal value for every pixel would take longer than the rest of this function.
        tile = rng.normal(0.0, rng.uniform(1.0, 6.0), [NOISE_TILE_PX, NOISE_TILE_PX])
        noise = tf.tile(tile, [height // NOISE_TILE_PX + 1, width // NOISE_TILE_PX + 1])
        image = _add_noise(image, noise[:height, :width])
    if rng.random() < 0.2:
        compressed = tf.image.adjust_jpeg_quality(unpack_rgb(image), 40 + rng.integers(55))
        image = pack_image(tf.ensure_shape(compressed, (height, width, 3)))
    return image


@compile_with_xla
def estimate_brightness(image: tf.Tensor) -> tf.Tensor:
    """Returns the mean pixel value of a subsampled grid."""
    return tf.reduce_mean(split_channels(image[::16, ::16]))


def apply_gaussian_blur(image: tf.Tensor, sigma_px: tf.Tensor) -> tf.Tensor:
    """Applies a separable Gaussian filter, with the border pixels repeated."""
    offsets = tf.range(-BLUR_RADIUS_PX, BLUR_RADIUS_PX + 1, dtype=tf.float32)
    kernel = tf.nn.softmax(-0.5 * tf.square(offsets / sigma_px))
    for _ in range(2):  # The transposition makes the second pass horizontal.
        padded = tf.concat(
            [image[:1]] * BLUR_RADIUS_PX + [image] + [image[-1:]] * BLUR_RADIUS_PX, 0
        )
        image = tf.transpose(_convolve_columns(padded, kernel))
    return image


def _cast_shadow(image: tf.Tensor, rng: StatelessRandom) -> tf.Tensor:
    """Darkens the positive region of a smooth random field."""
    field = tf.image.resize(rng.normal(0.0, 1.0, [3, 3, 1]), image.shape)[..., 0]
    edge_sharpness = 90.0 ** rng.random()
    opacity = tf.clip_by_value(field * edge_sharpness, 0.0, 1.0) * rng.uniform(0.3, 0.7)
    return _blend(image, tf.zeros_like(image), opacity)


@compile_with_xla
def _adjust_colors(
    image: tf.Tensor,
    contrast: tf.Tensor,
    midtone_gain: tf.Tensor,
    channel_gains: tf.Tensor,
    saturation: tf.Tensor,
) -> tf.Tensor:
    mean, channels = estimate_brightness(image), split_channels(image)
    gray = tf.add_n(channels) / 3
    tinted_gains = tf.reduce_mean(channel_gains) * (1 - saturation) + channel_gains * saturation
    adjusted = []
    for values, gain in zip(channels, tf.unstack(tinted_gains), strict=True):
        values = gray + (values - gray) * saturation
        values = tf.clip_by_value(mean + (values - mean) * contrast, 0.0, 255.0)
        # A parabola through black and white: close to gamma correction, without its slow power.
        adjusted.append(values * (1 + midtone_gain * (1 - values / 255)) * gain)
    return merge_channels(adjusted)


@compile_with_xla
def _convolve_columns(padded: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Computes a valid convolution along the first axis."""
    height = padded.shape[0] - kernel.shape[0] + 1
    terms = [
        [weight * values for values in split_channels(padded[tap : tap + height])]
        for tap, weight in enumerate(tf.unstack(kernel))
    ]
    return merge_channels([tf.add_n(list(channel)) for channel in zip(*terms, strict=True)])


@compile_with_xla
def _blend(image: tf.Tensor, other: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    pairs = zip(split_channels(image), split_channels(other), strict=True)
    return merge_channels([start + (end - start) * weight for start, end in pairs])


@compile_with_xla
def _add_noise(image: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    return merge_channels([values + noise for values in split_channels(image)])
