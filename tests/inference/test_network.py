from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from architectures import (
    build_custom_segmenter,
    create_noise_image,
    list_architectures,
    load_architecture,
)
from drawing import build_threshold_segmenter, create_cracked_image
from keras import layers

from crack_tf.data.synthetic import synthetic_scene
from crack_tf.inference import graph_cache, onnx_conversion
from crack_tf.inference.classifier import Classifier
from crack_tf.inference.detector import Detector
from crack_tf.inference.network import Network
from crack_tf.inference.segmenter import Segmenter
from crack_tf.models.registry import get_task

IMAGES = create_cracked_image((32, 64), row=10)[0][None]


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("CRACK_TF_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CRACK_TF_RUNTIME", raising=False)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: [])
    return tmp_path / "cache/graphs"


@pytest.fixture
def model_path(tmp_path):
    build_threshold_segmenter().save(tmp_path / "a.keras")
    return tmp_path / "a.keras"


@keras.saving.register_keras_serializable("test_network")
def double_activation(x):
    return 2 * x


@pytest.mark.parametrize("name", list_architectures(fast=()))
def test_converted_architecture_matches_keras(name):
    model = load_architecture(name)
    predictor_class = {"segmenter": Segmenter, "classifier": Classifier, "detector": Detector}
    spec = predictor_class[get_task(model)].build_spec(model)
    images = synthetic_scene((spec.input_shape[1] or 288,) * 2, cracks=2).photo[None]

    network = Network(model, lambda _: spec, "onnx")

    assert network.runtime == "onnx"
    expected = keras.tree.flatten(spec.model(images.astype("float32")))
    for output, expected_output in zip(keras.tree.flatten(network(images)), expected, strict=True):
        assert np.allclose(output, expected_output, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("runtime", ["onnx", "tensorflow"])
def test_outputs_have_structure_of_keras_outputs(runtime, tmp_path):
    image = keras.Input((None, None, 3))
    coarse = layers.Conv2D(2, 3, strides=2, activation="sigmoid")(layers.Rescaling(1 / 255)(image))
    model = keras.Model(image, {"z": coarse, "a": layers.UpSampling2D((2, 3))(coarse)})
    model.save(tmp_path / "a.keras")
    images = np.stack([create_noise_image((31, 50))] * 3)
    Network(tmp_path / "a.keras", runtime=runtime)

    network = Network(tmp_path / "a.keras", runtime=runtime)  # From the cache, for ONNX.

    assert network.runtime == runtime
    for key, expected in model(images.astype("float32")).items():
        np.testing.assert_allclose(network(images)[key], expected.numpy(), atol=1e-5, strict=True)


def test_cache_hit_builds_no_keras_model(model_path):
    expected = Segmenter(model_path)(IMAGES[0])

    with mock.patch("keras.saving.load_model", side_effect=AssertionError):
        segmenter = Segmenter(model_path)
        with ThreadPoolExecutor(2) as pool:
            outputs = list(pool.map(segmenter, [IMAGES[0]] * 8))

    assert segmenter.network.runtime == "onnx"
    assert expected.any()
    assert all(np.array_equal(output, expected) for output in outputs)


def test_overwritten_model_file_is_converted_again(model_path, cache_directory, monkeypatch):
    monkeypatch.setattr(graph_cache, "MAX_ENTRY_COUNT", 1)
    assert Network(model_path)(IMAGES).max() > 0.5

    build_threshold_segmenter(darker_than=0).save(model_path)

    assert Network(model_path)(IMAGES).max() < 0.5
    assert len(list(cache_directory.iterdir())) == 1


def test_corrupt_cache_entry_is_replaced(model_path, cache_directory):
    expected = Network(model_path)(IMAGES)
    (entry_path,) = cache_directory.iterdir()
    data = entry_path.read_bytes()
    bias = np.float32(100).tobytes()
    assert bias in data

    for corrupt_data in (data[:100], data.replace(bias, bytes(4))):
        entry_path.write_bytes(corrupt_data)
        assert np.array_equal(Network(model_path)(IMAGES), expected)
        assert entry_path.read_bytes() != corrupt_data


def test_unwritable_cache_is_skipped(model_path, monkeypatch):
    monkeypatch.setenv("CRACK_TF_CACHE", str(model_path))  # A file, not a directory.

    assert Network(model_path)(IMAGES).max() > 0.5


def test_incorrect_conversion_falls_back_and_is_not_retried(model_path, monkeypatch, caplog):
    freeze_model, other_model = (
        onnx_conversion.freeze_model,
        build_threshold_segmenter(darker_than=0),
    )
    freeze_other = mock.Mock(side_effect=lambda _, *args: freeze_model(other_model, *args))
    monkeypatch.setattr(onnx_conversion, "freeze_model", freeze_other)

    networks = [Network(model_path), Network(model_path)]

    assert [network.runtime for network in networks] == ["tensorflow"] * 2
    assert networks[1](IMAGES).max() > 0.5
    assert freeze_other.call_count == 1
    assert "ONNX conversion failed" in caplog.text


def test_unsupported_op_falls_back_to_tensorflow(caplog):
    bessel = layers.Lambda(lambda x: tf.math.bessel_i0e(x), lambda shape: shape)

    assert Network(build_custom_segmenter(bessel), runtime="onnx").runtime == "tensorflow"
    assert "unsupported op BesselI0e" in caplog.text


def test_model_with_user_code_is_not_cached(tmp_path, cache_directory):
    build_custom_segmenter(layers.Activation(double_activation)).save(tmp_path / "a.keras")

    assert Network(tmp_path / "a.keras").runtime == "tensorflow"
    assert not cache_directory.exists()


def test_runtime_selection(model_path, monkeypatch):
    assert Network(build_threshold_segmenter()).runtime == "tensorflow"
    monkeypatch.setenv("CRACK_TF_RUNTIME", "tensorflow")
    assert Network(model_path).runtime == "tensorflow"
    monkeypatch.setenv("CRACK_TF_RUNTIME", "torch")
    with pytest.raises(ValueError, match="CRACK_TF_RUNTIME must be one of"):
        Network(model_path)
    monkeypatch.delenv("CRACK_TF_RUNTIME")
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: ["GPU:0"])
    assert Network(model_path).runtime == "tensorflow"
