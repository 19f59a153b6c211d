"""Converts the common mask layouts to the one that losses, metrics and APSD compute on.

A mask may omit its batch axis or its channel axis. A binary mask may be 0/1, boolean or 0/255. A
multi-class mask may be one-hot or hold class indices, with class 0 as the background.
"""

from collections.abc import Sequence

from keras import KerasTensor, ops

# A mask whose maximum reaches this value is read as 0/255. The margin above 1 allows for the
# overshoot of interpolation and for class indices, and the margin below 255 for resized thin lines.
MIN_8_BIT_PEAK = 16
# In a 3D array, a last axis of 2 to this many elements could be either the width or the classes.
MAX_AMBIGUOUS_SIZE = 8


def standardize_masks(
    y_true: KerasTensor, y_pred: KerasTensor, target_class_ids: Sequence[int] | None = None
) -> tuple[KerasTensor, KerasTensor]:
    """Converts labels and probabilities to a common shape, with one channel per target class.

    Args:
        y_true: Masks in any layout that the module docstring lists.
        y_pred: Probabilities of shape `(batch, height, width, classes)`. With one class, also
            `(batch, height, width)`, `(height, width, 1)` or `(height, width)`.
        target_class_ids: The channels to return. Defaults to the only channel, or else to all
            channels except 0, the background.

    Returns:
        `y_true` and `y_pred` as `(batch, height, width, target classes)` float32, from 0 to 1.

    Raises:
        ValueError: If the shapes are incompatible or ambiguous.

    Example:
        >>> y_true, y_pred = standardize_masks(np.array([[0, 255]]), np.array([[0.1, 0.8]]))
        >>> ops.convert_to_numpy(y_true).tolist()
        [[[[0.0], [1.0]]]]
    """
    y_true = ops.cast(y_true, "float32")
    y_pred = ops.cast(y_pred, "float32")
    received = f"Received: y_true.shape={tuple(y_true.shape)}, y_pred.shape={tuple(y_pred.shape)}"

    y_pred = _expand_prediction(y_pred, y_true, received)
    y_true = _expand_label(y_true, y_pred, received)
    num_classes = y_pred.shape[-1]
    if num_classes > 1 and y_true.shape[-1] == 1:
        y_true = _encode_one_hot(y_true, num_classes)
    else:
        y_true = _rescale_to_unit_range(y_true)

    if target_class_ids is None:
        return (y_true, y_pred) if num_classes == 1 else (y_true[..., 1:], y_pred[..., 1:])
    class_ids = list(target_class_ids)
    if not class_ids or not set(class_ids) <= set(range(num_classes)):
        raise ValueError(
            f"`target_class_ids` must list channels of `y_pred`, from 0 to {num_classes - 1}. "
            f"Received: target_class_ids={class_ids}"
        )
    return ops.take(y_true, class_ids, axis=3), ops.take(y_pred, class_ids, axis=3)


def _expand_prediction(y_pred: KerasTensor, y_true: KerasTensor, received: str) -> KerasTensor:
    """Adds the batch axis and the channel axis to `y_pred` where they are missing."""
    rank = len(y_pred.shape)
    if rank == 4:
        return y_pred
    if rank == 2:
        return y_pred[None, :, :, None]
    if rank == 3:
        last_size = y_pred.shape[-1]
        is_single_image = last_size == 1 or tuple(y_true.shape) == tuple(y_pred.shape[:2])
        if is_single_image:
            return y_pred[None]
        if len(y_true.shape) == 4 or last_size is None or last_size > MAX_AMBIGUOUS_SIZE:
            return y_pred[..., None]
    raise ValueError(
        "Cannot identify the axes of `y_pred`. Expected shape (batch, height, width, classes); "
        f"add a missing axis with `y_pred[None]` or `y_pred[..., None]`. {received}"
    )


def _expand_label(y_true: KerasTensor, y_pred: KerasTensor, received: str) -> KerasTensor:
    """Adds the axes that give `y_true` the shape of the 4D `y_pred`, or one channel."""
    rank = len(y_true.shape)
    if rank == 2:
        candidates = [y_true[None, :, :, None]]
    elif rank == 3:
        candidates = [y_true[..., None], y_true[None]]
    else:
        candidates = [y_true] if rank == 4 else []

    num_classes = y_pred.shape[-1]
    # A `tf.data` pipeline may leave the channels of a binary mask unknown.
    valid_channels = (1, None) if num_classes == 1 else (1, num_classes)
    for candidate in candidates:
        size_pairs = zip(candidate.shape[:3], y_pred.shape[:3], strict=True)
        sizes_match = all(None in pair or pair[0] == pair[1] for pair in size_pairs)
        if sizes_match and candidate.shape[-1] in valid_channels:
            return candidate
    raise ValueError(
        "`y_true` must have the batch size, height and width of `y_pred`, and either its number "
        f"of channels or one channel. {received}"
    )


def _rescale_to_unit_range(masks: KerasTensor) -> KerasTensor:
    """Divides each 0/255 mask by 255, and clips all masks to the range from 0 to 1."""
    peak = ops.max(masks, axis=(1, 2, 3), keepdims=True)
    divisor = ops.where(peak >= MIN_8_BIT_PEAK, 255.0, 1.0)
    return ops.clip(masks / divisor, 0.0, 1.0)


def _encode_one_hot(masks: KerasTensor, num_classes: int) -> KerasTensor:
    """Converts `(batch, height, width, 1)` class indices to one channel per class."""
    if num_classes == 2:  # A binary mask, which may be 0/255.
        foreground = _rescale_to_unit_range(masks)
        return ops.concatenate([1 - foreground, foreground], axis=3)
    class_ids = ops.cast(ops.round(masks[..., 0]), "int32")
    # `one_hot` encodes an invalid index as zeros, and `keras.ops` has no assertion. The sparse
    # cross-entropy checks its labels: it raises on a CPU, and makes this ratio NaN when compiled.
    extreme_ids = ops.stack([ops.min(class_ids), ops.max(class_ids)])
    uniform_logits = ops.zeros((2, num_classes), "float32")
    entropies = ops.sparse_categorical_crossentropy(extreme_ids, uniform_logits, from_logits=True)
    one_if_valid = ops.mean(entropies / entropies)
    return one_if_valid * ops.one_hot(class_ids, num_classes, dtype="float32")
