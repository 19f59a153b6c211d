import base64

import numpy as np
import pytest
import tensorflow as tf
from architectures import create_noise_image
from drawing import create_cracked_image, save_image
from PIL import Image
from servers import run_signature

from crack_tf.image.io import encode_jpeg, read_photo
from crack_tf.inference.served_model import encode_png
from crack_tf.serving.graphs.decoding import decode_image

decode = tf.function(decode_image, [tf.TensorSpec((), tf.string)], autograph=False)

MODES = {
    "jpg": ["RGB", "L"],
    "png": ["RGB", "RGBA", "L", "P", "1"],
    "bmp": ["RGB", "RGBA", "L", "P"],
}


def list_corrupt_files():
    jpeg, png = encode_jpeg(create_cracked_image()[0]), encode_png(create_cracked_image()[0])
    half = jpeg[: len(jpeg) // 2]
    return [
        b"",
        b"not an image",
        base64.b64encode(jpeg),
        half,
        half + b"\xff\xd9",
        png[:-999],
        b"BM",
    ]


@pytest.mark.parametrize(
    ("suffix", "mode"), [(suffix, mode) for suffix in MODES for mode in MODES[suffix]]
)
def test_decode_image_matches_read_photo(suffix, mode, tmp_path):
    path = save_image(
        tmp_path / f"a.{suffix}", Image.fromarray(create_noise_image((45, 70))).convert(mode)
    )

    assert np.array_equal(decode(path.read_bytes()), read_photo(path))


@pytest.mark.parametrize(
    ("mode", "compression"), [("1", 0), ("P", 1), ("RGBA", 3)], ids=["1 bit", "RLE", "bit fields"]
)
def test_decode_image_rejects_unsupported_bmp(mode, compression, tmp_path):
    path = save_image(tmp_path / "a.bmp", Image.fromarray(create_noise_image((8, 8))).convert(mode))
    data = bytearray(path.read_bytes())
    data[30] = compression
    data[54:58] = bytes([0, 0, 0, 255])  # A red mask that is not that of BGRA.

    with pytest.raises(tf.errors.InvalidArgumentError, match="Send it as a PNG"):
        decode(bytes(data))


@pytest.mark.parametrize("data", list_corrupt_files(), ids=range(7))
def test_corrupt_file_fails_request(data, get_export):
    with pytest.raises(tf.errors.InvalidArgumentError):
        run_signature(get_export("segmenter")[1], image_bytes=[data])
