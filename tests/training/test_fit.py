import importlib.util
import json
from dataclasses import replace

import keras
import numpy as np
import pytest
from drawing import build_threshold_segmenter, save_mask_dataset
from processes import run_in_subprocess

import crack_tf_launcher
from crack_tf.plots import plot_history
from crack_tf.training import train
from crack_tf.training.checkpoint import find_best_row
from crack_tf.training.run_directory import RunDirectory
from crack_tf.training.validation import MetricValidator


def test_command_trains_a_model_that_evaluate_scores(dataset, tmp_path, capsys, read_history):
    (tmp_path / "mine.toml").write_text(
        'model_args = { preset = "tiny" }\nlearning_rate = 1e-2\ncrop_px = 64\nsynthetic = 0.01'
    )
    out = tmp_path / "run"
    command = ["train", tmp_path / "mine.toml", "--data", dataset, "--out", out, "--epochs", 2]

    assert crack_tf_launcher.main(list(map(str, [*command, "--steps-per-epoch", 60]))) == 0

    first, second = read_history(out)
    assert second["steps"] == 120
    assert second["loss"] < first["loss"]
    assert (out / "history.png").stat().st_size > 5000
    assert [axis.get_title() for axis in plot_history(out / "history.csv").axes] == ["f1", "loss"]
    assert getattr(keras.saving.load_model(out / "model.keras"), "optimizer", None) is None
    assert "Training a segmenter on " in capsys.readouterr().out
    crack_tf_launcher.main(["evaluate", f"{out}/model.keras", "--data", f"{dataset}/val", "--json"])
    assert json.loads(capsys.readouterr().out)["f1"] > 0.7


def test_fine_tuning_that_gets_worse_keeps_the_starting_model(
    recipe, dataset, tmp_path, capsys, read_history
):
    out = tmp_path / "run"
    # Weight decay this strong negates the weights in one step.
    diverging = replace(
        recipe, learning_rate=1, warm_up=0, optimizer_args={"weight_decay": 2}, steps_per_epoch=1
    )

    model = train(diverging, dataset, out)

    np.testing.assert_equal(model.get_weights(), build_threshold_segmenter().get_weights())
    before, after = read_history(out)
    assert (before["epoch"], before["val_f1"]) == (0, 1)
    assert after["val_f1"] < 0.5
    output = capsys.readouterr().out
    assert f"1.000 before training, {after['val_f1']:.3f} after" in output
    assert "No epoch beat the starting model" in output
    expected_names = [str(dataset / "val/images" / f"{index}.png") for index in (0, 1)]
    assert (out / "validation.txt").read_text().splitlines() == expected_names


@pytest.mark.parametrize(
    ("scores", "expected_epoch"),
    [
        ({0: 0.5, 1: 0.5}, 0),
        ({0: 0.5, 1: 0.6, 2: 0.6, 3: 0.4}, 2),
        ({1: 0.1, 2: float("nan")}, 1),
    ],
)
def test_best_epoch_selection(scores, expected_epoch):
    history = [{"epoch": epoch, "score": score} for epoch, score in scores.items()]

    assert find_best_row(history, "score")["epoch"] == expected_epoch


def test_run_interrupted_in_validation_resumes_without_repeating_the_epoch(
    recipe, dataset, tmp_path, monkeypatch, read_history
):
    recipe, out = replace(recipe, epochs=3), tmp_path / "run"
    scores, kernels = iter([0.1, 0.2, None, 0.9, 0.5]), []

    def compute_scores(validator, model):
        kernels.append(model.get_weights()[0])
        if (score := next(scores)) is None:
            raise KeyboardInterrupt
        return {"val_f1": score}

    monkeypatch.setattr(MetricValidator, "compute_scores", compute_scores)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, dataset, out)
    assert [path.name for path in out.glob("epoch_*")] == ["epoch_2.keras"]

    best = train(recipe, dataset, out)

    assert [row["val_f1"] for row in read_history(out)] == [0.1, 0.2, 0.9, 0.5]
    assert keras.saving.load_model(out / "epoch_3.keras").optimizer.iterations == 6
    is_best = [np.array_equal(best.get_weights()[0], kernel) for kernel in kernels]
    assert is_best == [False, False, True, True, False]
    train(out / "run.json", dataset, out)
    assert len(read_history(out)) == 4


def test_directory_in_use_or_with_other_contents_is_rejected(recipe, dataset, tmp_path):
    out = tmp_path / "run"
    with RunDirectory(out).lock(), pytest.raises(ValueError, match="Another run is training"):
        train(recipe, dataset, out)
    train(recipe, dataset, out)

    with pytest.raises(ValueError, match="different epochs"):
        train(replace(recipe, epochs=2), dataset, out)
    save_mask_dataset(dataset / "train", count=4)
    with pytest.raises(ValueError, match="different data"):
        train(recipe, dataset, out)
    with pytest.raises(ValueError, match="not empty"):
        train(recipe, dataset, dataset)
    assert not (dataset / ".lock").exists()


def test_run_of_format_1_resumes(recipe, dataset, tmp_path, read_history):
    out = tmp_path / "run"
    train(recipe, dataset, out)
    state = json.loads((out / "run.json").read_text())
    settings = state["settings"] | {"epochs": 2, "data": [["walls", 123]], "mosaic": 0.5}
    for key in ("apsd", "l2", "warm_up", "schedule", "drops_at", "freeze", "resize_px"):
        del settings[key]
    (out / "run.json").write_text(
        json.dumps({"settings": settings, "history": state["history"][1:]})
    )

    with pytest.raises(ValueError, match="different l2"):
        train(replace(recipe, epochs=2, l2=0.1), dataset, out)
    with pytest.warns(UserWarning, match="labels differ"):
        train(replace(recipe, epochs=2), dataset, out)

    assert [row["steps"] for row in read_history(out)] == [2, 4]


def test_frozen_batch_norm_keeps_its_weights_and_is_saved_trainable(recipe, tmp_path):
    inner = keras.Sequential([keras.Input((None, None, 3)), keras.layers.BatchNormalization()])
    head = keras.layers.Conv2D(1, 1, activation="sigmoid", kernel_initializer="zeros")
    image = keras.Input((None, None, 3))
    keras.Model(image, head(inner(image))).save(tmp_path / "start.keras")
    recipe = replace(recipe, start_from=tmp_path / "start.keras", freeze_batch_norm=True)

    with pytest.warns(UserWarning, match="no validation data"):
        model = train(recipe, save_mask_dataset(tmp_path / "walls", count=1), tmp_path / "run")

    np.testing.assert_equal(model.layers[1].get_weights(), inner.get_weights())
    assert model.layers[2].get_weights()[0].any()
    assert len(model.trainable_weights) == 4


def test_time_budget_ends_a_run_with_a_model(recipe, dataset, tmp_path, read_history):
    train(replace(recipe, epochs=3, minutes=1e-6), dataset, tmp_path / "run")

    assert [row["steps"] for row in read_history(tmp_path / "run")] == [0, 1]


def test_run_without_validation_data_warns_and_keeps_its_last_epoch(recipe, tmp_path, capsys):
    with pytest.warns(UserWarning, match="no validation data"):
        train(
            replace(recipe, cache_gb=0),
            save_mask_dataset(tmp_path / "one", count=1),
            tmp_path / "run",
        )

    assert "Kept the last epoch, 1, which was not validated" in capsys.readouterr().out
    assert not (tmp_path / "run/.tfrecords").exists()


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_run_saves_float32(recipe, dataset, tmp_path, capsys, precision):
    layers = [
        keras.Input((None, None, 3)),
        keras.layers.Rescaling(1.0),
        build_threshold_segmenter(),
    ]
    keras.Sequential([*layers, keras.layers.Identity()]).save(tmp_path / "start.keras")
    recipe = replace(recipe, start_from=tmp_path / "start.keras", precision=precision)

    best = train(recipe, dataset, tmp_path / "run")

    last = keras.saving.load_model(tmp_path / "run/epoch_1.keras")
    assert last.layers[0].dtype_policy.name == precision
    has_loss_scaling = isinstance(last.optimizer, keras.optimizers.LossScaleOptimizer)
    assert has_loss_scaling == (precision == "mixed_float16")
    assert best.layers[0].dtype_policy.name == "float32"
    assert f" in {precision}," in capsys.readouterr().out


def test_l2_is_added_to_the_gradient(recipe, dataset, tmp_path):
    sgd = replace(recipe, optimizer="SGD", learning_rate=1e-4, warm_up=0, steps_per_epoch=1)

    biases = []
    for l2 in (0, 0.5):
        train(replace(sgd, l2=l2), dataset, tmp_path / str(l2))
        biases.append(keras.saving.load_model(tmp_path / f"{l2}/epoch_1.keras").get_weights()[1])

    assert biases[0] - biases[1] == pytest.approx(1e-4 * 0.5 * 100, rel=0.01)


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_recipe_trains_on_jax(darkness_model, tmp_path, read_history):
    save_mask_dataset(tmp_path / "large", count=2, size=(1000, 1024))  # Large enough to be mined.

    run_in_subprocess(
        f"""
        assert keras.backend.backend() == "jax"
        recipe = crack_tf.training.Recipe(
            start_from={str(darkness_model)!r}, epochs=2, steps_per_epoch=2, crop_px=32,
            changes=[], mine_from_epoch=2,
        )
        crack_tf.training.train(recipe, "large", "run")
        """,
        tmp_path,
        KERAS_BACKEND="jax",
    )

    rows = read_history(tmp_path / "run")
    assert [(row["steps"], row["val_f1"]) for row in rows] == [(0, 1), (2, 1), (4, 1)]
