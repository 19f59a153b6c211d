import io

import numpy as np
import pytest
import tensorflow as tf
from architectures import create_noise_image
from PIL import ExifTags, Image, ImageOps

from crack_tf.serving.graphs.base import IMAGE_SPEC
from crack_tf.serving.graphs.orientation import apply_orientation, read_orientation

read = tf.function(read_orientation, [tf.TensorSpec((), tf.string)], autograph=False)
apply = tf.function(apply_orientation, [IMAGE_SPEC, tf.TensorSpec((), tf.int64)], autograph=False)


def encode_image(format, orientation=None, endian=">", **options):
    exif = Image.Exif()
    exif.endian = endian
    exif[ExifTags.Base.Make] = "Camera"
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    file = io.BytesIO()
    Image.fromarray(create_noise_image((5, 7))).save(file, format, exif=exif, **options)
    return file.getvalue()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("endian", ["<", ">"])
def test_read_orientation_finds_tag_or_returns_zero(format, endian):
    orientations = [int(read(encode_image(format, value, endian))) for value in range(9)]

    assert orientations == list(range(9))


def test_read_orientation_skips_other_jpeg_segments_and_fill_bytes():
    jpeg = encode_image("JPEG", 6)
    embedded_jpeg = encode_image("JPEG", 3)
    comment = b"\xff\xfe" + (len(embedded_jpeg) + 2).to_bytes(2) + embedded_jpeg

    assert read(jpeg[:2] + b"\xff\xff" + comment + jpeg[2:]) == 6


def test_read_orientation_ignores_appended_image():
    plain_jpeg = tf.io.encode_jpeg(create_noise_image((5, 7))).numpy()

    assert read(plain_jpeg + encode_image("JPEG", 6)) == 0


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_read_orientation_terminates_on_corrupt_files(format):
    rng = np.random.default_rng(0)
    for _ in range(50):
        data = np.frombuffer(encode_image(format, 6), "uint8").copy()
        data[rng.integers(12, len(data), 20)] = rng.integers(0, 256, 20)

        assert read(data[: rng.integers(12, len(data))].tobytes()) >= 0


@pytest.mark.parametrize("orientation", range(10))
def test_apply_orientation_matches_pillow(orientation):
    image = Image.open(io.BytesIO(encode_image("PNG", orientation)))

    assert np.array_equal(apply(np.asarray(image), orientation), ImageOps.exif_transpose(image))
