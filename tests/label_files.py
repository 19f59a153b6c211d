"""Writers of small label files, independent of the readers under test."""

import json

import numpy as np
from drawing import create_cracked_image, save_image

SIZE = (100, 200)  # Not square: exposes swapped axes.
BOX = [20, 10, 60, 40]
RECTANGLE = [20, 10, 60, 10, 60, 40, 20, 40]


def save_test_image(path, **options):
    return save_image(path, create_cracked_image(SIZE)[0], **options)


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def format_voc(*objects, size=(0, 0)):
    template = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin>"
        "<xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    return (
        "<annotation><filename>stale.jpg</filename>"
        f"<size><height>{size[0]}</height><width>{size[1]}</width></size>"
        f"{''.join(template.format(name, *box) for name, box in objects)}</annotation>"
    )


def format_yolo(*objects):
    return "\r\n\r\n".join(
        f"{int(name != 'crack')} {(x0 + x1) / 400} {(y0 + y1) / 200} "
        f"{(x1 - x0) / 200} {(y1 - y0) / 100}"
        for name, (x0, y0, x1, y1) in objects
    )


def format_labelme(*objects, shape_type="rectangle"):
    shapes = [
        {"label": name, "shape_type": shape_type, "points": np.reshape(points, (-1, 2)).tolist()}
        for name, points in objects
    ]
    return json.dumps({"imagePath": "..\\old\\a.jpg", "shapes": shapes})


def format_coco(*objects, **overrides):
    """Formats COCO as Roboflow does, but with gaps in the ids."""
    annotations = [
        {"id": i, "image_id": 7, "category_id": 3 if name == "crack" else 9}
        | {"bbox": [x0, y0, x1 - x0, y1 - y0]}
        | overrides
        for i, (name, (x0, y0, x1, y1)) in enumerate(objects)
    ]
    categories = [
        {"id": 0, "name": "defects", "supercategory": "none"},
        {"id": 3, "name": "Cracks", "supercategory": "defects"},
        {"id": 9, "name": "spalling", "supercategory": "defects"},
    ]
    images = [{"id": 7, "file_name": "a.jpg", "height": 100, "width": 200}]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


LABEL_FILE_NAMES = {
    format_voc: "a.xml",
    format_yolo: "a.txt",
    format_labelme: "a.json",
    format_coco: "_annotations.coco.json",
}


def save_labeled_image(directory, name, text):
    save_test_image(directory / "a.jpg")
    write_text(directory / name, text)
    if name == "a.txt":
        write_text(directory / "classes.txt", "\ufeff裂缝\r\nspalling\r\n")
    return directory
