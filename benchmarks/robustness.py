"""Scores the masks of `inspect` under changes of exposure and scale. See docs/benchmarks.md.

python benchmarks/robustness.py DATA/bridges/val [--model FILE.keras]
"""

import math
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from timing import create_parser

import crack_tf
from crack_tf.data.samples import read_samples
from crack_tf.data.synthetic import synthetic_scene
from crack_tf.inference.postprocessing import PostprocessingSettings
from crack_tf.inference.segmenter import Segmenter
from crack_tf.inspection.inspector import predict_crack_mask
from crack_tf.inspection.verification import load_verifier
from crack_tf.training.mask_scores import SegmentationCounts

type Example = tuple[np.ndarray, np.ndarray]  # An RGB image and its boolean label.
type Transform = Callable[[np.ndarray, np.ndarray], Example | None]

CLOSE_UP_SIZE = (480, 640)
CLOSE_UP_WIDTH_PX = 60
MAX_ZOOM = 10  # Beyond this, the upscaled crack is too blurred to be realistic.
DISTANT_SIZE = (5504, 8256)
DISTANT_WIDTH_PX = 2


def apply_gain(image: np.ndarray, label: np.ndarray, gain: float) -> Example:
    return cv2.convertScaleAbs(image, alpha=gain), label


def apply_zoom(image: np.ndarray, label: np.ndarray, zoom: float) -> Example:
    interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    resize = partial(cv2.resize, dsize=None, fx=zoom, fy=zoom, interpolation=interpolation)
    coverage = resize(255 * label.view(np.uint8))
    return resize(image), coverage > 127 * min(zoom, 1)


def simulate_close_up(image: np.ndarray, label: np.ndarray) -> Example | None:
    """Upscales the midpoint of the longest crack until that is `CLOSE_UP_WIDTH_PX` wide."""
    crack = crack_tf.measure(image, label)[0]
    if crack.mean_width_px < CLOSE_UP_WIDTH_PX / MAX_ZOOM:
        return None
    branch = max(crack.branches, key=len)
    x, y, width_px = branch[len(branch) // 2][:3]
    zoom = CLOSE_UP_WIDTH_PX / max(width_px, crack.mean_width_px)
    crop_size = np.divide(CLOSE_UP_SIZE, zoom)
    top, left = np.maximum([y, x] - crop_size / 2, 0).astype(int)
    window = np.s_[top : top + round(crop_size[0]), left : left + round(crop_size[1])]
    return apply_zoom(image[window], label[window].copy(), zoom)


def simulate_distant_view(image: np.ndarray, label: np.ndarray, size: tuple[int, int]) -> Example:
    """Downscales until the longest crack is `DISTANT_WIDTH_PX` wide, and pads to `size`."""
    width_px = crack_tf.measure(image, label)[0].mean_width_px
    image, label = apply_zoom(image, label, min(DISTANT_WIDTH_PX / width_px, 1))
    bottom, right = np.subtract(size, label.shape).clip(0).tolist()
    mean_color = cv2.mean(image)
    image = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=mean_color)
    return image, np.pad(label, [(0, bottom), (0, right)])


def print_row(name: str, predict: Callable, examples: list[Example], transform: Transform) -> None:
    counts = SegmentationCounts()
    overlaps = []
    for image, label in filter(None, (transform(*example) for example in examples)):
        mask = predict(image)
        counts.add(label, mask)
        overlaps.append((mask & label).any())
    scores = [counts.compute_scores()[f"centreline_{key}"] for key in ("precision", "recall", "f1")]
    cells = [name, f"{sum(overlaps)} of {len(overlaps)}", *(f"{100 * x:.1f}" for x in scores)]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data", nargs="?", help="one split of a data set with masks")
    parser.add_argument("--model", default="fast_unet")
    options = parser.parse_args()
    if options.smoke:
        scene = synthetic_scene((256, 320), cracks=1, width_px=10, lookalikes=0)
        examples = [(scene.photo, scene.mask)]
    elif options.data:
        examples = [sample.load() for sample in read_samples(options.data) if sample.has_cracks]
    else:
        parser.error("DATA is required without --smoke")

    identity = partial(apply_gain, gain=1)
    distant = partial(simulate_distant_view, size=(256, 320) if options.smoke else DISTANT_SIZE)
    transforms: dict[str, Transform] = {
        "Unchanged": identity,
        "Underexposed, gain 0.3": partial(apply_gain, gain=0.3),
        "Overexposed, gain 1.7": partial(apply_gain, gain=1.7),
        "0.3 MP, with the crack 60 px wide": simulate_close_up,
        "45 MP, with the crack 2 px wide": distant,
    }
    segmenter = Segmenter(options.model)
    verifier = load_verifier("auto", segmenter, options.model)
    predict = partial(predict_crack_mask, segmenter, verifier=verifier)
    print("| Photos | Crack found in | Precision | Recall | F1 |\n|---|--:|--:|--:|--:|")
    for name, transform in transforms.items():
        print_row(name, predict, examples, transform)
    full_resolution = PostprocessingSettings(full_resolution_max_pixels=math.inf)
    predict = partial(predict, settings=full_resolution)
    print_row("Unchanged, full resolution everywhere", predict, examples, identity)
    print_row("45 MP, full resolution everywhere", predict, examples, distant)


if __name__ == "__main__":
    main()
