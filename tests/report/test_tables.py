"""The CSV and GeoJSON files, read back as other programs would read them."""

import json
import sys
from dataclasses import replace

import pytest
from report_samples import (
    HOSTILE_NAMES,
    TAPERED,
    WIDE,
    create_dark_result,
    create_failed_result,
    create_horizontal_crack,
    create_result,
    read_csv,
    save_survey,
)

from crack_tf.inspection.georeference import Georeference
from crack_tf.measurement.image_quality import Quality
from crack_tf.report import build_report, tables


def get_cells(path, *columns):
    return [[row[column] for column in columns] for row in read_csv(path)]


def test_crack_rows(tmp_path):
    build_report(save_survey(tmp_path, create_result()))

    wide, fine = read_csv(tmp_path / "cracks.csv")
    sizes = [wide[f"{name}_mm"] for name in ("length", "mean_width", "max_width", "width_error")]
    assert sizes == ["16.0", "0.32", "0.4", "0.03"]
    assert (wide["over_limit"], wide["below_finest_width"]) == ("yes", "no")
    assert (fine["over_limit"], fine["below_finest_width"]) == ("no", "yes")
    assert (wide["element"], wide["orientation"], wide["origin"]) == ("pier", "horizontal", "model")
    assert (tmp_path / "cracks.csv").read_bytes().startswith(b"\xef\xbb\xbfphoto,crack,")


def test_length_is_split_by_local_width(tmp_path):
    summary = build_report(save_survey(tmp_path, create_result(cracks=(TAPERED,))))

    # 14 mm of the crack is 0.15 mm wide, and 2 mm of it is 1.2 mm wide.
    expected_lengths = pytest.approx([0, 14, 0, 0, 0, 2], abs=0.01)
    for name in ("cracks.csv", "photos.csv"):
        (cells,) = get_cells(tmp_path / name, *tables.BAND_COLUMNS)
        assert [float(cell) for cell in cells] == expected_lengths
    assert summary.band_lengths["mm"] == expected_lengths


def test_limit_status_is_uncertain_when_error_spans_limit(tmp_path):
    widths_px = (4.0, 3.2, 2.8, 2.0)  # Each ± 0.3 px, against a limit of 3 px.
    cracks = [
        create_horizontal_crack(i, 20 * i, 100, width) for i, width in enumerate(widths_px, 1)
    ]
    summary = build_report(save_survey(tmp_path, create_result(cracks=cracks)))

    assert get_cells(tmp_path / "cracks.csv", "limit_status", "over_limit") == [
        ["over", "yes"],
        ["uncertain", "yes"],
        ["uncertain", "no"],
        ["under", "no"],
    ]
    columns = ("over_limit", "certainly_over_limit", "uncertain", "too_coarse")
    assert get_cells(tmp_path / "photos.csv", *columns) == [["2", "1", "2", "no"]]
    assert "Cracks: 4 (over the limit: 1, uncertain: 2)" in summary.describe(tmp_path)


def test_photo_too_coarse_for_limit_is_reported(tmp_path):
    summary = build_report(save_survey(tmp_path, create_result(cracks=(), limit_mm=0.04)))

    assert get_cells(tmp_path / "photos.csv", "too_coarse") == [["yes"]]
    assert "too coarse to show a crack at the limit: 1" in summary.describe(tmp_path)


def test_only_assessed_photo_has_crack_count(tmp_path):
    partial_quality = Quality(1.4, "partly too dark", [[0, 0, 50, 120]], 0.25)
    partly_dark = create_result("c.jpg", (), quality=partial_quality)
    build_report(
        save_survey(
            tmp_path,
            create_result(),
            create_result("b.jpg", ()),
            partly_dark,
            create_failed_result(),
            create_dark_result(),
        )
    )

    columns = ("status", "problem", "cracks", "density_m_per_m2", "unassessed_fraction")
    assert get_cells(tmp_path / "photos.csv", *columns) == [
        ["no cracks found", "", "0", "0.0", "0.0"],
        ["not assessable", "partly too dark", "", "", "0.25"],
        ["not assessable", "too dark", "", "", "1.0"],
        ["cracked", "", "2", "108.333", "0.0"],  # 26 mm in 20 × 12 mm.
        ["failed", "it is not a photo", "", "", "1.0"],
    ]


def test_no_millimeters_without_scale(tmp_path):
    summary = build_report(save_survey(tmp_path, create_result(cracks=(WIDE,), scale=None)))

    columns = ("max_width_px", "max_width_mm", "over_limit", "limit_status", "suggested_state")
    assert get_cells(tmp_path / "cracks.csv", *columns) == [["4.0", "", "", "", ""]]
    assert not (tmp_path / "dxf").exists()
    assert summary.notes == ["Cracks without a scale, so in pixels only and in no DXF: 1."]


@pytest.mark.parametrize("path", ["/home/li/photos/a.jpg", r"C:\Users\li\photos\a.jpg"])
def test_absolute_path_is_not_written(path):
    rows = tables.encode_photo_rows(replace(create_failed_result("a.jpg"), path=path), [])
    assert b"photos" not in rows.photo


def test_geojson_has_only_photos_with_gps_longitude_first(tmp_path):
    build_report(
        save_survey(tmp_path, create_result(gps=(-33.8523456, 151.2108123)), create_dark_result())
    )

    (feature,) = json.loads((tmp_path / "photos.geojson").read_bytes())["features"]
    assert feature["geometry"] == {"type": "Point", "coordinates": [151.2108123, -33.8523456]}
    assert feature["properties"]["max_width_mm"] == 0.4


def test_georeferenced_cracks_have_map_coordinates_unless_gps_is_off(tmp_path):
    georeference = Georeference("EPSG:4326", [1e-6, 0, 114, 0, -1e-6, 30])
    build_report(save_survey(tmp_path, create_result(cracks=(WIDE,), georeference=georeference)))

    (feature,) = json.loads((tmp_path / "cracks.geojson").read_bytes())["features"]
    expected_line = [[114.0000205, 29.9999695], [114.0001805, 29.9999695]]
    assert feature["geometry"] == {"type": "MultiLineString", "coordinates": [expected_line]}
    columns = ("max_width_map_x", "max_width_map_y", "crs")
    assert get_cells(tmp_path / "cracks.csv", *columns) == [
        ["114.0000305", "29.9999695", "EPSG:4326"]
    ]

    build_report(tmp_path, gps=False)
    assert not (tmp_path / "cracks.geojson").exists()
    assert b"EPSG" not in (tmp_path / "results.jsonl").read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such file names")
@pytest.mark.parametrize("name", HOSTILE_NAMES)
def test_hostile_name_stays_text(tmp_path, name):
    build_report(save_survey(tmp_path, create_result(name, cracks=(WIDE,), gps=(1.0, 2.0))))

    expected_cell = "'" + name if name.startswith("=") else name
    assert get_cells(tmp_path / "cracks.csv", "photo") == [[expected_cell]]
    (feature,) = json.loads((tmp_path / "photos.geojson").read_bytes())["features"]
    assert feature["properties"]["photo"] == name
