"""Measures crack_tf and its peers in one run. See docs/benchmarks.md.

python benchmarks/compare.py DATA --peers PEERS_PYTHON [--only speed startup ...]
"""

import compileall
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from smoke_data import write_mask_set
from timing import create_parser, time_call, time_interleaved

import crack_tf
from crack_tf.data.samples import read_samples
from crack_tf.filesystem import find_files
from crack_tf.inference.onnx_runtime import get_thread_count
from crack_tf.inference.postprocessing import PostprocessingSettings
from crack_tf.inference.segmenter import Segmenter
from crack_tf.inspection.inspector import predict_crack_mask
from crack_tf.inspection.verification import load_verifier
from crack_tf.training.mask_scores import SegmentationCounts

COMMAND = [sys.executable, "-m", "crack_tf_launcher"]
SMALL_PHOTO_MP = 6
# Prints the seconds from the end of TensorFlow's import to the first result.
FIRST_RESULT_SCRIPT = """
import sys, time, tensorflow
start = time.perf_counter()
import crack_tf
crack_tf.inspect(sys.argv[1])
print(time.perf_counter() - start)
"""
INSPECT_SCRIPT = "import sys, crack_tf; crack_tf.inspect(sys.argv[1], sys.argv[2])"
# Runs in a small intermediate process, because a child inherits its parent's peak memory.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def compare_accuracy(options: Namespace, directory: Path) -> None:
    for split in ("bridges/test", "deepcrack/test", "sound/test"):
        scores = crack_tf.training.evaluate("fast_unet", options.data / split, progress=False)
        print(split, "crack_tf", format_scores(scores))
        if not options.peers:
            continue
        samples = read_samples(options.data / split)
        run_peer(options, "crackpot", directory, [sample.name for sample in samples])
        counts = SegmentationCounts()
        for sample in samples:
            mask = Image.open(directory / f"{Path(sample.name).stem}.png").convert("L")
            counts.add(sample.load()[1], np.asarray(mask))
        print(split, "crackpot", format_scores(counts.compute_scores()))


def compare_speed(options: Namespace, directory: Path) -> None:
    """Times all of `inspect`, including the report, against findcrack's network alone."""
    image_directories = sorted(options.data.glob("bridges/*/images"))
    paths = [path for parent in image_directories for path in find_files(parent)]
    megapixels = {path: math.prod(Image.open(path).size) / 1e6 for path in paths}
    subsets = {
        "All photos": paths,
        f"Under {SMALL_PHOTO_MP} MP": [path for path in paths if megapixels[path] < SMALL_PHOTO_MP],
    }
    output_directory = directory / "out"
    clear_output = partial(shutil.rmtree, output_directory, ignore_errors=True)
    inspect = partial(crack_tf.inspect, out=output_directory, mm_per_px=0.2, progress=False)
    inspect(paths[:1])  # Excludes start-up.

    for name, subset in subsets.items():
        samples_s: dict[str, list[float]] = {"inspect": [], "findcrack": []}
        for _ in range(options.repeats):  # Interleaved, so a change in load affects both.
            timing = time_call(partial(inspect, subset), setup=clear_output)
            if errors := [result.error for result in timing.result if result.error]:
                sys.exit(errors[0])
            samples_s["inspect"].append(timing.wall_s)
            if options.peers:
                samples_s["findcrack"].append(run_peer(options, "findcrack", directory, subset))

        total_mp = sum(megapixels[path] for path in subset)
        print(f"{name}: {len(subset)} photos, {total_mp:.0f} MP")
        medians_s = {tool: statistics.median(runs) for tool, runs in samples_s.items() if runs}
        for tool, median_s in medians_s.items():
            print(f"  {tool}: {total_mp / median_s:.1f} MP/s, {np.round(samples_s[tool], 1)} s")
        if options.peers:
            print(f"  Speedup: {medians_s['findcrack'] / medians_s['inspect']:.2f}×", flush=True)


def compare_resolution(options: Namespace, directory: Path) -> None:
    """Scores the default coarse-to-fine inference against full resolution everywhere."""
    settings = {
        "Default": PostprocessingSettings(),
        "Full resolution": PostprocessingSettings(full_resolution_max_pixels=math.inf),
    }
    counts = {name: SegmentationCounts() for name in settings}
    segmenter = Segmenter("fast_unet")
    verifier = load_verifier("auto", segmenter, "fast_unet")
    for split in ("val", "test"):
        for sample in read_samples(options.data / "bridges" / split):
            image, label = sample.load()
            for name in settings:
                mask = predict_crack_mask(segmenter, image, verifier, settings[name])
                counts[name].add(label, mask)

    f1_scores = {name: 100 * counts[name].compute_scores()["centreline_f1"] for name in settings}
    for name, f1 in f1_scores.items():
        print(f"{name}: centerline F1 {f1:.1f} on bridges/val and bridges/test")
    print(f"F1 lost: {f1_scores['Full resolution'] - f1_scores['Default']:.2f}")


def measure_startup(options: Namespace, directory: Path) -> None:
    # pip compiles an installed package's bytecode, which a checkout may lack.
    compileall.compile_dir(Path(crack_tf.__file__).parent, quiet=1)
    photo = next(find_files(options.data / "deepcrack/val/images"))
    output_directory = directory / "out"
    commands = {"crack-tf --help": [*COMMAND, "--help"]}
    if not options.smoke:
        commands["import tensorflow"] = [sys.executable, "-c", "import tensorflow"]
        commands["crack-tf inspect"] = [*COMMAND, "inspect", photo, "--out", output_directory]
    clear_output = partial(shutil.rmtree, output_directory, ignore_errors=True)
    for name, command in commands.items():
        timing = time_call(partial(run_command, command), options.repeats, setup=clear_output)
        print(f"{name}: {timing.wall_s:.2f} s")

    command = [sys.executable, "-c", FIRST_RESULT_SCRIPT, photo]
    samples_s = [
        float(run_command(command, CRACK_TF_CACHE=str(directory / f"empty_cache_{index}")))
        for index in range(options.repeats)
    ]
    median_s = statistics.median(samples_s)
    print(f"First result after TensorFlow's import, with an empty cache: {median_s:.2f} s")


def compare_interfaces(options: Namespace, directory: Path) -> None:
    """Times the command against Python, in which oneDNN is off, as on a CPU with only AVX2."""
    photos, output_directory = options.data / "bridges/val/images", directory / "out"
    command = [*COMMAND, "inspect", photos, "--out", output_directory]
    script = [sys.executable, "-c", INSPECT_SCRIPT, photos, output_directory]
    functions = {"crack_tf.inspect": partial(run_command, script, TF_ENABLE_ONEDNN_OPTS="0")}
    if not options.smoke:
        functions["crack-tf inspect"] = partial(run_command, command)
    clear_output = partial(shutil.rmtree, output_directory, ignore_errors=True)
    for name, timing in time_interleaved(functions, options.repeats, setup=clear_output).items():
        print(f"{name}: {timing.wall_s:.1f} s on bridges/val, with start-up")


def measure_memory(options: Namespace, directory: Path) -> None:
    size = (600, 400) if options.smoke else (6000, 4000)
    paths = options.data.glob("bridges/train/images/*")
    largest_path = max(paths, key=lambda path: Image.open(path).size)
    source_path = directory / "source.jpg"
    Image.open(largest_path).resize(size).save(source_path, quality=92)
    for count in options.photos:
        photo_directory = directory / str(count)
        photo_directory.mkdir()
        for index in range(count):
            (photo_directory / f"{index}.jpg").hardlink_to(source_path)
        arguments = [photo_directory, "--out", directory / f"out_{count}", "--mm-per-px", "0.2"]
        command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, *COMMAND, "inspect", *arguments]
        peak_bytes = int(run_command(command)) * (1 if sys.platform == "darwin" else 1024)
        print(f"{count} photos of {math.prod(size) / 1e6:g} MP: peak {peak_bytes / 1e9:.2f} GB")


def format_scores(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3g}" for name, value in scores.items())


def run_command(command: list, **environment: str) -> str:
    """Returns the standard output of `command`, or exits with its standard error."""
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    return process.stdout


def run_peer(options: Namespace, peer: str, directory: Path, paths: list) -> float:
    """Returns the seconds that `peer` took, excluding its start-up."""
    command = [options.peers, Path(__file__).with_name("peers.py"), peer, directory, *paths]
    return float(run_command(command).split()[-1])


BENCHMARKS = {
    "speed": compare_speed,
    "resolution": compare_resolution,
    "startup": measure_startup,
    "interfaces": compare_interfaces,
    "memory": measure_memory,
    "accuracy": compare_accuracy,
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="holds bridges, deepcrack and sound")
    parser.add_argument("--peers", help="the peers' Python; without it, they are skipped")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--photos", nargs="+", type=int, default=[3, 30], help="counts for memory")
    options = parser.parse_args()
    if not options.data and not options.smoke:
        parser.error("DATA is required without --smoke")

    print(f"{os.process_cpu_count()} cores, {get_thread_count()} threads per network")
    with tempfile.TemporaryDirectory() as temporary_directory:
        if options.smoke:
            options.data, options.repeats, options.photos = Path(temporary_directory), 1, [1]
            for name in ("bridges", "deepcrack", "sound"):
                write_mask_set(options.data / name)
        for name in options.only:
            print(f"\n{name}", flush=True)
            BENCHMARKS[name](options, Path(tempfile.mkdtemp(dir=temporary_directory)))


if __name__ == "__main__":
    main()
