"""The LabelMe files of a survey."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from report_samples import (
    FINE,
    SPALL,
    WIDE,
    create_crack_rejection,
    create_failed_result,
    create_result,
    create_result_with_defects,
    save_survey,
    write_decisions,
)

from crack_tf.report import build_report
from crack_tf.report.labelme import encode_annotation, polygons


def fill_polygons(outlines, size):
    """Rasterizes polygons as LabelMe does."""
    image = Image.new("1", size[::-1])
    for points in outlines:
        assert len(points) >= 3
        ImageDraw.Draw(image).polygon([tuple(point) for point in points], outline=1, fill=1)
    return np.array(image)


@pytest.mark.parametrize("foreground_fraction", [0, 0.1, 0.5, 0.8, 1])
def test_polygons_reproduce_random_mask(foreground_fraction):
    mask = np.random.default_rng(0).random((30, 50)) < foreground_fraction
    assert np.array_equal(fill_polygons(polygons(mask), mask.shape), mask)


def test_files_point_to_image_and_reproduce_mask(tmp_path):
    results = [create_result(), create_result("sound.jpg", ())]
    build_report(save_survey(tmp_path, *results, create_failed_result()), labelme=True)

    assert len(list((tmp_path / "labelme").rglob("*.json"))) == 2
    for result, expected_labels in zip(results, (["crack", "crack"], []), strict=True):
        path = tmp_path / f"labelme/{result.name}.json"
        content = json.loads(path.read_bytes())
        with Image.open(path.parent / content["imagePath"]) as image:
            assert image.size == (content["imageWidth"], content["imageHeight"]) == (200, 120)
        assert content["flags"]["model-labelled"]
        assert not content["flags"]["inspector-edited"]
        assert [shape["label"] for shape in content["shapes"]] == expected_labels
        outlines = [shape["points"] for shape in content["shapes"]]
        assert np.array_equal(fill_polygons(outlines, result.size), result.mask)


def test_files_follow_decisions_unless_corrected(tmp_path):
    build_report(
        save_survey(tmp_path, create_result("a.jpg"), create_result("b.jpg")), labelme=True
    )
    (tmp_path / "labelme/b.jpg.json").write_text("corrected")
    write_decisions(
        tmp_path / "decisions.json",
        create_crack_rejection(WIDE, "a.jpg"),
        create_crack_rejection(FINE, "b.jpg"),
    )

    summary = build_report(tmp_path)

    updated_path, corrected_path = sorted((tmp_path / "labelme").iterdir())
    assert len(json.loads(updated_path.read_bytes())["shapes"]) == 1
    assert corrected_path.read_text() == "corrected"
    assert summary.notes == ["LabelMe files that were corrected, and so left as they are: 1."]


def test_inspector_shapes_carry_flag_and_remark():
    cracks = WIDE, replace(FINE, origin="inspector", remark="drawn on site")
    defects = [replace(SPALL, origin="inspector")]
    result = create_result_with_defects(
        defects=defects, cracks=cracks, remark="wet", files={"photo": "a.jpg"}
    )

    content = json.loads(encode_annotation(result, "labelme/a.json"))

    shapes = sorted(content["shapes"], key=lambda shape: shape["points"][0][1])
    assert [(shape["label"], shape["flags"], shape["description"]) for shape in shapes] == [
        ("crack", {}, ""),
        ("spalling", {"inspector": True}, ""),
        ("crack", {"inspector": True}, "drawn on site"),
    ]
    assert (content["flags"]["inspector-edited"], content["description"]) == (True, "wet")
