"""Times the label readers and `check_data` on generated datasets of 200 and 2,000 images."""

import io
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from timing import create_parser, time_call

from crack_tf.data.checking import check_data
from crack_tf.data.samples import read_samples
from crack_tf.data.synthetic import synthetic_scene

SIDE_PX = 512
LABEL_FORMATS = ("masks", "yolo", "coco", "labelme", "cvat")


def encode_image(pixels: np.ndarray, image_format: str) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, image_format)
    return buffer.getvalue()


def write_dataset(root: Path, image_count: int) -> None:
    """Writes one crack per image in every format, and a `train.txt` that lists the images."""
    scene = synthetic_scene((SIDE_PX, SIDE_PX), seed=1, width_px=3)
    centerline = scene.cracks[0].points[::4]
    polygon = np.concatenate([centerline - 1, centerline[::-1] + 1]).round(2)
    coordinates = polygon.ravel().tolist()
    labelme = {"imagePath": "", "shapes": [{"label": "crack", "points": polygon.tolist()}]}
    contents = {
        "images/{}.jpg": encode_image(scene.photo, "JPEG"),
        "masks/{}.png": encode_image(scene.mask, "PNG"),
        "labels/{}.txt": " ".join(map(str, [0, *(polygon / SIDE_PX).ravel()])).encode(),
        "labels/{}.json": json.dumps(labelme).encode(),
    }
    indices = range(image_count)
    for pattern, content in contents.items():
        (root / pattern).parent.mkdir(exist_ok=True)
        for index in indices:
            (root / pattern.format(index)).write_bytes(content)
    (root / "classes.txt").write_text("crack")
    (root / "train.txt").write_text("\n".join(f"./images/{index}.jpg" for index in indices))

    coco = {
        "images": [{"id": index, "file_name": f"{index}.jpg"} for index in indices],
        "annotations": [
            {"image_id": index, "category_id": 0, "segmentation": [coordinates]}
            for index in indices
        ],
        "categories": [{"id": 0, "name": "crack"}],
    }
    (root / "coco.json").write_text(json.dumps(coco))
    points = ";".join(f"{x},{y}" for x, y in polygon)
    shape = f'<polygon label="crack" points="{points}"/>'
    images = "".join(f'<image name="{index}.jpg">{shape}</image>' for index in indices)
    (root / "cvat.xml").write_text(f"<annotations>{images}</annotations>")


def main() -> None:
    options = create_parser(__doc__).parse_args()
    for image_count in (4,) if options.smoke else (200, 2000):
        with TemporaryDirectory() as directory:
            write_dataset(Path(directory), image_count)
            for label_format in LABEL_FORMATS:
                read = partial(read_samples, directory, label_format=label_format)
                timing = time_call(read, options.repeats)
                assert sum(sample.has_cracks for sample in timing.result) == image_count
                print(f"read_samples, {image_count} images, {label_format}: {timing}")
            timing = time_call(partial(check_data, directory, label_format="yolo"), options.repeats)
            print(f"check_data, {image_count} images, yolo: {timing}")


if __name__ == "__main__":
    main()
