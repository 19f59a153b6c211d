import keras
import numpy as np
import pytest
from drawing import save_patches

from crack_tf.data.pipelines.storage import ExampleStore
from crack_tf.layers import NamedSoftmax
from crack_tf.models import class_names, register_model
from crack_tf.training import Recipe, train
from crack_tf.training.splits import LabelOptions
from crack_tf.training.tasks.classification import ClassificationTask


@register_model("classifier")
def linear_classifier(class_names):
    images = keras.Input((None, None, 3))
    features = keras.layers.GlobalAveragePooling2D()(keras.layers.Rescaling(1 / 255)(images))
    logits = keras.layers.Dense(len(class_names))(features)
    return keras.Model(images, NamedSoftmax(class_names)(logits))


RECIPE = Recipe(
    model="linear_classifier",
    loss="CategoricalCrossentropy",
    epochs=1,
    steps_per_epoch=2,
    crop_px=64,
    changes=[],
)


def test_newly_registered_classifier_trains_as_one(dataset, tmp_path, read_history):
    patches = save_patches(tmp_path / "patches")

    model = train(RECIPE, [patches, dataset], tmp_path / "run")

    assert class_names(model) == ["crack", "no_crack"]
    (row,) = read_history(tmp_path / "run")
    set_scores = [row["patches_balanced_accuracy"], row["walls_balanced_accuracy"]]
    assert row["val_balanced_accuracy"] == pytest.approx(np.mean(set_scores))


def test_validation_evaluates_each_patch_once(tmp_path, monkeypatch):
    task = ClassificationTask.read(RECIPE, save_patches(tmp_path, count=20), LabelOptions())
    model, batch_sizes = linear_classifier(["crack", "no_crack"]), []

    def evaluate(model, batches, **options):
        batch_sizes.extend(len(images) for images, _ in batches)
        return {}

    monkeypatch.setattr(keras.Model, "evaluate", evaluate)
    task.create_validator(model, ExampleStore(1), lambda model: None).compute_scores(model)

    assert batch_sizes == [6]  # 15% of 40.
