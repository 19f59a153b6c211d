"""Adds the APSD regularizer to the training of any segmenter."""

import keras

from crack_tf.layers import APSD


def with_apsd(
    model: keras.Model,
    weight: float = 0.2,
    *,
    deviation_weight: float = 1.0,
    fade_px: float = 50.0,
    compare_with_label: bool = False,
) -> keras.Model:
    """Wraps a segmenter so that `fit` adds APSD to the compiled loss.

    Args:
        model: Maps `(batch, height, width, 3)` RGB, from 0 to 255, to `(batch, height, width, 1)`
            crack probabilities.
        weight: φ, the weight of the term.
        deviation_weight: λ. See `layers.apsd`.
        fade_px: See `layers.apsd`.
        compare_with_label: Whether to compare with the standard deviation of the labeled crack. A
            layer has no access to the targets, so the wrapper then takes `(images, masks)`.

    Returns:
        A model that shares the weights of `model`. Train it, then save or export `model`.

    Example:
        >>> wrapper = with_apsd(model, weight=0.2)
        >>> wrapper.compile("adam", FocalDice())
        >>> wrapper.fit(dataset)
        >>> model.save("model.keras")
    """
    # A subclassed model has no `input_shape`.
    input_shape = getattr(model, "input_shape", (None, None, None, 3))
    image = keras.Input(input_shape[1:], name="photo")
    predictions = model(image)
    if len(predictions.shape) != 4 or predictions.shape[-1] != 1:
        raise ValueError(
            "`with_apsd` expects a segmenter with one output channel, the crack probability. "
            f"Received: model {model.name!r} with output_shape={predictions.shape}"
        )

    labels = [keras.Input((*input_shape[1:3], 1), name="label")] if compare_with_label else []
    apsd_layer = APSD(weight, deviation_weight, fade_px, name="apsd")
    outputs = apsd_layer([image, predictions, *labels])
    inputs = (image, *labels) if labels else image
    return keras.Model(inputs, outputs, name=f"{model.name}_with_apsd")


def unwrap_apsd(wrapper: keras.Model) -> keras.Model:
    """Returns the segmenter inside a wrapper from `with_apsd`."""
    return next(layer for layer in wrapper.layers if isinstance(layer, keras.Model))
