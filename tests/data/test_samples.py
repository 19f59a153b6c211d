import json

import numpy as np
import pytest
from drawing import create_cracked_image, save_image, save_mask_dataset

from crack_tf.data.formats.layouts import find_split
from crack_tf.data.samples import read_samples

SQUARE = "0.1 0.2 0.3 0.2 0.3 0.6 0.1 0.6"  # Columns 10-29, rows 20-59 of 100.


def read_masks(directory, **options):
    return [sample.load()[1] for sample in read_samples(directory, **options)]


def create_box_mask(rows, columns, size=(100, 100)):
    mask = np.zeros(size, bool)
    mask[rows, columns] = True
    return mask


@pytest.mark.parametrize(
    ("image_name", "mask_name"),
    [
        ("train/images/{}.jpg", "train/masks/{}.png"),
        ("train/images/{}.jpg", "train/masks/{}_mask.png"),
        ("train/images/x{}.jpg", "train/masks/X{}.PNG"),
        ("train/images/{}.jpg", "train/masks/{}.jpg.png"),
        ("train/images/{}/a.jpg", "train/masks/{}/a.png"),
        ("train_img/{}.jpg", "train_lab/{}.png"),
        ("images/train/{}.jpg", "masks/train/{}.png"),
        ("train/{}.jpg", "train/{}.png"),
        ("train/{}.png", "train/{}_mask.png"),
    ],
)
def test_images_and_masks_pair_by_name(tmp_path, image_name, mask_name):
    for row in (1, 10, 100, 2):  # "1_mask" sorts after "10_mask", but "1" before "10".
        image, mask = create_cracked_image(row=row)
        save_image(tmp_path / image_name.format(row), image)
        path = save_image(tmp_path / mask_name.format(row), mask)
        path.with_name(f"._{path.name}").write_bytes(b"junk")

    samples = read_samples(find_split(tmp_path, "train"))

    assert len(samples) == 4
    for image, mask in (sample.load() for sample in samples):
        assert np.array_equal(image[..., 0] < 100, mask)


def test_image_directory_denotes_its_split(tmp_path):
    image, mask = create_cracked_image()
    for image_directory, labels in [("train_img", "train_lab"), ("val/images", "val/masks")]:
        save_image(tmp_path / image_directory / "a.jpg", image)
        save_image(tmp_path / labels / "a.png", mask)

        assert np.array_equal(read_masks(tmp_path / image_directory), [mask])


def test_errors_name_their_files(tmp_path):
    save_mask_dataset(tmp_path / "train")
    save_mask_dataset(tmp_path / "test")
    with pytest.raises(ValueError, match=r"separate splits.*train"):
        read_samples(tmp_path)
    with pytest.raises(ValueError, match=r"no dataset at .*val"):
        read_samples(tmp_path / "val")

    save_image(tmp_path / "train/images/lone.jpg", create_cracked_image()[0])
    with pytest.raises(ValueError, match=r"No mask .*lone\.jpg"):
        read_samples(tmp_path / "train")

    save_image(tmp_path / "train/masks/lone.png", create_cracked_image((200, 120))[1])
    with pytest.raises(ValueError, match=r"lone\.png .*\(200, 120\).*lone\.jpg .*\(120, 200\)"):
        read_samples(tmp_path / "train")

    save_image(tmp_path / "train/images/lone.bmp", create_cracked_image()[0])
    with pytest.raises(ValueError, match=r"lone\.bmp and .*lone\.jpg would share"):
        read_samples(tmp_path / "train")


def test_different_values_across_files_are_rejected(tmp_path):
    save_mask_dataset(tmp_path)
    save_image(tmp_path / "masks/0.png", create_cracked_image()[1].astype("uint8"))
    assert all(mask.any() for mask in read_masks(tmp_path))

    save_image(tmp_path / "masks/1.png", create_cracked_image()[1].astype("uint8") * 204)
    with pytest.raises(ValueError, match=r"204 in .*1\.png, 255 in .*2\.png"):
        read_samples(tmp_path)
    with pytest.warns(UserWarning, match="not selected as cracks: 2"):
        masks = read_masks(tmp_path, crack_value=255)
    assert [mask.any() for mask in masks] == [False, False, True]


def test_unsuitable_crack_value_is_rejected(tmp_path, yolo_root):
    save_mask_dataset(tmp_path / "set")
    (yolo_root / "valid/labels/a.txt").write_text(f"0 {SQUARE}")

    for directory in (tmp_path / "set", yolo_root / "valid"):
        with pytest.raises(ValueError, match="has the value 7"):
            read_samples(directory, crack_value=7)
    with pytest.raises(ValueError, match="would be mostly crack"):
        read_samples(tmp_path / "set", crack_value=0)


@pytest.fixture
def yolo_root(tmp_path):
    for name in "ab":
        save_image(tmp_path / f"valid/images/{name}.jpg", create_cracked_image((100, 100))[0])
    (tmp_path / "valid/labels").mkdir()
    return tmp_path


@pytest.mark.parametrize("names", ["[rust, Crack]", "{0: rust, 1: 裂缝}"])
def test_yolo_polygons_give_masks(yolo_root, names):
    (yolo_root / "data.yaml").write_text(f"val: ../valid/images\nnames: {names}", "utf-8")
    text = f"\ufeff\r\n1 {SQUARE}\r\n\r\n0 0.7 0.7 0.9 0.7 0.9 0.9\r\n"
    (yolo_root / "valid/labels/a.txt").write_bytes(text.encode())

    labeled, background = read_masks(find_split(yolo_root, "val"))

    assert np.array_equal(labeled, create_box_mask(np.s_[20:60], np.s_[10:30]))
    assert not background.any()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0.5 0.5 0.2 0.2", "line 1 has the type 'box'"),
        ("\n0 0,1 0,2 0,3 0,2 0,3 0,6", "line 2 is not a class id and x y pairs"),
        ("0 10 20 30 20 30 60", "coordinates from 0 to 1"),
        (f"0 {SQUARE}\n1 {SQUARE}", r"several classes: 0 in .*, 1 in"),
    ],
)
def test_invalid_yolo_line_is_rejected(yolo_root, text, message):
    (yolo_root / "valid/labels/a.txt").write_text(text)

    with pytest.raises(ValueError, match=message):
        read_samples(yolo_root / "valid")


def test_misnamed_yolo_label_is_not_background(yolo_root):
    for name in ("a", "b_"):
        (yolo_root / f"valid/labels/{name}.txt").write_text(f"0 {SQUARE}")

    with pytest.raises(ValueError, match=r"No image for .*b_\.txt"):
        read_samples(yolo_root / "valid")


def test_yolo_dataset_without_crack_class_is_rejected(yolo_root):
    (yolo_root / "data.yaml").write_text("names: [spalling]")
    (yolo_root / "valid/labels/a.txt").write_text(f"0 {SQUARE}")

    with pytest.raises(ValueError, match="spalling"):
        read_samples(yolo_root / "valid")


def test_labelme_shapes_give_masks(tmp_path):
    save_image(tmp_path / "photos/桥.jpg", create_cracked_image((100, 100))[0])
    shapes = [
        {"label": "裂缝", "shape_type": "rectangle", "points": [[30, 10], [20.2, 5]]},
        {"label": "crack", "shape_type": "polygon", "points": [[1, 1], [5, 1], [5, 4], [1, 4]]},
        {"label": "Crack", "shape_type": "linestrip", "points": [[10, 50], [40, 50], [60, 50]]},
        {"label": "rust", "shape_type": "circle", "points": [[80, 80], [90, 90]]},
    ]
    (tmp_path / "labels").mkdir()
    labels = json.dumps({"imagePath": "..\\photos\\桥.jpg", "shapes": shapes})
    (tmp_path / "labels/桥.json").write_text(labels)

    with pytest.warns(UserWarning, match="'rust'.* counts as background"):
        (mask,) = read_masks(tmp_path / "labels")

    expected = create_box_mask(np.s_[5:10], np.s_[20:30]) | create_box_mask(np.s_[1:4], np.s_[1:5])
    assert np.array_equal(mask, expected | create_box_mask(np.s_[48:53], np.s_[10:61]))
