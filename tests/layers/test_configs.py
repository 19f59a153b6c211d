import keras
import pytest
from layer_references import (
    create_random_array,
)

from crack_tf import layers


@pytest.mark.parametrize(
    ("layer_class", "options"),
    [
        (layers.CBAM, {"reduction": 2, "kernel_size": 3}),
        (layers.DeformableConv2D, {"filters": 2, "kernel_size": 5}),
        (layers.FCM, {"groups": 2, "dilated_activation": None}),
        (layers.MirrorPad, {"margin": 1, "multiple": 4, "remainder": 2}),
        (layers.SIM, {}),
        (layers.SoftPool2D, {"size": 3}),
        (layers.SwinBlock, {"heads": 2, "window": 3, "shift": 1, "drop_path_rate": 0.5}),
    ],
)
def test_config_round_trip_preserves_options_and_propagates_dtype_policy(layer_class, options):
    x = create_random_array(2, 5, 7, 4)
    layer = layer_class.from_config(
        layer_class(**options).get_config() | {"dtype": "mixed_bfloat16"}
    )

    assert {name: getattr(layer, name) for name in options} == options
    assert layer(x).shape == layer.compute_output_shape(x.shape)
    sublayers = [s for s in layer._flatten_layers() if not isinstance(s, keras.layers.InputLayer)]
    assert {sublayer.compute_dtype for sublayer in sublayers} == {"bfloat16"}


def test_invalid_arguments_are_named_in_errors():
    with pytest.raises(ValueError, match=r"`heads`.*6 input channels.*heads=4"):
        layers.SwinBlock(heads=4)(keras.Input((8, 8, 6)))
    with pytest.raises(ValueError, match=r"`shift`.*shift=8"):
        layers.WindowAttention(heads=1, window=8, shift=8)
    with pytest.raises(ValueError, match=r"`kernel_size`.*kernel_size=2"):
        layers.DeformableConv2D(4, kernel_size=2)
