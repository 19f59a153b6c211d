import json

import pytest
from drawing import save_boxes

import crack_tf
import crack_tf_launcher
from crack_tf.data import detection_dataset
from crack_tf.training import Recipe, train


@pytest.mark.slow
def test_recipe_trains_a_detector_that_evaluate_scores(detector_args, tmp_path, capsys):
    dataset = save_boxes(tmp_path / "set", count=10)
    recipe = Recipe(
        model="yolov3",
        model_args=detector_args | {"reach": 2.0},
        loss="YoloIoU",
        learning_rate=4e-3,
        epochs=1,
        steps_per_epoch=150,
        changes=[],
        freeze=["conv_stem"],
    )

    best = train(recipe, dataset, tmp_path / "run", verbose=0)

    assert crack_tf.models.class_names(best) == ["spalling"]
    assert best.get_layer("conv_stem").trainable
    assert not best.get_layer("conv_stem_bn").moving_mean.numpy().any()
    command = ["evaluate", f"{tmp_path}/run/model.keras", f"--data={dataset}"]
    for flags in (["--json"], []):
        crack_tf_launcher.main([*command, *flags])
    json_line, *table = capsys.readouterr().out.splitlines()
    assert json.loads(json_line)["classes"]["spalling"]["ap50"] > 0.7
    assert table[1].startswith("spalling")
    batches = detection_dataset(dataset, class_names=["spalling"], input_px=64)
    assert len(crack_tf.plots.plot_predictions(best, batches, count=2).axes) == 4
