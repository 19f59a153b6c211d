"""The verifier's part in `inspect`, with a verifier whose scores are known."""

from pathlib import Path

import keras
import numpy as np
import pytest
from drawing import create_cracked_image, save_image
from survey_helpers import read_mask, read_records

from crack_tf.inspection.inspector import predict_crack_mask
from crack_tf.inspection.photos import DecodedPhoto
from crack_tf.inspection.settings import Settings


@pytest.fixture(scope="module")
def verifier_path(tmp_path_factory):
    """A verifier that scores each cell with its mean red level, as a fraction of 255."""
    image = keras.Input((None, None, 3))
    red = keras.layers.Conv2D(1, 1, use_bias=False)
    scores = keras.layers.AveragePooling2D(16, name="cell_scores")(red(image))
    red.set_weights([np.array([1 / 255, 0, 0]).reshape(1, 1, 3, 1)])
    keras.Model(image, scores).save(path := tmp_path_factory.mktemp("model") / "red.keras")
    return path


def draw_two_cracks():
    """Only the lower crack, at row 304, is in a part of the image that has any red."""
    image = np.vstack([create_cracked_image((256, 400), row=48)[0]] * 2)
    image[:256, :, 0] = 0
    return image


# Of a 32 px cell, 28 rows are concrete at level 184.5 and 4 rows are crack at level 20.
EXPECTED_CONFIDENCE = (28 * 184.5 + 4 * 20) / 32 / 255


def test_verifier_drops_cracks_and_is_remembered(run_inspect, inspected_names, verifier_path):
    save_image(Path("a.png"), draw_two_cracks())

    run_inspect("a.png")
    assert [crack["confidence"] for crack in read_records()["a.png"]["cracks"]] == [None, None]

    run_inspect("a.png", "--verifier", verifier_path)
    run_inspect("a.png")

    record = read_records()["a.png"]
    (crack,) = record["cracks"]
    assert crack["confidence"] == pytest.approx(EXPECTED_CONFIDENCE, abs=0.01)
    assert read_mask(record)[:, 0].argmax() == 304
    assert len(inspected_names) == 2


def test_window_confidence_accounts_for_margin(darkness_model, verifier_path):
    inspector = Settings(darkness_model, None, verifier=verifier_path).create_inspector()
    image, crop = draw_two_cracks(), np.s_[256:512, 0:400]

    result = inspector.process_image(DecodedPhoto(image[crop].copy(), context=(image, crop)))

    assert result.cracks[0].confidence == pytest.approx(EXPECTED_CONFIDENCE, abs=0.01)
    whole_mask = predict_crack_mask(inspector.segmenter, image, inspector.verifier)
    assert np.array_equal(whole_mask, np.vstack([np.zeros_like(result.mask), result.mask]))
