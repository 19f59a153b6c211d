"""Prints the accuracy figures of docs/measuring.md.

    python -m benchmarks.widths DATA [--only profiles drawn textured marker quality]

The cracks and markers are rendered from their geometry, with no code from the package.
"""

import argparse
import csv
import itertools
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from crack_tf.image.io import read_photo
from crack_tf.measurement.image_quality import assess_quality
from crack_tf.measurement.marker import find_marker
from crack_tf.measurement.measure import measure
from crack_tf.measurement.profile_valleys import find_profile_valleys
from crack_tf.measurement.width import estimate_widths

CONCRETE_LEVEL = 180
WIDTHS_PX = (0.5, 1, 1.5, 2, 3, 5, 10, 20, 40)
LENGTH_PX = 240
MAX_CROP_PX = 800  # Degradations are applied to the center of a larger photo.


def render_crack(
    width_px: float,
    angle_deg: float,
    *,
    interior_level: float = 0,
    texture: np.ndarray | None = None,
    blur_px: float = 0.8,
    noise_stddev: float = 2,
    arc_deg: float = 0,
    mask_margin_px: float = 2,
    mask_shift_px: float = 0,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a gray image and a mask of an arc with square ends, supersampled 16×16."""
    rng = np.random.default_rng(seed)
    side = int(LENGTH_PX + width_px + 60)
    center = side / 2 + rng.random(2)
    direction = np.exp(-1j * np.radians(angle_deg))
    radius = LENGTH_PX / np.radians(arc_deg or 1e-4)

    def compute_signed_distance(
        x: np.ndarray, y: np.ndarray, shift: float = 0, margin: float = 0
    ) -> np.ndarray:
        z = (x - center[0] + 1j * (y - center[1])) / direction
        longitudinal = radius * np.arctan2(z.real, radius - z.imag)
        lateral = radius - np.hypot(z.real, radius - z.imag)
        side_distance = np.abs(lateral - shift) - width_px / 2 - margin
        end_distance = np.abs(longitudinal) - LENGTH_PX / 2 - max(margin, 0)
        return np.maximum(side_distance, end_distance)

    y, x = np.indices((side, side))
    distance = compute_signed_distance(x, y)
    coverage, is_edge = (distance < 0).astype(float), np.abs(distance) < 0.75
    # Without jitter, an axis-aligned crack would be a whole number of samples wide.
    dx, dy = (np.indices((16, 16)).reshape(2, -1) + rng.random((2, 256))) / 16 - 0.5
    sample_distances = compute_signed_distance(x[is_edge, None] + dx, y[is_edge, None] + dy)
    coverage[is_edge] = (sample_distances < 0).mean(1)
    gray = CONCRETE_LEVEL - (CONCRETE_LEVEL - interior_level) * coverage
    gray = cv2.GaussianBlur(gray, (0, 0), blur_px) if blur_px else gray
    if texture is not None:
        gray *= texture[:side, :side] / CONCRETE_LEVEL
    image = rng.normal(gray, noise_stddev).round().clip(0, 255).astype(np.uint8)
    return image, compute_signed_distance(x, y, mask_shift_px, mask_margin_px) < 0


def simulate_photo(
    page: np.ndarray, page_mm_per_px: float, tilt_deg: float, seed: int, size: tuple = (1200, 1600)
) -> tuple[np.ndarray, np.ndarray]:
    """Returns an image of a page on a tilted wall 1 m away, and the homography from wall mm."""
    rng = np.random.default_rng(seed)
    height, width = size
    tilt_axis, roll = rng.uniform(0, 2 * np.pi, 2)
    tilt = np.radians(tilt_deg) * np.array([np.cos(tilt_axis), np.sin(tilt_axis), 0])
    rotation = cv2.Rodrigues(tilt)[0] @ cv2.Rodrigues(np.array([0, 0, roll]))[0]
    intrinsics = np.array([(width, 0, width / 2), (0, width, height / 2), (0, 0, 1)])
    translation = *rng.uniform(-200, 200, 2), 1000
    wall_to_image = intrinsics @ np.column_stack([rotation[:, :2], translation])
    page_to_wall = np.diag([page_mm_per_px, page_mm_per_px, 1])
    page_to_wall[:2, 2] = -page_mm_per_px * (np.array(page.shape[::-1]) - 1) / 2
    upscale = np.array([(3, 0, 1), (0, 3, 1), (0, 0, 1)])
    supersampled = cv2.warpPerspective(
        page, upscale @ wall_to_image @ page_to_wall, (3 * width, 3 * height), borderValue=130
    )
    # A lens blurs linear light, not gamma-encoded levels, so edges shift toward black.
    light = cv2.resize(supersampled, (width, height), interpolation=cv2.INTER_AREA) / np.float32(
        255
    )
    gray = 220 * cv2.GaussianBlur((0.1 + 0.9 * light) ** 2.2, (0, 0), 1) ** (1 / 2.2)
    gray = gray * np.linspace(0.8, 1, width, dtype=np.float32) + 3 * rng.standard_normal(size)
    jpeg = cv2.imencode(".jpg", cv2.convertScaleAbs(gray), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)), wall_to_image


def render_marker_card() -> tuple[np.ndarray, float]:
    """Returns a 100 mm marker on its card, and its millimeters per pixel."""
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    square = cv2.aruco.generateImageMarker(dictionary, 0, 600)
    return np.pad(square, 100, constant_values=255), 100 / 600


def compute_scale_error(tilt_deg: float, distance_mm: float, seed: int) -> float:
    """Returns the largest relative error of 20 mm lines at `distance_mm` from a marker."""
    image, wall_to_image = simulate_photo(*render_marker_card(), tilt_deg, seed)
    scale = find_marker(image, 100)
    if scale is None:
        return np.inf
    directions = np.exp(1j * np.linspace(0, 2 * np.pi, 12, endpoint=False))
    half_lines = np.multiply.outer([10, -10], directions)[:, None]
    endpoints = (distance_mm * directions[:, None] + half_lines).ravel()
    endpoints_mm = np.column_stack([endpoints.real, endpoints.imag])
    pixels = cv2.perspectiveTransform(endpoints_mm[None], wall_to_image)[0]
    starts, ends = np.split(scale.to_mm(pixels), 2)
    return float(np.abs(np.hypot(*(starts - ends).T) / 20 - 1).max())


def compute_profile_errors(data_directory: Path, parity: int) -> dict[str, np.ndarray]:
    """Returns, by site, `(error_mm, uncertainty_mm)` of the even (0) or odd (1) rows."""
    with (data_directory / "widths/profiles.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[parity::2]
    errors = defaultdict(list)
    for row in rows:
        valleys = find_profile_valleys(np.array([row["profile"].split()], float), 4)
        estimate_px = np.ravel(estimate_widths(valleys, np.zeros(1, int)))
        width_mm, uncertainty_mm = estimate_px * float(row["mm_per_px"])
        errors[row["site"]].append((width_mm - float(row["width_mm"]), uncertainty_mm))
    return {site: np.array(pairs) for site, pairs in errors.items()}


def report_profiles(data_directory: Path) -> None:
    for parity, row_name in enumerate(["even rows (tuning)", "odd rows"]):
        for site, pairs in compute_profile_errors(data_directory, parity).items():
            error, uncertainty = pairs.T
            coverage = np.mean(np.abs(error) <= uncertainty)
            print(
                f"{site}, {len(error)} {row_name}: mean error {np.abs(error).mean():.4f} mm, bias "
                f"{error.mean():+.3f}; ± {uncertainty.mean():.3f} covers {coverage:.0%}"
            )


def report_drawn(_: Path | None, widths_px: tuple[float, ...] = WIDTHS_PX) -> None:
    print("Of 24 cracks: width within 0.3 px or 10% (largest error, px) / within the stated ±")
    rng, length_errors = np.random.default_rng(0), []
    for width in widths_px:
        cells = []
        for interior_level in (0, 45, 90):
            errors, covered_count = [], 0
            for blur, arc in itertools.product((0.5, 0.8, 1.2, 1.5), (0, 0, 0, 90, 90, 90)):
                margin = rng.uniform(-0.15 * width if width > 3 else 1, 6)
                image, mask = render_crack(
                    width,
                    rng.uniform(0, 180),
                    interior_level=interior_level,
                    blur_px=blur,
                    noise_stddev=rng.uniform(1, 4),
                    arc_deg=arc,
                    mask_margin_px=margin,
                    mask_shift_px=rng.uniform(-0.5, 0.5) * margin,
                    seed=int(rng.integers(2**32)),
                )
                (crack,) = measure(image, mask)
                errors.append(crack.mean_width_px - width)
                covered_count += abs(errors[-1]) <= crack.width_error_px
                length_errors.append(abs(crack.length_px / LENGTH_PX - 1))
            cells.append(
                f"gray {interior_level}: {_count_accurate(errors, width):2} "
                f"({max(errors, key=abs):+.2f}) / {covered_count:2}"
            )
        print(f"{width:4} px  ", "   ".join(cells))
    print(f"Length: mean error {np.mean(length_errors):.2%}, largest {max(length_errors):.2%}")


def report_textured(data_directory: Path) -> None:
    print("Cracks drawn on photos of sound walls: within 0.3 px or 10% / within the stated ±")
    rng = np.random.default_rng(0)
    textures = [read_photo(path)[..., 1] for path in _list_photos(data_directory / "sound")[::5]]
    for width in WIDTHS_PX:
        errors, covered_count = [], 0
        for texture in textures:
            angle, level = rng.uniform(0, 180), rng.uniform(0, 60)
            image, mask = render_crack(
                width, angle, interior_level=level, texture=texture, noise_stddev=0
            )
            crack = measure(image, mask)[0]
            errors.append(crack.mean_width_px - width)
            covered_count += abs(errors[-1]) <= crack.width_error_px
        print(
            f"{width:4} px   {_count_accurate(errors, width)} / {covered_count} "
            f"of {len(textures)}, bias {np.mean(errors):+.2f} px"
        )


def report_marker(_: Path) -> None:
    print("Largest scale error in 8 photos of a 100 mm marker, about 160 px across")
    for tilt in (0, 15, 30, 45):
        near, far = (
            max(compute_scale_error(tilt, distance_mm, seed) for seed in range(8))
            for distance_mm in (0, 500)
        )
        print(f"{tilt:2}°: {near:.2%} at the marker, {far:.2%} at 500 mm from it")


def report_quality(data_directory: Path) -> None:
    noise_tile = np.random.default_rng(0).standard_normal((500, 500, 1), np.float32)

    def apply_blur(image: np.ndarray, sigma: float, noise_stddev: float = 0) -> np.ndarray:
        blurred = cv2.GaussianBlur(image, (0, 0), sigma)
        if not noise_stddev:
            return blurred
        noise = np.resize(noise_stddev * noise_tile, (*image.shape[:2], 1))
        return cv2.convertScaleAbs(blurred + noise)

    def replace_left_third(image: np.ndarray, degrade) -> np.ndarray:
        width = image.shape[1] // 3
        return np.hstack([degrade(image[:, :width]), image[:, width:]])

    degradations = {
        "blur 2 px": lambda image: apply_blur(image, 2),
        "blur 4 px": lambda image: apply_blur(image, 4),
        "blur 8 px, noise 2": lambda image: apply_blur(image, 8, 2),
        "motion 20 px": lambda image: cv2.blur(image, (20, 1)),
        "×0.5": lambda image: image // 2,
        "×0.1": lambda image: image // 10,
        "a third blur 4 px": lambda image: replace_left_third(image, lambda x: apply_blur(x, 4)),
        "a third ×0.1": lambda image: replace_left_third(image, lambda x: x // 10),
    }
    print("Fraction of photos of which some or all cannot be assessed")
    for name in ("bridges", "walls", "sound", "uav75", "deepcrack"):
        paths, flags, finest_widths = _list_photos(data_directory / name), defaultdict(list), []
        for path in paths[:: 1 + len(paths) // 40]:
            image = read_photo(path)
            quality = assess_quality(image)
            finest_widths.append(quality.finest_width_px or np.nan)
            flags["unchanged"].append(quality.problem is not None)
            top, left = (max(0, (side - MAX_CROP_PX) // 2) for side in image.shape[:2])
            crop = image[top : top + MAX_CROP_PX, left : left + MAX_CROP_PX]
            for degradation, degrade in degradations.items():
                flags[degradation].append(assess_quality(degrade(crop)).problem is not None)
        fractions = ", ".join(f"{key}: {np.mean(values):.0%}" for key, values in flags.items())
        median_px = np.nanmedian(finest_widths)
        print(f"{name} ({len(finest_widths)}): {fractions}; median finest {median_px:.2f} px")


def _count_accurate(errors_px: list[float], width_px: float) -> int:
    return int(np.sum(np.abs(errors_px) <= max(0.3, 0.1 * width_px)))


def _list_photos(directory: Path) -> list[Path]:
    return sorted([*directory.glob("train/images/*"), *directory.glob("val/images/*")])


def main() -> None:
    reports = {
        "profiles": report_profiles,
        "drawn": report_drawn,
        "textured": report_textured,
        "marker": report_marker,
        "quality": report_quality,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?", help="the parent of widths/, bridges/, ...")
    parser.add_argument("--only", nargs="+", choices=reports, default=list(reports))
    parser.add_argument("--smoke", action="store_true", help="one row of drawn cracks; no data")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    if arguments.smoke:
        report_drawn(None, widths_px=(3,))
    elif arguments.data is None:
        parser.error("`data` is required without --smoke")
    else:
        for name in arguments.only:
            print(f"\n{name.upper()}")
            reports[name](arguments.data)


if __name__ == "__main__":
    main()
