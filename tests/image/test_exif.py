import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from crack_tf.image.exif import Exif, read_exif

# A 50 mm lens on a 36×24 mm sensor of 6000×4000 pixels.
FOCAL_PLANE_TAGS = {
    Base.FocalLength: 50.0,
    Base.FocalPlaneXResolution: 6000 / 3.6,
    Base.FocalPlaneResolutionUnit: 3,
    Base.ExifImageWidth: 6000,
    Base.ExifImageHeight: 4000,
}
# The same lens on a 22.3 mm sensor of 600×400 pixels, as Canon writes it.
CANON_TAGS = {
    Base.Make: "Canon",
    Base.FocalLength: 50.0,
    Base.FocalPlaneXResolution: IFDRational(600_000, 878),
    Base.ExifImageWidth: 600,
    Base.ExifImageHeight: 400,
}
DJI_TAGS = {Base.Make: "DJI", Base.FocalLengthIn35mmFilm: 24}
CALIBRATION = {
    "CalibratedFocalLength": "2750.0",
    "CalibratedOpticalCenterX": "2000.0",
    "DewarpFlag": "0",
    "DewarpData": " 2022-06-08;2800.0,2790.0,10.0,-20.0,-0.11,0.01,0.0001,-0.0002,-0.02",
}


def save_photo(directory, tags=None, gps_tags=None, size=(600, 400), dji=None, name="a.jpg"):
    exif, tags = Image.Exif(), dict(tags or {})
    for tag in (Base.Make, Base.Model, Base.Software, Base.Orientation):
        if tag in tags:
            exif[tag] = tags.pop(tag)
    exif[IFD.Exif], exif[IFD.GPSInfo] = tags, gps_tags or {}
    attributes = " ".join(f'drone-dji:{key}="{value}"' for key, value in (dji or {}).items())
    xmp = f"<rdf:Description {attributes}/>".encode() if dji else b""
    Image.new("L", size).save(directory / name, exif=exif, xmp=xmp)
    return directory / name


def set_recorded_size(tags, width, height):
    return tags | {Base.ExifImageWidth: width, Base.ExifImageHeight: height}


@pytest.mark.parametrize("tags", [{Base.FocalLengthIn35mmFilm: 50}, FOCAL_PLANE_TAGS])
@pytest.mark.parametrize("size", [(600, 400), (400, 600)])
def test_focal_length_follows_resize_and_rotation(tmp_path, tags, size):
    exif = read_exif(save_photo(tmp_path, tags, size=size))

    assert (exif.focal_length_px, exif.focal_note) == (pytest.approx(600 * 50 / 36), None)


@pytest.mark.parametrize("software", ["", "Firmware Version 1.1.0", "Canon v2"])
def test_focal_plane_resolution_of_original_is_used(tmp_path, software):
    exif = read_exif(save_photo(tmp_path, CANON_TAGS | {Base.Software: software}))

    assert exif.focal_length_px == pytest.approx(600 * 50 / 22.3, rel=1e-3)


@pytest.mark.parametrize(
    ("tags", "size"),
    [
        pytest.param(CANON_TAGS, (300, 200), id="no-such-sensor"),
        pytest.param(CANON_TAGS | {Base.Software: "GIMP 2.10"}, (480, 320), id="editor-named"),
        pytest.param(
            CANON_TAGS | {Base.FocalPlaneXResolution: IFDRational(3_000_000, 1421)},
            (1500, 1000),
            id="canon-numerator",
        ),
    ],
)
def test_resize_that_overwrote_recorded_size_gives_no_focal_length(tmp_path, tags, size):
    exif = read_exif(save_photo(tmp_path, set_recorded_size(tags, *size), size=size))

    assert exif.focal_length_px is None
    assert "resized" in exif.focal_note


@pytest.mark.parametrize(
    ("model", "size", "sensor_diagonal_px"),
    [
        ("FC300S", (400, 300), 500),
        ("FC300S", (400, 225), 500),
        ("FC6310", (600, 400), np.hypot(600, 400)),
        ("FC6310", (600, 338), np.hypot(600, 400)),
        ("FC6310", (533, 400), np.hypot(600, 400)),
    ],
)
def test_dji_equivalent_refers_to_whole_sensor(tmp_path, model, size, sensor_diagonal_px):
    tags = set_recorded_size(DJI_TAGS | {Base.Model: model}, *size)

    exif = read_exif(save_photo(tmp_path, tags, size=size))

    assert exif.focal_length_px == pytest.approx(24 / 43.27 * sensor_diagonal_px, rel=1e-3)


@pytest.mark.parametrize(
    ("tags", "size", "reason"),
    [
        ({}, (600, 400), "no 35 mm"),
        ({Base.FocalLength: 50.0, Base.FocalLengthIn35mmFilm: 0}, (600, 400), "no 35 mm"),
        (FOCAL_PLANE_TAGS | {Base.FocalPlaneXResolution: 72.0}, (600, 400), "no 35 mm"),
        (FOCAL_PLANE_TAGS | {Base.ExifImageHeight: 4500}, (600, 400), "cropped"),
        (FOCAL_PLANE_TAGS | {Base.DigitalZoomRatio: 2.0}, (600, 400), "digital zoom"),
        ({Base.FocalLengthIn35mmFilm: 26}, (640, 360), "neither 4:3 nor 3:2"),
    ],
)
def test_unknown_field_of_view_gives_note(tmp_path, tags, size, reason):
    exif = read_exif(save_photo(tmp_path, tags, size=size))

    assert exif.focal_length_px is None
    assert reason in exif.focal_note


def test_dji_lens_model_is_rescaled_to_image_size(tmp_path):
    exif = read_exif(save_photo(tmp_path, DJI_TAGS, size=(400, 300), dji=CALIBRATION))

    assert exif.focal_length_px == pytest.approx(279.5)
    expected = [280, 279, 200.5, 147.5, -0.11, 0.01, 0.0001, -0.0002, -0.02]
    assert exif.distortion == pytest.approx(expected)


def test_dji_lens_model_is_centered_on_rotated_image(tmp_path):
    tags = DJI_TAGS | {Base.Orientation: 6}

    exif = read_exif(save_photo(tmp_path, tags, size=(400, 300), dji=CALIBRATION))

    assert exif.distortion[2:] == pytest.approx([149.5, 199.5, -0.11, 0.01, 0, 0, -0.02])


@pytest.mark.parametrize(
    ("overrides", "expected_px"),
    [
        ({"DewarpFlag": "1"}, 275),
        ({"DewarpData": "2022-06-08;1,2,nan"}, 275),
        ({"CalibratedOpticalCenterX": "900"}, 24 / 43.27 * 500),
    ],
)
def test_inapplicable_dji_lens_model_is_ignored(tmp_path, overrides, expected_px):
    exif = read_exif(save_photo(tmp_path, DJI_TAGS, size=(400, 300), dji=CALIBRATION | overrides))

    assert (exif.focal_length_px, exif.distortion) == (pytest.approx(expected_px, rel=1e-3), None)


@pytest.mark.parametrize(
    ("status", "distance", "expected"),
    [("Normal", "7.572", 7.572), ("TooClose", "3.000", None), ("Normal", "0.000", None)],
)
def test_rangefinder_distance_requires_normal_status(tmp_path, status, distance, expected):
    path = save_photo(tmp_path, dji={"LRFStatus": status, "LRFTargetDistance": distance})

    assert read_exif(path).distance_m == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"dji": {"ImageSource": "InfraredCamera"}}, True),
        ({"tags": {Base.Make: "FLIR Systems AB"}}, True),
        ({"tags": DJI_TAGS, "size": (640, 512)}, True),
        ({"tags": DJI_TAGS, "name": "DJI_0001_T.JPG"}, True),
        ({"tags": DJI_TAGS, "name": "DJI_0001_W.JPG", "dji": {"ImageSource": "WideCamera"}}, False),
        ({"tags": DJI_TAGS, "name": "pier_R.jpg"}, False),
        ({"name": "DJI_0001_T.JPG", "size": (640, 512)}, False),
    ],
)
def test_thermal_camera_is_recognized(tmp_path, options, expected):
    assert read_exif(save_photo(tmp_path, **options)).is_thermal is expected


@pytest.mark.parametrize(
    ("latitude", "longitude", "expected"),
    [
        ((33.0, 51.0, 36.0), (70.0, 30.0, 0.0), pytest.approx((-33.86, -70.5))),
        ((0.0, 0.0, 0.0), (0.0, 0.0, 0.0), None),
        ((95.0, 0.0, 0.0), (70.0, 30.0, 0.0), None),
    ],
)
def test_gps_is_parsed_and_validated(tmp_path, latitude, longitude, expected):
    gps_tags = {GPS.GPSLatitude: latitude, GPS.GPSLongitude: longitude}
    gps_tags |= {GPS.GPSLatitudeRef: "S", GPS.GPSLongitudeRef: "W"}

    assert read_exif(save_photo(tmp_path, gps_tags=gps_tags)).gps == expected


@pytest.mark.parametrize(
    ("timestamp", "offset", "expected"),
    [
        ("2024:03:09 14:05:00", "+08:00", "2024-03-09T14:05:00+08:00"),
        ("2024:03:09 14:05:00", "   :  ", "2024-03-09T14:05:00"),
        ("0000:00:00 00:00:00", "", None),
    ],
)
def test_capture_time_is_iso_8601(tmp_path, timestamp, offset, expected):
    tags = {Base.DateTimeOriginal: timestamp, Base.OffsetTimeOriginal: offset}

    assert read_exif(save_photo(tmp_path, tags)).taken == expected


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_corrupt_exif_never_raises(tmp_path):
    gps_tags = {1: "N", 2: (1.0, 2.0, 3.0), 3: "E", 4: (1.0, 2.0, 3.0)}
    tags = FOCAL_PLANE_TAGS | {Base.DateTimeOriginal: "2024:03:09 14:05:00"}
    path = save_photo(tmp_path, tags, gps_tags, dji=CALIBRATION)
    original, rng = np.fromfile(path, np.uint8), np.random.default_rng(0)

    for _ in range(500):
        corrupt = original.copy()
        corrupt[rng.integers(30, 560, 6)] = rng.integers(0, rng.choice([13, 256]), 6)
        corrupt.tofile(path)
        exif = read_exif(path)
        assert np.isfinite([*(exif.gps or ()), exif.focal_length_px or 0]).all()
    assert read_exif(tmp_path / "missing.jpg") == Exif()
