import numpy as np
import pytest
from layer_references import (
    assert_close,
    conv_bn,
    conv_bn_gelu,
    convolve,
    create_random_array,
    deformable_conv,
    gelu,
    get_weights,
    normalize,
    randomize_weights,
    soft_pool,
    soft_pool_2x2,
)
from scipy import special

from crack_tf import layers


def test_sim_matches_reference():
    x = create_random_array(2, 5, 7, 4)
    layer = randomize_weights(layers.SIM(), x)

    y = conv_bn_gelu(x, *get_weights(layer.narrow), dilation=2)
    outer = np.einsum("bic,bjc->bijc", y.mean(2), y.mean(1))

    assert_close(layer(x), conv_bn_gelu(outer, *get_weights(layer.widen)))


@pytest.mark.parametrize("activation", ["gelu", None])
def test_fcm_matches_reference(activation):
    x = create_random_array(2, 5, 8, 4)
    layer = randomize_weights(layers.FCM(groups=1, dilated_activation=activation), x)
    dilated_weights = get_weights(layer.dilated)
    gamma, beta, *pooled_weights = get_weights(layer.pooled)

    dilated = conv_bn(conv_bn_gelu(x, *dilated_weights[:3]), *dilated_weights[3:6], dilation=2)
    dilated = gelu(dilated) if activation else dilated
    dilated = conv_bn_gelu(dilated[:, ::2, ::2], *dilated_weights[6:])
    pooled = conv_bn_gelu(normalize(soft_pool_2x2(x), (1, 2, 3)) * gamma + beta, *pooled_weights)

    assert_close(layer(x), dilated + pooled)


@pytest.mark.parametrize("normalize_projection", [False, True])
def test_ram_matches_reference(normalize_projection):
    cnn, swin = create_random_array(2, 3, 4, 6), create_random_array(2, 3, 4, 5)
    layer = randomize_weights(layers.RAM(normalize_projection), [cnn, swin])
    project, describe, gate = map(get_weights, (layer.project, layer.describe, layer.gate))

    a = deformable_conv(layer.deform.layers[0], cnn)
    if normalize_projection:
        s = np.maximum(conv_bn(swin, *project), 0)
    else:
        s = convolve(swin, project[0]) + project[1]
    pools = s.mean((1, 2), keepdims=True), s.max((1, 2), keepdims=True), soft_pool(s)
    average, maximum, soft = (np.maximum(pool @ describe[0] + describe[1], 0) for pool in pools)
    p = special.expit((soft * (average + maximum)) @ gate[0] + gate[1])

    assert_close(layer([cnn, swin]), a + p * a + s)
    assert layers.RAM.from_config(layer.get_config()).normalize_projection == normalize_projection
