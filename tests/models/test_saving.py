import re

import keras
import pytest

import crack_tf
from crack_tf.class_names import get_missing_classes, normalize_class_name
from crack_tf.models.keras_compatibility import load_keras_file
from crack_tf.models.saving import WEIGHTS_DIRECTORY, load_model


def test_unknown_pretrained_name_error_lists_the_shipped_models():
    with pytest.raises(ValueError, match=r"fast_unet.*'slow_unet'"):
        crack_tf.load_pretrained("slow_unet")


def test_model_with_python_code_is_rejected(tmp_path):
    keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: x)]).save(
        tmp_path / "m.keras"
    )

    with pytest.raises(ValueError, match="Lambda"):
        load_model(tmp_path / "m.keras")


@pytest.mark.parametrize(
    ("name", "preset"),
    [
        ("fast_unet", "default"),
        ("improved_unet", "tiny"),
        ("st_unet", "tiny"),
        ("squeezenet", "1.1"),
    ],
)
def test_shipped_model_has_a_card_and_no_optimizer(name, preset):
    model = load_keras_file(WEIGHTS_DIRECTORY / f"{name}.keras", compile=True)

    assert getattr(model, "optimizer", None) is None
    assert model.count_params() == getattr(crack_tf.models, name)(preset).count_params()
    assert "non-commercial" in (WEIGHTS_DIRECTORY / f"{name}.md").read_text("utf-8")


def test_shipped_detector_card_lists_the_missing_classes():
    names = crack_tf.models.class_names(crack_tf.load_pretrained("yolov3"))
    card = (WEIGHTS_DIRECTORY / "yolov3.md").read_text("utf-8")

    assert names[:3] == ["crack", "spalling", "exposed_rebar"]
    assert set(get_missing_classes(names)) <= set(
        map(normalize_class_name, re.findall(r"\w+", card))
    )


def test_shipped_models_are_within_size_limits():
    megabytes = {path.stem: path.stat().st_size / 1e6 for path in WEIGHTS_DIRECTORY.glob("*.keras")}

    assert megabytes["fast_unet"] <= 8
    assert megabytes["yolov3"] <= 10
    assert megabytes["improved_unet"] + megabytes["st_unet"] <= 20
    assert max(megabytes.values()) < 15
    assert sum(megabytes.values()) < 40
