"""Times `detect` on large photos and `classify` on patches, from files to CSV, without start-up.

python benchmarks/detect.py --photos DATA/bridges --patches METU
"""

import itertools
import os
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image, ImageOps
from smoke_data import write_mask_set
from timing import create_parser, time_call

import crack_tf
from crack_tf.filesystem import find_files

PHOTO_SIZE = (3000, 3000)  # As in the CSDI-YOLO paper.
JPEG_QUALITY = 92  # Typical of a camera. A smaller file would decode faster.
MAX_DISTINCT_PHOTOS = 15


def write_large_photos(source_directory: Path, directory: Path, count: int) -> list[Path]:
    """Crops squares from the largest source photos, and hard-links them up to `count` files."""
    sources = sorted(find_files(source_directory, {".jpg"}), key=lambda path: -path.stat().st_size)
    paths = [directory / f"{index}.jpg" for index in range(count)]
    distinct_paths = paths[: min(MAX_DISTINCT_PHOTOS, len(sources))]
    for source, path in zip(sources, distinct_paths, strict=False):
        ImageOps.fit(Image.open(source), PHOTO_SIZE).save(path, quality=JPEG_QUALITY)
    for target, path in zip(itertools.cycle(distinct_paths), paths[len(distinct_paths) :]):
        path.hardlink_to(target)
    return paths


def print_throughput(name: str, function: Callable, paths: list[Path], repeats: int) -> None:
    function(paths[:2], progress=False)  # Loads the model.
    timing = time_call(partial(function, paths, progress=False), repeats)
    if errors := [result.error for result in timing.result if result.error]:
        raise SystemExit(errors[0])
    file_count = len(paths)
    mean_size_mb = statistics.mean(path.stat().st_size for path in paths) / 1e6
    print(
        f"{name}: {file_count} files of {mean_size_mb:.2g} MB in {timing.wall_s:.1f} s, "
        f"{file_count / timing.wall_s:.0f} per second, "
        f"{1000 * timing.cpu_s / file_count:.1f} ms of CPU each"
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--photos", type=Path, help="a directory of large JPEGs, for detect")
    parser.add_argument("--patches", type=Path, help="a directory of patches, for classify")
    parser.add_argument("--photo-count", type=int, default=150)
    parser.add_argument("--patch-count", type=int, default=3000, help="upper limit")
    parser.add_argument("--detector", default="yolov3")
    parser.add_argument("--classifier", default="squeezenet")
    parser.add_argument("--tile-px", type=int)
    options = parser.parse_args()
    if not (options.photos or options.patches or options.smoke):
        parser.error("--photos or --patches is required without --smoke")

    print(f"{os.process_cpu_count()} cores")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        if options.smoke:
            options.photos = options.patches = write_mask_set(directory / "data")
            options.photo_count, options.repeats = 2, 1
        if options.photos:
            paths = write_large_photos(options.photos, directory, options.photo_count)
            detect = partial(
                crack_tf.detect,
                out=directory / "boxes.csv",
                model=options.detector,
                tile_px=options.tile_px,
            )
            print_throughput("detect", detect, paths, options.repeats)
        if options.patches:
            paths = list(itertools.islice(find_files(options.patches), options.patch_count))
            table_path = directory / "patches.csv"
            classify = partial(crack_tf.classify, out=table_path, model=options.classifier)
            print_throughput("classify", classify, paths, options.repeats)


if __name__ == "__main__":
    main()
