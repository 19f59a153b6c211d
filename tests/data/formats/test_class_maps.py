"""dacl10k and GYU-DET, on imitations of the layouts that their toolkits document."""

import json

import pytest
from label_files import save_test_image, write_text

from crack_tf.class_names import DEFECT_CLASS_NAMES
from crack_tf.data.box_samples import read_box_samples
from crack_tf.data.checking import check_data
from crack_tf.data.samples import read_samples

DACL10K_LABELS = "Crack ACrack Spalling ExposedRebars Wetspot Rockpocket Cavity Rust Bearing"


def save_dacl10k(root):
    """Saves two splits, in which each class is a stripe of 4 by 100 px."""
    shapes = [
        {"label": label, "points": [[0, y], [100, y], [100, y + 4], [0, y + 4]]}
        for y, label in zip(range(0, 90, 10), DACL10K_LABELS.split(), strict=True)
    ]
    for split in ("train", "validation"):
        name = f"dacl10k_v2_{split}_0000"
        save_test_image(root / f"images/{split}/{name}.jpg")
        content = {"imagePath": f"images/train/{name}.jpg", "dacl10k_version": "v2"}
        content |= {"imageWidth": 200, "imageHeight": 100, "shapes": shapes}
        write_text(root / f"annotations/{split}/{name}.json", json.dumps(content))
    save_test_image(root / "images/testdev/dacl10k_v2_testdev_0000.jpg")
    return root


def save_gyu_det(root):
    """Saves two splits, each with a background image and an orphan label."""
    for split in ("train", "valid"):
        save_test_image(root / split / "images/1.JPG")
        save_test_image(root / split / "images/2.JPG")
        for stem in "13":
            lines = [f"{class_id} 0.5 0.5 0.2 0.2" for class_id in range(6)]
            write_text(root / split / f"labels/{stem}.txt", "\n".join(lines))
    return root


def test_dacl10k_classes_are_mapped(tmp_path):
    (sample,) = read_box_samples(save_dacl10k(tmp_path) / "val")

    expected = "crack crack spalling exposed_rebar seepage honeycomb pitting"
    assert sample.labels == tuple(expected.split())
    assert sample.labelled == set(DEFECT_CLASS_NAMES) - {"cavity"}
    assert read_samples(tmp_path / "train")[0].load()[1].sum() == 400  # Without `ACrack`.
    assert check_data(tmp_path).tasks == {"detector": True, "segmenter": True}


@pytest.mark.parametrize("evidence", ["directory name", "class names", "label_format"])
def test_gyu_det_classes_are_mapped(tmp_path_factory, evidence):
    root = tmp_path_factory.mktemp("sets") / ("GYU-DET" if evidence == "directory name" else "set")
    save_gyu_det(root)
    if evidence == "class names":
        write_text(
            root / "valid/classes.txt", "Crack\nBreakage\nComb\nHole\nReinforcement\nSeepage"
        )

    with pytest.warns(UserWarning, match=r"3\.txt has no image"):
        labeled, background = read_box_samples(
            root / "val", "gyu-det" if evidence == "label_format" else None
        )

    assert labeled.labels == (
        "crack",
        "spalling",
        "honeycomb",
        "cavity",
        "exposed_rebar",
        "seepage",
    )
    assert background.labels == ()
    assert background.labelled == set(DEFECT_CLASS_NAMES) - {"pitting"}
