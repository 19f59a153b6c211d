"""Defects other than cracks in the report's outputs and decisions."""

import json
from dataclasses import replace

import ezdxf
import numpy as np
import pytest
from report_samples import (
    REBAR,
    SPALL,
    WIDE,
    create_crack_rejection,
    create_defect_rejection,
    create_failed_result,
    create_result,
    create_result_with_defects,
    create_scale_decision,
    load_single_result,
    read_csv,
    save_survey,
    write_decisions,
)

from crack_tf.data.box_samples import read_box_samples
from crack_tf.image.drawing import get_class_color
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.measurement.image_quality import Quality
from crack_tf.report import build_report


def read_box_labels(root):
    """Returns the labels of the boxes in each output."""
    result = load_single_result(root)
    overlay = result.picture("overlay").astype(int)
    drawing = ezdxf.readfile(root / "dxf/pier/a.jpg.dxf").modelspace()
    shapes = json.loads((root / "labelme/pier/a.jpg.json").read_bytes())["shapes"]

    def is_drawn(defect):
        left, _, right, bottom = defect.box
        edge = overlay[bottom - 1, left:right].mean(0)
        return np.dot(edge - 180, np.subtract(get_class_color(defect.label), 180)) > 5000

    return [
        [defect.label for defect in result.defects],
        [defect.label for defect in (SPALL, REBAR) if is_drawn(defect)],
        [row["label"] for row in read_csv(root / "defects.csv")],
        [text.dxf.text.split()[1] for text in drawing.query("TEXT[layer=='DEFECTS']")],
        [shape["label"] for shape in shapes if shape["shape_type"] == "rectangle"],
    ]


def test_defect_rejection_applies_to_every_output_and_is_reversible(tmp_path):
    save_survey(tmp_path, create_result_with_defects(cracks=[WIDE]))

    for decisions, expected_labels in [
        ([], ["spalling", "exposed_rebar"]),
        ([create_defect_rejection(SPALL)], ["exposed_rebar"]),
        ([create_crack_rejection(WIDE), create_defect_rejection(REBAR)], ["spalling"]),
        ([], ["spalling", "exposed_rebar"]),
    ]:
        write_decisions(tmp_path / "decisions.json", *decisions)
        build_report(tmp_path, labelme=True)
        assert read_box_labels(tmp_path) == [expected_labels] * 5
    assert np.array_equal(
        load_single_result(tmp_path).mask, create_result_with_defects(cracks=[WIDE]).mask
    )


@pytest.mark.parametrize(
    ("change", "rejected"),
    [
        ({"box": (122, 51, 181, 80), "id": 2}, 1),
        ({"box": (120, 50, 150, 80)}, 0),
        ({"label": "exposed_rebar"}, 0),
    ],
)
def test_rejection_matches_only_overlapping_defect_of_same_class(tmp_path, change, rejected):
    write_decisions(tmp_path / "decisions.json", create_defect_rejection(SPALL))

    build_report(
        save_survey(tmp_path, create_result_with_defects(defects=[replace(SPALL, **change)]))
    )

    assert len(load_single_result(tmp_path).rejected_defects) == rejected


def test_malformed_box_error_names_value(tmp_path):
    write_decisions(
        tmp_path / "decisions.json", create_defect_rejection(SPALL) | {"box": [1, 2, 3]}
    )

    with pytest.raises(ValueError, match=r"length 4, got 3 .*box"):
        build_report(save_survey(tmp_path, create_result_with_defects()))


def test_boxes_use_current_scale(tmp_path):
    write_decisions(tmp_path / "decisions.json", create_scale_decision(50))
    build_report(save_survey(tmp_path, create_result_with_defects(defects=[SPALL], scale=None)))

    (row,) = read_csv(tmp_path / "defects.csv")
    assert (row["defect"], row["box_width_mm"], row["box_height_mm"]) == ("D1", "30.0", "15.0")
    (box,) = (
        ezdxf.readfile(tmp_path / "dxf/pier/a.jpg.dxf")
        .modelspace()
        .query("LWPOLYLINE[layer=='DEFECTS']")
    )
    assert box.closed
    assert box.get_points("xy")[::2] == [(59.75, -24.75), (89.75, -39.75)]


def test_unassessable_photo_is_not_reported_as_defect_free(tmp_path):
    dark = {"quality": Quality(None, "too dark")}
    save_survey(
        tmp_path,
        create_result_with_defects("a.jpg", (), **dark),
        create_result_with_defects("b.jpg", **dark),
    )

    build_report(tmp_path, labelme=True)

    assert [row["defects"] for row in read_csv(tmp_path / "photos.csv")] == ["", "2"]
    assert json.loads((tmp_path / "labelme/b.jpg.json").read_bytes())["shapes"] == []


def test_labelme_boxes_load_as_dataset(tmp_path):
    build_report(save_survey(tmp_path, create_result_with_defects()), labelme=True)

    (sample,) = read_box_samples(tmp_path / "labelme")

    assert sample.labels == ("spalling", "exposed_rebar")
    assert sample.boxes.tolist() == [list(SPALL.box), list(REBAR.box)]


def test_class_name_is_escaped(tmp_path):
    name = "=<b>1+1"
    result = create_result_with_defects(defects=[replace(SPALL, label=name)], defect_classes=[name])
    assert "<b>1+1" not in result._repr_html_()

    build_report(save_survey(tmp_path, result))

    assert read_csv(tmp_path / "defects.csv")[0]["label"] == f"'{name}"
    assert read_csv(tmp_path / "photos.csv")[0]["other_defects"] == f"'{name}: 1"


def test_summary_counts_photos_without_detector(tmp_path):
    save_survey(
        tmp_path,
        create_result_with_defects(),
        create_result("b.jpg"),
        create_failed_result(),
    )

    output = build_report(tmp_path).describe(tmp_path)

    assert "not searched for exposed_rebar: 1, spalling: 1." in output
    assert [len(result.looked_for) for result in OutputDirectory(tmp_path).read_results()] == [
        1,
        3,
        0,
    ]
