import numpy as np
import pytest
import tensorflow as tf

from crack_tf.data.pipelines.packing import merge_channels, pack_image, split_channels, unpack_rgb


@pytest.mark.parametrize("channel_count", [3, 4])
def test_packing_preserves_every_channel(channel_count):
    image = np.random.default_rng(0).integers(256, size=(64, 64, channel_count), dtype=np.uint8)

    packed = pack_image(image)
    channels = split_channels(packed, channel_count)

    np.testing.assert_array_equal(np.dstack(channels), image)
    np.testing.assert_array_equal(merge_channels(channels), packed)
    np.testing.assert_array_equal(unpack_rgb(packed), image[..., :3])


def test_merge_channels_rounds_and_does_not_overflow_into_the_next_channel():
    packed = merge_channels(tf.unstack([300.0, 1.6, -9.0, 254.6]))

    assert tf.bitcast(packed, tf.uint8).numpy().tolist() == [255, 2, 0, 255]
