import json
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from architectures import build_custom_segmenter, list_architectures, load_architecture
from drawing import build_threshold_classifier
from keras import layers

import crack_tf
from crack_tf.data.synthetic import synthetic_scene
from crack_tf.inference.onnx_runtime import create_session
from crack_tf.layers import CentreCropLike, MirrorPad, decode_boxes
from crack_tf.serving import ExportError, portable
from crack_tf_launcher import main

litert = pytest.importorskip("ai_edge_litert.interpreter")

parametrize_format = pytest.mark.parametrize("format", ["onnx", "tflite"])


def create_batch(input_shape):
    """Returns a batch of one image, with odd sides if `input_shape` is dynamic."""
    size = input_shape[1:3] if isinstance(input_shape[1], int) else (75, 109)
    return synthetic_scene(tuple(size), seed=5, cracks=2).photo[None].astype("float32")


def run_onnx(path):
    session = create_session(path.read_bytes())
    images = create_batch(session.get_inputs()[0].shape)
    names = [output.name for output in session.get_outputs()]
    return images, dict(zip(names, session.run(names, {"photo": images}), strict=True))


def run_tflite(path):
    run = litert.Interpreter(str(path)).get_signature_runner()
    images = create_batch(run.get_input_details()["photo"]["shape"].tolist())
    return images, run(photo=images)


def assert_matches_keras(model, version, format):
    images, outputs = {"onnx": run_onnx, "tflite": run_tflite}[format](version / f"model.{format}")
    if "boxes" in outputs:
        boxes, scores = decode_boxes(model(images))
        assert np.allclose(outputs["boxes"], boxes, atol=0.1, rtol=1e-3)
        assert np.allclose(outputs["scores"], scores, atol=1e-3)
    else:
        assert np.allclose(outputs["probabilities"], model(images), atol=1e-3)


@parametrize_format
@pytest.mark.parametrize("name", list_architectures(fast={"squeezenet"}))
def test_exported_architecture_matches_keras(name, format, tmp_path):
    model = load_architecture(name)

    assert_matches_keras(model, crack_tf.export(model, tmp_path, format), format)


def test_onnx_supports_gelu_and_mirror_padding(tmp_path):
    image = keras.Input((None, None, 3))
    padded = MirrorPad(9, multiple=16, remainder=4)(image)
    probability = build_custom_segmenter(layers.Activation("gelu"))(padded)
    model = keras.Model(image, CentreCropLike()([probability, image]))

    assert_matches_keras(model, crack_tf.export(model, tmp_path, "onnx"), "onnx")


@parametrize_format
def test_export_command_writes_next_version_with_class_names(format, tmp_path, capsys):
    build_threshold_classifier(("完好", "crack")).save(tmp_path / "custom.keras")
    command = ["export", str(tmp_path / "custom.keras"), "--out", str(tmp_path / "out")]

    assert [main([*command, "--format", format]) for _ in range(2)] == [0, 0]

    assert str(tmp_path / "out" / "2" / f"model.{format}") in capsys.readouterr().out
    metadata = json.loads((tmp_path / "out/2/about.json").read_bytes())
    assert metadata["class_names"] == ["完好", "crack"]


@parametrize_format
def test_unsupported_op_is_named_in_error(format, tmp_path):
    bessel = layers.Lambda(lambda x: tf.math.bessel_i0e(x), lambda shape: shape)

    with pytest.raises(
        ExportError, match=r"Cannot convert custom to \w+: unsupported op BesselI0e"
    ):
        crack_tf.export(build_custom_segmenter(bessel), tmp_path, format)

    assert not any(tmp_path.iterdir())


@parametrize_format
def test_incorrect_conversion_is_not_published(format, tmp_path, monkeypatch):
    freeze_model, other_model = portable.freeze_model, build_custom_segmenter(layers.ReLU())
    monkeypatch.setattr(portable, "freeze_model", lambda _, shape: freeze_model(other_model, shape))

    with pytest.raises(ExportError, match="differs from Keras"):
        crack_tf.export(build_custom_segmenter(), tmp_path, format)

    assert not any(tmp_path.iterdir())


def test_missing_extra_is_named_in_error(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)

    with pytest.raises(ExportError, match=r'pip install "\.\[tflite\]"'):
        crack_tf.export(build_custom_segmenter(), tmp_path, "tflite")
