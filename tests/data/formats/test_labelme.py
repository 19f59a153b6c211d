import base64
import io
import json

import numpy as np
import pytest
from label_files import BOX, SIZE, format_labelme, save_labeled_image, save_test_image, write_text
from PIL import Image

from crack_tf.data.box_samples import read_box_samples
from crack_tf.data.samples import read_samples


def encode_png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def save_shapes(directory, *shapes):
    return save_labeled_image(directory, "a.json", json.dumps({"imagePath": "", "shapes": shapes}))


def create_rectangle(label, box, **fields):
    return {"label": label, "shape_type": "rectangle", "points": [box[:2], box[2:]]} | fields


def test_mask_shape_is_placed_at_its_first_point(tmp_path):
    bitmap = np.eye(30, 40, dtype="uint8")
    mask_shape = create_rectangle("crack", BOX, shape_type="mask", mask=encode_png(bitmap))
    save_shapes(tmp_path, mask_shape)

    mask = read_samples(tmp_path)[0].load()[1]

    assert np.array_equal(mask[10:40, 20:60], bitmap) and mask.sum() == 30
    assert read_box_samples(tmp_path)[0].boxes.tolist() == [[20, 10, 50, 40]]


@pytest.mark.parametrize("has_other_image", [False, True])
def test_embedded_image_is_read(tmp_path, has_other_image):
    image = np.random.default_rng(0).integers(256, size=(*SIZE, 3), dtype="uint8")
    content = json.loads(format_labelme(("crack", BOX))) | {"imageData": encode_png(image)}
    write_text(tmp_path / "a.json", json.dumps(content))
    if has_other_image:
        save_test_image(tmp_path / "b.jpg")
        write_text(tmp_path / "b.json", format_labelme())

    sample = read_box_samples(tmp_path)[0]

    assert np.array_equal(sample.load(), image)
    assert (sample.boxes.tolist(), sample.image_path) == ([BOX], None)


def test_ignored_region_is_erased_and_is_no_class(tmp_path):
    # The image has a dark line in the rows 40 to 43.
    crack = create_rectangle("crack", [0, 40, 110, 44])
    save_shapes(tmp_path, crack, create_rectangle("__ignore__", [100, 0, 200, 100]))

    (sample,) = read_samples(tmp_path)
    (box_sample,) = read_box_samples(tmp_path)

    image, mask = sample.load()
    assert np.array_equal(image[..., 0] < 100, mask)
    assert np.array_equal(box_sample.load(), image)
    assert (box_sample.labels, box_sample.labelled) == (("crack",), {"crack"})
    assert sample.image_path is box_sample.image_path is None


def test_background_shape_cuts_hole(tmp_path):
    crack = create_rectangle("crack", [0, 40, 100, 44])
    save_shapes(tmp_path, crack, create_rectangle("_background_", [10, 0, 30, 100]))

    assert read_samples(tmp_path)[0].load()[1].sum() == 4 * 80


def test_shapes_with_same_label_and_group_id_are_one_box(tmp_path):
    save_shapes(
        tmp_path,
        create_rectangle("spalling", [20, 10, 30, 20], group_id=0),
        create_rectangle("crack", [1, 2, 3, 4], group_id=0),
        create_rectangle("spalling", [50, 30, 60, 40], group_id=0),
        create_rectangle("spalling", [5, 6, 7, 8], group_id=None),
    )

    assert read_box_samples(tmp_path)[0].boxes.tolist() == [BOX, [1, 2, 3, 4], [5, 6, 7, 8]]
