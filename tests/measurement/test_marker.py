import shutil
import subprocess

import cv2
import numpy as np
import pytest

from benchmarks.widths import compute_scale_error, render_marker_card, simulate_photo
from crack_tf.measurement.marker import find_marker, remove_marker, write_marker
from crack_tf.measurement.measure import measure


def paste_on_wall(page, size=(1000, 1200)):
    image = np.full((*size, 3), 130, np.uint8)
    image[100 : 100 + len(page), 200 : 200 + len(page)] = page[..., None]
    return image


@pytest.mark.parametrize(("tilt", "seed"), [(0, 10), (20, 11), (30, 12), (30, 13)])
def test_scale_is_accurate_far_from_tilted_marker(tilt, seed):
    assert compute_scale_error(tilt, distance_mm=500, seed=seed) < 0.02


def test_crack_is_measured_in_wall_plane():
    card, mm_per_px = render_marker_card()
    page = np.pad(card, 1000, constant_values=170)
    page[276:348, 200:2600] = 0  # 12 mm by 400 mm.
    image, wall_to_image = simulate_photo(page, mm_per_px, 30, seed=3)
    ends = cv2.perspectiveTransform(np.array([[(-200, -181.3), (200, -181.3)]]), wall_to_image)
    mask = cv2.polylines(np.zeros(image.shape[:2], np.uint8), ends.astype(np.int32), False, 1, 21)

    (crack,) = measure(image, mask, find_marker(image, 100))

    assert crack.length_mm == pytest.approx(400, rel=0.02)
    assert crack.mean_width_mm == pytest.approx(12, abs=crack.width_error_mm)


@pytest.mark.parametrize("rotation_count", range(4))
def test_wall_axes_are_independent_of_marker_rotation(rotation_count):
    scale = find_marker(paste_on_wall(np.rot90(render_marker_card()[0], rotation_count)), 60)

    assert scale.mm_per_px == pytest.approx(0.1, rel=1e-3)
    assert scale.to_mm(np.array([(1099.5, 699.5)]))[0] == pytest.approx((50, 20), abs=0.1)


def test_small_marker_is_found_in_large_image():
    card = cv2.resize(render_marker_card()[0], (120, 120), interpolation=cv2.INTER_AREA)

    assert find_marker(paste_on_wall(card, (4000, 6000)), 90).mm_per_px == pytest.approx(
        1, rel=0.005
    )


def test_remove_marker_clears_only_the_card():
    scale = find_marker(paste_on_wall(render_marker_card()[0]), 100)

    mask = remove_marker(np.ones((1000, 1200), bool), scale, 100)

    assert not mask[100:900, 200:1000].any()
    assert mask[:70].all() and mask[:, 1030:].all()


@pytest.mark.parametrize("size", [(1, 1), (31, 5000), (400, 600)])
def test_image_without_marker_gives_none(size):
    image = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)

    assert find_marker(image, 100) is None


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs Poppler's pdftoppm")
@pytest.mark.parametrize("size_mm", [40, 150])
def test_pdf_marker_has_requested_size(tmp_path, size_mm):
    write_marker(tmp_path / "marker.pdf", size_mm)
    command = ["pdftoppm", "-r", "254", "-gray", "-singlefile", "marker.pdf", "page"]
    subprocess.run(command, cwd=tmp_path, check=True)
    page = cv2.imread(str(tmp_path / "page.pgm"))

    scale = find_marker(page, size_mm)

    assert page.shape[:2] == pytest.approx((2970, 2100), abs=1)
    assert scale.mm_per_px == pytest.approx(0.1, rel=0.003)
    assert not remove_marker(page[..., 0] < 250, scale, size_mm).any()


def test_write_marker_rejects_existing_file_and_oversize(tmp_path):
    (tmp_path / "mine.pdf").write_text("mine")

    with pytest.raises(FileExistsError):
        write_marker(tmp_path / "mine.pdf")
    with pytest.raises(ValueError, match="40 to 150"):
        write_marker(tmp_path / "large.pdf", 200)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
