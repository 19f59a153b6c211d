import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from drawing import save_image
from PIL import Image, ImageOps

from crack_tf.image.io import (
    PhotoError,
    count_pages,
    encode_mask,
    read_photo,
    read_photo_downscaled,
    read_photo_with_mask,
    strip_jpeg_metadata,
    to_rgb_image,
    to_rgb_image_with_mask,
)


@pytest.fixture
def image():
    """Color gradients, which survive lossy compression and reveal swapped channels."""
    y, x = np.mgrid[:300, :48]
    return np.dstack([40 + 4 * x, 30 + y // 2, 220 - y // 3 - x]).astype("uint8")


def compute_mean_error(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual.astype(int) - expected).mean()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, image, orientation, suffix):
    file = Image.fromarray(image)
    file.getexif()[0x0112] = orientation
    file.info["exif"] = file.getexif().tobytes()
    upright = np.asarray(ImageOps.exif_transpose(file))

    path = save_image(tmp_path / f"a{suffix}", file, exif=file.info["exif"])

    assert compute_mean_error(read_photo(path), upright) < 3


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.png", "RGBA"),
        ("a.png", "P"),
        ("a.jpg", "CMYK"),
        ("a.tif", "CMYK"),
        ("a.bmp", "RGB"),
        ("a.avif", "RGB"),
        ("裂缝/桥墩 é #1 [50%].JPG", "RGB"),
    ],
)
def test_colors_are_independent_of_format(tmp_path, image, name, mode):
    file = Image.fromarray(image).convert(mode, palette=Image.Palette.ADAPTIVE)

    assert compute_mean_error(read_photo(save_image(tmp_path / name, file)), image) < 3


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("is_gray", [True, False])
def test_16_bit_values_are_scaled(tmp_path, image, suffix, is_gray):
    expected = image[..., :1].repeat(3, 2) if is_gray else image
    levels = expected.astype("uint16") * 257
    cv2.imwrite(str(tmp_path / f"a{suffix}"), levels[..., 0] if is_gray else levels[..., ::-1])

    assert np.array_equal(read_photo(tmp_path / f"a{suffix}"), expected)


def test_gray_jpeg_has_three_channels(tmp_path, image):
    path = save_image(tmp_path / "a.jpg", image[..., 0])

    assert compute_mean_error(read_photo(path), image[..., :1].repeat(3, 2)) < 1


def test_mpo_file_gives_primary_image(tmp_path, image):
    preview = Image.new("RGB", (16, 16))
    path = save_image(
        tmp_path / "DJI.JPG", image, format="MPO", save_all=True, append_images=[preview]
    )

    assert compute_mean_error(read_photo(path), image) < 3


CORRUPTIONS = {
    "empty": lambda data: b"",
    "text": lambda data: b"not an image",
    "truncated": lambda data: data[: len(data) * 3 // 4],
    "truncated, with end marker": lambda data: data[: len(data) * 3 // 4] + b"\xff\xd9",
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp", ".heic"])
def test_corrupt_file_error_names_file(tmp_path, suffix, corruption):
    path = save_image(
        tmp_path / f"bad{suffix}", np.random.default_rng(0).integers(0, 255, (64, 64), "u1")
    )
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))

    with pytest.raises(PhotoError, match=f"bad{suffix}"):
        read_photo(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("side", "message"), [(16_000, "truncated"), (18_000, "300 MP"), (90_000, "300 MP")]
)
def test_pixel_limit_is_checked_before_decoding(tmp_path, side, message):
    path = save_image(tmp_path / "a.png", np.zeros((1, 1), "uint8"))
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:43])

    with pytest.raises(PhotoError, match=message):
        read_photo(path)


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    ("min_side_px", "factor"), [(300, 1), (200, 2), (101, 2), (100, 4), (10, 8)]
)
def test_downscaled_read_respects_min_side(tmp_path, orientation, min_side_px, factor):
    exif = Image.Exif()
    exif[0x0112] = orientation
    ramps = np.dstack([*np.mgrid[:160, :400] // 2, np.zeros((160, 400))]).astype("uint8")
    Image.fromarray(ramps).save(tmp_path / "a.jpg", exif=exif)
    full = read_photo(tmp_path / "a.jpg")

    downscaled, size = read_photo_downscaled(tmp_path / "a.jpg", min_side_px)

    assert size == full.shape[:2]
    assert np.abs(downscaled - np.asarray(Image.fromarray(full).reduce(factor), int)).mean() < 2


def test_downscaled_read_detects_truncation(tmp_path):
    Image.effect_noise((400, 400), 50).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:-5000])

    with pytest.raises(PhotoError):
        read_photo_downscaled(path, 50)


@pytest.mark.parametrize("file_format", ["JPEG", "MPO"])
def test_strip_jpeg_metadata_keeps_only_pixels(tmp_path, image, file_format):
    exif, file = Image.Exif(), Image.fromarray(image)
    exif[0x013B] = "secret"
    options = {"save_all": True, "append_images": [file]} if file_format == "MPO" else {}
    file.save(
        path := tmp_path / "a.jpg",
        file_format,
        exif=exif,
        comment="secret",
        xmp=b"secret",
        **options,
    )
    path.write_bytes(path.read_bytes() + b"secret video")

    (tmp_path / "stripped.jpg").write_bytes(stripped := strip_jpeg_metadata(path))

    assert b"secret" not in stripped
    assert np.array_equal(read_photo(tmp_path / "stripped.jpg"), read_photo(path))


def test_strip_jpeg_metadata_returns_none_for_unsupported_files(tmp_path, image):
    exif, file = Image.Exif(), Image.fromarray(image)
    exif[0x0112] = 3
    file.save(tmp_path / "rotated.jpg", exif=exif)
    file.save(tmp_path / "progressive.jpg", progressive=True)
    file.save(tmp_path / "png.jpg", "PNG")
    file.convert("CMYK").save(tmp_path / "cmyk.jpg")

    assert [strip_jpeg_metadata(path) for path in tmp_path.iterdir()] == [None] * 4


def test_to_rgb_image_converts_gray_and_rgba():
    assert to_rgb_image(np.full((1, 2), 7.6)).tolist() == [[[8, 8, 8]] * 2]
    assert to_rgb_image(np.array([[[1, 2, 3, 4]]])).tolist() == [[[1, 2, 3]]]


@pytest.mark.parametrize(
    "array",
    [np.full((4, 5), 0.5), np.full((4, 5), np.nan), np.full((4, 5), 300), np.ones((3, 8, 9), "u1")],
)
def test_to_rgb_image_rejects_ambiguous_array(array):
    with pytest.raises(ValueError, match="An image must"):
        to_rgb_image(array)


@pytest.mark.parametrize("bit_depth", [10, 12, 14])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("is_gray", [True, False])
def test_sensor_bit_depth_in_16_bit_file_is_detected(tmp_path, image, bit_depth, suffix, is_gray):
    expected = image[..., :1].repeat(3, 2) if is_gray else image
    levels = (expected / 255 * (2**bit_depth - 1)).round().astype("uint16")
    cv2.imwrite(str(tmp_path / f"a{suffix}"), levels[..., 0] if is_gray else levels[..., ::-1])

    assert np.array_equal(read_photo(tmp_path / f"a{suffix}"), expected)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("rotation_count", [0, 1])
def test_transparent_pixels_are_masked_and_inpainted(tmp_path, suffix, rotation_count):
    y, x = np.indices((61, 90))
    valid_mask = np.abs(y - 0.5 * x) < 12
    rgba = (valid_mask[..., None] * np.array([180, 170, 150, 255])).astype("uint8")
    exif = Image.Exif()
    exif[0x0112] = 8 if rotation_count else 1
    Image.fromarray(rgba).save(path := tmp_path / f"a{suffix}", exif=exif)

    image, mask = read_photo_with_mask(path)

    assert np.array_equal(mask, np.rot90(valid_mask, rotation_count))
    assert np.abs(image - np.array([180, 170, 150])).max() <= 6
    assert np.array_equal(to_rgb_image_with_mask(np.rot90(rgba, rotation_count))[0], image)


@pytest.mark.parametrize("size", [(1, 1), (5, 8), (31, 45)])
def test_encoded_mask_is_read_by_pillow(tmp_path, size):
    mask = np.asfortranarray(np.random.default_rng(0).random(size) > 0.5)
    (tmp_path / "mask.png").write_bytes(encode_mask(mask))

    with Image.open(tmp_path / "mask.png") as file:
        assert file.mode == "1"
        assert np.array_equal(file, mask)


def test_opaque_image_has_no_validity_mask(tmp_path, image):
    rgba = Image.fromarray(image).convert("RGBA")

    assert read_photo_with_mask(save_image(tmp_path / "a.png", rgba))[1] is None
    assert to_rgb_image_with_mask(rgba)[1] is None


def test_tiff_pages_exclude_overviews_and_masks(tmp_path, image):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as tiff:
        tiff.write(image)
        tiff.write(image[..., 0] > 0, subfiletype=4, photometric="mask")
        tiff.write(image[::4, ::4], subfiletype=1)
        tiff.write(image[::-1])

    assert count_pages(path) == 2
    assert np.array_equal(read_photo_with_mask(path, 1)[0], image[::-1])
    with pytest.raises(PhotoError, match="`page` must be below 2"):
        read_photo_with_mask(path, 2)
