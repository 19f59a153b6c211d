import numpy as np
import pytest
from architectures import draw_dark_squares
from drawing import save_image
from PIL import ExifTags, Image
from servers import run_signature

import crack_tf
from crack_tf.inference.served_model import encode_png


def test_served_detector_returns_padded_boxes_in_image_coordinates(get_export):
    model, version = get_export("detector")
    image = draw_dark_squares((301, 515), [(64, 64), (193, 386)], 64)
    blank_image = draw_dark_squares((40, 20), [], 0)

    outputs = run_signature(version, image_bytes=[encode_png(image), encode_png(blank_image)])

    expected = crack_tf.detect(image, model=model)
    assert outputs["count"].tolist() == [2, 0]
    assert outputs["labels"][0].tolist() == ["剥落".encode()] * 2 + [b""] * 98
    assert np.allclose(outputs["boxes"][0, :2], [defect.box for defect in expected], atol=0.01)
    assert outputs["scores"][0, :2] == pytest.approx([d.score for d in expected], abs=0.01)
    assert not outputs["boxes"][0, 2:].any()
    assert not outputs["scores"][1].any()


def test_only_detect_signature_applies_exif_orientation(get_export, tmp_path):
    _, version = get_export("detector")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # Rotate 90° clockwise.
    path = save_image(tmp_path / "a.png", draw_dark_squares((48, 64), [(8, 32)], 8), exif=exif)

    stored = run_signature(version, image_bytes=[path.read_bytes()])
    upright = run_signature(version, "detect", image_bytes=[path.read_bytes()])

    assert stored["boxes"][0, 0] == pytest.approx([24, 0, 48, 24])
    assert upright["boxes"][0, 0] == pytest.approx([24, 24, 48, 48])
