import numpy as np
import tensorflow as tf
from drawing import create_cracked_image

from crack_tf.data.pipelines.crops import extract_random_crop, fade_cracks
from crack_tf.data.pipelines.packing import pack_image, unpack_rgb
from crack_tf.data.pipelines.sampling import StatelessRandom

SIZE = (64, 64)


def stack_pixels(image, mask):
    return pack_image(np.dstack([image, mask * np.uint8(255)]))


def test_mask_is_transformed_with_the_image():
    rng = np.random.default_rng(0)
    for seed in range(60):
        height, width = rng.integers(1, 150, 2)
        mask = np.kron(rng.random((30, 30)) < 0.3, np.ones((5, 5), bool))[:height, :width]
        pixels = stack_pixels(np.where(mask[..., None], 0, [255] * 3).astype("uint8"), mask)
        center = tf.constant(rng.uniform(-20, 170, 2), tf.float32)

        image, mask = extract_random_crop(pixels, center, SIZE, StatelessRandom(seed), (0.5, 1.6))

        gray, mask = unpack_rgb(image).numpy()[..., 0], mask.numpy()[..., 0]
        assert mask.shape == SIZE
        assert mask[gray < 124].all()
        assert not mask[gray > 131].any()


def test_one_pixel_crack_survives_minification():
    image, mask = np.full((400, 400, 3), 200, "uint8"), np.zeros((400, 400), bool)
    image[:, 200], mask[:, 200] = 0, True
    pixels, center = stack_pixels(image, mask), tf.constant([200.0, 200.0])

    for seed in range(30):
        crop, mask = extract_random_crop(pixels, center, SIZE, StatelessRandom(seed), (0.33, 0.33))

        assert mask.numpy().sum() >= 40  # Of about 64.
        assert unpack_rgb(crop).numpy()[mask.numpy()[..., 0]].mean() < 150


def test_fade_cracks_changes_only_the_crack():
    image, mask = create_cracked_image()
    image[80:82, 10:12] = 0  # A pore.

    faded = unpack_rgb(fade_cracks(pack_image(image), mask[..., None], StatelessRandom(0))).numpy()

    assert image[mask].max() < faded[mask].min() <= faded[mask].max() < image.max()
    assert np.array_equal(faded[50:], image[50:])
