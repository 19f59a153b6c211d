"""`crack_tf.inspect`, with the shipped models."""

import re

import cv2
import numpy as np
import pytest
from drawing import save_image
from PIL import Image

import crack_tf
import crack_tf_launcher
from crack_tf.data import synthetic_scene
from crack_tf.training import evaluate
from crack_tf.training.mask_scores import SegmentationCounts


@pytest.fixture(scope="module")
def scene():
    return synthetic_scene((480, 640), seed=1, width_px=4, lookalikes=0)


def compute_centerline_f1(label, prediction):
    counts = SegmentationCounts()
    counts.add(label, prediction)
    return counts.compute_scores()["centreline_f1"]


def test_inspect_finds_and_measures_synthetic_crack(scene):
    result = crack_tf.inspect(scene.photo, mm_per_px=0.1, limit_mm=0.3)

    (crack,) = result.cracks
    assert compute_centerline_f1(scene.mask, result.mask) > 0.95
    assert crack.mean_width_mm == pytest.approx(0.4, abs=0.04)
    assert crack.length_mm == pytest.approx(0.1 * scene.cracks[0].length_px, rel=0.05)
    assert result.over_limit(crack)
    assert "<img" in result._repr_html_()


def test_sound_concrete_has_no_cracks_and_no_scale():
    result = crack_tf.inspect(synthetic_scene(seed=1, cracks=0, lookalikes=0).photo)

    assert (result.status, result.cracks, result.mm_per_px) == ("no cracks found", [], None)
    assert not result.mask.any()
    assert result.found == {}
    assert result.looked_for == ["crack", "spalling", "exposed_rebar", "seepage"]


def test_black_image_is_not_assessable():
    assert crack_tf.inspect(np.zeros((300, 300, 3), "uint8")).status == "not assessable"


def test_path_and_array_inputs_give_same_mask(scene, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 8
    path = save_image(tmp_path / "a.png", np.rot90(scene.photo, -1), exif=exif)
    (tmp_path / "b.jpg").touch()
    expected = crack_tf.inspect(scene.photo).mask

    readable, unreadable = crack_tf.inspect(tmp_path)

    assert np.array_equal(readable.photo, scene.photo)
    for result in (
        readable,
        crack_tf.inspect(Image.open(path)),
        crack_tf.inspect(path, tmp_path / "o"),
    ):
        assert np.array_equal(result.mask, expected)
        assert "<img" in result._repr_html_()
    assert unreadable.status == "failed"
    with pytest.raises(crack_tf.PhotoError, match=r"b\.jpg is empty"):
        crack_tf.inspect(tmp_path / "b.jpg")


def test_hairline_across_24_megapixels_is_one_crack():
    scene = synthetic_scene((4000, 6000), seed=1, width_px=2, lookalikes=0)

    result = crack_tf.inspect(scene.photo)

    (crack,) = result.cracks
    assert crack.length_px == pytest.approx(scene.cracks[0].length_px, rel=0.05)
    assert crack.length_px > 3000
    _, component_labels = cv2.connectedComponents(result.mask.view("uint8"))
    pixel_counts = np.bincount(component_labels[scene.mask])
    assert np.count_nonzero(pixel_counts[1:]) == 1
    assert pixel_counts[0] < 0.01 * scene.mask.sum()


@pytest.mark.parametrize(
    ("split", "score", "min_score"),
    [("bridges/val", "centreline_f1", 0.795), ("deepcrack/val", "f1", 0.825)],
)
def test_segmentation_score_on_real_photos(real_data, split, score, min_score):
    assert evaluate("fast_unet", real_data / split, progress=False)[score] > min_score


def test_detection_score_on_real_photos(real_data):
    scores = evaluate("yolov3", real_data / "spalling_rebar/val", progress=False)

    assert scores["map50"] > 0.44


def test_inspect_finds_real_spalling_and_rebar(real_data):
    photos = sorted((real_data / "spalling_rebar/val/images").iterdir())[::5]

    results = crack_tf.inspect(photos, progress=False)

    assert {d.label for result in results for d in result.defects} == {"spalling", "exposed_rebar"}
    assert sum(bool(result.defects) for result in results) > len(photos) / 2


def test_demo_measures_generated_crack(tmp_path, capsys):
    assert crack_tf_launcher.main(["demo", "--out", str(tmp_path)]) == 0

    output = capsys.readouterr().out
    assert output.count("Found: ") == 1
    drawn, found = re.findall(r"(\d+) mm long and ([\d.]+) mm wide", output)
    assert np.array(found, float) == pytest.approx(np.array(drawn, float), rel=0.1)
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize("function", [crack_tf.inspect, crack_tf.classify, crack_tf.detect])
def test_unreadable_photo_raises_alone_and_is_reported_in_stream(function, tmp_path):
    (path := tmp_path / "a.jpg").touch()

    with pytest.raises(crack_tf.PhotoError, match=r"a\.jpg is empty"):
        function(path)
    assert "a.jpg is empty" in next(function(path, stream=True)).error
