from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from drawing import build_threshold_segmenter, create_cracked_image

from crack_tf.data.pipelines.storage import ExampleStore
from crack_tf.data.samples import Sample
from crack_tf.training import Recipe, train
from crack_tf.training.splits import LabelOptions, Splits
from crack_tf.training.tasks.segmentation import SegmentationTask


def create_batches(task, batch_size):
    context = tf.distribute.InputContext()
    return task.create_batches(build_threshold_segmenter(), batch_size, ExampleStore(1), 0, context)


def test_hard_negative_mining_moves_crops_to_false_positives():
    image, mask = create_cracked_image((1100, 1500))
    image[800:810, 1200:1210] = 0  # A stain, which the model takes for a crack.
    sample = Sample("drawn", mask.shape, True, lambda: (image, mask))
    recipe = Recipe(crop_px=64, changes=[], mine_from_epoch=2)
    task = SegmentationTask(recipe, [Splits("drawn", 1, [sample], [])])
    batches = create_batches(task, 128)
    (mining,) = task.create_callbacks(build_threshold_segmenter())

    def count_stain_crops():
        images, _ = next(batches.as_numpy_iterator())
        return (images.min(axis=(1, 2, 3)) == 0).sum()

    mining.on_epoch_begin(0)
    assert count_stain_crops() < 5
    mining.on_epoch_begin(1)
    assert count_stain_crops() > 20
    assert (mining.false_positives.get_points(0).numpy() // 10 == (120, 80)).all()


def test_resize_px_trains_and_validates_on_whole_images(dataset):
    task = SegmentationTask.read(Recipe(resize_px=64, changes=[]), dataset, LabelOptions())

    train_images, _ = next(iter(create_batches(task, 3)))
    (validation_set,) = task.create_validator(
        build_threshold_segmenter(), ExampleStore(1), None
    ).sets
    validation_images = [images[0] for images, _ in validation_set.batches]

    expected = [sample.load()[0] for sample in task.sets[0].train]
    assert {np.uint8(image).tobytes() for image in train_images} == {x.tobytes() for x in expected}
    assert np.array_equal(validation_images, expected[:2])
    assert np.shape(expected) == (3, 64, 64, 3)


def test_model_with_a_fixed_input_size_is_fine_tuned(recipe, dataset, tmp_path, read_history):
    build_threshold_segmenter(size=64).save(tmp_path / "start.keras")
    recipe = replace(recipe, start_from=tmp_path / "start.keras", crop_px=32)

    with pytest.warns(UserWarning, match=r"`crop_px` is ignored.*\(64, 64\)"):
        train(recipe, dataset, tmp_path / "run")

    assert read_history(tmp_path / "run")[1]["val_f1"] == 1


@pytest.mark.parametrize("compare_with_label", [False, True])
def test_apsd_run_saves_the_unwrapped_model(
    recipe, dataset, tmp_path, read_history, compare_with_label
):
    apsd = {"weight": 0.2, "compare_with_label": compare_with_label}

    best = train(replace(recipe, apsd=apsd), dataset, tmp_path / "run")

    assert best.name == "darkness"
    assert read_history(tmp_path / "run")[1]["val_hard_apsd"] == pytest.approx(20 / 255, abs=1e-3)
