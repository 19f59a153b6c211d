import json

import numpy as np
import pytest
from label_files import BOX, SIZE, format_coco, format_labelme, save_labeled_image
from matplotlib.path import Path as PolygonPath

from crack_tf.data.formats.rasterization import fill_polygon, paste_bitmap
from crack_tf.data.samples import read_samples

# 2 px wide when measured vertically, and 160 px long.
THIN_CRACK = np.array([(20, 20.3), (90, 41.3), (180, 50.3), (180, 52.3), (90, 43.3), (20, 22.3)])


def read_polygon_mask(directory, label_format, vertices):
    coordinates = vertices.ravel().tolist()
    name, text = {
        "yolo": ("a.txt", " ".join(map(str, [0, *(vertices / SIZE[::-1]).ravel()]))),
        "labelme": ("a.json", format_labelme(("crack", coordinates), shape_type="polygon")),
        "coco": ("coco.json", format_coco(("crack", BOX), segmentation=[coordinates])),
    }[label_format]
    return read_samples(save_labeled_image(directory, name, text))[0].load()[1]


@pytest.mark.parametrize("label_format", ["yolo", "labelme", "coco"])
def test_thin_polygon_keeps_its_width(tmp_path, label_format):
    mask = read_polygon_mask(tmp_path, label_format, THIN_CRACK)

    assert mask.sum() / 160 == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize("label_format", ["yolo", "labelme", "coco"])
def test_polygon_without_area_is_drawn_as_line(tmp_path, label_format):
    vertices = np.array([(20, 50), (60, 50), (99, 50), (60, 50)])

    mask = read_polygon_mask(tmp_path, label_format, vertices)

    assert mask[48:53, 20:100].all() and mask.sum() == pytest.approx(5 * 80, abs=5)


def test_random_polygons_contain_their_pixel_centers():
    rng = np.random.default_rng(0)
    centers = np.indices((60, 90))[::-1].reshape(2, -1).T + 0.5
    for _ in range(50):
        vertices = rng.uniform(-20, [110, 80], (3, 2))
        mask = np.zeros((60, 90), bool)

        fill_polygon(vertices, mask, True)

        mismatches = centers[mask.ravel() != PolygonPath(vertices).contains_points(centers)]
        edges = np.roll(vertices, -1, 0) - vertices
        normals = edges[:, ::-1] * [1, -1] / np.hypot(*edges.T)[:, None]
        distances = abs(((mismatches[:, None] - vertices) * normals).sum(2)).min(1)
        assert (distances < 0.5).all()  # COCO quantizes edges to a fifth of a pixel.


@pytest.mark.parametrize(("origin", "pixel_count"), [((-1, -2), 2), ((3, 4), 2), ((9, 0), 0)])
def test_bitmap_is_clipped_to_mask(origin, pixel_count):
    mask = np.zeros((5, 5), bool)

    paste_bitmap(np.ones((3, 3), bool), np.array(origin), mask, True)

    assert mask.sum() == pixel_count


def test_exported_contour_includes_its_outline(tmp_path):
    content = json.loads(format_labelme(("crack", [20, 10, 59, 10, 59, 11, 20, 11]), shape_type=""))
    content["flags"] = {"model-labelled": False}

    (sample,) = read_samples(save_labeled_image(tmp_path, "a.json", json.dumps(content)))

    assert sample.load()[1].sum() == 2 * 40
