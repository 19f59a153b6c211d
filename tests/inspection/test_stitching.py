import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from drawing import save_image
from mapping_samples import create_crack, create_wall

from crack_tf.inspection import stitching, survey
from crack_tf.inspection.layout import (
    PlacedPhoto,
    SurfaceLayout,
    UnjoinedPair,
    get_layout_path,
    load_layout,
)
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.output_images import save_photo
from crack_tf.inspection.results import Result
from crack_tf.inspection.surfaces import merge_surface, share_scale
from crack_tf.mapping.registration import DATES_DIFFER
from crack_tf.measurement.scale import Scale


def create_views():
    """Three views of a wall, each 400 px wide, with one crack that is 600 px long."""
    wall = create_wall((240, 800))
    wall[118:122, 100:700] = 20
    return {f"{left}.png": wall[:, left : left + 400] for left in (0, 200, 400)}


def save_results(output, images):
    for name, image in images.items():
        files = save_photo(output, name, image)
        output.append(Result(name, name, size=image.shape[:2], photo_sha256=name, files=files))


def list_surfaces(directory="out"):
    return [surface.photo_names for surface in load_layout(OutputDirectory(directory)).surfaces]


def read_surfaces():
    return [json.loads(line) for line in Path("out/surfaces.jsonl").read_bytes().splitlines()]


@pytest.fixture
def output(tmp_path):
    output = OutputDirectory(tmp_path)
    save_results(output, create_views())
    return output


def test_inspect_counts_a_crack_once_and_passes_the_scale(run_inspect, tmp_path):
    for name, image in (create_views() | {"lone.png": create_wall((240, 400), seed=1)}).items():
        save_image(tmp_path / "photos" / name, image)
    Path("scale.csv").write_text("photo,mm_per_px\n0.png,0.5\n")
    assert run_inspect("photos", "--scale-csv", "scale.csv") == 0
    lone, surface = sorted(read_surfaces(), key=lambda record: len(record["photos"]))
    assert (lone["photos"], lone["cracks"], lone["total_length_mm"]) == (["lone.png"], [], None)
    assert (surface["id"], surface["photos"]) == ("surface-1", ["0.png", "200.png", "400.png"])
    assert len(surface["cracks"]) == 1
    assert surface["total_length_mm"] == pytest.approx(300, rel=0.03)
    mosaic = cv2.imread(f"out/{surface['mosaic']}")
    assert np.count_nonzero(mosaic[120, :, 0] < 100) == pytest.approx(600, abs=4)

    assert run_inspect("photos", "--no-stitch") == 0
    lengths_mm = {record["id"]: record["total_length_mm"] for record in read_surfaces()}
    assert lengths_mm.pop("0.png") == pytest.approx(150, rel=0.03)
    assert lengths_mm == dict.fromkeys(["200.png", "400.png", "lone.png"])
    assert not list(Path("out").glob("mosaics/*"))


def test_interrupted_run_leaves_no_stale_layout(run_inspect, tmp_path, monkeypatch):
    for name, image in create_views().items():
        save_image(tmp_path / "photos" / name, image)
    run_inspect("photos")
    save_image(tmp_path / "photos/400.png", create_wall((240, 400), seed=1))
    with monkeypatch.context() as patch:
        patch.setattr(survey, "stitch_survey", lambda *_: 1 / 0)
        assert run_inspect("photos", "--prune") == 3
    layout = load_layout(OutputDirectory("out"))
    assert (layout.surfaces, layout.is_stitched) == ([], False)
    run_inspect("photos")
    assert list_surfaces() == [["0.png", "200.png"]]


def test_photos_of_different_directories_are_not_joined(tmp_path):
    output, views = OutputDirectory(tmp_path), create_views()
    directories = ["a", "a", "b"]
    save_results(output, {f"{d}/{n}": views[n] for d, n in zip(directories, views, strict=True)})
    stitching.stitch_survey(output)
    (surface,) = load_layout(output).surfaces
    assert (surface.id, surface.photo_names) == ("a/surface-1", ["a/0.png", "a/200.png"])


def test_photos_taken_months_apart_are_not_joined(output):
    dates = ["2026-05-01T10:00:00", "2026-05-03T10:00:00+02:00", "2026-09-01T10:00:00"]
    results = zip(list(output.read_results()), dates, strict=True)
    output.replace_results(replace(result, taken=taken) for result, taken in results)
    stitching.stitch_survey(output)
    assert list_surfaces(output.root) == [["0.png", "200.png"]]
    assert load_layout(output).unjoined == [UnjoinedPair(("200.png", "400.png"), DATES_DIFFER)]


def test_photos_without_keypoints_stay_apart(tmp_path):
    output = OutputDirectory(tmp_path)
    save_results(output, {name: np.full((240, 400, 3), 200, "uint8") for name in "ab"})
    stitching.stitch_survey(output)
    save_results(output, {"c": np.full((1, 400, 3), 200, "uint8")})
    assert stitching.stitch_survey(output) == []
    layout = load_layout(output)
    assert (layout.surfaces, layout.unjoined, layout.is_stitched) == ([], [], True)


def test_added_photo_is_the_only_one_registered(output, monkeypatch):
    stitching.stitch_survey(output)
    calls = []

    def record_calls(name):
        function = getattr(stitching, name)
        monkeypatch.setattr(
            stitching, name, lambda *a, **k: calls.append(name) or function(*a, **k)
        )

    for name in ("compute_features", "register_pair", "Mosaic"):
        record_calls(name)
    stitching.stitch_survey(output)
    assert not calls
    save_results(output, {"other.png": create_wall((240, 400), seed=1)})
    stitching.stitch_survey(output)
    assert (calls.count("compute_features"), calls.count("register_pair")) == (1, 3)
    assert list_surfaces(output.root) == [["0.png", "200.png", "400.png"]]


def test_damaged_state_and_a_deleted_mosaic_are_replaced(output):
    stitching.stitch_survey(output)
    for path in [get_layout_path(output), *output.state_directory.glob("registration/*")]:
        path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(ValueError, match="Run `inspect` again"):
        load_layout(output)
    stitching.stitch_survey(output)
    (output.root / "mosaics/surface-1.jpg").unlink()
    stitching.stitch_survey(output)
    assert (output.root / "mosaics/surface-1.jpg").exists()
    assert list_surfaces(output.root) == [["0.png", "200.png", "400.png"]]


def test_photo_with_an_unreadable_thumbnail_stays_apart_and_is_named(output):
    (output.root / "thumbnails/400.png.jpg").write_bytes(b"")
    (note,) = stitching.stitch_survey(output)
    assert "may count twice: 1, the first is '400.png'" in note
    assert list_surfaces(output.root) == [["0.png", "200.png"]]


def test_crack_that_only_a_coarse_photo_shows_is_never_under_the_limit():
    photos = [
        PlacedPhoto(name, None, (400, 600), ((zoom, 0, 0), (0, zoom, 0), (0, 0, 1)), 0)
        for name, zoom in [("close", 1), ("far", 4)]
    ]
    layout, scale = SurfaceLayout("surface-1", (1600, 2400), photos), Scale("mm_per_px", 0.1)
    close_crack = create_crack((0, 100), (500, 100), width_px=2, scale=scale)
    far_crack = create_crack((300, 300), (400, 300), width_px=0.1)
    results = [
        Result("close", "close", size=(400, 600), cracks=[close_crack], scale=scale, limit_mm=0.3),
        Result("far", "far", size=(400, 600), cracks=[far_crack], limit_mm=0.3),
    ]
    surface = merge_surface(layout, share_scale(layout, results))
    assert [crack.length_mm for crack in surface.cracks] == pytest.approx([50, 40])
    assert surface.cracks[1].compare_to_limit(0.3) == "under"
    assert [surface.limit_status(crack) for crack in surface.cracks] == ["under", "uncertain"]
