"""NumPy reference implementations of the layers, written from the papers' definitions."""

import numpy as np
from scipy import ndimage, special


def create_random_array(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def randomize_weights(layer, inputs):
    """Builds `layer` with random weights, since the initial zeros and ones would mask errors."""
    layer(inputs)
    rng = np.random.default_rng(0)
    for weight in layer.trainable_weights:
        weight.assign(rng.normal(scale=0.4, size=weight.shape))
    return layer


def get_weights(layer):
    return [weight.numpy() for weight in layer.trainable_weights]


def assert_close(actual, expected):
    assert tuple(actual.shape) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, atol=2e-4, rtol=1e-4)


def convolve(x, kernel, dilation=1):
    """A convolution with `padding="same"`."""
    padding = len(kernel) // 2 * dilation
    padded = np.pad(x, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    return sum(
        padded[:, i * dilation :, j * dilation :][:, : x.shape[1], : x.shape[2]] @ kernel[i, j]
        for i, j in np.ndindex(kernel.shape[:2])
    )


def gelu(x):
    return x * special.ndtr(x)


def conv_bn(x, kernel, gamma, beta, dilation=1):
    """Uses the initial statistics of batch normalization: mean 0 and variance 1."""
    return convolve(x, kernel, dilation) / np.sqrt(1 + 1e-5) * gamma + beta


def conv_bn_gelu(x, kernel, gamma, beta, dilation=1):
    return gelu(conv_bn(x, kernel, gamma, beta, dilation))


def normalize(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def soft_pool(x):
    return (special.softmax(x, axis=(1, 2)) * x).sum((1, 2), keepdims=True)


def soft_pool_2x2(x):
    rows, columns = range(0, x.shape[1], 2), range(0, x.shape[2], 2)
    pooled = [[soft_pool(x[:, i : i + 2, j : j + 2])[:, 0, 0] for j in columns] for i in rows]
    return np.transpose(pooled, (2, 0, 1, 3))


def window_attention(layer, x):
    """Computes each pixel's attention over its window directly, without a shift or a mask."""
    kernel, bias = get_weights(layer.query_key_value)
    out_kernel, out_bias = get_weights(layer.project)
    table = layer.position_bias.numpy()
    query, key, value = np.split(x @ kernel + bias, 3, axis=-1)
    head_dim = x.shape[-1] // layer.heads
    pixels = np.array(list(np.ndindex(x.shape[1:3])))
    cells = (pixels - layer.shift) // layer.window

    y = np.zeros_like(x)
    for (i, j), cell in zip(pixels, cells, strict=True):
        rows, columns = pixels[(cells == cell).all(axis=1)].T
        for image, head in np.ndindex(len(x), layer.heads):
            head_slice = slice(head * head_dim, (head + 1) * head_dim)
            keys, values = (a[image, rows, columns, head_slice] for a in (key, value))
            logits = keys @ query[image, i, j, head_slice] / np.sqrt(head_dim)
            logits += table[head, i - rows + layer.window - 1, j - columns + layer.window - 1]
            y[image, i, j, head_slice] = special.softmax(logits) @ values
    return y @ out_kernel + out_bias


def deformable_conv(layer, x):
    """Samples each tap of each pixel with SciPy's bilinear interpolation."""
    offset_kernel, offset_bias = get_weights(layer.steer)
    row_offsets, column_offsets, modulation = np.split(
        convolve(x, offset_kernel) + offset_bias, 3, axis=-1
    )
    kernel, size = layer.kernel.numpy(), layer.kernel_size

    y = np.zeros((*x.shape[:3], layer.filters))
    for image, i, j, tap in np.ndindex(row_offsets.shape):
        (u, v), index = divmod(tap, size), (image, i, j, tap)
        coordinates = [
            [i + u - size // 2 + row_offsets[index]],
            [j + v - size // 2 + column_offsets[index]],
        ]
        sample = [
            ndimage.map_coordinates(plane, coordinates, order=1, mode="grid-constant")[0]
            for plane in x[image].transpose(2, 0, 1)
        ]
        y[image, i, j] += special.expit(modulation[index]) * (sample @ kernel[u, v])
    return y
