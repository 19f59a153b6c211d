import numpy as np
import pytest

from crack_tf.image.exif import Exif
from crack_tf.measurement.cracks import build_crack
from crack_tf.measurement.scale import Scale


def test_from_two_points():
    assert Scale.from_two_points((10, 10), (40, 50), 100) == Scale("two_points", 2)
    with pytest.raises(ValueError, match="apart"):
        Scale.from_two_points((1, 1), (1, 1), 100)
    with pytest.raises(ValueError, match="distance_mm"):
        Scale.from_two_points((1, 1), (9, 9), 0)


def test_from_exif_prefers_given_distance_to_rangefinder():
    exif = Exif(focal_length_px=4000, distance_m=8)

    assert Scale.from_exif(exif, 2) == Scale("distance", 0.5)
    assert Scale.from_exif(exif) == Scale("rangefinder", 2)
    assert Scale.from_exif(Exif(focal_length_px=4000)) is None
    assert Scale.from_exif(Exif(), 2) is None


def test_area_with_and_without_perspective():
    receding = Scale("marker", 1, [[1, 0, 0], [0, 1, 0], [-0.002, 0, 1]])

    # The integral of (1 - x / 500)⁻³ from 0 to 250 is 750.
    assert receding.compute_area_mm2((100, 250)) == pytest.approx(100 * 750, rel=0.01)
    assert Scale("mm_per_px", 0.5).compute_area_mm2((100, 250)) == pytest.approx(6250)
    assert receding.compute_area_mm2((100, 490)) is None
    assert receding.compute_area_mm2((100, 2000)) is None


def test_lens_distortion_is_removed_from_length_and_width():
    focal_length_px, k1, distance_mm = 3000, -0.2, 1500
    distortion = [focal_length_px, focal_length_px, 2000, 1500, k1, 0, 0, 0, 0]
    scale = Scale.from_exif(Exif(focal_length_px=3000, distortion=distortion), distance_mm / 1000)
    # A radial crack, 1 mm wide, from 600 to 900 mm off the optical axis.
    radii = np.linspace(600, 900, 30) / distance_mm
    magnifications = focal_length_px * (1 + k1 * radii**2)
    rows = [2000 + radii * magnifications, np.full(30, 1500), magnifications / distance_mm]

    crack = build_crack([np.column_stack(rows)], 0.1).apply_scale(scale)

    assert crack.length_px * scale.mm_per_px < 260
    assert (crack.length_mm, crack.max_width_mm) == pytest.approx((300, 1), rel=0.002)
