"""The CAD drawings, read back with ezdxf."""

import io
from dataclasses import replace

import ezdxf
import numpy as np
import pytest
from ezdxf import bbox
from report_samples import (
    FINE,
    HOSTILE_NAMES,
    TAPERED,
    WIDE,
    count_overlaps,
    create_horizontal_crack,
    create_result,
    create_sample_view,
)

from crack_tf.measurement.image_quality import Quality
from crack_tf.measurement.scale import Scale
from crack_tf.report.dxf import encode_drawing


def read_drawing(result):
    document = ezdxf.read(io.StringIO(encode_drawing(create_sample_view(result)).decode()))
    audit = document.audit()
    assert (audit.errors, audit.fixes, document.units) == ([], [], ezdxf.units.MM)
    return document.modelspace()


def get_polylines(drawing, layer_pattern):
    polylines = drawing.query(f"LWPOLYLINE[layer ? '{layer_pattern}']")
    return [(polyline.dxf.layer, polyline.get_points("xy")) for polyline in polylines]


def get_texts(drawing, layer):
    return [text.plain_text() for text in drawing.query(f"TEXT[layer=='{layer}']")]


def test_drawing_is_in_millimeters_with_y_up_and_has_outline_and_legend():
    drawing = read_drawing(create_result())

    assert get_polylines(drawing, "CRACK.*") == [
        ("CRACK_4_0.3_TO_0.5_MM", [(2, -3), (18, -3)]),
        ("CRACK_2_0.1_TO_0.2_MM", [(2, -9), (12, -9)]),
    ]
    corners = [(-0.05, 0.05), (19.95, 0.05), (19.95, -11.95), (-0.05, -11.95)]
    assert get_polylines(drawing, "OUTLINE") == [("OUTLINE", corners)]
    assert get_texts(drawing, "LABELS") == ["1: max 0.40 mm (over)", "2: max 0.15 mm"]
    legend = get_texts(drawing, "LEGEND")
    assert {"pier/a.jpg", "0.3 to 0.5 mm: 16 mm", "Limit: 0.3 mm"} <= set(legend)


def test_layers_have_the_styles_of_the_width_bands_and_handles_are_unique():
    document = read_drawing(create_result()).doc

    widest = document.layers.get("CRACK_6_OVER_1_MM")
    assert (widest.rgb, widest.color, widest.dxf.lineweight) == ((225, 0, 255), 6, 70)
    assert all(entity.dxf.layer in document.layers for entity in document.modelspace())
    lines = encode_drawing(create_sample_view(create_result())).decode().splitlines()
    handles = [value for code, value in zip(lines[::2], lines[1::2], strict=True) if int(code) == 5]
    assert len(handles) == len(set(handles))
    (viewport,) = document.viewports.get("*Active")
    assert 20 < viewport.dxf.height < 50


def test_layer_follows_local_width():
    polylines = dict(get_polylines(read_drawing(create_result(cracks=(TAPERED,))), "CRACK.*"))

    np.testing.assert_allclose(polylines["CRACK_2_0.1_TO_0.2_MM"], [(2, -6), (16, -6)], atol=0.01)
    np.testing.assert_allclose(polylines["CRACK_6_OVER_1_MM"], [(16, -6), (18, -6)], atol=0.01)


def test_perspective_is_removed_and_crack_near_horizon_is_omitted():
    # A pixel at row y maps to 0.1 / (1 - y / 100) mm, so row 90 is almost at the horizon.
    tilted = Scale("marker", 0.1, [[0.1, 0, 0], [0, 0.1, 0], [0, -0.01, 1]])
    drawing = read_drawing(create_result(scale=tilted))

    points = [point for _, points in get_polylines(drawing, "CRACK.*") for point in points]
    assert (points[0], points[-1]) == ((2.857, -4.286), (25.714, -4.286))
    ((_, outline),) = get_polylines(drawing, "OUTLINE")
    assert max(y for _, y in outline) < 0.1  # Beyond the horizon, y would change sign.
    assert "Findings that the scale does not reach are omitted" in get_texts(drawing, "LEGEND")


def test_labels_of_clustered_cracks_do_not_overlap():
    cracks = [create_horizontal_crack(number, 30 + number % 5, 100, 4) for number in range(1, 121)]
    labels = read_drawing(create_result(cracks=cracks)).query("TEXT[layer=='LABELS']")

    extents = [bbox.extents([label], fast=True) for label in labels]
    assert len(extents) == 120
    assert count_overlaps([(*box.extmin.vec2, *box.extmax.vec2) for box in extents]) == 0


def test_edits_remarks_and_unassessed_regions_are_marked():
    gauged = replace(WIDE, origin="inspector", gauge_width_mm=0.25, remark="sealed")
    quality = Quality(1.4, "partly too dark", [[0, 100, 200, 120]], 1 / 6)
    drawing = read_drawing(create_result(cracks=(gauged, FINE), quality=quality, remark="wet"))

    assert get_texts(drawing, "LABELS")[0] == "1*: gauge 0.25 mm"
    expected_lines = {"* added or changed by the inspector", "Remark on 1: sealed", "Remark: wet"}
    assert expected_lines <= set(get_texts(drawing, "LEGEND"))
    assert len(get_polylines(drawing, "NOT_ASSESSED")) == 1


@pytest.mark.parametrize(
    ("name", "expected_title"),
    [
        *((name, name) for name in HOSTILE_NAMES[:3]),
        (HOSTILE_NAMES[3], "two lines {{7 * 7}} %\u200b%d ^J <!--.jpg"),
    ],
)
def test_hostile_name_stays_text(name, expected_title):
    assert get_texts(read_drawing(create_result(name)), "LEGEND")[0] == expected_title
