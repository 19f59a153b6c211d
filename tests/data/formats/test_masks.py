import cv2
import numpy as np
import pytest
from drawing import save_image
from PIL import Image

from crack_tf.data import read_mask

CRACK = cv2.line(np.zeros((60, 90), "uint8"), (5, 8), (80, 30), 1, 3)
FORMWORK = cv2.line(np.zeros((60, 90), "uint8"), (5, 50), (85, 50), 1, 3)


def create_palette_image(indices, colors):
    image = Image.fromarray(indices)
    image.putpalette(np.ravel(colors).tolist())
    return image


def create_color_mask(*color):
    return CRACK[..., None] * np.array(color, "uint8")


ENCODINGS = {
    "0/1": CRACK,
    "0/255": CRACK * 255,
    "0/254": CRACK * 254,
    "1-bit": CRACK > 0,
    "16-bit": CRACK.astype("uint16") * 65535,
    "16-bit 0/1": CRACK.astype("uint16"),
    "palette": create_palette_image(CRACK, [(0, 0, 0), (128, 0, 0)]),
    "red on black": create_color_mask(255, 0, 0),
    "opaque RGBA": create_color_mask(255, 255, 255, 0) + np.array([0, 0, 0, 255], "uint8"),
    "red on transparent": create_color_mask(255, 0, 0, 255),
    "black on transparent": create_color_mask(0, 0, 0, 255),
    "white, shaped by alpha": create_color_mask(0, 0, 0, 255)
    + np.array([255, 255, 255, 0], "uint8"),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_encoding_gives_same_mask(tmp_path, encoding):
    assert np.array_equal(read_mask(save_image(tmp_path / "m.png", ENCODINGS[encoding])), CRACK)


@pytest.mark.parametrize("quality", [60, 75, 95])
@pytest.mark.parametrize("encoding", ["0/255", "red on black"])
def test_jpeg_noise_is_background(tmp_path, encoding, quality):
    path = save_image(tmp_path / "m.jpg", ENCODINGS[encoding], quality=quality)
    as_png = save_image(tmp_path / "m.png", np.asarray(Image.open(path)))

    assert np.count_nonzero(read_mask(path) != CRACK) <= (0 if encoding == "0/255" else 8)
    assert np.array_equal(read_mask(as_png), read_mask(path))


@pytest.mark.parametrize("name", ["m.png", "m.jpg"])
def test_empty_mask_is_empty(tmp_path, name):
    assert not read_mask(save_image(tmp_path / name, CRACK * 0)).any()


@pytest.mark.parametrize("name", ["m.png", "m.jpg"])
def test_several_classes_require_crack_value(tmp_path, name):
    path = save_image(tmp_path / name, CRACK * 255 + FORMWORK * 204, quality=95)

    with pytest.raises(ValueError, match=r"20\d.* 255.*--crack-value"):
        read_mask(path)
    assert np.array_equal(read_mask(path, 255), CRACK)
    assert np.array_equal(read_mask(path, 204), FORMWORK)


def test_class_is_selected_by_color_or_palette_index(tmp_path):
    colors = [(0, 0, 0), (255, 0, 0), (0, 255, 0)]
    path = save_image(tmp_path / "m.png", create_palette_image(CRACK + 2 * FORMWORK, colors))

    with pytest.raises(ValueError, match=r"\(0, 255, 0\), \(255, 0, 0\)"):
        read_mask(path)
    assert np.array_equal(read_mask(path, (255, 0, 0)), CRACK)
    assert np.array_equal(read_mask(path, 2), FORMWORK)


@pytest.mark.parametrize("name", ["m.png", "m.jpg"])
def test_inverted_mask_requires_crack_value(tmp_path, name):
    path = save_image(tmp_path / name, 255 - CRACK * 255)

    with pytest.raises(ValueError, match=r"255.* 0s.*crack_value"):
        read_mask(path)
    assert np.array_equal(read_mask(path, 0), CRACK)


def test_small_class_is_detected_beside_large_class(tmp_path):
    classes = np.pad(CRACK * 255, ((0, 400), (0, 300)))
    classes[100:] = 204

    with pytest.raises(ValueError, match="several classes"):
        read_mask(save_image(tmp_path / "m.jpg", classes))


def test_downscaled_mask_is_one_class(tmp_path):
    strokes = cv2.line(CRACK * 255, (5, 40), (85, 57), 255, 1)
    downscaled = cv2.resize(strokes, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)

    mask = read_mask(save_image(tmp_path / "m.png", downscaled))

    assert mask[downscaled > 160].all()
    assert not mask[downscaled < 100].any()


def test_small_class_ids_are_not_noise(tmp_path):
    class_ids = np.arange(15, dtype="uint8")[None]

    assert np.array_equal(read_mask(save_image(tmp_path / "m.png", class_ids), 1), class_ids == 1)
    with pytest.raises(ValueError, match="JPEG noise"):
        read_mask(save_image(tmp_path / "m.jpg", CRACK, quality=100))


def test_zero_selects_black_when_palette_starts_with_white(tmp_path):
    path = save_image(tmp_path / "m.png", create_palette_image(CRACK, [(255, 255, 255), (0, 0, 0)]))

    assert np.array_equal(read_mask(path, 0), CRACK)


@pytest.mark.parametrize("instance_count", [2, 40])
def test_instance_values_are_selected_by_all(tmp_path, instance_count):
    instances = np.zeros((200, 60), "uint8")
    for value in range(1, instance_count + 1):
        instances[4 * value : 4 * value + 2, 5:55] = value
    path = save_image(tmp_path / "m.png", instances)

    with pytest.raises(ValueError, match=r"several classes: 1, 2.*`all`"):
        read_mask(path)
    assert np.array_equal(read_mask(path, "all"), instances > 0)
    assert np.array_equal(read_mask(path, [1, 2]), np.isin(instances, [1, 2]))


@pytest.mark.parametrize("crack_value", ["all", [255, 204]])
def test_several_levels_are_selected_in_jpeg(tmp_path, crack_value):
    path = save_image(tmp_path / "m.jpg", CRACK * 255 + FORMWORK * 204, quality=95)

    assert np.array_equal(read_mask(path, crack_value), CRACK + FORMWORK)
