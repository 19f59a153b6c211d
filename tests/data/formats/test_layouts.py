"""Directory names, and the splits that `data.yaml` and list files declare."""

import json
from pathlib import Path

import pytest
from drawing import create_cracked_image, save_image
from label_files import BOX, format_coco, format_voc, format_yolo, save_test_image, write_text

from crack_tf.data.box_samples import read_box_samples
from crack_tf.data.formats.layouts import find_split, find_splits
from crack_tf.data.samples import read_samples

EXPECTED_SPLITS = {"train": ["a", "b"], "val": ["c"], "test": ["d"]}


def read_split_stems(root, read=read_box_samples):
    return {
        split: [Path(sample.name).stem for sample in read(path)]
        for split, path in find_splits(root).items()
    }


def save_yolo_dataset(root, directories):
    """Saves the images a to d, each in its own entry of `directories`."""
    for stem, directory in zip("abcd", directories, strict=True):
        save_test_image(root / directory / f"{stem}.jpg")
        label_path = root / directory.replace("images", "labels") / f"{stem}.txt"
        write_text(label_path, format_yolo(("crack", BOX)))
    write_text(root / "classes.txt", "crack")


def write_lists(root, list_path, line):
    for split, stems in EXPECTED_SPLITS.items():
        text = "\r\n".join(line.format(stem) for stem in stems)
        write_text(root / list_path.format(split), f"\ufeff{text}\r\n\r\n")


@pytest.mark.parametrize(
    ("list_path", "line"),
    [
        ("{}.txt", "./images/{}.jpg"),
        ("{}.txt", "/content/drive/old/images/{}.jpg"),
        ("{}.txt", "D:\\my data\\images\\{}.jpg"),
        ("{}.txt", "data/images/{}.jpg"),
        ("{}.txt", "{}.JPG"),
        ("{}.txt", "images/{0}.jpg labels/{0}.txt"),
        ("autosplit_{}.txt", "./images/{}.jpg"),
        ("splits/{}.txt", "{}"),
        ("ImageSets/{}.txt", "{}"),
        ("ImageSets/Main/{}.txt", "{}"),
    ],
)
def test_list_files_define_splits(tmp_path, list_path, line):
    save_yolo_dataset(tmp_path, ["images"] * 4)
    write_lists(tmp_path, list_path, line)

    assert read_split_stems(tmp_path) == EXPECTED_SPLITS
    for directory in (tmp_path, tmp_path / "images"):
        with pytest.raises(ValueError, match="separate splits"):
            read_box_samples(directory)


@pytest.mark.parametrize(
    "directories",
    [
        ["images/train2017"] * 2 + ["images/val2017", "images/test2017"],
        ["obj_train_data"] * 2 + ["obj_valid_data", "obj_Test_data"],
        ["Train/images"] * 2 + ["Validation/images", "Test/images"],
        ["train/train/images"] * 2 + ["valid/valid/images", "test/test/images"],
    ],
)
def test_directory_names_define_splits(tmp_path, directories):
    save_yolo_dataset(tmp_path, directories)

    assert read_split_stems(tmp_path) == EXPECTED_SPLITS
    assert len(read_box_samples(tmp_path / "val")) == 1


@pytest.mark.parametrize("name", ["data.yaml", "My Bridges.yml"])
@pytest.mark.parametrize(
    "text",
    [
        "train: [1/images, 2/images]\nval: 3/images\ntest: 4",
        "train: [../1/images, ../2/images]\nval: ../3/images\ntest: ../4/images",
        "path: C:\\old\\set\ntrain: [1\\images, 2\\images]\nval: 3\\images\ntest: 4\\images",
        "path: .\ntrain: [first.txt, 2/images]\nval: [3/images]\ntest: /old/4/images",
    ],
)
def test_yaml_defines_splits(tmp_path, name, text):
    save_yolo_dataset(tmp_path, [f"{number}/images" for number in "1234"])
    (tmp_path / "classes.txt").unlink()
    write_text(tmp_path / "first.txt", "./1/images/a.jpg")
    write_text(tmp_path / name, f"{text}\nnames: [crack]")

    assert read_split_stems(tmp_path) == EXPECTED_SPLITS
    assert read_split_stems(tmp_path / name) == EXPECTED_SPLITS


def test_yaml_path_is_followed_unless_directory_has_own_copy(tmp_path):
    text = f"path: {tmp_path / 'original'}\ntrain: images\nnames: [crack]"
    save_yolo_dataset(tmp_path / "original", ["images"] * 4)
    save_yolo_dataset(tmp_path / "copy", ["images"] * 4)
    for directory in ("configs", "copy"):
        write_text(tmp_path / directory / "data.yaml", text)

    for source, expected in [
        ("configs", "original"),
        ("copy/data.yaml", "original"),
        ("copy", "copy"),
    ]:
        assert read_box_samples(tmp_path / source)[0].image_path.parts[-3] == expected


def test_val_that_repeats_train_and_missing_test_are_absent(tmp_path):
    save_yolo_dataset(tmp_path, ["images"] * 4)
    write_text(tmp_path / "data.yaml", "train: images\nval: ./images\ntest: ../test/images")

    assert read_split_stems(tmp_path) == {"train": list("abcd")}


def test_held_out_images_are_excluded_from_train(tmp_path):
    save_yolo_dataset(tmp_path, ["images"] * 4)
    write_lists(tmp_path, "{}.txt", "{}")
    write_text(tmp_path / "train.txt", "a\nb\nc\nd")

    with pytest.warns(UserWarning, match="2 images are excluded"):
        assert read_split_stems(tmp_path) == EXPECTED_SPLITS


def test_voc_has_separate_lists_for_masks_and_boxes(tmp_path):
    for stem in "abcd":
        save_test_image(tmp_path / f"JPEGImages/{stem}.jpg")
        save_image(tmp_path / f"SegmentationClass/{stem}.png", create_cracked_image((100, 200))[1])
        write_text(tmp_path / f"Annotations/{stem}.xml", format_voc(("crack", BOX)))
    write_lists(tmp_path, "ImageSets/Segmentation/{}.txt", "{}")
    for split, text in [("train", "d"), ("val", "a"), ("test", "b\nc")]:
        write_text(tmp_path / f"ImageSets/Main/{split}.txt", text)

    assert read_split_stems(tmp_path, read_samples) == EXPECTED_SPLITS
    assert read_split_stems(tmp_path) == {"train": ["d"], "val": ["a"], "test": ["b", "c"]}


def test_shared_coco_file_is_filtered_by_lists(tmp_path):
    content = json.loads(format_coco())
    content["images"] = [{"id": stem, "file_name": f"{stem}.jpg"} for stem in "abcd"]
    write_text(tmp_path / "annotations.json", json.dumps(content))
    for stem in "abcd":
        save_test_image(tmp_path / f"images/{stem}.jpg")
    write_lists(tmp_path, "{}.txt", "{}")

    assert read_split_stems(tmp_path) == EXPECTED_SPLITS


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.txt": "images/lost.jpg"}, r"No unique image for images/lost\.jpg"),
        ({"train.txt": "a", "val.txt": "a"}, "Every image of"),
        ({"data.yaml": "train: [images, lost]"}, "lists lost, which is missing"),
        ({"data.yaml": "train: {a: b}"}, "must be a string"),
        ({"a.yaml": "names: [a]", "b.yaml": "names: [b]"}, "several dataset files"),
    ],
)
def test_invalid_declaration_is_rejected(tmp_path, files, message):
    save_yolo_dataset(tmp_path, ["images"] * 4)
    for name, text in files.items():
        write_text(tmp_path / name, text)

    with pytest.raises(ValueError, match=message):
        read_box_samples(find_split(tmp_path, "train"))


def test_splits_under_unknown_names_are_not_mixed(tmp_path):
    save_yolo_dataset(tmp_path, ["pier_train"] * 2 + ["pier_test"] * 2)

    with pytest.raises(ValueError, match="several splits under pier_test, pier_train"):
        read_box_samples(tmp_path)


@pytest.mark.parametrize(
    ("image_directory", "mask_directory", "label_format"),
    [
        ("JPEGImages", "SegmentationClass", None),
        ("Images", "Masks", None),
        ("image", "mask", None),
        ("img_dir/train", "ann_dir/train", None),
        ("train", "train_labels", None),
        ("原图", "标注", "masks"),
    ],
)
def test_mask_directory_is_found(tmp_path, image_directory, mask_directory, label_format):
    image, mask = create_cracked_image()
    save_image(tmp_path / image_directory / "a.jpg", image)
    save_image(tmp_path / mask_directory / "a.png", mask)

    (sample,) = read_samples(tmp_path, label_format=label_format)

    assert (sample.load()[1] == mask).all()


def test_label_format_finds_labels_in_any_directory(tmp_path):
    save_test_image(tmp_path / "day 1/a.jpg")
    write_text(tmp_path / "xml/a.xml", format_voc(("crack", BOX)))
    write_text(tmp_path / "export/v2/result.json", format_coco(("spalling", BOX)))

    with pytest.raises(ValueError, match=r"No labels match.*`images` with `masks`.*--format"):
        read_box_samples(tmp_path)
    assert read_box_samples(tmp_path, "voc")[0].labels == ("crack",)
    assert read_box_samples(tmp_path, "coco")[0].labels == ("spalling",)
    with pytest.raises(ValueError, match="`label_format` must be one of"):
        read_box_samples(tmp_path, "xml")
