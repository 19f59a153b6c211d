"""Measures the throughput and the start-up time of the `tf.data` pipelines.

    python benchmarks/pipelines.py DATA [--baseline CHECKOUT] [--only deepcrack ...]

DATA holds bridges, deepcrack, spalling_rebar and metu_sample. With --baseline, each case is
measured with the package in that checkout too, in alternating processes.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from timing import create_parser, time_call

from crack_tf import data

if TYPE_CHECKING:
    import tensorflow as tf

BATCH_SIZE = 12
BATCH_COUNT = 40
DETECTOR_CLASS_NAMES = ["spalling", "exposed_rebar"]


def get_cases(root: Path, smoke: bool) -> dict[str, Callable[[], tf.data.Dataset]]:
    segment = partial(data.segmentation_dataset, batch_size=BATCH_SIZE, augment=True)
    detect = partial(data.detection_dataset, batch_size=BATCH_SIZE, augment=True)
    if smoke:
        scenes = data.synthetic_samples(2, (64, 64))
        return {"synthetic": partial(segment, scenes, size=(64, 64), changes=[], cache_gb=0)}
    return {
        "bridges": partial(segment, root / "bridges/train"),
        "bridges, cache_gb=0": partial(segment, root / "bridges/train", cache_gb=0),
        "deepcrack": partial(segment, root / "deepcrack/train"),
        "deepcrack, cache_gb=0": partial(segment, root / "deepcrack/train", cache_gb=0),
        "deepcrack ×10": partial(segment, [root / "deepcrack/train"] * 10),
        "deepcrack, lookalikes": partial(segment, root / "deepcrack/train", lookalikes=0.2),
        "spalling_rebar": partial(
            detect, root / "spalling_rebar/train", class_names=DETECTOR_CLASS_NAMES
        ),
        "metu_sample": partial(data.classification_dataset, root / "metu_sample", BATCH_SIZE, True),
    }


def measure_pipeline(build: Callable[[], tf.data.Dataset], batch_count: int, repeats: int) -> str:
    """Times the building of a dataset with its first epoch, and then its steady state."""

    def build_and_read_epoch() -> tf.data.Dataset:
        dataset = build()
        for _ in dataset:
            pass
        return dataset

    start_up = time_call(build_and_read_epoch)
    iterator = iter(start_up.result.repeat())
    timing = time_call(lambda: sum(len(next(iterator)[0]) for _ in range(batch_count)), repeats, 1)
    return (
        f"{timing.result / timing.wall_s:.0f} examples/s, "
        f"{1000 * timing.cpu_s / timing.result:.2f} ms of CPU each; build and first epoch "
        f"{start_up.wall_s:.1f} s (CPU {start_up.cpu_s:.1f} s)"
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path())
    parser.add_argument("--baseline", type=Path, help="another checkout of crack_tf")
    parser.add_argument("--only", nargs="+", metavar="CASE")
    arguments = parser.parse_args()
    cases = get_cases(arguments.data.resolve(), arguments.smoke)
    for name in arguments.only or cases:
        if not arguments.baseline:
            batch_count = 1 if arguments.smoke else BATCH_COUNT
            print(f"{name}: {measure_pipeline(cases[name], batch_count, arguments.repeats)}")
            continue
        command = [sys.executable, __file__, arguments.data, f"--repeats={arguments.repeats}"]
        checkouts = {"baseline": arguments.baseline, "current ": Path(__file__).parents[1]}
        for label, checkout in checkouts.items():
            print(label, end=" ", flush=True)
            environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
            subprocess.run([*command, "--only", name], env=environment, check=True)


if __name__ == "__main__":
    main()
