import numpy as np
import pytest
import tensorflow as tf
from architectures import draw_dark_squares
from drawing import build_threshold_classifier, create_cracked_image
from servers import run_signature

import crack_tf
from crack_tf.inference.served_model import encode_png
from crack_tf.serving.graphs.base import IMAGE_SPEC
from crack_tf.serving.graphs.classifier import ClassifierGraph


def test_served_classifier_matches_classify_on_patches_and_images(get_export):
    model, version = get_export("classifier")
    images = [
        create_cracked_image((40, 40), row=3)[0],
        np.full((320, 256, 3), 200, "uint8"),
        create_cracked_image((700, 900))[0],
        draw_dark_squares((700, 900), [(20, 20)], 40),  # 1 positive patch of 20.
        draw_dark_squares((1700, 1700), [(60, 60), (60, 300)], 40),  # 2 of 64.
        draw_dark_squares((700, 900), [(60, 60), (60, 260)], 17),
    ]
    expected = [crack_tf.classify(image, model=model) for image in images]

    outputs = run_signature(version, image_bytes=list(map(encode_png, images)))

    assert [label.decode() for label in outputs["label"]] == [x.label for x in expected]
    assert [x.label == "crack" for x in expected[:5]] == [True, False, True, False, False]
    expected_probabilities = pytest.approx([x.crack_probability for x in expected], abs=1e-4)
    assert outputs["probabilities"][:, 1] == expected_probabilities
    assert outputs["crack_probability"] == expected_probabilities
    assert outputs["probabilities"].sum(1) == pytest.approx(1)


def test_patches_are_resized_for_fixed_input_size():
    model, image = build_threshold_classifier(size=64), draw_dark_squares((80, 50), [(9, 9)], 4)
    predict = tf.function(ClassifierGraph(model).predict_class, [IMAGE_SPEC], autograph=False)

    expected = crack_tf.classify(image, model=model).crack_probability

    assert 0.01 < expected < 0.99
    assert float(predict(image)["crack_probability"]) == pytest.approx(expected, abs=0.01)
