import numpy as np
import pytest
from mapping_samples import create_placement, create_wall
from scipy.spatial.transform import Rotation

from crack_tf.mapping.grouping import group_photos, register_candidates
from crack_tf.mapping.mosaic import Mosaic
from crack_tf.mapping.placement import propagate_scales
from crack_tf.mapping.registration import NOT_PLANAR, TEXTURE_DIFFERS, Registration
from crack_tf.measurement.scale import Scale, project_points

SIZE = (600, 800)
GRID = np.stack(np.meshgrid([100, 400, 700.0], [100, 300, 500.0]), -1).reshape(-1, 2)


def create_link(homography, problem=None):
    return Registration(homography, GRID, project_points(homography, GRID), 0, 1, 1, problem)


def create_translation(dx, dy=0):
    return np.array([(1, 0, dx), (0, 1, dy), (0, 0, 1)], float)


def measure_offset(group, first, second):
    return group.placements[second].footprint.mean(0) - group.placements[first].footprint.mean(0)


def test_adjustment_spreads_the_error_of_a_loop_over_its_links():
    # Four steps around a square, which fail to close by 8 px.
    steps = [(300, 0), (0, 300), (-300, 0), (0, -292)]
    links = {
        (index, (index + 1) % 4): create_link(create_translation(-dx, -dy))
        for index, (dx, dy) in enumerate(steps)
    }
    (group,), unjoined = group_photos([SIZE] * 4, links)
    assert not unjoined
    assert all(0.1 < placement.error_px < 2.1 for placement in group.placements.values())


def test_link_that_contradicts_the_others_is_cut_and_reported():
    links = {
        (i, j): create_link(create_translation(100 * (i - j)))
        for i in range(5)
        for j in range(i + 1, min(i + 3, 5))
    }
    links[1, 4] = create_link(create_translation(-100))
    (group,), unjoined = group_photos([SIZE] * 5, links)
    assert unjoined == {(1, 4): NOT_PLANAR}
    np.testing.assert_allclose(measure_offset(group, 0, 4), (400, 0), atol=0.01)


def test_tilt_of_the_first_photo_does_not_distort_a_long_wall():
    tilt = np.array([(1, 0, 0), (0, 1, 0), (2e-4, 0, 1)])  # It vanishes after 5,000 px.
    links = {(i, i + 1): create_link(create_translation(-400)) for i in range(1, 30)}
    links[0, 1] = create_link(create_translation(-400) @ tilt)
    (group,), _ = group_photos([SIZE] * 31, links)
    assert [p.zoom for p in group.placements.values()][1:] == pytest.approx([1] * 30, abs=0.05)
    assert group.size[1] == pytest.approx(30 * 400 + 800, rel=0.03)


def test_panorama_beyond_one_plane_is_split():
    camera = np.array([(800, 0, 400), (0, 800, 300), (0, 0, 1)])
    turn = camera @ Rotation.from_euler("y", 20, degrees=True).as_matrix() @ np.linalg.inv(camera)
    groups, unjoined = group_photos([SIZE] * 12, {(i, i + 1): create_link(turn) for i in range(11)})
    assert set(unjoined.values()) == {NOT_PLANAR}
    assert groups
    assert all(max(group.size) < 5000 for group in groups)


def test_similar_photos_are_reported_unless_they_are_on_one_surface():
    links = {(i, i + 1): create_link(create_translation(-500)) for i in range(2)}
    links |= {pair: create_link(np.eye(3), TEXTURE_DIFFERS) for pair in [(0, 2), (2, 3), (3, 4)]}
    (group,), unjoined = group_photos([SIZE] * 5, links)
    assert group.size == (600, 1800)
    assert unjoined == {(2, 3): TEXTURE_DIFFERS, (3, 4): TEXTURE_DIFFERS}


def test_pair_with_a_common_neighbor_is_not_registered():
    rounds = [[(0, 1), (1, 2), (2, 3)], [(0, 2), (0, 3)]]
    links = register_candidates(rounds, lambda pairs: [create_link(np.eye(3)) for _ in pairs])
    assert list(links) == [(0, 1), (1, 2), (2, 3), (0, 3)]


def test_scale_passes_to_nearby_photos_only():
    placements = [create_placement(), create_placement(300, zoom=0.5), create_placement(5000)]
    own, passed, distant = propagate_scales(placements, [Scale("mm_per_px", 0.2), None, None])
    assert (own.source, passed.source, distant) == ("mm_per_px", "overlap", None)
    assert passed.mm_per_px == pytest.approx(0.1)
    np.testing.assert_allclose(passed.to_mm(np.array([(100, 40)])), [(70, 4)])


def test_mosaic_restores_the_wall_and_evens_out_exposure():
    wall, mosaic = create_wall((300, 800)), Mosaic((320, 800), photo_count=2)
    mosaic.add_photo(wall[:, :500], create_placement(size=(300, 500)))
    mosaic.add_photo((0.8 * wall[:, 300:]).astype("uint8"), create_placement(300, size=(300, 500)))
    np.testing.assert_allclose(mosaic.image[:299], wall[:299], atol=2)
    assert (mosaic.image[302:] == 255).all()
