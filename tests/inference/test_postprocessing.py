import numpy as np
import pytest

from crack_tf.inference.postprocessing import (
    PostprocessingSettings,
    correct_exposure,
    find_cracks,
    select_cells,
    threshold_probability,
)


def segment_dark_pixels(image):
    return np.where(image[..., 0] < 100, 255, 0).astype("uint8")


def test_threshold_probability_keeps_only_components_with_enough_seeds():
    probability = np.zeros((1500, 2000), "uint8")
    assert not threshold_probability(probability).any()
    probability[100:104, 100:600] = 250
    probability[100:104, 600:700] = 140  # Low probability, connected to seeds.
    probability[100:104, 710:730] = 140  # Low probability, across a small gap.
    expected = probability > 0
    probability[500:504, 100:130] = 255  # Too few seeds.
    probability[110:113, 300:303] = 255  # Below the minimum diagonal.
    probability[900:904, 100:900] = 120  # No seeds.

    assert np.array_equal(threshold_probability(probability), expected)


def test_settings_override_seed_threshold():
    probability = np.zeros((300, 400), "uint8")
    probability[100:104] = 140
    settings = PostprocessingSettings(seed_threshold=0.5)

    assert not threshold_probability(probability).any()
    assert np.array_equal(threshold_probability(probability, settings), probability > 0)


@pytest.mark.parametrize("size", [(1, 1_000_001), (1003, 1027), (2049, 2111), (2, 2_100_000)])
def test_find_cracks_includes_border_of_large_image(size):
    image = np.full((*size, 3), 200, "uint8")
    image[-4:, -400:] = 0

    assert find_cracks(segment_dark_pixels, image)[-4:, -400:].all()


@pytest.mark.parametrize(
    ("texture_level", "expected_levels"), [(2, [3, 20, 200]), (10, [20, 200]), (30, [30, 200])]
)
def test_refine_threshold_rises_with_texture_response_up_to_limit(texture_level, expected_levels):
    cell_maxima = np.full((10, 10), texture_level, "uint8")
    cell_maxima[0, :3] = 3, 20, 200

    assert np.unique(cell_maxima[select_cells(cell_maxima)]).tolist() == expected_levels


def test_half_scale_extends_cracks_but_seeds_none():
    image = np.full((1000, 1200, 3), 200, "uint8")
    image[100:104, :600] = 0

    def segment(view):
        probability = segment_dark_pixels(view)
        if view.shape[:2] == (500, 600):
            probability[50:52] = probability[400:402] = 255
        return probability

    mask = find_cracks(segment, image)

    assert mask[101].all()
    assert not mask[110:].any()


def test_exposure_is_corrected_only_if_whole_image_is_dark():
    image = np.full((480, 960, 3), 180, "uint8")
    image[200:204] = 40

    assert np.array_equal(find_cracks(segment_dark_pixels, image // 4), image[..., 0] == 40)
    image[:, :500] //= 4
    assert correct_exposure(image) is image


def test_quarter_scale_adds_only_wide_cracks():
    image = np.full((480, 640, 3), 200, "uint8")
    image[100:164] = image[300:332] = 0

    def segment_quarter_scale_only(view):
        return segment_dark_pixels(view) * (len(view) == 120)

    mask = find_cracks(segment_quarter_scale_only, image)

    assert mask[100:164].all()
    assert not mask[170:].any()
