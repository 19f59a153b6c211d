"""Images with bounding boxes, validated before training."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from crack_tf.class_names import DEFECT_CLASS_NAMES, normalize_class_name
from crack_tf.data.errors import FAIL_FAST, ErrorCollector
from crack_tf.data.formats.labels import (
    LABEL_FORMATS,
    Entry,
    find_class_names_in_other_splits,
    find_label_formats,
    find_labels,
)
from crack_tf.data.formats.parsing import Size
from crack_tf.data.formats.shapes import (
    RESERVED_LABELS,
    Geometry,
    Shape,
    are_boxes,
    count_geometries,
    get_bounding_box,
    get_box_vertices,
    join_polygons,
)
from crack_tf.data.synthetic.defect_scenes import defect_scene
from crack_tf.image.io import read_photo

# Rounding, and the width of a line, extend a valid box this far past the border.
MAX_OVERHANG_PX = 3
MIN_BOX_SIDE_PX = 0.5


@dataclass(eq=False)
class BoxSample:
    """An image with a box around each defect.

    Attributes:
        name: The image's path, or another name for messages.
        size: `(height, width)`, upright.
        boxes: `(n, 4)` float32 pixel `xyxy`, inside the image and never empty.
        labels: The class name of each box.
        labelled: The classes that the dataset annotates exhaustively, so that no box means absent.
        load: Returns the `(height, width, 3)` uint8 RGB image.
        checksum: Depends on the image and the boxes.
        outlines: For each box, a `(k, 2)` `xy` polygon, or `None` if the label is only a box.
        image_checksum: Depends on the image alone.
        image_path: The file for which `read_photo` returns the image, if there is one.
        geometries: For each box, the type of the annotation that it was derived from.
    """

    name: str
    size: tuple[int, int]
    boxes: np.ndarray
    labels: tuple[str, ...]
    labelled: frozenset[str]
    load: Callable[[], np.ndarray]
    checksum: int = 0
    outlines: tuple[np.ndarray | None, ...] = ()
    image_checksum: int = 0
    image_path: Path | None = None
    geometries: tuple[Geometry, ...] = ()

    def __post_init__(self) -> None:
        self.outlines = self.outlines or (None,) * len(self.labels)
        default_geometries: tuple[Geometry, ...] = ("box",)
        self.geometries = self.geometries or default_geometries * len(self.labels)


def has_box_labels(directory: str | Path, label_format: str | None = None) -> bool:
    """Returns whether a dataset or a split has labels that give boxes, as masks do not."""
    return bool(find_label_formats(directory, label_format, boxes=True))


def read_box_samples(
    directory: str | Path,
    label_format: str | None = None,
    error_collector: ErrorCollector = FAIL_FAST,
) -> list[BoxSample]:
    """Finds the images and boxes of one split, and decodes each once to validate it.

    Invalid boxes are repaired or dropped, with one warning.

    Args:
        directory: The split, such as `"spalling_rebar/train"`.
        label_format: As in `read_samples`. By default it is inferred.
        error_collector: Receives the errors. By default the first is raised as a `ValueError`.

    Returns:
        One sample per image. No pixels are kept in memory.

    Example:
        >>> sample = read_box_samples("spalling_rebar/train")[0]
        >>> image, boxes, class_names = sample.load(), sample.boxes, sample.labels
    """
    labels = find_labels(directory, error_collector, label_format, boxes=True)
    has_class_ids = any(LABEL_FORMATS[name] == "yolo" for name in labels.label_formats)
    if has_class_ids and not labels.class_names:  # Datasets are merged by class name.
        raise ValueError(f"{directory} has no class names. List them in data.yaml or classes.txt.")
    results = error_collector.read_concurrently(_read_entry, labels.entries)
    if not results:
        return []
    samples, repair_lists, geometry_counts = zip(*results, strict=True)

    repairs = [repair for repair_list in repair_lists for repair in repair_list]
    dropped_count = sum(repair.endswith("dropped") for repair in repairs)
    error_collector.add_warnings(
        f"Boxes in {directory}: {len(repairs) - dropped_count} repaired, {dropped_count} dropped",
        repairs,
    )

    class_names = set(labels.class_names.values())
    class_names = class_names or find_class_names_in_other_splits(labels.split, label_format)
    class_names.update(*(sample.labels for sample in samples))
    labeled_classes = frozenset(map(normalize_class_name, class_names - set(RESERVED_LABELS)))
    has_oriented_boxes = label_format is None and are_boxes(np.sum(geometry_counts, axis=0))
    for sample in samples:
        sample.labelled = labeled_classes
        if has_oriented_boxes:
            sample.geometries = tuple(
                "oriented box" if geometry == "polygon" else geometry
                for geometry in sample.geometries
            )
    return list(samples)


def synthetic_box_samples(count: int, size: Size = (416, 416), seed: int = 0) -> list[BoxSample]:
    """Returns samples of synthetic scenes with one to three defects each.

    Args:
        count: The number of samples. Any seven consecutive ones cover all seven classes.
        size: `(height, width)` of each, at least 64 px.
        seed: The seed of the first scene. The others have consecutive seeds.

    Returns:
        Samples that `detection_dataset` accepts in place of a directory.

    Example:
        >>> samples = synthetic_box_samples(200, size=(160, 160))
    """

    def create_sample(scene_seed: int) -> BoxSample:
        scene = defect_scene(size, scene_seed)
        return BoxSample(
            name=f"scene {scene_seed}",
            size=size,
            boxes=np.array([get_bounding_box(outline) for outline in scene.outlines]),
            labels=scene.labels,
            labelled=frozenset(DEFECT_CLASS_NAMES),
            load=lambda: defect_scene(size, scene_seed).photo,  # Regenerated, to save memory.
            checksum=zlib.crc32(scene.photo.data),
            outlines=scene.outlines,
        )

    return [create_sample(scene_seed) for scene_seed in range(seed, seed + count)]


def _read_entry(entry: Entry) -> tuple[BoxSample, list[str], np.ndarray]:
    """Returns the sample, a message for each repaired or dropped box, and `count_geometries`."""
    image, shapes = entry.read_image_and_shapes()
    size = image.shape[0], image.shape[1]
    instances, repairs = [], []
    for shape in _merge_groups([shape for shape in shapes if shape.label not in RESERVED_LABELS]):
        box, repair = _repair_box(shape.box, size)
        if repair:
            repairs.append(f"{shape.location} {repair}")
        if box is not None:
            instances.append(replace(shape, box=box))

    boxes = np.array([shape.box for shape in instances], np.float32).reshape(-1, 4)
    labels = [normalize_class_name(shape.label) for shape in instances]
    image_path = entry.get_unmodified_image_path(shapes)
    image_checksum = zlib.crc32(image.data)
    sample = BoxSample(
        name=str(entry.image_path),
        size=size,
        boxes=boxes,
        labels=tuple(labels),
        labelled=frozenset(labels),
        load=partial(read_photo, image_path) if image_path else partial(_load_image, entry),
        checksum=zlib.crc32(boxes.tobytes() + ascii(labels).encode(), image_checksum),
        outlines=tuple(_clip_outline(shape.outline, size) for shape in instances),
        image_checksum=image_checksum,
        image_path=image_path,
        geometries=tuple(shape.geometry for shape in instances),
    )
    return sample, repairs, count_geometries(shapes)


def _load_image(entry: Entry) -> np.ndarray:
    return entry.read_image_and_shapes()[0]


def _merge_groups(shapes: Sequence[Shape]) -> list[Shape]:
    """Merges the shapes that share a label and a `group_id` into one instance."""
    groups: dict[object, list[Shape]] = defaultdict(list)
    for shape in shapes:
        groups[shape if shape.group_id is None else (shape.label, shape.group_id)].append(shape)
    instances = []
    for parts in groups.values():
        instance = parts[0]
        if len(parts) > 1:
            outline = join_polygons(
                [get_box_vertices(p.box) if p.outline is None else p.outline for p in parts]
            )
            instance = replace(instance, box=get_bounding_box(outline), outline=outline)
        instances.append(instance)
    return instances


def _repair_box(box: np.ndarray, size: Size) -> tuple[np.ndarray | None, str | None]:
    """Returns the valid box, or `None` to drop it, and a description of any change."""
    ordered = get_bounding_box(box.reshape(2, 2))
    clipped = ordered.clip(0, size[::-1] * 2)
    if (ordered[2:] - ordered[:2]).min() < MIN_BOX_SIDE_PX:
        return None, "has no width or no height, and is dropped"
    if (clipped[2:] - clipped[:2]).min() < MIN_BOX_SIDE_PX:
        return None, "lies outside the image, and is dropped"
    if (ordered != box).any():
        return clipped, "has swapped corners, and is reordered"
    if abs(clipped - box).max() > MAX_OVERHANG_PX:
        return clipped, "lies partly outside the image, and is clipped"
    return clipped, None


def _clip_outline(outline: np.ndarray | None, size: Size) -> np.ndarray | None:
    return None if outline is None else outline.clip(0, size[::-1]).astype(np.float32)
