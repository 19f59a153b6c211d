import cv2
import numpy as np

from crack_tf.inference.multiscale import cover_with_windows, refine_regions


def segment_dark_pixels(image):
    return np.where(image[..., 0] < 100, 255, 0).astype("uint8")


def test_cover_with_windows_covers_every_selected_cell():
    rng = np.random.default_rng(0)
    for _ in range(100):
        selected = rng.random(rng.integers(1, 20, 2)) < rng.random() / 2
        covered = np.zeros_like(selected)
        for window in cover_with_windows(selected):
            assert selected[window].any()
            covered[window] = True

        assert covered[selected].all()


def test_refine_regions_grows_along_crack_and_skips_other_cells():
    image = np.full((1500, 2010, 3), 200, "uint8")
    cv2.polylines(image, [np.array([[0, 700], [900, 20], [2009, 1499]])], False, 0)
    expected = segment_dark_pixels(image)
    image[1400, 100:300] = 0  # Not connected to the selected cell.
    window_sizes = []

    def segment(window):
        window_sizes.append(window.size)
        return segment_dark_pixels(window)

    coarse_mask = np.zeros((750, 1005), bool)
    assert not refine_regions(segment, image, coarse_mask).any()
    coarse_mask[10, 450] = True

    assert np.array_equal(refine_regions(segment, image, coarse_mask), expected)
    assert sum(window_sizes) < 0.6 * image.size


def test_refine_regions_segments_whole_image_once_for_dense_coarse_mask():
    image = np.zeros((1500, 2010, 3), "uint8")
    window_shapes = []

    refine_regions(
        lambda window: window_shapes.append(window.shape), image, np.ones((750, 1005), bool)
    )

    assert window_shapes == [image.shape]


def test_refine_regions_follows_faint_crack_with_wider_margin():
    image = np.full((1024, 1024, 3), 200, "uint8")
    image[480, 460:600] = 0
    coarse_mask = np.zeros((512, 512), bool)
    coarse_mask[240, 240] = True
    window_shapes = []

    def segment(window):
        window_shapes.append(window.shape[:2])
        return segment_dark_pixels(window) // 3

    probability = refine_regions(segment, image, coarse_mask)

    assert (probability[480, 460:600] == 85).all()
    assert window_shapes == [(128, 128), (192, 192), (192, 192)]
