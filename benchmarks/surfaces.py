"""Measures the stitching of overlapping photos, on simulated views of real photos.

length     the crack length of six overlapping views, against that of the photo they were cut from
unrelated  how many photos are joined in directories of photos that do not overlap
overhead   the time that stitching adds to `inspect`
scaling    the time of stitching per photo, at 50 and at 500 photos

Generated inputs are kept in `--cache`, if it is given.
"""

import json
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from timing import create_parser, time_call, time_interleaved

import crack_tf
from crack_tf.data import synthetic_scene
from crack_tf.data.synthetic.views import relight_image, render_view
from crack_tf.filesystem import find_files
from crack_tf.image.io import encode_jpeg, read_photo, read_photo_downscaled
from crack_tf.inspection.layout import get_layout_path, load_layout
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.output_images import save_photo
from crack_tf.inspection.registration_cache import CACHE_DIRECTORY
from crack_tf.inspection.results import Result
from crack_tf.inspection.stitching import stitch_survey
from crack_tf.mapping.candidates import choose_pairs
from crack_tf.mapping.features import WORKING_SIDE_PX, compute_features
from crack_tf.mapping.grouping import group_photos, register_candidates
from crack_tf.mapping.homographies import compute_zoom, get_corners, is_inside
from crack_tf.mapping.registration import register_pair
from crack_tf.measurement.centerlines import SampledCenterline
from crack_tf.measurement.scale import project_points

VIEW_FRACTION = 0.6  # Of each side of the photo.


def write_views(image, directory, seed):
    """Saves a 3×2 grid of tilted, turned and relit views, and returns their homographies."""
    rng = np.random.default_rng(seed)
    height, width = image.shape[:2]
    size = round(VIEW_FRACTION * height), round(VIEW_FRACTION * width)
    directory.mkdir(parents=True, exist_ok=True)
    homographies = []
    for index, (y, x) in enumerate((y, x) for y in (0.3, 0.7) for x in (0.3, 0.5, 0.7)):
        zoom, rotation_deg = rng.uniform(0.95, 1.1), rng.uniform(-5, 5)
        view, homography = render_view(
            image, (x * width, y * height), size, zoom, rotation_deg, rng.uniform(-8, 8, 2)
        )
        (directory / f"view_{index}.jpg").write_bytes(encode_jpeg(relight_image(view, rng)))
        homographies.append(homography)
    return homographies, size


def list_images(options, name):
    if options.smoke:
        return [synthetic_scene((480, 640), seed=seed, width_px=6).photo for seed in range(2)]
    return list(find_files(options.data / name))


def read_image(source):
    return read_photo(source) if isinstance(source, Path) else source


def measure_covered_length(cracks, homographies, size):
    """Returns the length of the cracks of a photo that lie in at least one view."""
    length_px = 0.0
    for crack in cracks:
        centerline = SampledCenterline(crack.branches)
        is_seen = [is_inside(project_points(h, centerline.points), size) for h in homographies]
        length_px += crack.length_px * np.average(np.any(is_seen, 0), weights=centerline.lengths_px)
    return length_px


def measure_length(options, scratch):
    ratios = []
    print("photo: joined views, cracks, length in px; merged and summed lengths against it")
    for seed, source in enumerate(list_images(options, f"bridges/{options.split}/images")):
        image, directory = read_image(source), scratch / f"length_{options.split}_{seed}"
        homographies, size = write_views(image, directory / "views", seed)
        # Only the first view has a scale, in which 1 mm is a pixel of the whole photo.
        center = get_corners(size).mean(0, keepdims=True)
        mm_per_px = compute_zoom(np.linalg.inv(homographies[0]), center)[0]
        (directory / "scale.csv").write_text(f"photo,mm_per_px\nview_0.jpg,{mm_per_px}\n")
        (directory / "whole.png").write_bytes(cv2.imencode(".png", image[..., ::-1])[1])
        inspect = partial(crack_tf.inspect, detector=None, progress=False)
        whole = inspect(directory / "whole.png", directory / "whole")
        views = inspect(directory / "views", directory / "out", scale_csv=directory / "scale.csv")
        lines = (directory / "out/surfaces.jsonl").read_bytes().splitlines()
        surfaces = [json.loads(line) for line in lines]

        expected = measure_covered_length(whole.cracks, homographies, size)
        merged = sum(surface["total_length_mm"] or 0 for surface in surfaces)
        summed = sum(view.totals["total_length_mm"] or 0 for view in views)
        ratios.append((merged, summed, expected))
        print(
            f"{getattr(source, 'stem', seed)}: {max(len(s['photos']) for s in surfaces)}, "
            f"{sum(len(s['cracks']) for s in surfaces)} for {len(whole.cracks)}, {expected:.0f}; "
            f"{merged / max(expected, 1):.2f}, {summed / max(expected, 1):.2f}",
            flush=True,
        )
    errors = [abs(merged / max(expected, 1) - 1) for merged, _, expected in ratios]
    merged, summed, expected = np.sum(ratios, axis=0).clip(1)
    print(
        f"length: merged {merged / expected:.3f}, summed {summed / expected:.2f}; median error "
        f"{statistics.median(errors):.1%}; "
        f"{sum(error <= 0.1 for error in errors)} of {len(errors)} within 10%"
    )


def count_false_joins(options, _):
    for name in options.unrelated:
        sources = [s for s in list_images(options, name) if "masks" not in getattr(s, "parts", ())]
        features = [
            compute_features(*read_photo_downscaled(source, WORKING_SIDE_PX))
            if isinstance(source, Path)
            else compute_features(source)
            for source in sources
        ]

        def register(pairs, features=features):
            return [register_pair(features[i], features[j], True) for i, j in pairs]

        registrations = register_candidates(choose_pairs(features, [None] * len(sources)), register)
        groups, unjoined = group_photos([item.size for item in features], registrations)
        print(
            f"{name}: {len(sources)} photos, {len(groups)} surfaces, {len(unjoined)} pairs refused"
        )
        for group in groups:
            print("  joined:", *(sources[index] for index in group.placements))


def clear_stitching(output):
    get_layout_path(output).unlink(missing_ok=True)
    shutil.rmtree(output.state_directory / CACHE_DIRECTORY, ignore_errors=True)


def time_overhead(options, scratch):
    """Times six views of a 3.4 MP and of a 20 MP camera, cut from photos side by side."""
    sources = list_images(options, "bridges/train/images")
    for view_mp in [0.1] if options.smoke else (3.4, 20):
        directory = scratch / f"overhead_{view_mp}"
        if not (directory / "views").exists():
            height = round(np.sqrt(view_mp * 1e6 / 1.5) / VIEW_FRACTION)
            write_views(create_wall(sources, (height, height * 3 // 2)), directory / "views", 0)
        inspect = partial(crack_tf.inspect, directory / "views", directory / "out", progress=False)
        timings = time_interleaved(
            {stitch: partial(inspect, mm_per_px=0.2, stitch=stitch) for stitch in (False, True)},
            options.repeats,
            warmups=view_mp < 10,
            setup=partial(shutil.rmtree, directory / "out", ignore_errors=True),
        )
        surfaces = load_layout(OutputDirectory(directory / "out")).surfaces
        print(
            f"overhead, {[len(surface.photos) for surface in surfaces]} photos of {view_mp} MP: "
            f"{timings[False]} without stitching, {timings[True]} with it: "
            f"+{timings[True].wall_s / timings[False].wall_s - 1:.0%}"
        )


def create_wall(sources, size, tile_px=1200):
    """Tiles a `(height, width)` image with crops of photos, at their own resolution."""
    wall = np.zeros((*size, 3), np.uint8)
    tiles = (
        image[top : top + tile_px, left : left + tile_px]
        for image in map(read_image, sources)
        for top in range(0, max(image.shape[0] - tile_px, 0) + 1, tile_px)
        for left in range(0, max(image.shape[1] - tile_px, 0) + 1, tile_px)
    )
    for top in range(0, size[0], tile_px):
        for left in range(0, size[1], tile_px):
            region = wall[top : top + tile_px, left : left + tile_px]
            region[:] = cv2.resize(next(tiles), (tile_px, tile_px))[
                : len(region), : region.shape[1]
            ]
    return wall


def write_flight(output, count, row_count):
    """Saves the results of a flight along one wall of filtered noise, with 60% and 40% overlap."""
    rng, (height, width) = np.random.default_rng(0), (600, 800)
    step_x, step_y = 0.4 * width, 0.6 * height
    wall_size = int(step_y * row_count + height), int(step_x * count / row_count + width)
    noise = rng.standard_normal(wall_size, np.float32)
    gray = 150 + sum(40 * sigma * cv2.GaussianBlur(noise, (0, 0), sigma) for sigma in (1, 4))
    wall, results = cv2.cvtColor(cv2.convertScaleAbs(gray), cv2.COLOR_GRAY2RGB), []
    for index in range(count):
        row, column = divmod(index, count // row_count)
        left = int(column * step_x)
        center = width / 2 + step_x / 2, height / 2 + (row + 0.5) * step_y
        pose = rng.uniform(0.95, 1.05), rng.uniform(-3, 3), rng.uniform(-5, 5, 2)
        view, _ = render_view(wall[:, left : left + 2 * width], center, (height, width), *pose)
        name = f"{index:04}.jpg"
        files = save_photo(output, name, relight_image(view, rng))
        results.append(Result(name, name, size=(height, width), files=files))
    output.replace_results(results)


def time_scaling(options, scratch):
    for count in [4] if options.smoke else (50, 500):
        output = OutputDirectory(scratch / f"flight_{count}")
        if not output.list_names():
            write_flight(output, count, row_count=2 if options.smoke else 5)
        timing = time_call(partial(stitch_survey, output), setup=partial(clear_stitching, output))
        sizes = [len(surface.photos) for surface in load_layout(output).surfaces]
        print(
            f"scaling, {count} photos in surfaces of {sizes}: {1000 * timing.wall_s / count:.0f} "
            f"ms per photo (CPU {1000 * timing.cpu_s / count:.0f} ms); "
            f"unchanged rerun {time_call(partial(stitch_survey, output))}"
        )


def main():
    cases = {
        "length": measure_length,
        "unrelated": count_false_joins,
        "overhead": time_overhead,
        "scaling": time_scaling,
    }
    parser = create_parser(__doc__)
    parser.add_argument("cases", nargs="*", choices=list(cases), help="default: all")
    parser.add_argument("--data", type=Path, default="data", help="the directory of the data sets")
    parser.add_argument("--split", default="test", help="of `bridges`, for `length`")
    parser.add_argument("--unrelated", nargs="+", default=["bridges", "tunnel_sound"])
    parser.add_argument("--cache", type=Path, help="default: a temporary directory")
    options = parser.parse_args()
    if options.smoke:
        options.repeats = 1
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.cases or cases:
            cases[name](options, options.cache or Path(scratch))


if __name__ == "__main__":
    main()
