import numpy as np
import pytest
from drawing import save_boxes

import crack_tf
from crack_tf.data import detection_dataset, synthetic_box_samples
from crack_tf.data.box_samples import BoxSample

CLASS_NAMES = ["crack", "spalling"]


def create_sample(box_count):
    boxes = np.float32([[4 * i, 20, 4 * i + 3, 40] for i in range(box_count)]).reshape(-1, 4)
    image = np.zeros((64, 64, 3), np.uint8)
    labels = ("crack",) * box_count
    return BoxSample("drawn", (64, 64), boxes, labels, frozenset(CLASS_NAMES), lambda: image)


def test_datasets_merge_by_class_name_and_mark_unlabeled_classes(tmp_path):
    sets = [save_boxes(tmp_path / "a", 1, "剥落"), save_boxes(tmp_path / "b", 1, "crack")]
    dataset = detection_dataset(sets, class_names=CLASS_NAMES, input_px=64)

    ((images, labels),) = dataset.as_numpy_iterator()

    assert labels.tolist() == [
        [[0, 8, 16, 24, 1], [0, 0, 0, 0, 0]],
        [[0, 8, 16, 24, 0], [0, 0, 0, 0, 1]],
    ]
    assert (images[0, 8:24, :16] == 20).all()
    assert (images[0, 32:] == 114).all()
    assert len(crack_tf.plots.plot_samples(dataset).axes) == 4
    with pytest.raises(ValueError, match=r"\['spalling'\]"):
        detection_dataset(sets, class_names=["crack"])


def test_mosaic_combines_images_that_label_the_same_classes(tmp_path):
    sets = [save_boxes(tmp_path / "a", 4, "spalling"), save_boxes(tmp_path / "b", 4, "crack")]
    dataset = detection_dataset(
        sets, 1, True, class_names=CLASS_NAMES, input_px=64, changes=["geometry"], mosaic=1.0
    )

    box_counts = []
    for (view,), (rows,) in dataset.as_numpy_iterator():
        *boxes, marker = rows[rows[:, 4] >= 0]
        is_covered = np.zeros((64, 64), bool)
        for left, top, right, bottom, class_index in np.round(boxes).astype(int):
            is_covered[top:bottom, left:right] = True
            assert class_index == 1 - marker[4]
        box_counts.append(len(boxes))
        assert (view[is_covered] < 70).mean() > 0.7
    assert max(box_counts) >= 3


@pytest.mark.parametrize("options", [{}, {"augment": True, "mosaic": 0.5, "cache_gb": 0}])
def test_label_shape_is_static_and_holds_the_most_crowded_image(options):
    samples = [create_sample(count) for count in [0, 12, *[1] * 18]]

    dataset = detection_dataset(
        samples, 2, class_names=CLASS_NAMES, input_px=64, changes=["geometry"], **options
    )

    labels = np.concatenate([rows for _, rows in dataset])
    assert dataset.element_spec[1].shape[1:] == (12, 5)
    assert len(labels) == 20
    assert options or (labels[..., 4] >= 0).sum(axis=1).tolist() == [0, 12, *[1] * 18]


def test_default_class_names_match_the_models():
    dataset = detection_dataset(synthetic_box_samples(7, (96, 96)), input_px=96)

    ((_, labels),) = dataset.as_numpy_iterator()

    assert dataset.class_names == crack_tf.models.class_names(crack_tf.models.yolov3("tiny"))
    assert set(labels[labels[..., 2] > 0][:, 4]) == set(range(7))
