import cv2
import numpy as np
import pytest

from crack_tf.measurement.image_quality import Quality, assess_quality


def generate_concrete(roughness, seed=0):
    """Returns 400×600 fractal noise under a lighting gradient."""
    rng = np.random.default_rng(seed)
    noise = sum(
        cv2.resize(rng.standard_normal((400 // cell_px, 600 // cell_px)), (600, 400))
        for cell_px in (1, 2, 4, 8, 20)
    )
    return (np.linspace(110, 190, 600) + roughness * noise).clip(0, 255).astype(np.uint8)


def apply_colormap(image):
    normalized = cv2.normalize(image, None, 20, 230, cv2.NORM_MINMAX)
    return cv2.applyColorMap(normalized, cv2.COLORMAP_INFERNO)[..., ::-1]


@pytest.mark.parametrize("roughness", [0.7, 3, 12])
def test_sharp_concrete_is_assessable_at_any_roughness(roughness):
    quality = assess_quality(generate_concrete(roughness))

    assert quality == Quality(quality.finest_width_px, None, [], 0)


def test_straight_joints_are_not_motion_blur():
    image = generate_concrete(1)
    image[:, 35::150] = 40

    assert assess_quality(image).problem is None


def test_saturated_paint_is_not_false_color():
    painted = generate_concrete(8)[..., None] * np.array([0.2, 0.5, 1])

    assert assess_quality(painted).problem is None


@pytest.mark.parametrize(
    ("degrade", "problem"),
    [
        (lambda image: cv2.GaussianBlur(image, (0, 0), 5), "too blurred"),
        (lambda image: cv2.blur(image, (30, 1)), "too blurred"),
        (lambda image: image // 10, "too dark"),
        (lambda image: np.vstack([np.full_like(image, 230), image // 10]), "too dark"),
        (lambda image: cv2.convertScaleAbs(image, alpha=3), "burnt out"),
        (lambda image: image[:31], "too small"),
        (lambda image: image[:1, :1], "too small"),
        (lambda image: np.full_like(image, 128), "without any detail"),
        (apply_colormap, "a thermal image"),
    ],
)
def test_degraded_image_is_wholly_unassessed(degrade, problem):
    image = degrade(generate_concrete(8))

    quality = assess_quality(image)

    assert (quality.problem, quality.unassessed_fraction) == (problem, 1)
    assert quality.unassessed_regions == [[0, 0, image.shape[1], image.shape[0]]]


@pytest.mark.parametrize(
    ("degrade", "problem"),
    [
        (lambda image: cv2.GaussianBlur(image, (0, 0), 5), "partly too blurred"),
        (lambda image: image // 10, "partly too dark"),
        (lambda image: cv2.convertScaleAbs(image, alpha=4), "partly burnt out"),
    ],
)
def test_degraded_part_is_located(degrade, problem):
    image = generate_concrete(8)
    image[100:, 375:] = degrade(image)[100:, 375:]

    quality = assess_quality(image)

    assert quality.problem == problem
    assert quality.unassessed_regions == [[375, 100, 600, 400]]
    assert quality.unassessed_fraction == pytest.approx(225 * 300 / (600 * 400))


def test_small_dark_spot_and_wide_crack_are_not_regions():
    image, crack_mask = generate_concrete(8), np.zeros((400, 600), bool)
    image[:50, :75] = 0
    crack_mask[200:300] = True
    image[crack_mask] = 10

    assert assess_quality(image).unassessed_regions == [[0, 200, 600, 300]]
    assert assess_quality(image, crack_mask=crack_mask).problem is None


def test_invalid_pixels_are_ignored():
    y, x = np.indices((400, 600))
    valid_mask = np.abs(y - 0.6 * x) < 70
    image = generate_concrete(8) * valid_mask

    assert assess_quality(image).problem == "too dark"
    assert assess_quality(image, valid_mask).problem is None
    assert assess_quality(image, np.zeros_like(valid_mask)).unassessed_fraction == 1


def test_blur_and_roughness_increase_finest_width():
    finest_px = assess_quality(generate_concrete(3)).finest_width_px
    blurred = cv2.GaussianBlur(generate_concrete(3), (0, 0), 2)

    assert 0.2 < finest_px < 1
    assert assess_quality(blurred).finest_width_px > 1.5 * finest_px
    assert assess_quality(generate_concrete(15)).finest_width_px > 1.5 * finest_px
