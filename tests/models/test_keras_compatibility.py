import json
import zipfile

import keras
import numpy as np

from crack_tf.models import keras_compatibility, load_model
from crack_tf.models.blocks import conv_bn


def read_config(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("config.json").decode()


def test_only_default_values_of_keras_classes_are_removed(tmp_path):
    source_path, output_path = tmp_path / "source.keras", tmp_path / "output.keras"
    layers = [
        {"module": "keras.initializers", "config": {"seed": None, "input_axes": None}},
        {"module": "keras.layers", "config": {"renorm": True, "renorm_momentum": 0.99}},
        {"module": "custom", "config": {"renorm": False}},
    ]
    with zipfile.ZipFile(source_path, "w") as archive:
        archive.writestr("config.json", json.dumps({"layers": layers}))

    keras_compatibility.remove_new_arguments(source_path, output_path)

    configs = [layer["config"] for layer in json.loads(read_config(output_path))["layers"]]
    assert configs == [{"seed": None}, {"renorm": True}, {"renorm": False}]


def test_converted_model_has_the_same_outputs(tmp_path, monkeypatch):
    image = keras.Input((4, 4, 3))
    model = keras.Model(image, conv_bn(image, 2, 3, "conv", relu=False))
    model.save(tmp_path / "model.keras")
    monkeypatch.setattr(keras_compatibility, "_supports_new_arguments", lambda: False)
    images = np.ones((1, 4, 4, 3), "float32")

    assert np.array_equal(load_model(tmp_path / "model.keras")(images), model(images))
