import inspect
from dataclasses import replace

import keras
import numpy as np
import pytest

import crack_tf_launcher
from crack_tf.models.registry import get_model_spec
from crack_tf.training import Recipe, read_recipe, train
from crack_tf.training.compilation import create_loss, create_optimizer
from crack_tf.training.recipe import RECIPE_DIRECTORY, validate_task_keys


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.toml")))
def test_built_in_recipe_names_existing_components(name):
    recipe = read_recipe(name)

    if recipe.start_from and recipe.start_from.startswith("runs/"):  # An earlier recipe's output.
        task_name = read_recipe(recipe.start_from.split("/")[1]).get_task_name()
    else:
        task_name = recipe.get_task_name()
    if not recipe.start_from:
        builder = get_model_spec(recipe.model).builder
        inspect.signature(builder).bind_partial(**recipe.model_args)

    validate_task_keys(task_name, recipe.get_modified_keys())
    assert isinstance(create_loss(recipe), keras.losses.Loss)
    assert isinstance(create_optimizer(recipe), keras.optimizers.Optimizer)
    assert (task_name == "detector") == recipe.loss.startswith("Yolo")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "sets no key"),
        ("# epochs = 3", "sets no key"),
        ("epoch = 3", r"'epoch' is not a key.*\['epochs'"),
        ('seed = "1"', "`seed` must be int"),
        ("epochs = true", "`epochs` must be int"),
        ("set_weights = { a = [] }", "number for each"),
        ("set_weights = { a = -1 }", "non-negative"),
        ("crop_px = [64]", "a height and a width"),
        ("crop_px = 64\nresize_px = 64", "unset when `resize_px`"),
        ('changes = ["fog"]', "geometry"),
        ("apsd = { phi = 1 }", "deviation_weight"),
        ("drops_at = [0.5]", 'schedule = "drops"'),
        ("epochs = 0", "`epochs` must be"),
        ("epochs = ", "line 1|end of"),
    ],
)
def test_invalid_recipe_file_error_names_the_cause(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)

    with pytest.raises(ValueError, match=message):
        read_recipe(tmp_path / "recipe.toml")


def test_tuples_and_numpy_scalars_equal_lists_and_python_scalars():
    recipe = Recipe(crop_px=(np.int64(64), 96), changes=("light",), zoom=(1, 2), epochs=np.int64(3))

    assert recipe == Recipe(crop_px=[64, 96], changes=["light"], zoom=[1, 2], epochs=3)
    assert type(recipe.epochs) is int


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("fast_unet", {"model": "nope"}, "nope"),
        ("fast_unet", {"mosaic": 0.5}, "`mosaic` applies to a detector.*trains a segmenter"),
        ("squeezenet", {"apsd": {"weight": 1}}, "`apsd` applies to a segmenter"),
        ("yolov3", {"crop_px": 512}, "`crop_px` applies.*`input_px`"),
    ],
)
def test_train_rejects_a_recipe_before_reading_data(tmp_path, name, overrides, message):
    with pytest.raises(ValueError, match=message):
        train(replace(read_recipe(name), **overrides), tmp_path / "missing", tmp_path / "run")


def test_option_of_another_task_is_a_usage_error_even_at_its_default(tmp_path, capsys):
    command = ["train", "yolov3", "--data", "a", "--out", str(tmp_path), "--crop-px", "256"]

    assert crack_tf_launcher.main(command) == 2
    assert "`crop_px` applies to a segmenter or a classifier" in capsys.readouterr().err


def test_paper_schedules_match_a_hand_calculation():
    poly, drops = read_recipe("st_unet_paper"), read_recipe("squeezenet_paper")

    poly_rates = [poly.get_learning_rate(progress) for progress in (0, 0.5, 1)]
    drop_rates = [drops.get_learning_rate(epoch / 200) for epoch in (0, 49, 51, 101, 199)]

    assert poly_rates == pytest.approx([0.01, 0.005359, 0], abs=1e-6)
    assert drop_rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-5, 1e-6])
