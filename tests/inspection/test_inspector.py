"""How image quality, transparency, TIFF pages and the width limit reach a result."""

from pathlib import Path

import numpy as np
import pytest
from drawing import create_cracked_image, save_image
from PIL import Image
from survey_helpers import read_field, read_records

import crack_tf
from crack_tf.image.exif import Exif
from crack_tf.inspection.inspector import predict_crack_mask
from crack_tf.inspection.photos import DecodedPhoto
from crack_tf.inspection.settings import Settings


@pytest.fixture
def inspector(darkness_model):
    return Settings(darkness_model, detector=None).create_inspector()


def draw_sound_concrete(size=(120, 200)):
    return create_cracked_image(size, row=size[0])[0]


@pytest.mark.parametrize(
    ("mm_per_px", "limit_mm", "expected_status"),
    [(0.1, 0.2, "over"), (0.1, 0.39, "uncertain"), (0.1, 0.8, "under"), (1.0, 0.3, "over")],
)
def test_limit_status_is_saved(run_inspect, mm_per_px, limit_mm, expected_status):
    save_image(Path("a.png"), create_cracked_image()[0])  # The crack is 4 px wide.

    run_inspect("a.png", "--mm-per-px", mm_per_px, "--limit-mm", limit_mm)

    (crack,) = read_records()["a.png"]["cracks"]
    assert crack["limit_status"] == expected_status
    assert crack["over_limit"] == (crack["max_width_mm"] > limit_mm)


@pytest.mark.parametrize(
    ("mm_per_px", "status", "problem"),
    [(0.1, "no cracks found", None), (0.75, "not assessable", "too coarse for the limit")],
)
def test_photo_too_coarse_for_limit_is_not_assessable(run_inspect, mm_per_px, status, problem):
    save_image(Path("a.png"), draw_sound_concrete())

    run_inspect("a.png", "--mm-per-px", mm_per_px, "--limit-mm", 0.3)

    record = read_records()["a.png"]
    assert (record["status"], record["problem"]) == (status, problem)
    assert record["too_coarse"] == bool(problem)


def test_unassessed_region_is_saved_and_hatched(run_inspect):
    image = draw_sound_concrete((400, 800))
    image[:, :300] = 255
    save_image(Path("a.png"), image)

    run_inspect("a.png")

    record = read_records()["a.png"]
    assert record["status"] == "not assessable"
    assert record["quality"]["unassessed_fraction"] == pytest.approx(300 / 800, abs=0.13)
    overlay = np.asarray(Image.open(Path("out", record["overlay"]))).astype(int)
    is_tinted = overlay[..., 0] - overlay[..., 2] > 30
    assert is_tinted[:, :200].mean() > 0.02
    assert not is_tinted[:, 450:].any()


def test_transparent_pixels_are_neither_cracks_nor_area(darkness_model, tmp_path):
    image, _ = create_cracked_image((400, 400))
    rgba = np.dstack([image, np.full((400, 400), 255, "uint8")])
    rgba[200:] = 0

    for photo in (rgba, save_image(tmp_path / "a.png", rgba)):
        result = crack_tf.inspect(photo, model=darkness_model, detector=None)

        assert (len(result.cracks), result.problem, result.valid_fraction) == (1, None, 0.5)
        assert result.totals["density_px_per_mp"] == pytest.approx(400 / 0.08, rel=0.02)


def test_every_tiff_page_is_inspected(run_inspect):
    second_page = Image.fromarray(create_cracked_image()[0])
    save_image(Path("a.tif"), draw_sound_concrete(), save_all=True, append_images=[second_page])

    assert run_inspect("a.tif") == 0

    assert read_field("status") == {"a.tif": "no cracks found", "a.tif#page=2": "cracked"}
    assert len(set(read_field("photo_sha256").values())) == 2


def test_thermal_image_is_not_assessable(inspector):
    result = inspector.process_image(
        DecodedPhoto(create_cracked_image()[0], exif=Exif(is_thermal=True))
    )

    assert (result.status, result.problem) == ("not assessable", "a thermal image")


def test_rangefinder_gives_scale_without_option(inspector):
    exif = Exif(focal_length_px=4000, focal_note=None, distance_m=2)

    result = inspector.process_image(DecodedPhoto(create_cracked_image()[0], exif=exif))

    assert (result.scale.source, result.mm_per_px) == ("rangefinder", 0.5)


def test_predict_crack_mask_equals_reported_mask(inspector):
    image, _ = create_cracked_image((300, 400))
    image[200:, :150] = 20  # A shadow, which only the measurement step can reject.

    mask = predict_crack_mask(inspector.segmenter, image)

    assert mask[40:44].all()
    assert np.array_equal(mask, inspector.inspect_image(image).mask)
