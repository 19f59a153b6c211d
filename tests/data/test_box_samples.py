import warnings

import numpy as np
import pytest
from drawing import save_mask_dataset
from label_files import (
    BOX,
    LABEL_FILE_NAMES,
    RECTANGLE,
    SIZE,
    format_coco,
    format_labelme,
    format_voc,
    format_yolo,
    save_labeled_image,
    save_test_image,
    write_text,
)
from PIL import Image
from pycocotools import mask as rle

from crack_tf.class_names import normalize_class_name
from crack_tf.data.box_samples import has_box_labels, read_box_samples
from crack_tf.data.formats.layouts import find_split, resolve_split_directory
from crack_tf.data.samples import read_samples
from crack_tf.image.drawing import CLASS_COLORS, RED, draw_boxes, get_class_color


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("crack", ["裂缝", "裂縫", "裂纹", " Cracks ", "ｃｒａｃｋ"]),
        ("spalling", ["剥落", "剝落", "SPALL"]),
        ("exposed_rebar", ["露筋", "Exposed Rebar", "exposed-rebars", "ExposedRebar"]),
        ("seepage", ["渗水", "滲水"]),
        ("honeycomb", ["蜂窝", "蜂窩", "Honeycombing"]),
        ("pitting", ["麻面"]),
        ("cavity", ["空洞", "cavities"]),
        ("No Crack", ["No Crack "]),
    ],
)
def test_class_name_aliases_are_normalized(name, spellings):
    assert {normalize_class_name(spelling) for spelling in [name, *spellings]} == {name}


@pytest.mark.parametrize(
    ("format_label", "image_name", "label_name"),
    [
        (format_voc, "val/a.jpg", "val/a.xml"),
        (format_voc, "val/JPEGImages/a.jpg", "val/Annotations/a.xml"),
        (format_voc, "images/val/a.jpg", "annotations/val/A.XML"),
        (format_yolo, "valid/images/a.jpg", "valid/labels/a.txt"),
        (format_yolo, "images/val/a.jpg", "labels/val/a.txt"),
        (format_yolo, "val/a.jpg", "val/a.txt"),
        (format_labelme, "val/a.jpg", "val/a.json"),
        (format_coco, "valid/a.jpg", "valid/_annotations.coco.json"),
        (format_coco, "val/images/a.jpg", "val/val.json"),
        (format_coco, "val/a.jpg", "annotations/instances_val.json"),
        (format_coco, "val2017/a.jpg", "annotations/instances_val2017.json"),
        (format_coco, "images/Validation/a.jpg", "annotations/instances_Validation.json"),
        (format_coco, "images/a.jpg", "val.json"),
        (format_coco, "val/images/default/a.jpg", "val/annotations/instances_default.json"),
    ],
)
def test_each_layout_gives_same_boxes(tmp_path, format_label, image_name, label_name):
    path = save_test_image(tmp_path / image_name)
    write_text(tmp_path / label_name, format_label(("spalling", BOX)))
    write_text(tmp_path / "README.roboflow.txt", "Not a label.")
    write_text(tmp_path / "data.yaml", "val: ../valid/images\nnames: {0: crack, 1: Spalling}")

    split = find_split(tmp_path, "val")
    (sample,) = read_box_samples(split)

    assert has_box_labels(tmp_path) and has_box_labels(split)
    assert find_split(tmp_path, "train") is None
    assert (sample.name, sample.size, sample.labels) == (str(path), SIZE, ("spalling",))
    assert sample.boxes.dtype == np.float32
    assert sample.boxes.tolist() == [BOX]
    assert sample.outlines == (None,)
    assert sample.labelled == {"crack", "spalling"}
    assert sample.load().shape == (*SIZE, 3)
    with pytest.raises(ValueError, match="Name one"):
        read_box_samples(tmp_path)


def test_image_directory_denotes_its_split(tmp_path):
    for image_directory, labels in [
        ("images/val", "labels/val"),
        ("test/JPEGImages", "test/Annotations"),
    ]:
        save_test_image(tmp_path / image_directory / "a.jpg")
        write_text(tmp_path / labels / "a.xml", format_voc())

    assert resolve_split_directory(tmp_path / "images/val") == tmp_path / "val"
    assert resolve_split_directory(tmp_path / "test/JPEGImages") == tmp_path / "test"


def test_voc_lists_define_splits_that_share_classes(tmp_path):
    for name, label in [("a", "露筋"), ("b", "渗水"), ("c", "rust")]:
        save_test_image(tmp_path / f"JPEGImages/{name}.jpg")
        write_text(tmp_path / f"Annotations/{name}.xml", format_voc((label, [20.5, 10, 60, 40.25])))
    write_text(tmp_path / "ImageSets/Main/train.txt", "a\r\nc\r\n")
    write_text(tmp_path / "ImageSets/Main/val.txt", "b")

    (val,) = read_box_samples(find_split(tmp_path, "val"))
    train = read_box_samples(find_split(tmp_path, "train"))

    assert [sample.labels for sample in train] == [("exposed_rebar",), ("rust",)]
    assert val.boxes.tolist() == [[20.5, 10, 60, 40.25]]
    assert val.labelled == train[0].labelled == {"exposed_rebar", "seepage", "rust"}


def test_dataset_may_have_masks_and_boxes(tmp_path):
    save_mask_dataset(tmp_path / "train", count=1)
    assert not has_box_labels(tmp_path)
    assert not has_box_labels(tmp_path / "nowhere")

    write_text(tmp_path / "train/labels/0.xml", format_voc(("crack", BOX)))

    assert read_box_samples(tmp_path / "train")[0].boxes.tolist() == [BOX]
    assert read_samples(tmp_path / "train")[0].load()[1].sum() == 4 * 200


def test_yolo_polygons_and_background_images(tmp_path):
    save_labeled_image(tmp_path, "a.txt", "0 0.1 0.1 0.3 0.2 0.2 0.4\n")
    save_test_image(tmp_path / "b.jpg")

    labeled, background = read_box_samples(tmp_path)

    assert labeled.boxes.tolist() == [BOX]
    assert labeled.outlines[0].tolist() == [[20, 10], [60, 20], [40, 40]]
    assert background.boxes.shape == (0, 4)
    assert background.labelled == {"crack", "spalling"}
    assert labeled.image_checksum == background.image_checksum
    assert labeled.checksum != background.checksum

    (tmp_path / "classes.txt").unlink()
    with pytest.raises(ValueError, match="no class names"):
        read_box_samples(tmp_path)


@pytest.mark.parametrize(
    ("shape_type", "points", "box"),
    [
        ("rectangle", [60, 40, 20, 10], BOX),  # Dragged upward, which is valid.
        ("polygon", [20, 10, 60, 20, 40, 40], BOX),
        ("linestrip", [20, 10, 40, 10, 60, 10], [17.5, 7.5, 62.5, 12.5]),
        ("circle", [50, 50, 53, 54], [45, 45, 55, 55]),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_labelme_shapes_give_boxes(tmp_path, shape_type, points, box):
    save_labeled_image(tmp_path, "a.json", format_labelme(("蜂窝", points), shape_type=shape_type))

    (sample,) = read_box_samples(tmp_path)

    assert sample.boxes.tolist() == [box]
    assert sample.labelled == {"honeycomb"}


def encode_rle():
    mask = np.zeros(SIZE, np.uint8, order="F")
    mask[10:40, 20:60] = 1
    return {"size": SIZE, "counts": rle.encode(mask)["counts"].decode()}


@pytest.mark.parametrize(
    "segmentation",
    [
        [RECTANGLE],
        [[20, 10, 30, 10, 30, 40, 20, 40], [30, 10, 60, 10, 60, 40, 30, 40]],
        # Down the columns: 20 of them and 10 pixels off, then 30 on and 70 off, 40 times.
        {"size": SIZE, "counts": [2010, *[30, 70] * 39, 30, 14060]},
        encode_rle(),
    ],
)
def test_coco_segmentations_give_masks_and_boxes(tmp_path, segmentation):
    save_labeled_image(
        tmp_path,
        LABEL_FILE_NAMES[format_coco],
        format_coco(("crack", BOX), segmentation=segmentation, bbox=[]),
    )

    (sample,) = read_box_samples(tmp_path)
    mask = read_samples(tmp_path, label_format="coco")[0].load()[1]

    assert sample.boxes.tolist() == [BOX]
    assert mask[10:40, 20:60].all() and mask.sum() == 30 * 40


def test_coco_mask_has_only_crack_category(tmp_path):
    save_labeled_image(
        tmp_path,
        LABEL_FILE_NAMES[format_coco],
        format_coco(("spalling", BOX), segmentation=[RECTANGLE]),
    )
    assert not read_samples(tmp_path)[0].has_cracks
    assert read_samples(tmp_path, crack_value=9, label_format="coco")[0].has_cracks

    write_text(tmp_path / LABEL_FILE_NAMES[format_coco], format_coco(("crack", BOX)))
    with pytest.raises(ValueError, match=r"annotation 0 of a\.jpg has the type 'box'"):
        read_samples(tmp_path)


@pytest.mark.parametrize("format_label", [format_voc, format_yolo, format_coco])
def test_invalid_boxes_are_repaired_or_dropped_with_one_warning(tmp_path, format_label):
    boxes = [[60, 40, 20, 10], [150, -20, 250, 50], [30, 10, 30, 40], [210, 10, 250, 40], BOX]
    save_labeled_image(
        tmp_path, LABEL_FILE_NAMES[format_label], format_label(*(("crack", box) for box in boxes))
    )

    with pytest.warns(UserWarning, match="2 repaired, 2 dropped") as caught:
        (sample,) = read_box_samples(tmp_path)

    assert len(caught) == 1
    assert sample.boxes.tolist() == [BOX, [150, 0, 200, 50], BOX]
    assert len(sample.labels) == len(sample.outlines) == 3


def test_boxes_are_in_upright_frame(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    save_test_image(tmp_path / "a.jpg", exif=exif)
    write_text(tmp_path / "classes.txt", "crack")
    write_text(tmp_path / "a.txt", "0 0.5 0.25 1 0.5")

    (sample,) = read_box_samples(tmp_path)

    assert sample.size == sample.load().shape[:2] == (200, 100)
    assert sample.boxes.tolist() == [[0, 0, 100, 100]]


ENTITIES = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(7))


@pytest.mark.parametrize(
    ("format_label", "text", "message"),
    [
        (
            format_voc,
            format_voc(("crack", BOX), size=(200, 100)),
            r"a\.xml was drawn on an image of size \(200, 100\)",
        ),
        (format_voc, format_voc(("crack", [1, 2, "", 4])), "object 1 has no 'bndbox/xmax'"),
        (format_voc, format_voc(("crack", [1, 2, "nan", 4])), "object 1 cannot be read"),
        (format_voc, format_voc(("crack", BOX))[:-5], r"a\.xml cannot be read"),
        (
            format_voc,
            f'<!DOCTYPE a [<!ENTITY e0 "ha">{ENTITIES}]>{format_voc(("&e7;", BOX))}',
            "amplification",
        ),
        (format_yolo, "2 0.5 0.5 0.1 0.1", "line 1 has the class 2"),
        (format_yolo, "0 40 25 40 30", "from 0 to 1"),
        (format_yolo, "0 0.5 0.5 0.1 0.1\n0 .1 .1 .2 .1 .2 .2 .3", "line 2 is not a class id"),
        (format_labelme, format_labelme(("crack", [])), "shape 1 cannot be read"),
        (format_labelme, format_labelme(("crack", BOX), shape_type="cuboid"), "not supported"),
        (format_coco, format_coco(("crack", BOX), category_id=4), "category 4"),
        (format_coco, format_coco().replace('"Cracks"', "null"), "a class has no name"),
        (format_coco, format_coco(("crack", BOX), image_id=8), "image id 8"),
        (
            format_coco,
            format_coco(("crack", BOX), segmentation={"size": SIZE, "counts": [5]}),
            "image's size",
        ),
        (format_coco, format_coco(("crack", BOX))[:-5], r"coco\.json cannot be read"),
        (format_coco, format_coco().replace("a.jpg", "lost.jpg"), r"lost\.jpg cannot be read"),
    ],
    ids=lambda value: "" if isinstance(value, str) else None,
)
def test_errors_name_their_location(tmp_path, format_label, text, message):
    with pytest.raises(ValueError, match=message):
        read_box_samples(save_labeled_image(tmp_path, LABEL_FILE_NAMES[format_label], text))


def test_label_may_be_named_like_list_file(tmp_path):
    save_test_image(save_labeled_image(tmp_path, "a.txt", "") / "test.jpg")
    write_text(tmp_path / "test.txt", format_yolo(("crack", BOX)))

    assert [sample.labels for sample in read_box_samples(tmp_path)] == [(), ("crack",)]


def test_image_without_voc_file_is_not_background(tmp_path):
    save_test_image(save_labeled_image(tmp_path, "a.xml", format_voc()) / "b.jpg")

    with pytest.raises(ValueError, match=r"No mask or label .*b\.jpg"):
        read_box_samples(tmp_path)


@pytest.mark.parametrize("format_label", LABEL_FILE_NAMES)
def test_random_boxes_round_trip(tmp_path, format_label):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, [150, 50], (50, 2))
    boxes = np.c_[corners, corners + rng.uniform(1, 50, (50, 2))].tolist()
    labels = rng.choice(["crack", "spalling"], 50).tolist()
    save_labeled_image(
        tmp_path, LABEL_FILE_NAMES[format_label], format_label(*zip(labels, boxes, strict=True))
    )

    (sample,) = read_box_samples(tmp_path)

    assert list(sample.labels) == labels
    np.testing.assert_allclose(sample.boxes, boxes, atol=1e-4)


@pytest.mark.parametrize("format_label", LABEL_FILE_NAMES)
def test_corrupted_file_gives_valid_boxes_or_error(tmp_path, format_label):
    rng = np.random.default_rng(0)
    text = format_label(("crack", BOX), ("spalling", [100, 50, 190, 90]))
    save_labeled_image(tmp_path, LABEL_FILE_NAMES[format_label], text)
    for _ in range(60):
        index = rng.integers(len(text))
        fragment = rng.choice(["", "-", "9", "e99", "null", "[]", '"', " ", "\n"])
        write_text(
            tmp_path / LABEL_FILE_NAMES[format_label],
            text[:index] + fragment + text[index + rng.integers(4) :],
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                (sample,) = read_box_samples(tmp_path)
        except ValueError as error:
            assert str(tmp_path) in str(error)
        else:
            assert (sample.boxes[:, :2] >= 0).all() and (sample.boxes[:, 2:] <= (200, 100)).all()
            assert (sample.boxes[:, :2] < sample.boxes[:, 2:]).all()


@pytest.mark.filterwarnings("ignore:Boxes in")
def test_real_polygons_are_read(real_data):
    samples = read_box_samples(find_split(real_data / "spalling_rebar", "val"))

    assert len(samples) == 95
    assert {label for sample in samples for label in sample.labels} == {"exposed_rebar", "spalling"}
    assert not has_box_labels(real_data / "deepcrack")
    assert not has_box_labels(real_data / "metu_sample")


def test_boxes_are_drawn_in_place_in_class_color():
    image = np.zeros((*SIZE, 3), np.uint8)
    assert not draw_boxes(image, [], []).any()

    drawn = draw_boxes(image, [[20, 50, 60, 90], [180, 0, 200, 30]], ["spalling", "锈"], [1, 0.5])

    assert drawn is image
    assert tuple(image[70, 20]) == tuple(image[89, 40]) == get_class_color("spalling")
    assert not image[55:85, 25:55].any()
    assert len(set(CLASS_COLORS.values())) == 7
    assert [name for name in [*CLASS_COLORS, *"abcdefgh"] if get_class_color(name) == RED] == [
        "crack"
    ]
