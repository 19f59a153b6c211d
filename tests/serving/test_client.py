import numpy as np
import pytest
from architectures import draw_dark_squares
from drawing import create_cracked_image, save_image
from PIL import ExifTags, Image
from servers import start_mock_server

import crack_tf
from crack_tf.data.synthetic import synthetic_scene
from crack_tf.image.io import encode_jpeg
from crack_tf.inference.segmenter import Segmenter
from crack_tf.serving import Client, ServingError


def test_client_inspect_matches_local_inspect_on_rotated_photo(start_server, get_export, tmp_path):
    model, version = get_export("fast_unet")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = save_image(
        tmp_path / "rotated.jpg", synthetic_scene((800, 1300), cracks=2).photo, exif=exif
    )
    expected = crack_tf.inspect(path, model=model, detector=None, mm_per_px=0.2)

    with start_server(version.parent) as url:
        result = Client(url).inspect(path, mm_per_px=0.2)

    assert expected.cracks
    assert result.mask.shape == (1300, 800)
    assert np.mean(result.mask == expected.mask) >= 0.99999
    expected_lengths_mm = pytest.approx([crack.length_mm for crack in expected.cracks], rel=0.01)
    assert [crack.length_mm for crack in result.cracks] == expected_lengths_mm


def test_client_detect_matches_local_detect_with_tiles(start_server, get_export):
    model, version = get_export("detector")
    image = draw_dark_squares((128, 256), [(8, 8), (104, 200)], 8)
    expected = crack_tf.detect(image, model=model, tile_px=64)

    with start_server(version.parent) as url:
        defects = Client(url).detect(image, tile_px=64)

    assert len(expected) > len(crack_tf.detect(image, model=model))
    assert [defect.label for defect in defects] == [defect.label for defect in expected]
    assert np.allclose([d.box for d in defects], [d.box for d in expected], atol=0.01)


def test_client_raises_on_failure_instead_of_returning_empty_mask(
    start_server, get_export, tmp_path
):
    image, mask = create_cracked_image()
    (tmp_path / "truncated.jpg").write_bytes(encode_jpeg(image)[:2000])

    with start_server(get_export("segmenter")[1].parent) as url:
        client = Client(url)
        assert np.array_equal(client.segment(save_image(tmp_path / "valid.tif", image)), 255 * mask)
        with pytest.raises(ValueError, match=r"truncated\.jpg"):
            client.find_cracks(tmp_path / "truncated.jpg")
        with pytest.raises(ValueError, match="Expected a detector"):
            client.detect(image)
        with pytest.raises(ServingError, match="404"):
            Client(f"{url}_misspelled").find_cracks(image)
    with pytest.raises(ServingError, match="unreachable"):
        client.find_cracks(image)


@pytest.mark.parametrize("url", ["models/cracks", "http://127.0.0.1:8501", "file:///v1/models/a"])
def test_client_rejects_invalid_url(url):
    with pytest.raises(ValueError, match="`url` must"):
        Client(url)


def test_survey_with_served_models_matches_local_survey(get_export, tmp_path):
    segmenter, segmenter_version = get_export("segmenter")
    detector, detector_version = get_export("detector")
    image = create_cracked_image((256, 512))[0]
    image[128:192, 320:384] = 0
    save_image(tmp_path / "photos/a.png", image)
    (expected,) = crack_tf.inspect(tmp_path / "photos", model=segmenter, detector=detector)

    with (
        start_mock_server(segmenter_version.parent) as segmenter_url,
        start_mock_server(detector_version.parent) as detector_url,
    ):
        (result,) = crack_tf.inspect(
            tmp_path / "photos", tmp_path / "out", model=segmenter_url, detector=detector_url
        )

    assert expected.defects
    assert result.defects == expected.defects
    assert np.array_equal(result.mask, expected.mask)


def test_segmenter_pins_served_version(get_export, tmp_path):
    _, version = get_export("segmenter")
    (tmp_path / "1").symlink_to(version)
    image = create_cracked_image()[0]

    with start_mock_server(tmp_path) as url:
        first = Segmenter.get_cached(url)
        assert first(image).any()
        (tmp_path / "2").symlink_to(version)

        assert Segmenter.get_cached(url).digest != first.digest
        with pytest.raises(ServingError, match="404"):
            first(image)
