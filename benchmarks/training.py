"""Times each model's training step under stock `fit`, and `evaluate`.

    python benchmarks/training.py DATA [--only fit evaluate]

DATA holds bridges, deepcrack and spalling_rebar. `pipelines.py` times the input pipelines.
"""

from argparse import Namespace
from functools import partial
from pathlib import Path

import keras
import tensorflow as tf
from timing import create_parser, time_call

import crack_tf
from crack_tf import data, losses, models
from crack_tf.models.registry import class_names, get_output_layer

BATCH_SIZE = 12
STEP_COUNT = 10
EVALUATED_SPLITS = {
    "fast_unet": ["deepcrack/val", "deepcrack/train", "bridges/val"],
    "squeezenet": ["bridges/val"],
    "yolov3": ["spalling_rebar/val", "spalling_rebar/train"],
}


def time_steps(name: str, model: keras.Model, loss: object, batch: tuple, repeats: int) -> None:
    batches = tf.data.Dataset.from_tensors(batch).repeat(STEP_COUNT)
    model.compile("adam", loss)
    timing = time_call(partial(model.fit, batches, shuffle=False, verbose=0), repeats, warmups=1)
    print(f"fit, {name}: {STEP_COUNT * len(batch[0]) / timing.wall_s:.1f} examples/s")


def benchmark_fit(arguments: Namespace) -> None:
    side_px = 32 if arguments.smoke else 256
    scenes = data.synthetic_samples(BATCH_SIZE, (side_px, side_px))
    batch = next(iter(data.segmentation_dataset(scenes, BATCH_SIZE)))
    if arguments.smoke:
        time_steps("tiny unet", models.unet("tiny"), losses.FocalDice(), batch, repeats=1)
        return
    time_steps("fast_unet", models.fast_unet(), losses.FocalDice(), batch, arguments.repeats)
    for name in ("unet", "improved_unet", "st_unet"):
        model = getattr(models, name)("tiny")
        time_steps(f"tiny {name}", model, losses.FocalDice(), batch, arguments.repeats)

    batch = batch[0][:, :227, :227], tf.one_hot(tf.range(BATCH_SIZE) % 2, 2)
    classifier = crack_tf.load_pretrained("squeezenet")
    time_steps("squeezenet", classifier, "categorical_crossentropy", batch, arguments.repeats)

    detector = crack_tf.load_pretrained("yolov3")
    batches = data.detection_dataset(
        arguments.data / "spalling_rebar/train",
        BATCH_SIZE,
        class_names=class_names(detector),
        input_px=get_output_layer(detector).input_px,
    )
    time_steps("yolov3", detector, losses.YoloIoU(), next(iter(batches)), arguments.repeats)


def benchmark_evaluate(arguments: Namespace) -> None:
    for model, splits in EVALUATED_SPLITS.items():
        for split in splits:
            directory = arguments.data / split
            evaluate = partial(crack_tf.training.evaluate, model, directory, progress=False)
            timing = time_call(evaluate, arguments.repeats, warmups=1)
            image_count = len(list(directory.glob("images/*")))
            print(f"evaluate {model}, {image_count} images of {split}: {timing}")


def main() -> None:
    benchmarks = {"fit": benchmark_fit, "evaluate": benchmark_evaluate}
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path())
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    arguments = parser.parse_args()
    for name in ["fit"] if arguments.smoke else arguments.only:
        benchmarks[name](arguments)


if __name__ == "__main__":
    main()
