import keras
import numpy as np
import pytest
import tensorflow as tf
from architectures import build_custom_segmenter, create_noise_image
from drawing import create_cracked_image, save_image
from keras import layers
from PIL import ExifTags, Image
from servers import run_signature

from crack_tf.data.synthetic import synthetic_scene
from crack_tf.image.io import read_photo
from crack_tf.inference.postprocessing import find_cracks
from crack_tf.inference.segmenter import Segmenter
from crack_tf.inference.served_model import decode_gray_png, encode_png
from crack_tf.serving.graphs.base import IMAGE_SPEC
from crack_tf.serving.graphs.segmenter import SegmenterGraph


def trace_probabilities(model):
    return tf.function(SegmenterGraph(model).predict_probabilities, [IMAGE_SPEC], autograph=False)


def test_batch_of_different_sizes_returns_masks_of_those_sizes(get_export):
    examples = [create_cracked_image(size, 0) for size in [(1, 1), (31, 500), (1100, 2100)]]
    images, masks = zip(*examples, strict=True)

    outputs = run_signature(get_export("segmenter")[1], image_bytes=list(map(encode_png, images)))

    assert outputs["crack_fraction"] == pytest.approx([mask.mean() for mask in masks])
    for png, mask in zip(outputs["mask_png_bytes"], masks, strict=True):
        assert np.array_equal(decode_gray_png(png), 255 * mask)


def test_pixels_signature_accepts_arrays_and_rejects_empty_ones(get_export):
    _, version = get_export("segmenter")
    images, masks = zip(create_cracked_image(row=10), create_cracked_image(row=70), strict=True)

    outputs = run_signature(version, "pixels", pixels=np.stack(images))

    assert np.array_equal([decode_gray_png(png) > 0 for png in outputs["mask_png_bytes"]], masks)
    with pytest.raises(tf.errors.InvalidArgumentError, match="no pixels"):
        run_signature(version, "pixels", pixels=np.zeros((1, 0, 5, 3), "uint8"))


def test_served_fast_unet_matches_untiled_keras(get_export):
    model, version = get_export("fast_unet")
    image = synthetic_scene((512, 1312), cracks=3).photo
    expected = model.predict_on_batch(image[None])[0, ..., 0] > 0.5

    (png,) = run_signature(version, image_bytes=[encode_png(image)])["mask_png_bytes"]

    assert expected.mean() > 0.001
    assert np.mean((decode_gray_png(png) > 0) == expected) >= 0.9999


def test_inspect_signature_matches_find_cracks_on_rotated_photo(get_export, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 8
    path = save_image(tmp_path / "a.jpg", synthetic_scene((800, 1300), cracks=2).photo, exif=exif)
    model, version = get_export("fast_unet")
    expected = find_cracks(Segmenter.get_cached(model), read_photo(path))

    (png,) = run_signature(version, "inspect", image_bytes=[path.read_bytes()])["mask_png_bytes"]

    mask = decode_gray_png(png) > 0
    assert mask.shape == (1300, 800)
    assert np.sum(mask & expected) / np.sum(mask | expected) >= 0.98


@pytest.mark.parametrize(
    ("hidden_layers", "input_px"),
    [([], 100), ([layers.GroupNormalization(1)], None)],
    ids=["fixed size", "blended"],
)
def test_graph_tiling_matches_python(hidden_layers, input_px):
    model = build_custom_segmenter(*hidden_layers, size=input_px)
    predict = trace_probabilities(model)

    for image in map(create_noise_image, [(3, 7), (100, 100), (530, 451)]):
        probability = decode_gray_png(predict(image)["probability_png_bytes"].numpy())
        assert np.allclose(probability, Segmenter.get_cached(model)(image), atol=1, rtol=0)


def test_nan_output_fails_request():
    nan_if_white = layers.Lambda(lambda x: x + 0 * keras.ops.log(2.09 - keras.ops.min(x)))
    predict = trace_probabilities(build_custom_segmenter(nan_if_white))

    with pytest.raises(tf.errors.InvalidArgumentError, match="NaN"):
        predict(np.full((32, 32, 3), 255, "uint8"))
