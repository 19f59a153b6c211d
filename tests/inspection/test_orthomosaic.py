"""GeoTIFF scale, georeferenced cracks, and orthomosaics that are read in windows."""

import math
from pathlib import Path

import numpy as np
import pytest
import rasterio
from drawing import create_cracked_image
from rasterio.transform import Affine
from survey_helpers import read_field, read_records

from crack_tf.inspection import orthomosaic
from crack_tf.inspection.georeference import Georeference
from crack_tf.inspection.output_directory import OutputDirectory

# In UTM zone 33N, easting 500 km and northing 0 are at 15° E on the equator.
UTM_TRANSFORM = Affine(0.0005, 0, 500_000, 0, -0.0005, 0)
METERS_PER_DEGREE = 2 * math.pi * 6_378_137 / 360


def save_geotiff(path, image, **options):
    height, width, count = image.shape
    profile = {"crs": "EPSG:32633", "transform": UTM_TRANSFORM, "dtype": image.dtype} | options
    with rasterio.open(path, "w", "GTiff", width, height, count, **profile) as dataset:
        dataset.write(image.transpose(2, 0, 1))


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(orthomosaic, "MAX_PIXELS", 200_000)
    monkeypatch.setattr(orthomosaic, "WINDOW_SIDE_PX", 300)


def test_geotiff_gives_scale_and_position(run_inspect):
    save_geotiff("a.tif", create_cracked_image()[0])

    assert run_inspect("a.tif") == 0

    (result,) = OutputDirectory("out").read_results()
    (crack,) = result.cracks
    assert (result.scale.source, result.mm_per_px) == ("geotiff", pytest.approx(0.5))
    assert crack.mean_width_mm == pytest.approx(2, rel=0.1)
    northings = result.georeference.to_crs(crack.branches[0][:, :2])[:, 1]
    assert np.median(northings) == pytest.approx(-42 * 0.0005, abs=1e-4)
    expected_longitude = 15 + 0.05 / 0.9996 / METERS_PER_DEGREE
    assert result.gps[1] == pytest.approx(expected_longitude, abs=1e-9)


def test_scale_option_overrides_geotiff(run_inspect):
    save_geotiff("a.tif", create_cracked_image()[0])

    run_inspect("a.tif", "--mm-per-px", 2)

    assert read_field("mm_per_px") == {"a.tif": 2}


@pytest.mark.parametrize(
    ("crs", "transform", "expected_steps_mm"),
    [
        ("EPSG:32633", [0.003, 0.004, 5e5, 0.004, -0.003, 5e6], (5, 5)),  # Rotated.
        ("EPSG:2263", [0.01, 0, 1e6, 0, -0.01, 2e5], (3.048, 3.048)),  # US survey feet.
        ("EPSG:3857", [0.002, 0, 0, 0, -0.002, 8_399_738], (1, 1)),  # Latitude 60°.
        ("EPSG:4326", [1e-8, 0, 10, 0, -1e-8, 60], (0.558, 1.114)),
        ('LOCAL_CS["facade",UNIT["metre",1]]', [0.001, 0, 0, 0, -0.002, 0], (1, 2)),
    ],
)
def test_scale_is_ground_distance_in_any_crs(crs, transform, expected_steps_mm):
    scale = Georeference(crs, transform).compute_scale(np.zeros(2))

    origin, *steps = scale.to_mm(np.array([(0.0, 0), (1, 0), (0, 1)]))
    assert np.linalg.norm(steps - origin, axis=1) == pytest.approx(expected_steps_mm, rel=0.004)


def test_nodata_border_is_ignored_but_black_crack_is_not(run_inspect):
    image, mask = create_cracked_image((400, 400))
    image[mask] = image[200:] = 0
    save_geotiff("a.tif", image, nodata=0)

    run_inspect("a.tif")

    record = read_records()["a.tif"]
    assert (len(record["cracks"]), record["valid_fraction"], record["problem"]) == (1, 0.5, None)


def test_windows_cover_crack_once_and_skip_transparent_area(
    run_inspect, inspected_names, small_windows
):
    image, _ = create_cracked_image((600, 900))
    image[:, 620:] = create_cracked_image((600, 280), row=600)[
        0
    ]  # The crack ends 20 px into a window.
    alpha = np.full((600, 900), 255, "uint8")
    alpha[300:, 300:] = 0
    save_geotiff("a.tif", np.dstack([image, alpha]), tiled=True, photometric="RGB", alpha="YES")

    assert run_inspect("a.tif") == run_inspect("a.tif") == 0

    results = list(OutputDirectory("out").read_results())
    corners = ["0,0", "0,300", "300,0", "600,0"]
    assert [result.name for result in results] == [f"a.tif#xywh={xy},300,300" for xy in corners]
    assert len(inspected_names) == 4
    assert sum(result.totals["total_length_px"] for result in results) == pytest.approx(620, abs=8)
    last_points = results[-1].cracks[0].branches[0][:, :2]
    eastings = results[-1].georeference.to_crs(last_points)[:, 0]
    assert eastings.max() == pytest.approx(500_000 + 620 * 0.0005, abs=0.002)


def test_truncated_orthomosaic_fails_only_its_damaged_windows(run_inspect, small_windows):
    save_geotiff("a.tif", create_cracked_image((1200, 300))[0], compress="deflate")
    data = Path("a.tif").read_bytes()
    Path("a.tif").write_bytes(data[: len(data) * 7 // 10])

    assert run_inspect("a.tif") == 1
    assert list(read_field("status").values()) == ["cracked", "no cracks found", "failed", "failed"]


def test_elevation_model_fails_with_reason(run_inspect):
    save_geotiff("a.tif", np.ones((50, 50, 1), "float32"))

    assert run_inspect("a.tif") == 1
    assert "its pixels are float32" in read_field("error")["a.tif"]
