import keras
import numpy as np
import pytest

from crack_tf import models
from crack_tf.layers import NamedSoftmax
from crack_tf.models import registry
from crack_tf.models.saving import copy_model

IMAGES = np.random.default_rng(0).normal(size=(1, 4, 5, 3)).astype("float32")


@pytest.fixture(autouse=True)
def isolated_registry(monkeypatch):
    monkeypatch.setattr(registry, "_MODEL_SPECS", dict(registry._MODEL_SPECS))


def build_segmenter(output_layer):
    return keras.Sequential([keras.Input((None, None, 3)), keras.layers.Dense(3), output_layer])


def test_registered_builder_is_listed_under_its_task():
    @models.register_model("classifier")
    def custom_classifier(class_names):
        raise AssertionError("Registration must not build the model.")

    assert registry.get_model_spec("custom_classifier").builder is custom_classifier
    assert "custom_classifier" in models.list_models("classifier")
    assert "custom_classifier" not in models.list_models("segmenter")


def test_unknown_model_and_task_are_rejected():
    with pytest.raises(ValueError, match=r"fast_unet.*model='load_model'"):
        registry.get_model_spec("load_model")
    with pytest.raises(ValueError, match=r"detector.*task='regressor'"):
        models.register_model("regressor")


def test_input_px_comes_from_the_arguments_or_the_preset():
    @models.register_model("detector")
    def custom_detector(class_names, anchors, input_px=96):
        raise AssertionError("The lookup must not build the model.")

    yolov3 = registry.get_model_spec("yolov3")

    assert yolov3.get_input_px({}) == 416
    assert yolov3.get_input_px({"preset": "tiny"}) == 256
    assert yolov3.get_input_px({"preset": "tiny", "input_px": 64}) == 64
    assert registry.get_model_spec("custom_detector").get_input_px({}) == 96


def test_crack_channel_is_selected_by_name_and_survives_saving(tmp_path):
    model = build_segmenter(NamedSoftmax(["background", "spalling", "裂缝"]))

    copy_model(registry.select_crack_channel(model)).save(tmp_path / "crack.keras")
    loaded = models.load_model(tmp_path / "crack.keras")

    assert registry.get_task(model) == registry.get_task(loaded) == "segmenter"
    assert np.allclose(loaded(IMAGES), model(IMAGES)[..., 2:])
    assert registry.select_crack_channel(loaded) is loaded


@pytest.mark.parametrize("class_names", [None, ["background", "class_1", "class_2"]])
def test_multi_class_segmenter_without_a_crack_class_is_rejected(class_names):
    model = build_segmenter(NamedSoftmax(class_names) if class_names else keras.layers.Softmax())

    with pytest.raises(ValueError, match=r"class named 'crack'.*`class_names`"):
        registry.select_crack_channel(model)
