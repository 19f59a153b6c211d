"""Measures exported SavedModels in a Session: agreement with Python, speed and memory.

python benchmarks/serving.py [--photos DIRECTORY] [--models NAME ...]

Agreement is measured on `--photos`, or else on generated scenes. Memory is measured on Linux only.
"""

import multiprocessing
import re
import tempfile
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import keras
import numpy as np
import simplejpeg
from timing import create_parser, time_call, time_interleaved

import crack_tf
from crack_tf.data.synthetic import synthetic_scene
from crack_tf.filesystem import find_files
from crack_tf.image.io import encode_jpeg, encode_mask, read_photo
from crack_tf.inference.served_model import DEFAULT_SIGNATURE, decode_gray_png, encode_png
from crack_tf.serving.graphs.segmenter import INSPECT_SIGNATURE
from crack_tf.serving.replay import Servable
from crack_tf.serving.warmup import create_request, parse_response

SIZES = [(1264, 1896), (4000, 6000)]
SMOKE_SIZES = [(128, 192)]
SCENE_SIZE = (1000, 1500)


def create_jpeg(size: tuple[int, int]) -> bytes:
    """Returns a generated scene, padded by reflection to `size`."""
    height, width = np.minimum(size, SCENE_SIZE).tolist()
    image = synthetic_scene((height, width), cracks=3).photo
    paddings = [(0, size[0] - height), (0, size[1] - width), (0, 0)]
    return encode_jpeg(np.pad(image, paddings, "reflect"))


def run_signature(servable: Servable, encoded: bytes, signature: str = DEFAULT_SIGNATURE) -> dict:
    return parse_response(servable.predict(create_request(signature, image_bytes=[encoded])))


def request_mask(servable: Servable, encoded: bytes, signature: str) -> np.ndarray:
    return decode_gray_png(run_signature(servable, encoded, signature)["mask_png_bytes"][0]) > 0


def predict_untiled_mask(model: keras.Model, image: np.ndarray) -> np.ndarray:
    return model.predict_on_batch(image[None].astype(np.float32))[0, :, :, 0] > 0.5


def print_agreement(servable: Servable, model: keras.Model, images: Iterable[np.ndarray]) -> None:
    pixel_counts, equal_counts, intersections, unions = [], [], [], []
    for image in images:
        raw_mask = request_mask(servable, encode_png(image), DEFAULT_SIGNATURE)
        pixel_counts.append(raw_mask.size)
        equal_counts.append((raw_mask == predict_untiled_mask(model, image)).sum())
        mask = request_mask(servable, encode_png(image), INSPECT_SIGNATURE)
        expected_mask = crack_tf.inspect(image, detector=None).mask
        intersections.append((mask & expected_mask).sum())
        unions.append((mask | expected_mask).sum())
    print(f"{len(pixel_counts)} photos, {sum(pixel_counts) / 1e6:.0f} MP")
    overall, worst = (
        sum(equal_counts) / sum(pixel_counts),
        min(np.divide(equal_counts, pixel_counts)),
    )
    print(f"  Raw mask against untiled Keras: {overall:.4%} of pixels; worst photo {worst:.4%}")
    ious = [count / union for count, union in zip(intersections, unions, strict=True) if union]
    overall, worst = sum(intersections) / max(sum(unions), 1), min(ious, default=0)
    print(f"  `inspect` signature against `inspect`: IoU {overall:.3f}; worst photo {worst:.3f}")


def print_speed(
    servable: Servable, model: keras.Model, size: tuple[int, int], repeats: int
) -> None:
    jpeg = create_jpeg(size)
    predict = partial(predict_untiled_mask, model)
    functions = {
        "Served, JPEG to PNG": partial(run_signature, servable, jpeg),
        "Served, `inspect` signature": partial(run_signature, servable, jpeg, INSPECT_SIGNATURE),
        "Keras, JPEG to PNG": lambda: encode_mask(predict(simplejpeg.decode_jpeg(jpeg))),
        "Keras, array to array": partial(predict, simplejpeg.decode_jpeg(jpeg)),
    }
    print(format_size(size))
    for name, timing in time_interleaved(functions, repeats, warmups=1).items():
        print(f"  {name:<30}{timing}")


def measure_request(version: Path, jpeg: bytes, repeats: int) -> tuple[float, float]:
    """Returns the seconds per request, and the peak memory of this process in GB."""
    servable = Servable(version)
    run_signature(servable, create_jpeg((64, 64)))
    timing = time_call(partial(run_signature, servable, jpeg), repeats)
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return timing.wall_s, int(peak_kib) * 1024 / 1e9


def format_size(size: tuple[int, int]) -> str:
    return f"{size[0] * size[1] / 1e6:.2g} MP"


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--photos", type=Path, help="a directory of real photos")
    parser.add_argument("--models", nargs="*", default=["fast_unet", "squeezenet", "yolov3"])
    options = parser.parse_args()
    sizes = SMOKE_SIZES if options.smoke else SIZES
    if options.smoke:
        options.models, options.repeats = ["fast_unet"], 1

    with tempfile.TemporaryDirectory() as directory:
        names = dict.fromkeys(["fast_unet", *options.models])
        versions = {name: crack_tf.export(name, Path(directory, Path(name).stem)) for name in names}
        model, servable = crack_tf.load_pretrained("fast_unet"), Servable(versions["fast_unet"])
        for size in sizes:
            print_speed(servable, model, size, options.repeats)
        if options.photos:
            images = map(read_photo, find_files(options.photos))
        else:
            images = (synthetic_scene(sizes[0], seed=seed, cracks=3).photo for seed in range(3))
        print_agreement(servable, model, images)

        print("One JPEG, in a new process:")
        for name in options.models:
            for size in sizes:
                arguments = versions[name], create_jpeg(size), options.repeats
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
                    seconds, peak_gb = executor.submit(measure_request, *arguments).result()
                print(f"  {name:<30}{format_size(size):>8}{seconds:>8.2f} s{peak_gb:>7.2f} GB")


if __name__ == "__main__":
    main()
