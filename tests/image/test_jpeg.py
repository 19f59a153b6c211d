import io

import cv2
import numpy as np
import pytest
from PIL import Image

from crack_tf.image.jpeg import decode_jpeg

END_OF_IMAGE = b"\xff\xd9"


def encode_texture(**options):
    noise = np.random.default_rng(0).normal(128, 200, (200, 240, 3))
    file = io.BytesIO()
    Image.fromarray(cv2.GaussianBlur(noise, (0, 0), 3).astype(np.uint8)).save(
        file, "JPEG", **options
    )
    return file.getvalue()


def generate_bytes(count):
    """Returns random bytes that contain no marker."""
    return np.random.default_rng(count).integers(0, 255, count, np.uint8).tobytes()


@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}, {"subsampling": 0}])
@pytest.mark.parametrize(
    "trailer",
    [
        pytest.param(b"", id="no-end-marker"),
        pytest.param(bytes(30) + END_OF_IMAGE, id="zero-padding"),
        pytest.param(generate_bytes(100) + END_OF_IMAGE, id="extraneous-bytes"),
        pytest.param(bytes(100) + b"SEFT", id="vendor-trailer"),
        pytest.param(b"ftypmp42" + generate_bytes(900) + b"\xff\xc0\x12", id="video"),
        pytest.param(
            b"ftypmp42" + generate_bytes(900) + b"\xff\xda\x12", id="video-with-scan-marker"
        ),
    ],
)
def test_data_after_complete_scan_is_ignored(options, trailer):
    data = encode_texture(**options)

    assert np.array_equal(decode_jpeg(data[:-2] + trailer), decode_jpeg(data))


@pytest.mark.parametrize("position", [0.3, 0.6, 0.85])
@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(lambda head, tail: head, id="truncated"),
        pytest.param(lambda head, tail: head + END_OF_IMAGE, id="truncated-with-end-marker"),
        pytest.param(lambda head, tail: head + bytes(30_000), id="zero-filled"),
        pytest.param(lambda head, tail: head + generate_bytes(30_000), id="other-file-follows"),
        pytest.param(lambda head, tail: head + generate_bytes(512) + tail, id="sector-inserted"),
    ],
)
def test_missing_or_corrupt_scan_data_raises(position, corrupt):
    data = encode_texture()
    index = int(position * len(data))

    with pytest.raises(ValueError, match="JPEG"):
        decode_jpeg(corrupt(data[:index], data[index:]))


def test_header_padding_does_not_hide_truncation():
    data = encode_texture()
    padded = data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)

    assert np.array_equal(decode_jpeg(padded), decode_jpeg(data))
    with pytest.raises(ValueError, match="premature end"):
        decode_jpeg(padded[:-200] + END_OF_IMAGE)


def test_progressive_jpeg_without_last_scan_raises():
    data = encode_texture(progressive=True)

    with pytest.raises(ValueError, match="Premature end"):
        decode_jpeg(data[: data.rindex(b"\xff\xc4")])
