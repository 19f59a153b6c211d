"""Scores and times `compare` on simulated revisits. See docs/comparing.md.

python benchmarks/changes.py DATA/bridges/test [--work DIR]
python benchmarks/changes.py --time [--work DIR]

Each photo gives an earlier and a later view, with other viewpoints, light, blur and noise. The
last 120 to 250 px of one labeled crack are inpainted in a copy of the earlier view, and widened in
a copy of the later one. The stretch is chosen from the label and the image, without any model.
"""

import json
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from smoke_data import write_mask_set
from timing import create_parser, time_call

import crack_tf
from crack_tf.data.formats.masks import read_mask
from crack_tf.data.synthetic.noise import generate_smooth_noise
from crack_tf.data.synthetic.views import relight_image, render_view
from crack_tf.image.io import read_photo
from crack_tf.image.transforms import fill_invalid_pixels
from crack_tf.inspection.output_directory import RESULTS_FILENAME, OutputDirectory
from crack_tf.mapping.homographies import is_inside
from crack_tf.measurement.intensity_profiles import DEPTH, WIDTH, measure_branches
from crack_tf.measurement.polylines import compute_segment_lengths
from crack_tf.measurement.scale import project_points
from crack_tf.measurement.tracing import trace_centerlines

SURVEYS = ("before", "shortened", "after", "widened")
MAX_VIEW_SIDE_PX = 1400
MIN_REMAINDER_PX = 60
BORDER_PX = 60
MAX_RELATIVE_ERROR = 0.25


def choose_stretch(image: np.ndarray, mask: np.ndarray, length_px: float) -> np.ndarray:
    """Returns the darkest end of a labeled branch, as rows of `measure_branches`.

    A crack's tip is preferred to a junction or to the photo's border.
    """
    branches = [branch for trace in trace_centerlines(mask) for branch in trace.branches]
    candidates = []
    for branch, rows in zip(branches, measure_branches(image, branches), strict=True):
        is_visible = is_inside(rows[:, :2], mask.shape, BORDER_PX)
        for is_free, step in zip(branch.free_ends, (1, -1), strict=True):
            ordered, first = rows[::step], is_visible[::step].argmax()
            distances_px = compute_segment_lengths(ordered[first:]).cumsum()
            stretch = ordered[first:][: np.searchsorted(distances_px, length_px) + 2]
            is_long = distances_px.max(initial=0) >= length_px + MIN_REMAINDER_PX
            rank = is_long, is_free and first == 0, np.percentile(stretch[:, DEPTH], 25)
            candidates.append((rank, stretch))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def draw_stretch(stretch: np.ndarray, size: tuple[int, ...], margin_px: float) -> np.ndarray:
    """Returns a boolean mask that covers the stretch with a margin on both sides."""
    thickness = round(np.percentile(stretch[:, WIDTH], 90) + 2 * margin_px)
    points = stretch[:, :2].round().astype(np.int32)
    return cv2.polylines(np.zeros(size[:2], np.uint8), [points], False, 1, thickness) > 0


def erase_stretch(image: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """Inpaints the stretch, with the fine texture of the concrete beside it."""
    is_erased = draw_stretch(stretch, image.shape, margin_px=4)
    filled = fill_invalid_pixels(image.copy(), ~is_erased)
    dx, dy = stretch[-1, :2] - stretch[0, :2]
    offset = (40 + 2 * stretch[:, WIDTH].max()) * np.array([dx, -dy]) / np.hypot(dx, dy)
    texture = np.roll(filled - cv2.medianBlur(filled, 9).astype(int), offset.astype(int), (0, 1))
    return np.where(is_erased[..., None], (filled + texture).clip(0, 255), image).astype(np.uint8)


def widen_stretch(image: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """Widens the stretch by its own width, and by at least 2 px, with a minimum filter."""
    radius = max(1, round(np.median(stretch[:, WIDTH]) / 2))
    eroded = cv2.erode(image, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2))
    return np.where(draw_stretch(stretch, image.shape, radius + 1)[..., None], eroded, image)


def simulate_photo(
    image: np.ndarray, focus: np.ndarray, seed: list[int], has_parallax: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a view that contains the `(x, y)` pixel `focus`, and the homography to it."""
    rng = np.random.default_rng(seed)
    sides = np.minimum(0.85 * np.array(image.shape[1::-1]), MAX_VIEW_SIDE_PX).astype(int)
    center = np.clip(focus, 0.55 * sides, image.shape[1::-1] - 0.55 * sides)
    center = center.clip(focus - 0.25 * sides, focus + 0.25 * sides) + rng.uniform(-30, 30, 2)
    size = int(sides[1]), int(sides[0])
    view, homography = render_view(
        image, center, size, rng.uniform(0.85, 1.15), rng.uniform(-10, 10), rng.uniform(-12, 12, 2)
    )
    if has_parallax:  # A displacement of several pixels that no homography fits.
        x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in sides))
        x, y = (grid + 3 * generate_smooth_noise(rng, size, 500) for grid in (x, y))
        view = cv2.remap(view, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    shadow = 1 - 0.35 * (20 * generate_smooth_noise(rng, size, 700) - 10).clip(0, 1)
    view = cv2.GaussianBlur(view * shadow[..., None], (0, 0), rng.uniform(0.1, 0.8))
    return relight_image(view.astype(np.uint8), rng), homography


def simulate_surveys(splits: list[Path], work: Path, seed: int) -> dict[str, float]:
    """Inspects the four views of each photo; returns the true growth in pixels, by later photo."""
    truth_path = work / "truth.json"
    if truth_path.exists():
        return json.loads(truth_path.read_bytes())
    growths_px = {}
    paths = [path for split in splits for path in sorted(split.glob("images/*"))]
    for index, path in enumerate(paths):
        image, mask = read_photo(path), read_mask(path.parents[1] / f"masks/{path.stem}.png")
        stretch = choose_stretch(
            image, mask, np.random.default_rng([seed, index]).uniform(120, 250)
        )
        # Editing a crop is much faster than editing 24 MP.
        corner = (stretch[:, :2].mean(0) - 1.1 * MAX_VIEW_SIDE_PX).clip(0).astype(int)
        image = image[corner[1] :, corner[0] :][
            : 11 * MAX_VIEW_SIDE_PX // 5, : 11 * MAX_VIEW_SIDE_PX // 5
        ]
        stretch[:, :2] -= corner
        sources = [image, erase_stretch(image, stretch), image, widen_stretch(image, stretch)]
        for survey, source in zip(SURVEYS, sources, strict=True):
            is_later = survey in SURVEYS[2:]
            view, homography = simulate_photo(
                source, stretch[:, :2].mean(0), [seed, index, 1 + is_later], not is_later
            )
            # The names differ between the surveys, so that only the content can pair them.
            name = f"{path.stem}.jpg" if is_later else f"{len(paths) - index}.jpg"
            (work / "photos" / survey).mkdir(parents=True, exist_ok=True)
            Image.fromarray(view).save(work / "photos" / survey / name, quality=90)
        points = project_points(homography, stretch[:, :2])
        growths_px[name] = float(compute_segment_lengths(points).sum())
    for survey in SURVEYS:
        crack_tf.inspect(work / "photos" / survey, work / survey, detector=None, progress=False)
    truth_path.write_text(json.dumps(growths_px))
    return growths_px


def compare_pair(work: Path, surveys: tuple[str, str], names: tuple[str, str]) -> list:
    """Compares one photo of each survey.

    Some photos of a set show the same wall, so another earlier photo may have the erased stretch.
    """
    with tempfile.TemporaryDirectory() as directory:
        for survey, name in zip(surveys, names, strict=True):
            (subset := Path(directory, survey)).mkdir()
            for images in ("copies", "thumbnails"):
                (subset / images).symlink_to((work / survey / images).absolute())
            (line,) = (x for x in OutputDirectory(work / survey).read_lines() if x.name == name)
            (subset / RESULTS_FILENAME).write_bytes(line.data)
        return crack_tf.compare(*(Path(directory, s) for s in surveys), progress=False).changes


def score_comparisons(work: Path, growths_px: dict[str, float]) -> None:
    unchanged = crack_tf.compare(work / "before", work / "after", progress=False)
    counts: Counter[str] = Counter()
    print(f"{'photo':20} {'false px':>9} {'true px':>8} {'found px':>9}  widening found")
    for index, (name, true_px) in enumerate(growths_px.items()):
        names = f"{len(growths_px) - index}.jpg", name
        own = [c for c in unchanged.changes if name in (c.photo, *dict(c.other_views))]
        false_px = sum(crack.growth_px or 0 for crack in own)
        found_px = sum(c.growth_px or 0 for c in compare_pair(work, ("shortened", "after"), names))
        is_widened = any(c.width_unit for c in compare_pair(work, ("before", "widened"), names))
        print(f"{name:20} {false_px:9.0f} {true_px:8.0f} {found_px:9.0f}  {is_widened}")
        outcomes = {
            "Pairs matched by content": name not in unchanged.unpaired_after,
            "Unchanged pairs that report growth": false_px > 0,
            "Unchanged pairs that report widening": any(crack.width_unit for crack in own),
            "Lengthened cracks found": found_px > 0,
            "Lengthened cracks found within 25%": abs(found_px / true_px - 1) <= MAX_RELATIVE_ERROR,
            "Widened cracks found": is_widened,
        }
        counts.update({title: int(outcome) for title, outcome in outcomes.items()})
    for title, count in counts.items():
        print(f"{title}: {count} of {len(growths_px)}")
    print(f"Cracks of the unchanged pairs: {unchanged.counts}")


def time_comparisons(work: Path, photo_counts: tuple[int, ...], repeats: int) -> None:
    """Times surveys of unrelated synthetic walls, which are inspected on the first run."""
    for photo_count in photo_counts:
        directory = work / f"timing_{photo_count}"
        for is_later, survey in enumerate(("before", "after")):
            if (directory / survey / "report.html").exists():
                continue
            (photos := directory / "photos" / survey).mkdir(parents=True, exist_ok=True)
            for index in range(photo_count):
                scene = crack_tf.data.synthetic_scene((720, 960), seed=index, cracks=2)
                view, _ = simulate_photo(
                    scene.photo, np.array([480, 360]), [index, is_later], False
                )
                Image.fromarray(view).save(photos / f"{index}.jpg", quality=90)
            crack_tf.inspect(photos, directory / survey, detector=None, progress=False)
        paths = [directory / name for name in ("before", "after", "changes")]
        timing = time_call(partial(crack_tf.compare, *paths, progress=False), repeats)
        print(f"{photo_count} photos a survey: {timing}, {timing.result.counts}")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("splits", nargs="*", type=Path, help="directories with images/ and masks/")
    parser.add_argument("--work", type=Path, help="keeps the surveys, for the next run to reuse")
    parser.add_argument("--seed", type=int, default=0, help="of the views")
    parser.add_argument("--time", action="store_true", help="time 5 and 50 photos a survey")
    arguments = parser.parse_args()
    if not (arguments.splits or arguments.time or arguments.smoke):
        parser.error("give a directory with images/ and masks/, or --time")
    with tempfile.TemporaryDirectory() as temporary_directory:
        work = arguments.work or Path(temporary_directory)
        splits = [write_mask_set(work / "set") / "test"] if arguments.smoke else arguments.splits
        if splits:
            score_comparisons(work, simulate_surveys(splits, work, arguments.seed))
        if arguments.smoke:
            time_comparisons(work, (1,), repeats=1)
        elif arguments.time:
            time_comparisons(work, (5, 50), arguments.repeats)


if __name__ == "__main__":
    main()
