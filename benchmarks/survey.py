"""Times a survey's bookkeeping, orthomosaic windows and video key frames.

Each case runs at its usual size and at ten times that. The `driver` case replays one real result
for every photo, so it measures what the driver of a cluster spends on a photo, without inference.
Freed memory is reused, so for the memory figures run one case and one count at a time.
"""

import pickle
import shutil
import tempfile
import threading
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import psutil
import rasterio
from rasterio.transform import Affine
from timing import create_parser, time_call

import crack_tf
from crack_tf.data import synthetic_scene
from crack_tf.inspection.batch_runner import Executor
from crack_tf.inspection.cluster import open_cluster
from crack_tf.inspection.discovery import list_photos
from crack_tf.inspection.orthomosaic import WINDOW_SIDE_PX, read_window
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.photos import WINDOW_MARGIN_PX
from crack_tf.inspection.planning import Planner
from crack_tf.inspection.settings import Settings
from crack_tf.inspection.survey import execute_plan
from crack_tf.inspection.survey_task import SurveyTask
from crack_tf.inspection.video import select_key_frames

FRAME_RATE = 30
PHOTOS_PER_DIRECTORY = 1000


def time_with_memory(function, repeats=1):
    """Returns the timing, and how far the resident memory rose during the calls, in MB."""
    process, finished = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def sample_memory():
        while not finished.wait(0.1):
            samples.append(process.memory_info().rss)

    threading.Thread(target=sample_memory, daemon=True).start()
    timing = time_call(function, repeats)
    finished.set()
    return timing, (max(samples) - samples[0]) / 1e6


def replay_result(pickled_findings, task, jobs):
    """Replaces inference with saved findings, and lists files as `SurveyTask` does."""
    (job,) = jobs
    files = {kind: f"{kind}/{job.name}" for kind in ("photo", "thumbnail", "mask", "overlay")}
    return [replace(job.create_result(), files=files, **pickle.loads(pickled_findings))]


def time_driver(options, scratch):
    image = options.photo or synthetic_scene((1200, 1600), seed=7, cracks=3).photo
    result = crack_tf.inspect(image, mm_per_px=0.2, detector=None)
    findings = {name: getattr(result, name) for name in ("cracks", "size", "quality", "scale")}
    replay = partial(replay_result, pickle.dumps(findings))
    settings = Settings(detector=None, mm_per_px=0.2)

    def run_survey(photo_directory, output):
        planner = Planner(output, settings, reset_settings=False)
        task = SurveyTask(planner.inspector, output)
        context = nullcontext(Executor(task))
        if options.cluster:
            context = open_cluster(options.cluster, task, settings)
        module = "cluster" if options.cluster else "batch_runner"
        replaying = mock.patch(f"crack_tf.inspection.{module}.try_process_batch", replay)
        with output.acquire_lock(), context as executor, replaying:

            def plan_and_execute():
                plan = planner.create_plan(executor, list_photos([photo_directory]), prune=False)
                execute_plan(output, plan, executor, progress=False)

            return time_with_memory(plan_and_execute)

    for count in [20] if options.smoke else options.counts:
        photo_directory, output = scratch / "photos", OutputDirectory(scratch / "out")
        for index in range(count):
            directory = photo_directory / f"structure_{index // PHOTOS_PER_DIRECTORY}"
            directory.mkdir(parents=True, exist_ok=True)
            (directory / f"DJI_{index:06}.JPG").write_text(str(index))
        timing, memory_mb = run_survey(photo_directory, output)
        record_kb = (output.root / "results.jsonl").stat().st_size / count / 1000
        print(
            f"driver, {count} results of {record_kb:.0f} kB: {1000 * timing.cpu_s / count:.2f} ms "
            f"of CPU per photo; memory +{memory_mb:.0f} MB"
        )
        shutil.rmtree(photo_directory)
        shutil.rmtree(output.root)


def time_orthomosaic(options, scratch):
    side_px = 256 if options.smoke else WINDOW_SIDE_PX
    tile = cv2.resize(synthetic_scene((1024, 1024), seed=7).photo, (side_px, side_px))
    path = scratch / "orthomosaic.tif"
    profile = {"count": 3, "dtype": "uint8", "tiled": True, "compress": "jpeg", "bigtiff": "yes"}
    profile |= {"crs": "EPSG:32633", "transform": Affine(5e-4, 0, 5e5, 0, -5e-4, 5e6)}

    def read_windows(windows):
        for window in windows:
            read_window(path, window, WINDOW_MARGIN_PX)

    for count in [2] if options.smoke else (20, 200):
        windows = [(index * side_px, 0, side_px, side_px) for index in range(count)]
        with rasterio.open(path, "w", "GTiff", count * side_px, side_px, **profile) as dataset:
            for window in windows:
                dataset.write(tile.transpose(2, 0, 1), window=rasterio.windows.Window(*window))
        timing, memory_mb = time_with_memory(partial(read_windows, windows), options.repeats)
        print(
            f"orthomosaic, reading {count * side_px**2 / 1e6:.0f} MP in windows: {timing}; "
            f"memory +{memory_mb:.0f} MB"
        )


def time_video(options, scratch):
    width, height = (320, 180) if options.smoke else (1920, 1080)
    wall = synthetic_scene((height, 3 * width), seed=7).photo
    path = scratch / "video.mp4"
    for duration_s in [1] if options.smoke else (10, 100):
        codec = cv2.VideoWriter.fourcc(*"mp4v")
        writer = cv2.VideoWriter(str(path), codec, FRAME_RATE, (width, height))
        for index in range(duration_s * FRAME_RATE):
            left = index * width // (3 * FRAME_RATE)  # The camera pans by one frame in 3 s.
            writer.write(np.take(wall, range(left, left + width), axis=1, mode="wrap"))
        writer.release()
        timing = time_call(partial(select_key_frames, path), options.repeats)
        print(f"video, {len(timing.result)} key frames of {duration_s} s at {height}p: {timing}")


def main():
    cases = {"driver": time_driver, "orthomosaic": time_orthomosaic, "video": time_video}
    parser = create_parser(__doc__)
    parser.add_argument("cases", nargs="*", choices=list(cases), help="default: all")
    parser.add_argument("--counts", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--cluster", metavar="local|ADDRESS", help="send the replay through Ray")
    parser.add_argument("--photo", help="the photo whose result is replayed; default: generated")
    options = parser.parse_args()
    for name in options.cases or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](options, Path(scratch))


if __name__ == "__main__":
    main()
