import keras
import numpy as np
import pytest

from crack_tf.inference.verifier import (
    ScoreMap,
    Verifier,
    get_default_verifier,
    remove_rejected_components,
)
from crack_tf.models import verifier


def build_red_level_verifier():
    """Scores each cell with its mean red level, as a fraction of 255."""
    image = keras.Input((None, None, 3))
    red = keras.layers.Conv2D(1, 1, use_bias=False)
    scores = keras.layers.AveragePooling2D(16, name="cell_scores")(red(image))
    red.set_weights([np.array([1 / 255, 0, 0]).reshape(1, 1, 3, 1)])
    return keras.Model(image, scores)


@pytest.fixture(scope="module")
def red_level_verifier():
    return Verifier(build_red_level_verifier())


def test_window_scores_align_with_image_cells(red_level_verifier):
    rng = np.random.default_rng(0)
    for _ in range(12):
        height, width = rng.integers(1, 1100, 2)
        levels = rng.integers(0, 256, (35, 35), dtype=np.uint8)
        red = levels.repeat(32, axis=0).repeat(32, axis=1)[:height, :width]
        mask = np.zeros((height, width), bool)
        rows, columns = rng.integers(height, size=6), rng.integers(width, size=6)
        mask[rows, columns] = True

        scores = red_level_verifier(np.dstack([red, red, red]), mask)

        # A partial cell at the border includes reflected pixels.
        is_whole = (rows < height // 32 * 32) & (columns < width // 32 * 32)
        expected = red[rows, columns] / 255
        np.testing.assert_allclose(
            scores.sample(rows, columns)[is_whole], expected[is_whole], atol=1e-4
        )


def test_verify_removes_only_low_scoring_candidate(red_level_verifier):
    image = np.zeros((512, 512, 3), np.uint8)
    image[:256] = 255
    mask = np.zeros((512, 512), bool)
    mask[100:103] = mask[400:403] = True

    verified, _ = red_level_verifier.verify(image, mask)

    assert np.flatnonzero(verified.all(axis=1)).tolist() == [100, 101, 102]
    assert verified.sum() == 3 * 512


@pytest.mark.parametrize(("high_cell_count", "is_kept"), [(0, False), (8, True)])
def test_nearby_components_share_one_mean_score(high_cell_count, is_kept):
    mask = np.zeros((64, 320), bool)
    mask[10, :280] = mask[10, 296:] = True
    cells = np.zeros((2, 10), np.float32)
    cells[0, :high_cell_count] = 1

    verified = remove_rejected_components(mask, ScoreMap(cells))

    assert np.array_equal(verified, mask & is_kept)


def test_wide_candidate_is_kept_whatever_its_score():
    mask = np.zeros((256, 320), bool)
    mask[20:60] = mask[200:203] = True

    verified = remove_rejected_components(mask, ScoreMap(np.zeros((8, 10), np.float32)))

    assert np.flatnonzero(verified.any(axis=1)).tolist() == list(range(20, 60))


@pytest.mark.parametrize(
    ("width_px", "score", "is_kept"),
    [(3, 0.29, False), (3, 0.31, True), (4, 0.06, False), (4, 0.08, True), (7, 0, True)],
)
def test_required_score_falls_with_fill(width_px, score, is_kept):
    mask = np.zeros((64, 320), bool)
    mask[8 : 8 + width_px] = True  # Within one row of 8 px cells, so the fill is `width_px` / 8.

    verified = remove_rejected_components(mask, ScoreMap(np.full((2, 10), score)))

    assert np.array_equal(verified, mask & is_kept)


def test_verifier_rejects_other_models():
    with pytest.raises(ValueError, match="must be built by"):
        Verifier(keras.Sequential([keras.Input((None, None, 3)), keras.layers.Conv2D(1, 1)]))


def test_verifier_model_has_one_score_per_cell():
    assert verifier()(np.zeros((1, 40, 96, 3), "float32")).shape == (1, 3, 6, 1)


def test_only_shipped_segmenter_has_default_verifier():
    assert get_default_verifier("fast_unet") == "verifier"
    assert get_default_verifier("runs/mine/model.keras") is None
