import numpy as np
import pytest
from label_files import BOX, save_test_image, write_text

from crack_tf.data.box_samples import read_box_samples
from crack_tf.data.samples import read_samples

LABELS = "<labels><label><name>crack</name></label><label><name>seepage</name></label></labels>"


def save_cvat(directory, shapes_by_subset):
    images = ""
    for subset, shapes in shapes_by_subset.items():
        save_test_image(directory / "images" / subset / "a.jpg")
        images += f'<image name="a.jpg" subset="{subset}" width="200" height="100">{shapes}</image>'
    text = f"<annotations><meta><project>{LABELS}</project></meta>{images}</annotations>"
    write_text(directory / "annotations.xml", text)


@pytest.mark.parametrize(
    ("shape", "box", "pixel_count"),
    [
        ('polygon points="20,10;60,10;60,40;40,40;20,40"', BOX, 1200),
        ('polyline points="20,10;59,10"', [17.5, 7.5, 61.5, 12.5], 200),
        ('mask rle="1, 2, 3" left="20" top="10" width="3" height="2"', [21, 10, 23, 11], 2),
        ('ellipse cx="40" cy="25" rx="20" ry="15"', BOX, np.pi * 20 * 15),
        ('box xtl="20" ytl="10" xbr="60" ybr="40"', BOX, None),
        ('box xtl="25" ytl="5" xbr="55" ybr="45" rotation="90"', BOX, None),
    ],
)
def test_shapes_give_boxes_and_masks(tmp_path, shape, box, pixel_count):
    save_cvat(tmp_path, {"": f'<tag label="wet"/><{shape} label="crack"/>'})

    (sample,) = read_box_samples(tmp_path)

    np.testing.assert_allclose(sample.boxes, [box], atol=1e-4)
    assert sample.labelled == {"crack", "seepage"}
    if pixel_count is None:
        with pytest.raises(ValueError, match="gives no mask"):
            read_samples(tmp_path)
    else:
        assert read_samples(tmp_path)[0].load()[1].sum() == pytest.approx(pixel_count, rel=0.02)


def test_project_subsets_are_splits(tmp_path):
    box = '<box label="{}" xtl="20" ytl="10" xbr="60" ybr="40"/>'
    save_cvat(tmp_path, {"Train": box.format("crack"), "Validation": box.format("seepage")})

    assert [sample.labels for sample in read_box_samples(tmp_path / "train")] == [("crack",)]
    assert [sample.labels for sample in read_box_samples(tmp_path / "val")] == [("seepage",)]
