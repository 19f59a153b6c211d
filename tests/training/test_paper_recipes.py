"""The papers' own recipes take days to months, so each runs for one small step here."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from drawing import save_boxes, save_mask_dataset, save_patches
from fast_training import compile_eagerly

from crack_tf.training import read_recipe, train


@pytest.fixture
def train_one_step(read_history):
    def run(name, data, out, **overrides):
        recipe = replace(read_recipe(name), epochs=1, steps_per_epoch=1, batch_size=2, **overrides)
        with compile_eagerly():
            model = train(recipe, data, out, verbose=0)
        row = read_history(out)[-1]
        assert 0 < row["loss"] < np.inf
        return model, row

    return run


def test_improved_unet_and_its_transfer(tmp_path, train_one_step):
    data = save_mask_dataset(tmp_path / "set", size=(36, 64))

    first, _ = train_one_step(
        "improved_unet_paper", data, tmp_path / "a", crop_px=[36, 64], model_args={"preset": "tiny"}
    )
    start_from = tmp_path / "a/model.keras"
    train_one_step(
        "improved_unet_paper_transfer",
        data,
        tmp_path / "b",
        crop_px=[36, 64],
        start_from=start_from,
    )

    second = keras.saving.load_model(tmp_path / "b/epoch_1.keras", compile=False)
    # Adam's first step moves a weight by the learning rate.
    assert abs(first.get_weights()[0] - second.get_weights()[0]).max() == pytest.approx(1e-3, 0.02)
    assert second.name == "improved_unet"
    # `test_unets.py` counts the parameters of the builder's defaults.
    assert read_recipe("improved_unet_paper").model_args == {}


@pytest.mark.slow
def test_st_unet(tmp_path, train_one_step):
    data = save_mask_dataset(tmp_path / "set", size=(64, 100))

    # The paper's size has the same types of layer, and takes minutes to trace.
    model, row = train_one_step(
        "st_unet_paper", data, tmp_path / "a", model_args={"preset": "tiny"}, resize_px=64
    )

    assert read_recipe("st_unet_paper").resize_px == 256
    assert model.name == "st_unet"
    assert "hard_apsd" in row


def test_squeezenet(tmp_path, train_one_step):
    model, _ = train_one_step("squeezenet_paper", save_patches(tmp_path / "set"), tmp_path / "a")

    assert model.count_params() == 736_450


def test_yolov3(detector_args, tmp_path, train_one_step):
    data = save_boxes(tmp_path / "set")

    _, row = train_one_step("yolov3_paper", data, tmp_path / "a", model_args=detector_args)

    assert "val_map50" in row
