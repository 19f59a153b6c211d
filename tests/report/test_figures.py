"""The numbered pictures and close-ups."""

import numpy as np
import pytest
from report_samples import (
    SPALL,
    count_overlaps,
    create_horizontal_crack,
    create_result,
    create_result_with_defects,
    create_sample_view,
)

from crack_tf.report import figures
from crack_tf.report.label_placement import place_labels


@pytest.mark.parametrize("seed", range(6))
def test_place_labels_keeps_labels_apart_and_in_bounds(seed):
    rng = np.random.default_rng(seed)
    anchors = rng.uniform(0, (100, 60)) + rng.normal(0, 5 * seed, (40, 2))
    widths = rng.uniform(4, 10, 40)

    corners = place_labels(anchors, widths, 3, (0, 0, 100, 60), reserved_boxes=[(0, 50, 30, 60)])

    boxes = np.column_stack([corners, corners[:, 0] + widths, corners[:, 1] + 3])
    assert count_overlaps([*boxes, (0, 50, 30, 60)]) == 0
    assert (boxes >= 0).all() and (boxes[:, 2:] <= (100, 60)).all()


@pytest.mark.parametrize("size", [(120, 200), (4000, 200), (120, 20000)])
def test_every_crack_is_numbered_once_without_overlap(size):
    cracks = [create_horizontal_crack(number, 20 + number % 7, 100, 2) for number in range(1, 96)]
    view = create_sample_view(create_result(cracks=cracks, size=size))

    numbers = []
    for group in figures.split_findings(view.findings):
        scale_label, *labels = figures.create_numbered_figure(view, group).labels
        assert count_overlaps([label.box for label in (scale_label, *labels)]) == 0
        numbers += [int(label.text) for label in labels]
    assert sorted(numbers) == list(range(1, 96))


def test_scale_bar_has_stated_length():
    view = create_sample_view(create_result(cracks=()))  # 20 mm across.
    figure = figures.create_numbered_figure(view, [])

    (bar,), (label,) = figure.strokes, figure.labels
    image_width = figure.image_box[2] - figure.image_box[0]
    assert label.text == "2 mm"
    assert np.ptp(bar.polylines[0], axis=0)[0] == pytest.approx(image_width / 10, abs=0.02)


def test_close_up_is_centered_on_widest_point():
    image = np.full((3000, 4000, 3), 200, np.uint8)
    image[1497:1504, 2997:3004] = 0
    view = create_sample_view(create_result(size=(3000, 4000)))
    view.findings[0].anchor = (3000, 1500)

    pixels = figures.rasterize_figure(figures.create_close_up(view, view.findings[0]), image)

    center_y, center_x = np.array(pixels.shape[:2]) // 2
    inside_circle = pixels[center_y - 20 : center_y + 20, center_x - 20 : center_x + 20, 0]
    np.testing.assert_allclose(np.argwhere(inside_circle < 100).mean(0), (19.5, 19.5), atol=1)


def test_box_is_drawn_with_all_four_sides():
    view = create_sample_view(create_result_with_defects(defects=[SPALL]))

    (outline,) = figures.create_numbered_figure(view, view.findings).strokes[0].polylines

    assert (len(outline), len(set(outline))) == (5, 4)
    assert outline[0] == outline[-1]
