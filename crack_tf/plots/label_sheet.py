"""A contact sheet of a dataset's images, with their labels drawn on them."""

import math
from collections import defaultdict
from itertools import chain, zip_longest
from pathlib import Path

import cv2
import numpy as np

from crack_tf.data.box_samples import BoxSample
from crack_tf.data.checking import Example, get_example_labels
from crack_tf.data.samples import Sample
from crack_tf.image.drawing import FONT, draw_boxes, get_class_color, overlay
from crack_tf.image.transforms import shrink_image

THUMBNAIL_PX = 320
CAPTION_PX = 20
GAP_PX = 6
MAX_COLUMNS = 6
MAX_IMAGES = 24


def draw_label_sheet(splits: dict[str, list[Example]]) -> np.ndarray:
    """Returns a uint8 RGB sheet of examples from every split and class, background included."""
    examples = _sample_stratified(splits)
    column_count = min(MAX_COLUMNS, len(examples))
    row_count = math.ceil(len(examples) / column_count)
    cell_size = np.array([THUMBNAIL_PX + CAPTION_PX, THUMBNAIL_PX]) + GAP_PX
    height, width = cell_size * (row_count, column_count)
    sheet = np.full((height, width, 3), 255, np.uint8)
    for index, (split, example) in enumerate(examples):
        top, left = cell_size * divmod(index, column_count) + GAP_PX // 2
        cell = sheet[top : top + CAPTION_PX + THUMBNAIL_PX, left : left + THUMBNAIL_PX]
        caption = f"{split}: {Path(example.name).name}"
        cv2.putText(cell, caption, (0, CAPTION_PX - 6), FONT, 0.45, (0, 0, 0), 1, cv2.LINE_AA)
        thumbnail = _draw_thumbnail(example)
        cell[CAPTION_PX : CAPTION_PX + len(thumbnail), : thumbnail.shape[1]] = thumbnail
    return sheet


def _sample_stratified(splits: dict[str, list[Example]]) -> list[tuple[str, Example]]:
    """Samples round-robin from each class of each split, so that rare classes appear."""
    strata = defaultdict(list)
    for split, examples in splits.items():
        # Shuffled, because files with consecutive names tend to show the same scene.
        for index in np.random.default_rng(0).permutation(len(examples)):
            for label in get_example_labels(examples[index]) or ("",):
                strata[split, label].append((split, examples[index]))
    interleaved = filter(None, chain.from_iterable(zip_longest(*strata.values())))
    return list(dict.fromkeys(interleaved))[:MAX_IMAGES]


def _draw_thumbnail(example: Example) -> np.ndarray:
    if isinstance(example, Sample):
        image, mask = example.load()
        thumbnail = shrink_image(image, THUMBNAIL_PX)
        size_xy = thumbnail.shape[1::-1]
        coverage = cv2.resize(mask.astype("float32"), size_xy, interpolation=cv2.INTER_AREA)
        return overlay(thumbnail, coverage > 0)  # A higher threshold would erase hairlines.

    thumbnail = shrink_image(example.load(), THUMBNAIL_PX).copy()
    if not isinstance(example, BoxSample):
        return draw_boxes(thumbnail, [(0, 0, *thumbnail.shape[1::-1])], [example.label])
    scale = max(thumbnail.shape[:2]) / max(example.size)
    for label, outline in zip(example.labels, example.outlines, strict=True):
        if outline is not None:
            vertices = (outline * scale).astype(np.int32)
            cv2.polylines(thumbnail, [vertices], True, get_class_color(label))
    return draw_boxes(thumbnail, example.boxes * scale, example.labels)
