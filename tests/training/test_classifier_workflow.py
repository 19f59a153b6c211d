"""Training and evaluating a classifier."""

import json

import numpy as np
import pytest
from drawing import build_threshold_classifier, save_image, save_mask_dataset, save_patches

import crack_tf
import crack_tf_launcher
from crack_tf.training import Recipe, evaluate, train
from crack_tf.training.patch_scores import confusion_scores


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "darkness.keras"
    build_threshold_classifier().save(path)
    return path


def run_command(*arguments):
    return crack_tf_launcher.main(list(map(str, arguments)))


def test_scores_match_confusion_matrix():
    scores = confusion_scores(np.array([[6, 2], [4, 88]]), crack=0)

    assert [scores[name] for name in ("accuracy", "precision", "recall")] == [0.94, 0.6, 0.75]
    assert scores["f1"] == pytest.approx(2 / 3)
    assert scores["balanced_accuracy"] == pytest.approx((0.75 + 88 / 92) / 2)


def test_evaluate_defaults_to_test_split(model, tmp_path, capsys):
    data = save_patches(tmp_path / "metu", 20)
    save_image(data / "Negative/stain.png", np.zeros((40, 40), "uint8"))

    assert evaluate(model, data)["patches"] == 6
    run_command(
        "evaluate", model, "--data", data, "--split=all", "--json", "--sheet", tmp_path / "s.png"
    )
    assert json.loads(capsys.readouterr().out)["confusion_matrix"] == [[20, 0], [1, 20]]
    assert (tmp_path / "s.png").stat().st_size > 2000
    run_command("evaluate", model, "--data", save_mask_dataset(tmp_path / "masks"))
    assert "Accuracy 100.00%" in capsys.readouterr().out


def test_recipe_trains_on_directories_and_masks_and_folds_batch_norm(tmp_path):
    data = [save_patches(tmp_path / "patches", 20), save_mask_dataset(tmp_path / "masks", 6)]
    recipe = Recipe(
        model="squeezenet",
        model_args={"preset": "tiny", "batch_norm": True},
        loss="CategoricalCrossentropy",
        learning_rate=3e-3,
        epochs=1,
        steps_per_epoch=120,
        crop_px=40,
        changes=["geometry"],
    )

    best = train(recipe, data, tmp_path / "run")

    assert best.count_params() == crack_tf.models.squeezenet("tiny").count_params()
    assert evaluate(best, data[0])["accuracy"] > 0.8
    figure = crack_tf.plots.plot_predictions(best, crack_tf.data.classification_dataset(data[0]))
    assert "model: " in figure.axes[0].get_title()


def test_shipped_classifier_accuracy_on_real_patches(real_data):
    assert evaluate("squeezenet", real_data / "metu_sample")["accuracy"] > 0.97
