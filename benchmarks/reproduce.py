"""Reruns the papers' comparisons with the tiny presets, and prints their tables.

    python benchmarks/reproduce.py DATA/deepcrack --boxes DATA/spalling_rebar --out runs/reproduce

The runs in a table have the same steps and examples. Repeat the command to resume.
"""

import argparse
import json
import os
import shutil
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory

import keras
import numpy as np
import tensorflow as tf
from smoke_data import SPLITS, write_mask_set

from crack_tf.data.pipelines.segmentation import resize_sample
from crack_tf.data.pipelines.storage import ExampleStore
from crack_tf.data.samples import read_samples
from crack_tf.filesystem import write_atomically
from crack_tf.models.saving import copy_model
from crack_tf.training import Recipe, evaluate
from crack_tf.training.callbacks import LearningRateSchedule
from crack_tf.training.compilation import build_compiled_model
from crack_tf.training.mask_scores import SegmentationCounts
from crack_tf.training.splits import LabelOptions, Splits
from crack_tf.training.tasks.base import Task
from crack_tf.training.tasks.detection import DetectionTask
from crack_tf.training.tasks.segmentation import SegmentationTask

PAPER_SIZE = (256, 256)
SEED_COUNT = 3

# Adam, since the losses differ a hundredfold in magnitude and SGD would need a rate for each.
ST_UNET = {
    "model": "st_unet",
    "model_args": {"preset": "tiny"},
    "loss": "FocalDice",
    "optimizer_args": {"weight_decay": 0.01, "global_clipnorm": 1.0},
    "learning_rate": 3e-3,
    "schedule": "poly",
    "epochs": 1,
    "steps_per_epoch": 400,
    "batch_size": 4,
    "crop_px": 128,
    "precision": "float32",
}
U_NET = ST_UNET | {"loss": "BinaryCrossentropy", "learning_rate": 1e-3, "schedule": "cosine"}
SEGMENTERS = {
    "unet": U_NET | {"model": "unet"},
    "improved_unet": U_NET | {"model": "improved_unet"},
    "focal_dice": ST_UNET,
    "no_cbam": ST_UNET | {"model_args": {"preset": "tiny", "cbam": False}},
    "cross_entropy": ST_UNET | {"loss": "BinaryCrossentropy"},
    "focal": ST_UNET | {"loss": "Focal"},
    "dice": ST_UNET | {"loss": "Dice"},
    "ce_focal": ST_UNET | {"loss": "FocalCrossEntropy"},
    "apsd_0.2": ST_UNET | {"apsd": {"weight": 0.2}},
    "apsd_1": ST_UNET | {"apsd": {"weight": 1.0}},
}

FROM_SCRATCH = {"preset": "tiny", "reach": 2.0, "input_px": 160}
FROM_IMAGENET = FROM_SCRATCH | {"backbone_from": "imagenet"}
CSDI = {
    "model": "yolov3",
    "model_args": FROM_IMAGENET,
    "loss": "YoloIoU",
    "optimizer_args": {"weight_decay": 0.05, "global_clipnorm": 10.0},
    "learning_rate": 1.5e-3,
    "warm_up": 0.03,
    "epochs": 1,
    "steps_per_epoch": 300,
    "batch_size": 8,
    "changes": ["geometry"],
    "precision": "float32",
}
DETECTORS = {
    "csdi": CSDI,
    "no_sharpening": CSDI | {"model_args": FROM_IMAGENET | {"sharpen": False}},
    "no_augmentation": CSDI | {"changes": []},
    "no_transfer": CSDI | {"model_args": FROM_SCRATCH},
}

type Scores = dict[str, float]
# Maps a recipe and a dataset to the task to train on, and a function that scores a trained model.
type Experiment = Callable[[Recipe, Path], tuple[Task, Callable[[keras.Model], Scores]]]


def prepare_segmentation(recipe: Recipe, data: Path) -> tuple[Task, Callable]:
    """The ST-UNet paper trains and tests on images that are resized to 256×256."""
    train, test = (
        [resize_sample(sample, PAPER_SIZE) for sample in read_samples(data / split)]
        for split in ("train", "test")
    )
    pairs_by_brightness = sorted((sample.load() for sample in test), key=lambda p: p[0].mean())
    images, labels = zip(*pairs_by_brightness, strict=True)

    def score_model(model: keras.Model) -> Scores:
        """Scores the output, thresholded at 0.5, on all images and on their darkest quarter."""
        predictions = model.predict(np.float32(images), batch_size=3, verbose=0)[..., 0] > 0.5
        counts = SegmentationCounts()
        for image_count, pair in enumerate(zip(labels, predictions, strict=True), start=1):
            counts.add(*pair)
            if image_count == max(len(images) // 4, 1):
                dark_iou = counts.compute_scores()["iou"]
        scores = {
            name: counts.compute_scores()[name] for name in ("precision", "recall", "f1", "iou")
        }
        return scores | {"iou, darkest quarter": dark_iou}

    return SegmentationTask(recipe, [Splits(data.name, 1, train, [])]), score_model


def prepare_detection(recipe: Recipe, data: Path) -> tuple[Task, Callable]:
    def score_model(model: keras.Model) -> Scores:
        scores = evaluate(copy_model(model), data / "test", progress=False)
        return {name: scores[name] for name in ("map50", "map50_95")}

    return DetectionTask.read(recipe, data, LabelOptions()), score_model


def run_seeds(
    experiment: Experiment, recipe: Recipe, data: Path, path: Path, seed_count: int
) -> list[Scores]:
    """Reinitializes one model for each seed, since tracing its graph takes as long as a run."""
    results = json.loads(path.read_text()) if path.exists() else []
    if len(results) == seed_count:
        return results
    task, score_model = experiment(recipe, data)
    model = build_compiled_model(recipe, task)
    for seed in range(len(results), seed_count):
        initial_model = build_compiled_model(replace(recipe, seed=seed), task)
        model.set_weights(initial_model.get_weights())
        model.optimizer.set_weights([v.numpy() for v in initial_model.optimizer.variables])
        store, context = ExampleStore(recipe.cache_gb), tf.distribute.InputContext()
        model.fit(
            task.create_batches(model, recipe.batch_size, store, seed, context),
            steps_per_epoch=recipe.steps_per_epoch,
            callbacks=[LearningRateSchedule(recipe, lambda: 0)],
            shuffle=False,
            verbose=0,
        )
        results.append(score_model(model))
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(results))
    return results


def compare_recipes(
    experiment: Experiment,
    recipes: dict,
    data: Path,
    out: Path,
    pool: Executor,
    seed_count: int = SEED_COUNT,
) -> None:
    """Prints a Markdown table of each recipe's mean and standard deviation over the seeds."""
    futures = {
        name: pool.submit(
            run_seeds, experiment, Recipe(**recipe), data, out / f"{name}.json", seed_count
        )
        for name, recipe in recipes.items()
    }
    results = {name: future.result() for name, future in futures.items()}
    columns = list(next(iter(results.values()))[0])
    print("\n| Run |", *(f"{column} |" for column in columns))
    print("|---|" + "--:|" * len(columns))
    for name, runs in results.items():
        cells = [[100 * scores[column] for scores in runs] for column in columns]
        print(f"| `{name}` |", *(f"{mean(cell):.1f} ± {stdev(cell):.1f} |" for cell in cells))


def run_smoke_test(directory: Path) -> None:
    """Trains one segmenter and one detector for an eager step on a generated image."""
    masks = write_mask_set(directory / "masks")
    boxes = shutil.copytree(masks, directory / "boxes", ignore=shutil.ignore_patterns("masks"))
    (boxes / "classes.txt").write_text("spalling")
    for index, split in enumerate(SPLITS):
        (boxes / split / "labels").mkdir()
        (boxes / split / f"labels/{index}.txt").write_text("0 0.5 0.5 0.4 0.4")

    tf.config.run_functions_eagerly(True)
    one_step = {"steps_per_epoch": 1, "batch_size": 2, "changes": []}
    segmenters = {"improved_unet": SEGMENTERS["improved_unet"] | one_step | {"crop_px": 32}}
    detectors = {"no_transfer": DETECTORS["no_transfer"] | one_step}
    with ThreadPoolExecutor(1) as pool:
        compare_recipes(prepare_segmentation, segmenters, masks, directory, pool, seed_count=2)
        compare_recipes(prepare_detection, detectors, boxes, directory, pool, seed_count=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "data", type=Path, nargs="?", help="the deepcrack dataset, for the segmenters"
    )
    parser.add_argument("--boxes", type=Path, help="the spalling_rebar dataset, for CSDI-YOLO")
    parser.add_argument("--out", type=Path, default=Path("runs/reproduce"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="concurrent runs")
    parser.add_argument("--smoke", action="store_true", help="check that the script runs")
    arguments = parser.parse_args()
    if arguments.smoke:
        with TemporaryDirectory() as directory:
            return run_smoke_test(Path(directory))
    if not (arguments.data or arguments.boxes):
        parser.error("give the deepcrack dataset, --boxes or both")

    # Networks this narrow gain little from a second thread, so each run gets one core.
    os.environ |= {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    arguments.out.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(arguments.jobs, max_tasks_per_child=1) as pool:
        if arguments.data:
            compare_recipes(prepare_segmentation, SEGMENTERS, arguments.data, arguments.out, pool)
        if arguments.boxes:
            compare_recipes(prepare_detection, DETECTORS, arguments.boxes, arguments.out, pool)


if __name__ == "__main__":
    main()
