"""Times measuring, snapping a polyline, rejecting cracks and assessing quality, on drawn images.

Each case runs on a 2.4 MP image and on a 24 MP one with ten times as many cracks.
"""

import cv2
import numpy as np
from timing import create_parser, time_interleaved

from crack_tf.measurement.editing import measure_polyline
from crack_tf.measurement.extraction import extract_cracks
from crack_tf.measurement.image_quality import assess_quality
from crack_tf.measurement.measure import remove_cracks

CRACK_SPACING_PX = 300


def draw_wall(height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns an image with wavy, broken cracks, its mask, and points along the first crack."""
    x = np.arange(0, width, 10)
    wave = 40 * np.sin(x / 150) + 8 * np.sin(x / 23)
    lines = [np.column_stack([x, y + wave]) for y in range(100, height - 60, CRACK_SPACING_PX)]
    pieces = [
        line[start : start + 45].astype(np.int32)
        for line in lines
        for start in range(0, len(x), 70)
    ]
    image = np.random.default_rng(0).integers(165, 195, (height, width, 1), np.uint8).repeat(3, 2)
    cv2.polylines(image, [line.astype(np.int32) for line in lines], False, (20, 20, 20), 2)
    mask = cv2.polylines(np.zeros((height, width), np.uint8), pieces, False, 1, 5)
    return image, mask > 0, np.add(lines[0][::20], (0, 6))


def run_cases(height: int, width: int, repeats: int) -> None:
    image, mask, clicks = draw_wall(height, width)
    cracks, _ = extract_cracks(image, mask)
    cases = {
        f"extract_cracks, {len(cracks)} cracks": lambda: extract_cracks(image, mask),
        f"measure_polyline, {width} px across": lambda: measure_polyline(image, clicks),
        "remove_cracks, one crack": lambda: remove_cracks(mask, cracks[1:], cracks[:1]),
        "assess_quality": lambda: assess_quality(image),
    }
    for name, timing in time_interleaved(cases, repeats).items():
        print(f"{height * width / 1e6:.1f} MP, {name}: {timing}")


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    for size in [(400, 600)] if arguments.smoke else [(1265, 1897), (4000, 6000)]:
        run_cases(*size, arguments.repeats)


if __name__ == "__main__":
    main()
