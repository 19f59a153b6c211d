"""`crack-tf demo`."""

from argparse import Namespace
from pathlib import Path
from typing import cast

from crack_tf import Result, inspect
from crack_tf.data import synthetic_scene
from crack_tf.image.io import encode_jpeg
from crack_tf.inspection.output_directory import OutputDirectory

MM_PER_PX = 0.1
WIDTH_PX = 4


def run(arguments: Namespace) -> int:
    scene = synthetic_scene((1200, 1600), seed=7, width_px=WIDTH_PX, lookalikes=3)
    output_directory = Path(arguments.out)
    filename = OutputDirectory(output_directory).write("scene.jpg", encode_jpeg(scene.photo))
    result = inspect(
        output_directory / filename,
        output_directory,
        mm_per_px=MM_PER_PX,
        limit_mm=0.3,
        structure="Generated scene",
    )

    length_mm = scene.cracks[0].length_px * MM_PER_PX
    print(f"Drawn: a crack {length_mm:.0f} mm long and {WIDTH_PX * MM_PER_PX:.2f} mm wide")
    for crack in cast(Result, result).cracks:
        print(f"Found: a crack {crack.length_mm:.0f} mm long and {crack.mean_width_mm:.2f} mm wide")
    for defect in cast(Result, result).defects:
        print(f"Found: {defect.label}")
    return 0
