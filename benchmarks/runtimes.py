"""Times and scores a segmenter in each runtime and numeric precision. See docs/benchmarks.md.

python benchmarks/runtimes.py DATA/bridges [--model FILE.keras]

It calibrates int8 on the `train` split, and scores on `val`.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import keras
import numpy as np
from smoke_data import write_mask_set
from timing import create_parser, time_call

import crack_tf
from crack_tf.data.samples import Sample, read_samples
from crack_tf.inference.model_source import resolve_model
from crack_tf.inference.multiscale import SegmentFunction
from crack_tf.inference.onnx_runtime import create_session
from crack_tf.inference.postprocessing import find_cracks
from crack_tf.inference.segmenter import Segmenter, get_tiling_policy
from crack_tf.models.saving import copy_model
from crack_tf.training.mask_scores import SegmentationCounts

CALIBRATION_CROP_COUNT = 128


class CalibrationCrops:
    """Training crops, from which the quantizer estimates the range of each activation."""

    def __init__(self, split_directory: Path, crop_count: int) -> None:
        batches = crack_tf.data.segmentation_dataset(split_directory, 1, True)
        self._batches = batches.take(crop_count).as_numpy_iterator()

    def get_next(self) -> dict | None:
        return next(({"photo": images.astype(np.float32)} for images, _ in self._batches), None)


def quantize_segmenter(model: keras.Model, crops: CalibrationCrops) -> SegmentFunction:
    """Applies post-training int8 quantization, and returns a function like a `Segmenter`."""
    from onnxruntime import quantization  # After crack_tf has disabled its telemetry.

    with tempfile.TemporaryDirectory() as directory:
        int8_path = Path(directory, "int8.onnx")
        quantization.quantize_static(
            crack_tf.export(model, directory, "onnx") / "model.onnx",
            int8_path,
            crops,
            per_channel=True,
            reduce_range=True,  # Without VNNI instructions, 8-bit weights can saturate.
            activation_type=quantization.QuantType.QUInt8,
        )
        session = create_session(int8_path.read_bytes())
    tiling = get_tiling_policy(model)

    def predict_tile(tile: np.ndarray) -> np.ndarray:
        paddings = [(0, tiling.get_padding(side)) for side in tile.shape[:2]]
        padded = np.pad(tile, [*paddings, (0, 0)], "symmetric")
        (probability,) = session.run(None, {"photo": padded[None].astype(np.float32)})
        return (255 * probability[0, :, :, 0].clip(0, 1) + 0.5).astype(np.uint8)

    return partial(tiling.predict, predict_tile)


def create_segmenters(
    model: keras.Model, crops: CalibrationCrops
) -> Iterator[tuple[str, SegmentFunction]]:
    yield "ONNX Runtime, float32", Segmenter(model, "onnx")
    yield "ONNX Runtime, int8", quantize_segmenter(model, crops)
    yield "TensorFlow, float32", Segmenter(model, "tensorflow")
    yield "TensorFlow, bfloat16", Segmenter(copy_model(model, "mixed_bfloat16"), "tensorflow")


def print_row(name: str, segment: SegmentFunction, samples: list[Sample]) -> None:
    """Prints the megapixels per second from image to mask, and the centerline F1."""
    find_cracks(segment, np.zeros((64, 64, 3), np.uint8))
    counts, total_s, pixel_count = SegmentationCounts(), 0.0, 0
    for sample in samples:
        image, label = sample.load()
        timing = time_call(partial(find_cracks, segment, image))
        counts.add(label, timing.result)
        total_s += timing.wall_s
        pixel_count += label.size
    f1 = 100 * counts.compute_scores()["centreline_f1"]
    print(f"| {name} | {pixel_count / total_s / 1e6:.1f} | {f1:.1f} |", flush=True)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a data set with masks")
    parser.add_argument("--model", default="fast_unet")
    options = parser.parse_args()
    if not options.data and not options.smoke:
        parser.error("DATA is required without --smoke")

    with tempfile.TemporaryDirectory() as directory:
        if options.smoke:
            data, crop_count = write_mask_set(Path(directory)), 1
            head = keras.layers.Conv2D(1, 3, padding="same", activation="sigmoid")
            model = keras.Sequential([keras.Input((None, None, 3)), head])
        else:
            data, crop_count = options.data, CALIBRATION_CROP_COUNT
            model = resolve_model(options.model)
        for name, segment in create_segmenters(model, CalibrationCrops(data / "train", crop_count)):
            print_row(name, segment, read_samples(data / "val"))


if __name__ == "__main__":
    main()
