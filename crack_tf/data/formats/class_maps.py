"""Maps from the classes of dacl10k and GYU-DET to the seven defect classes.

References:
    dacl10k: https://github.com/phiyodr/dacl10k-toolkit, `README.md`.
    GYU-DET: https://github.com/IamSunday/Multi-defect-type-beam-bridge-dataset-GYU-DET,
        `ultralytics/GZ-DET.yaml`.
"""

import re
from dataclasses import replace
from pathlib import Path

from crack_tf.data.formats.labelme import read_labelme
from crack_tf.data.formats.shapes import IGNORE_LABEL, Annotation

# dacl10k's other 12 classes, such as `Rust` and `Bearing`, are background.
DACL10K_CLASS_MAP = {
    "Crack": "crack",
    "ACrack": "crack",
    "Spalling": "spalling",
    "ExposedRebars": "exposed_rebar",
    "Wetspot": "seepage",
    "Rockpocket": "honeycomb",
    "Cavity": "pitting",  # Taken as surface air voids; `cavity` is a deep hole.
}
# In the order of the class ids.
GYU_DET_CLASS_MAP = {
    "crack": "crack",
    "breakage": "spalling",
    "comb": "honeycomb",
    "hole": "cavity",
    "reinforcement": "exposed_rebar",
    "seepage": "seepage",
}


def is_dacl10k_file(path: Path) -> bool:
    return b'"dacl10k_version"' in path.read_bytes()


def read_dacl10k(path: Path, boxes: bool) -> Annotation:
    """Reads a dacl10k file, which is LabelMe JSON, with its classes mapped.

    An alligator crack (`ACrack`) is outlined as a region. It gives a box, but a mask ignores it.
    """
    class_map = DACL10K_CLASS_MAP if boxes else DACL10K_CLASS_MAP | {"ACrack": IGNORE_LABEL}
    annotation = read_labelme(path)
    shapes = [
        replace(shape, label=class_map[shape.label])
        for shape in annotation.shapes
        if shape.label in class_map
    ]
    return replace(annotation, shapes=shapes)


def is_gyu_det(split: Path, class_names: dict[int, str]) -> bool:
    """Recognizes GYU-DET by its class names or, if it lists none, by its directory's name."""
    if class_names:
        return {name.casefold() for name in class_names.values()} == GYU_DET_CLASS_MAP.keys()
    directory_names = split.absolute().parts[-3:]
    return any(re.search("gyu.?det", name, re.IGNORECASE) for name in directory_names)


def map_gyu_det_classes(class_names: dict[int, str]) -> dict[int, str]:
    """Maps the listed names or, if `class_names` is empty, those of the authors' YAML file."""
    class_names = class_names or dict(enumerate(GYU_DET_CLASS_MAP))
    return {
        class_id: GYU_DET_CLASS_MAP.get(name.casefold(), name)
        for class_id, name in class_names.items()
    }
