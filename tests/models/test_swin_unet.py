import keras
import numpy as np
import pytest

import crack_tf
from crack_tf.models.swin_unet import swin_pair

RESNET_CHANNELS = (128, 256, 512, 1024)
SWIN_DIMS = (96, 192, 384, 768)


def count_conv(kernel_size, input_channels, filters, bias=False, batch_norm=False):
    """Counts trainable parameters. Each normalization has a scale and an offset per channel."""
    return kernel_size**2 * input_channels * filters + (bias + 2 * batch_norm) * filters


def count_conv_norm(kernel_size, input_channels, filters):
    return count_conv(kernel_size, input_channels, filters, batch_norm=True)


def count_dense(input_channels, units):
    return count_conv(1, input_channels, units, bias=True)


def count_resnet():
    """ResNet-50 at half width: a 32-channel stem and 3/4/6/3 bottlenecks."""
    count, input_channels = count_conv_norm(7, 3, 32), 32
    for block_count, channels in zip((3, 4, 6, 3), RESNET_CHANNELS, strict=True):
        count += count_conv_norm(1, input_channels, channels)  # The projection shortcut.
        for _ in range(block_count):
            count += count_conv_norm(1, input_channels, channels // 4)
            count += count_conv_norm(3, channels // 4, channels // 4)
            count += count_conv_norm(1, channels // 4, channels)
            input_channels = channels
    return count


def count_swin():
    """Swin-T with 8×8 patches and 8×8 windows, one SIM per stage and an FCM between stages."""
    count = count_conv(8, 3, 96, bias=True) + 2 * 96
    for dim, depth, heads in zip(SWIN_DIMS, (2, 2, 6, 2), (3, 6, 12, 24), strict=True):
        attention = count_dense(dim, 3 * dim) + count_dense(dim, dim) + 15**2 * heads
        mlp = count_dense(dim, 4 * dim) + count_dense(4 * dim, dim)
        count += depth * (attention + mlp + 2 * 2 * dim)
        count += count_conv_norm(3, dim, dim // 2) + count_conv_norm(1, dim // 2, dim)  # SIM.
    for dim in SWIN_DIMS[:-1]:
        count += sum(
            count_conv_norm(k, c, 2 * dim) for k, c in [(1, dim), (3, 2 * dim), (1, 2 * dim)]
        )
        count += 2 * dim + count_conv_norm(1, dim, 2 * dim)  # The pooled branch.
    return count


def count_rams():
    count = 0
    for channels, dim in zip(RESNET_CHANNELS, SWIN_DIMS, strict=True):
        count += count_conv(3, channels, channels) + count_conv(3, channels, 27, bias=True)
        count += count_conv_norm(1, dim, channels)
        count += count_dense(channels, channels // 2) + count_dense(channels // 2, channels)
    return count


def count_decoder():
    """A 1024-channel convolution, four levels with skips, and a last upsampling to 16 channels."""
    count = count_conv_norm(3, 1024, 1024)
    for channels, skip_channels in zip((512, 256, 128, 64), (512, 256, 128, 32), strict=True):
        count += count_conv(2, 2 * channels, channels, bias=True)
        count += count_conv_norm(3, channels + skip_channels, channels)
        count += count_conv_norm(3, channels, channels)
    return count + count_conv(2, 64, 16, bias=True) + count_conv(3, 16, 1, bias=True)


def test_paper_preset_matches_the_published_architecture():
    cbam = 2 * 1024 * (1024 // 16) + count_conv(7, 2, 1)
    expected = count_resnet() + count_swin() + count_rams() + cbam + count_decoder()

    model = crack_tf.models.st_unet(input_shape=(256, 256, 3))

    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == expected
    # He et al.'s decoder has 21.6 M parameters, and their whole network about 81 M.
    assert count_decoder() == pytest.approx(21.6e6, abs=0.05e6)
    assert expected == pytest.approx(81.4e6, abs=0.2e6)
    assert model.output_shape == (None, 256, 256, 1)
    assert model.get_layer("swin_0_0_plain").drop_path_rate == 0
    assert model.get_layer("swin_3_0_shifted").drop_path_rate == 0.1


def test_cbam_is_optional():
    with_cbam, without_cbam = (crack_tf.models.st_unet("tiny", cbam=cbam) for cbam in (True, False))

    assert with_cbam.count_params() - without_cbam.count_params() == 2 * 256 * 16 + 7 * 7 * 2


@pytest.mark.slow
def test_options_of_the_paper_preset_reload_and_train_with_xla(tmp_path):
    """Covers a shared SIM, stochastic depth and RAM's normalization, which `"tiny"` lacks."""
    keras.utils.set_random_seed(0)
    x = features = keras.Input((4, 4, 4))
    sim = crack_tf.layers.SIM()
    for pair in range(2):
        x = swin_pair(x, 1, 2, f"swin_{pair}", sim, drop_path_rates=(0.0, 0.1))
    outputs = crack_tf.layers.RAM(normalize_projection=True)([features, x])
    keras.Model(features, outputs).save(tmp_path / "model.keras")
    model = crack_tf.models.load_model(tmp_path / "model.keras")
    model.compile("adam", "mse", jit_compile=True)
    model.optimizer.build(model.trainable_variables)
    inputs = np.random.default_rng(0).normal(size=(2, 4, 4, 4))

    losses = model.fit(inputs, 0 * inputs, epochs=50, verbose=0).history["loss"]

    assert model.jit_compile
    assert losses[-1] < 0.8 * losses[0]
