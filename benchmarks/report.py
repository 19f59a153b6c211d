"""Times the report of a synthetic survey: its first build, a rebuild, and the update after an edit.

python benchmarks/report.py [--photos 200 2000] [--cracks 15] [--cracked-every 1] [--docx]

`--photos 100000 --cracks 3 --cracked-every 10 --repeats 1` is a network's yearly survey, which is
split by structure.
"""

import resource
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from timing import create_parser, time_call

from crack_tf.inference.defects import Defect
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.output_images import save_photo
from crack_tf.inspection.results import Result
from crack_tf.measurement.cracks import Crack
from crack_tf.measurement.image_quality import Quality
from crack_tf.measurement.scale import Scale
from crack_tf.report import build_report
from crack_tf.report.build import ReportBuilder
from crack_tf.report.decisions import DecisionLog
from crack_tf.report.replay import AppliedDecisions

IMAGE_SIZE = (3456, 4608)
SCALE = Scale("mm_per_px", 0.1)
PHOTOS_PER_ELEMENT, PHOTOS_PER_STRUCTURE = 50, 500
VERTICES_PER_BRANCH, VERTEX_SPACING_PX = 25, 12


def create_random_crack(crack_id: int, rng: np.random.Generator) -> Crack:
    """Returns two random walks of varying width, with about as many vertices as a real crack."""
    start, max_width_px = rng.uniform(400, 3000, 2), rng.lognormal(0.7, 0.6)
    branches = []
    for initial_angle in rng.uniform(0, 2 * np.pi, 2):
        angles = initial_angle + rng.normal(0, 0.25, VERTICES_PER_BRANCH).cumsum()
        steps = VERTEX_SPACING_PX * np.column_stack([np.cos(angles), np.sin(angles)])
        widths_px = max_width_px * np.linspace(1, 0.4, VERTICES_PER_BRANCH)
        branches.append(np.column_stack([start + steps.cumsum(0), widths_px]))
    crack = Crack(
        id=crack_id,
        branches=branches,
        length_px=2.0 * (VERTICES_PER_BRANCH - 1) * VERTEX_SPACING_PX,
        mean_width_px=0.7 * max_width_px,
        max_width_px=max_width_px,
        width_error_px=0.3,
        max_width_at=tuple(branches[0][0, :2]),
        orientation_deg=45.0,
    )
    return crack.apply_scale(SCALE)


def create_survey(root: Path, photo_count: int, crack_count: int, cracked_every: int = 1) -> None:
    """Saves results that share one image, to save disk space.

    One photo in `cracked_every` has `crack_count` cracks, and one in four of those another defect.
    """
    rng, output_directory = np.random.default_rng(0), OutputDirectory(root)
    image = rng.integers(150, 180, (*IMAGE_SIZE, 3), np.uint8)
    files = save_photo(output_directory, "concrete", image)
    for index in range(photo_count):
        element = f"bridge {index // PHOTOS_PER_STRUCTURE}/span {index // PHOTOS_PER_ELEMENT}"
        name = f"{element}/DJI_{index:04}.JPG"
        own_count = 0 if index % cracked_every else crack_count
        result = Result(
            path=f"Benchmark/{name}",
            name=name,
            size=IMAGE_SIZE,
            cracks=[create_random_crack(number + 1, rng) for number in range(own_count)],
            defects=[Defect("spalling", 0.7, (900, 700, 1500, 1200), 1)]
            * (index % (4 * cracked_every) == 0),
            defect_classes=["spalling"],
            detector="yolov3",
            quality=Quality(1.4),
            scale=SCALE,
            original_scale=SCALE,
            limit_mm=0.3,
            original_limit_mm=0.3,
            gps=(30 + index / 1e5, 114.0),
            files=files,
        )
        output_directory.append(result)


def time_build(root: Path, repeats: int) -> None:
    """Times `build_report` with its default outputs: first without a cache, and then with one."""
    print(f"  first build: {time_call(lambda: build_report(root))}", flush=True)
    timing = time_call(lambda: build_report(root), repeats)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    largest_page_mb = max(path.stat().st_size for path in root.rglob("report.html")) / 1e6
    print(f"  rebuild: {timing}")
    print(f"  peak memory so far: {peak_mb:.0f} MB; largest page: {largest_page_mb:.1f} MB")


def time_update(root: Path, repeats: int) -> None:
    """Times the outputs that follow an edit of one photo."""
    output_directory = OutputDirectory(root)
    builder = ReportBuilder(output_directory)
    builder.build()
    result = next(output_directory.read_results())

    def update_photo() -> None:
        builder.update_photo(replace(result, cracks=result.cracks[1:]), AppliedDecisions())

    print(f"  update one photo's files: {time_call(update_photo, repeats)}")
    timing = time_call(
        lambda: builder.write_shared_outputs(DecisionLog(), []), repeats, setup=update_photo
    )
    print(f"  update the shared files: {timing}")


def time_document(root: Path) -> None:
    """Times a build with `report.docx`, whose photos are decoded once each."""
    timing = time_call(lambda: build_report(root, docx=True))
    print(f"  build with --docx: {timing}; {(root / 'report.docx').stat().st_size / 1e6:.1f} MB")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--photos", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--cracks", type=int, default=15, help="in each cracked photo")
    parser.add_argument("--cracked-every", type=int, default=1, help="photos per cracked one")
    parser.add_argument("--docx", action="store_true", help="also time the Word document")
    parser.add_argument("--keep", type=Path, help="a new directory to leave the surveys in")
    arguments = parser.parse_args()
    repeats = 1 if arguments.smoke else arguments.repeats
    with tempfile.TemporaryDirectory() as temporary_directory:
        for photo_count in [2] if arguments.smoke else arguments.photos:
            root = Path(arguments.keep or temporary_directory, str(photo_count))
            create_survey(root, photo_count, arguments.cracks, arguments.cracked_every)
            print(f"{photo_count} photos, 1 in {arguments.cracked_every} cracked")
            time_build(root, repeats)
            if (root / "structures").exists():
                continue
            time_update(root, repeats)
            if arguments.docx or arguments.smoke:
                time_document(root)


if __name__ == "__main__":
    main()
