import shutil
import sys

import keras
import numpy as np
import pytest
from architectures import build_custom_segmenter, list_architectures
from drawing import create_cracked_image, save_image
from keras import layers
from servers import compile_c_runner, load_servable, run_signature, run_signature_from_c

import crack_tf
from crack_tf.data.synthetic import synthetic_scene
from crack_tf.inference.served_model import decode_gray_png, encode_png
from crack_tf.layers import NamedSoftmax
from crack_tf.serving.replay import read_warmup_requests

ARCHITECTURES = list_architectures(fast={"fast_unet"})


@pytest.fixture(scope="module")
def c_runner(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("Requires Linux and a C compiler")
    return compile_c_runner(tmp_path_factory.mktemp("c"))


@pytest.mark.parametrize("name", [*ARCHITECTURES, "classifier"])
def test_c_library_runs_export_without_python(name, get_export, c_runner, tmp_path):
    _, version = get_export(name)
    path = save_image(tmp_path / "photo.jpg", synthetic_scene((150, 290), cracks=2).photo)
    is_segmenter = "inspect" in load_servable(version).signatures
    signature = "inspect" if is_segmenter else "serving_default"

    outputs = run_signature_from_c(c_runner, version, signature, path)

    expected_outputs = run_signature(version, signature, image_bytes=[path.read_bytes()])
    for key, (expected,) in expected_outputs.items():
        if key.endswith("_bytes"):
            mask = decode_gray_png(outputs[key])
            assert mask.shape == (150, 290)
            assert np.mean(mask == decode_gray_png(expected)) > 0.999
        elif key.startswith("label"):
            assert outputs[key].split(b"\0") == np.ravel(np.array(expected, object)).tolist()
        else:
            assert np.allclose(
                np.frombuffer(outputs[key], expected.dtype), expected.flat, atol=0.01
            )


@pytest.mark.parametrize("name", [*ARCHITECTURES, "classifier", "detector"])
def test_signatures_have_batch_axis_and_warmup_requests(name, get_export):
    _, version = get_export(name)
    signatures = dict(load_servable(version).signatures)
    signatures.pop("__saved_model_init_op", None)
    for signature in signatures.values():
        for tensor in (*signature.inputs.values(), *signature.outputs.values()):
            assert tensor.tensor_shape.dim[0].size == -1

    assert (version / "assets.extra/tf_serving_warmup_requests").is_file()
    requests = {r.model_spec.signature_name: r for r in read_warmup_requests(version)}
    assert requests.keys() == signatures.keys() - {"about"}
    for signature_name, request in requests.items():
        assert set(request.inputs) == set(signatures[signature_name].inputs)


@pytest.mark.slow
def test_mixed_precision_model_is_served_in_float32(export_in_process, tmp_path):
    keras.config.set_dtype_policy("mixed_float16")
    try:
        model = build_custom_segmenter(crack_tf.layers.DeformableConv2D(4), layers.Dropout(0.5))
        version = export_in_process(model, tmp_path)
    finally:
        keras.config.set_dtype_policy("float32")
    image = create_cracked_image((64, 96))[0]

    outputs = run_signature(version, "probabilities", image_bytes=[encode_png(image)])

    probability = decode_gray_png(outputs["probability_png_bytes"][0])
    assert model.layers[1].compute_dtype == "float16"
    assert np.allclose(probability, 255 * model(image[None])[0, ..., 0], atol=3)


def test_large_model_stores_weights_once_as_variables(export_in_process, tmp_path):
    stem = [keras.Input((8, 8, 3)), layers.Rescaling(1 / 255)]
    body = [layers.Conv2D(1800, 1, use_bias=False), layers.BatchNormalization(), layers.Dense(1800)]
    head = [layers.GlobalAveragePooling2D(), layers.Dropout(0.5), layers.Dense(2), NamedSoftmax()]
    model = keras.Sequential([*stem, *body, *head])

    version = export_in_process(model, tmp_path)

    file_sizes = [path.stat().st_size for path in version.rglob("*") if path.is_file()]
    assert (version / "saved_model.pb").stat().st_size < 1e6
    assert sum(file_sizes) == pytest.approx(4 * model.count_params(), rel=0.1)
