"""Partitions feature maps into non-overlapping square windows, for attention and pooling."""

from keras import KerasTensor, ops


def pad_to_windows(x: KerasTensor, size: int, value: float = 0) -> KerasTensor:
    """Pads `(batch, height, width, channels)` at the bottom and right to multiples of `size`."""
    _, height, width, _ = ops.shape(x)
    padding = [(0, 0), (0, -height % size), (0, -width % size), (0, 0)]
    return ops.pad(x, padding, constant_values=value)


def partition_windows(x: KerasTensor, size: int) -> KerasTensor:
    """Maps `(batch, rows * size, columns * size, c)` to `(batch, rows, columns, size**2, c)`."""
    batch, height, width, channels = ops.shape(x)
    rows, columns = height // size, width // size
    x = ops.reshape(x, (batch, rows, size, columns, size * channels))
    return ops.reshape(ops.swapaxes(x, 2, 3), (batch, rows, columns, size**2, channels))


def merge_windows(x: KerasTensor, size: int) -> KerasTensor:
    """Inverts `partition_windows`."""
    batch, rows, columns, _, channels = ops.shape(x)
    x = ops.reshape(x, (batch, rows, columns, size, size * channels))
    return ops.reshape(ops.swapaxes(x, 2, 3), (batch, rows * size, columns * size, channels))
