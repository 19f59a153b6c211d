"""Prepares the extra datasets and the initial model of the `yolov3_seepage` recipe."""

import argparse
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import keras
import numpy as np
from PIL import Image

from crack_tf.data.synthetic import synthetic_scene
from crack_tf.filesystem import find_files
from crack_tf.image.io import read_photo
from crack_tf.image.transforms import shrink_image
from crack_tf.layers.grids import ANCHORS_PER_CELL
from crack_tf.models import load_model, yolov3
from crack_tf.models.registry import get_output_layer

INPUT_PX = 416
MAX_SIDE_PX = 640
PHINET_SPALLING_VALUE = 2
MIN_REGION_AREA = 40
GENERATED_SCENE_COUNT = 200
NEW_CLASS_BIAS = -2.0

type BoxExample = tuple[np.ndarray, Sequence[Sequence[float]]]  # An image and its `xyxy` boxes.


def save_image(image: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, quality=92)


def write_box_set(directory: Path, class_name: str, examples: Iterable[BoxExample]) -> None:
    """Writes a one-class YOLO set."""
    (directory / "labels").mkdir(parents=True, exist_ok=True)
    (directory / "classes.txt").write_text(f"{class_name}\n")
    for index, (image, boxes) in enumerate(examples):
        save_image(image, directory / f"images/{index}.jpg")
        corners = np.reshape(boxes, (-1, 2, 2)) / image.shape[1::-1]
        rows = np.column_stack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
        np.savetxt(directory / f"labels/{index}.txt", rows, fmt="0 %.5f %.5f %.5f %.5f")


def write_mask_set(directory: Path, examples: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    for index, (image, mask) in enumerate(examples):
        save_image(image, directory / f"images/{index}.jpg")
        save_image(mask, directory / f"masks/{index}.png")


def read_small_images(directory: Path) -> Iterable[np.ndarray]:
    return (shrink_image(read_photo(path), MAX_SIDE_PX) for path in find_files(directory))


def read_phinet_examples(directory: Path) -> Iterable[BoxExample]:
    """Yields the images that have spalling, with a box around each region of their masks."""
    for path in find_files(directory / "images"):
        mask = np.array(Image.open(directory / f"masks/{path.stem}.png")) == PHINET_SPALLING_VALUE
        closed = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7)))
        regions = cv2.connectedComponentsWithStats(closed)[2][1:]
        boxes = [(x, y, x + w, y + h) for x, y, w, h, area in regions if area >= MIN_REGION_AREA]
        if boxes:
            yield read_photo(path), boxes


def add_seepage_class(source: keras.Model) -> keras.Model:
    """Returns a detector at `INPUT_PX` with `source`'s weights and one more class logit."""
    grids = get_output_layer(source)
    model = yolov3(
        "mobilenet",
        class_names=[*grids.class_names, "seepage"],
        anchors=grids.anchors,
        input_px=INPUT_PX,
        reach=grids.reach,
        sharpen=False,
    )

    def append_logit(array: np.ndarray, value: float) -> np.ndarray:
        by_anchor = array.reshape(*array.shape[:-1], ANCHORS_PER_CELL, -1)
        extended = np.insert(by_anchor, by_anchor.shape[-1], value, axis=-1)
        return extended.reshape(*array.shape[:-1], -1)

    for layer in filter(lambda layer: layer.weights, model.layers):
        weights = source.get_layer(layer.name).get_weights()
        if layer.name.endswith("_grid"):
            kernel, bias = weights
            weights = [append_logit(kernel, 0), append_logit(bias, NEW_CLASS_BIAS)]
        layer.set_weights(weights)
    return model


def write_labelled_sets(data: Path, output: Path) -> None:
    shutil.copytree(data / "tunnel_defects", output / "tunnel_defects")
    for split in ("train", "val", "test"):
        image_directory = output / "tunnel_defects" / split / "images"
        shutil.copytree(data / "tunnel" / split / "images", image_directory)
    write_box_set(output / "phinet", "spalling", read_phinet_examples(data / "phinet/train"))

    images = read_small_images(data / "tunnel_sound/train/images")
    write_mask_set(output / "tunnel_sound", ((x, np.zeros(x.shape[:2], bool)) for x in images))
    seeds = range(10**6, 10**6 + GENERATED_SCENE_COUNT)
    scenes = (synthetic_scene((480, 640), seed=seed, lookalikes=4) for seed in seeds)
    write_mask_set(output / "generated", ((scene.photo, scene.mask) for scene in scenes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the sets")
    parser.add_argument("--out", type=Path, required=True, help="the directory to write into")
    parser.add_argument("--start-from", required=True, help="the detector without seepage")
    arguments = parser.parse_args()

    write_labelled_sets(arguments.data, arguments.out)
    add_seepage_class(load_model(arguments.start_from)).save(arguments.out / "yolov3.keras")


if __name__ == "__main__":
    main()
