"""ONNX and TFLite exports. They contain only the network: no decoding, tiling or NMS."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from crack_tf.image.tiling import PATCH_PX
from crack_tf.inference.freezing import freeze_model
from crack_tf.inference.onnx_conversion import convert_function, describe_conversion_error
from crack_tf.inference.onnx_runtime import create_session
from crack_tf.inference.segmenter import get_fixed_tile_px
from crack_tf.layers import decode_boxes
from crack_tf.models.registry import get_output_layer, get_task
from crack_tf.serving.verification import (
    BOX_TOLERANCE_PX,
    TOLERANCE,
    ExportError,
    create_test_image,
    use_cpu,
    verify_close,
)

ONNX_FILE = "model.onnx"
TFLITE_FILE = "model.tflite"
INPUT_NAME = "photo"
# Mobile accelerators require a static shape, so a model of any input size is given these.
TFLITE_INPUT_PX = {"segmenter": 512, "classifier": PATCH_PX}
DYNAMIC_TEST_SIZES = [(96, 160), (224, 64)]


def write_onnx(model: keras.Model, directory: Path) -> None:
    """Writes `ONNX_FILE`, and verifies it in ONNX Runtime."""
    size = get_input_size(model)
    input_spec = tf.TensorSpec((1, *(size or (None, None)), 3), name=INPUT_NAME)
    with _translate_errors("ONNX", model):
        graph = convert_function(_create_forward(model, input_spec), input_spec)
        session = create_session(graph)
    (directory / ONNX_FILE).write_bytes(graph)
    output_names = [output.name for output in session.get_outputs()]

    def run(images: np.ndarray) -> dict[str, np.ndarray]:
        outputs = session.run(output_names, {INPUT_NAME: images})
        return dict(zip(output_names, outputs, strict=True))

    for test_size in [size] if size else DYNAMIC_TEST_SIZES:
        _verify_outputs(model, run, test_size)


def write_tflite(model: keras.Model, directory: Path) -> None:
    """Writes `TFLITE_FILE`, and verifies it in LiteRT."""
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError as error:
        raise ExportError(
            f'TFLite requires an extra. In the checkout, run: pip install ".[tflite]" ({error})'
        ) from error
    size = get_input_size(model) or (TFLITE_INPUT_PX[get_task(model)],) * 2
    input_spec = tf.TensorSpec((1, *size, 3), name=INPUT_NAME)
    forward = tf.function(_create_forward(model, input_spec), [input_spec], autograph=False)
    with _translate_errors("TFLite", model):
        functions = [forward.get_concrete_function()]
        content = tf.lite.TFLiteConverter.from_concrete_functions(functions, tf.Module()).convert()
        run = Interpreter(model_content=content).get_signature_runner()
    (directory / TFLITE_FILE).write_bytes(content)
    _verify_outputs(model, lambda images: run(**{INPUT_NAME: images}), size)


def get_input_size(model: keras.Model) -> tuple[int, int] | None:
    """Returns the `(height, width)` that a model requires, or `None` if it accepts any."""
    task = get_task(model)
    if task == "classifier":
        return model.input_shape[1:3] if model.input_shape[1] else None
    side_px = get_output_layer(model).input_px if task == "detector" else get_fixed_tile_px(model)
    return (side_px, side_px) if side_px else None


def _create_forward(model: keras.Model, input_spec: tf.TensorSpec) -> Callable:
    frozen = freeze_model(model, input_spec.shape)
    return lambda images: _name_outputs(model, frozen(images))


def _name_outputs(model: keras.Model, output: tf.Tensor) -> dict[str, tf.Tensor]:
    if get_task(model) == "detector":
        boxes, scores = decode_boxes(output)
        return {"boxes": boxes, "scores": scores}
    return {"probabilities": output}


def _verify_outputs(model: keras.Model, run: Callable, size: tuple[int, int]) -> None:
    images = create_test_image(model, size)[None].astype(np.float32)
    outputs = run(images)
    with use_cpu():
        expected_outputs = _name_outputs(model, model(images, training=False))
    for name, expected in expected_outputs.items():
        atol = BOX_TOLERANCE_PX if name == "boxes" else TOLERANCE
        verify_close(name, outputs[name], expected, atol)


@contextmanager
def _translate_errors(format_name: str, model: keras.Model) -> Iterator[None]:
    """Re-raises any exception of a converter or of its runtime as an `ExportError`."""
    try:
        yield
    except Exception as error:
        reason = describe_conversion_error(error)
        raise ExportError(f"Cannot convert {model.name} to {format_name}: {reason}.") from error
