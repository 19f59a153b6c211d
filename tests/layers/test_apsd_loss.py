"""The APSD regularizer: its values, its gradient, and training with it."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from drawing import build_threshold_segmenter, create_cracked_image

from crack_tf.layers import APSD, apsd
from crack_tf.models import with_apsd
from crack_tf.models.saving import load_model


def create_row_image(*values):
    return np.float32(values).reshape(1, 1, -1, 1)


IMAGE = create_row_image(0.2, 0.6, 1.0, 0.0) * 255 + np.float32(
    [-9, 0, 9]
)  # Gray is the mean of R, G and B.
PREDICTION = create_row_image(0.9, 0.6, 0.3, 0.2)
# The weights sum to 2. P = (0.18 + 0.36 + 0.3) / 2, and S² = (0.036 + 0.216 + 0.3) / 2 - P².
SOFT_MEAN, SOFT_DEVIATION = 0.42, np.sqrt(0.276 - 0.42**2)
SOFT = SOFT_MEAN + SOFT_DEVIATION


def compute_apsd(*inputs, **options):
    return apsd(*inputs, **options).numpy().item()


def compute_gradient(image, prediction, *label, **options):
    prediction = tf.Variable(prediction)
    with tf.GradientTape() as tape:
        term = apsd(image, prediction, *label, **options)
    return tape.gradient(term, prediction, unconnected_gradients="zero").numpy()


def test_hard_form_matches_the_paper_and_has_no_gradient():
    # The mask contains the gray values 0.2 and 0.6.
    assert compute_apsd(IMAGE, PREDICTION, hard=True) == pytest.approx(0.4 + 0.2, abs=1e-5)
    assert compute_apsd(IMAGE, PREDICTION, hard=True, deviation_weight=3) == pytest.approx(
        1, abs=1e-5
    )
    assert not compute_gradient(IMAGE, PREDICTION, hard=True).any()


@pytest.mark.parametrize(("fade_px", "area_factor"), [(1, 1), (2, 1), (8, 2 / 8)])
def test_soft_form_weights_by_probability_and_scales_with_area(fade_px, area_factor):
    assert compute_apsd(IMAGE, PREDICTION, fade_px=fade_px) == pytest.approx(
        area_factor * SOFT, abs=1e-5
    )


@pytest.mark.parametrize("label_scale", [1, 255])
def test_label_variant_uses_the_difference_of_deviations(label_scale):
    label = label_scale * create_row_image(0, 0, 1, 1)  # The deviation of 1 and 0 is 0.5.

    term = compute_apsd(IMAGE, PREDICTION, label, fade_px=1)

    assert term == pytest.approx(SOFT_MEAN + 0.5 - SOFT_DEVIATION, abs=1e-5)


def test_gradient_matches_manual_calculation():
    gray = create_row_image(0.2, 0.6, 1.0, 0.0)
    mean_gradient = (gray - SOFT_MEAN) / 2
    deviation_gradient = ((gray - SOFT_MEAN) ** 2 - SOFT_DEVIATION**2) / (2 * 2 * SOFT_DEVIATION)

    # The area factor is 2 of 8 pixels, and has no gradient itself.
    expected = (mean_gradient + deviation_gradient) / 4
    np.testing.assert_allclose(compute_gradient(IMAGE, PREDICTION, fade_px=8), expected, atol=1e-5)


def test_gradient_descent_raises_dark_pixels_and_lowers_bright_ones():
    image, mask = create_cracked_image((20, 30), row=8)
    dilated_prediction = np.full((1, 20, 30, 1), 0.01, "float32")
    dilated_prediction[:, 7:13] = 0.7

    gradient = compute_gradient(image[None], dilated_prediction)[0, ..., 0]

    assert gradient[mask].max() < 0 < gradient[~mask].min()


@pytest.mark.parametrize("probability", [0, 0.01, 0.4])
def test_term_is_zero_for_a_stain_without_a_predicted_crack(probability):
    image = np.full((1, 40, 50, 3), 180, "float32")
    image[:, 10:20, 10:20] = 60
    prediction = np.full((1, 40, 50, 1), probability, "float32")

    for label in ([], [np.zeros_like(prediction)]):
        assert compute_apsd(image, prediction, *label) == 0
        assert not compute_gradient(image, prediction, *label).any()


def test_uniform_region_has_a_finite_gradient():
    assert np.isfinite(compute_gradient(np.zeros((1, 1, 4, 3)), PREDICTION)).all()


def test_layer_adds_the_weighted_batch_mean_and_returns_the_prediction():
    layer = APSD.from_config(APSD(weight=0.5, deviation_weight=2, fade_px=1).get_config())
    predictions = np.concatenate([PREDICTION, 0 * PREDICTION])

    assert np.array_equal(layer([IMAGE.repeat(2, axis=0), predictions]), predictions)
    (loss,) = layer.losses
    assert float(loss) == pytest.approx(0.5 * (SOFT_MEAN + 2 * SOFT_DEVIATION) / 2, abs=1e-5)


def test_a_large_image_does_not_overflow_float16():
    layer = APSD(weight=1, dtype="mixed_float16")

    output = layer([np.full((1, 512, 512, 3), 51, "float16"), np.ones((1, 512, 512, 1), "float16")])

    assert output.dtype == "float32"
    assert float(layer.losses[0]) == pytest.approx(0.2, abs=1e-3)


def test_zero_fade_px_is_rejected():
    with pytest.raises(ValueError, match=r"`fade_px`.*fade_px=0"):
        apsd(IMAGE, PREDICTION, fade_px=0)


@pytest.mark.parametrize(
    ("compare_with_label", "term"), [(False, 0.1 + 0.1), (True, 0.1 + 0.1 - 0.1)]
)
def test_evaluate_adds_the_term_to_the_compiled_loss(compare_with_label, term):
    image, label = (
        create_row_image(0, 51, 255).repeat(3, axis=3),
        create_row_image(1, 1, 0),
    )  # Equal to the prediction.
    wrapper = with_apsd(
        build_threshold_segmenter(), 0.5, fade_px=1, compare_with_label=compare_with_label
    )
    wrapper.compile(loss="mean_absolute_error")

    logs = wrapper.evaluate(
        (image, label) if compare_with_label else image, label, return_dict=True
    )
    assert logs == pytest.approx({"loss": 0.5 * term, "hard_apsd": term}, abs=1e-4)

    wrapper.compile(loss="mean_absolute_error")
    logs = wrapper.evaluate(
        (image, label) if compare_with_label else image, 1 - label, return_dict=True
    )
    assert logs["loss"] == pytest.approx(1 + 0.5 * term, abs=1e-4)


class SubclassedSegmenter(keras.Model):
    def __init__(self):
        super().__init__()
        self.head = keras.layers.Dense(1, "sigmoid", True, "zeros", "ones")

    def call(self, image):
        return self.head(image / 255)


@pytest.mark.parametrize("compare_with_label", [False, True])
def test_term_alone_trains_a_subclassed_model_toward_dark_pixels(compare_with_label):
    image, mask = (item[None].astype("float32") for item in create_cracked_image((20, 30), row=8))
    mask = mask[..., None]
    model = SubclassedSegmenter()
    wrapper = with_apsd(model, 1.0, compare_with_label=compare_with_label)
    wrapper.compile(keras.optimizers.SGD(1.0), lambda y_true, y_pred: 0 * y_pred[..., 0])
    data = tf.data.Dataset.from_tensors(((image, mask) if compare_with_label else image, mask))

    wrapper.fit(data.repeat(30), shuffle=False, verbose=0)

    prediction = model(image).numpy()  # The initial prediction was constant.
    assert prediction[mask == 1].min() > prediction[mask == 0].max()


def test_only_the_saved_wrapper_contains_the_apsd_layer(tmp_path):
    model = build_threshold_segmenter()
    with_apsd(model, 0.7).save(tmp_path / "wrapper.keras")
    model.save(tmp_path / "plain.keras")

    assert load_model(tmp_path / "wrapper.keras").layers[-1].weight == 0.7
    assert not any(isinstance(item, APSD) for item in load_model(tmp_path / "plain.keras").layers)


def test_multi_class_segmenter_is_rejected():
    model = keras.Sequential([keras.Input((None, None, 3)), keras.layers.Dense(3, "softmax")])

    with pytest.raises(ValueError, match=r"one output channel.*None, 3\)"):
        with_apsd(model)
