"""Executes each lesson and then its solutions, and saves both with their outputs.

python notebooks/teacher/execute.py [NUMBER...] [--real] [--short] [--out DIR]
"""

import argparse
import base64
import io
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook
from PIL import Image

SOLUTIONS_DIRECTORY = Path(__file__).resolve().parent
COURSE_DIRECTORY = SOLUTIONS_DIRECTORY.parent

# Running two steps eagerly is faster than tracing their graph.
SHORT_RUN_SETTINGS = """
EPOCHS, STEPS, IMAGE_COUNT = 1, 2, {image_count}
import tensorflow as tf
tf.config.run_functions_eagerly(True)
"""
# By lesson number. The others need 24 images for their classes, anchors and figures.
SHORT_RUN_IMAGE_COUNTS = {2: 8, 3: 8, 6: 4, 7: 4}
MAX_FIGURE_PX = 1000
MAX_PNG_BYTES = 50_000


def execute_lesson(
    lesson_path: Path, output_directory: Path, use_real_data: bool = False, is_short: bool = False
) -> float:
    """Runs a lesson and its solutions in one kernel. Returns the lesson's CPU time in seconds."""
    lesson = nbformat.read(lesson_path, as_version=4)
    solutions = nbformat.read(SOLUTIONS_DIRECTORY / lesson_path.name, as_version=4)
    title_cell, setup_cell, *lesson_cells = lesson.cells
    overrides = f"REAL_DATA = {use_real_data}"
    if is_short:
        image_count = SHORT_RUN_IMAGE_COUNTS.get(int(lesson_path.name[:2]), 24)
        overrides += SHORT_RUN_SETTINGS.format(image_count=image_count)
    timer_cell = new_code_cell("import time\nprint(time.process_time())")
    # The solutions' first code cell would run the lesson a second time.
    solution_cells = [cell for cell in solutions.cells if "%run" not in cell.source]
    combined = new_notebook()
    combined.cells = [title_cell, setup_cell, new_code_cell(overrides), *lesson_cells]
    combined.cells += [timer_cell, *solution_cells]
    with TemporaryDirectory() as directory:
        shutil.copytree(COURSE_DIRECTORY / "diagrams", Path(directory, "diagrams"))
        NotebookClient(combined, record_timing=False, coalesce_streams=True).execute(cwd=directory)

    for cell in combined.cells:
        if cell.cell_type == "code":
            cell.outputs = clean_outputs(cell.outputs)
    (output_directory / SOLUTIONS_DIRECTORY.name).mkdir(parents=True, exist_ok=True)
    nbformat.write(lesson, output_directory / lesson_path.name)
    nbformat.write(solutions, output_directory / SOLUTIONS_DIRECTORY.name / lesson_path.name)
    return float(timer_cell.outputs[0].text)


def clean_outputs(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Drops `stderr` and TensorFlow's logs, which can contain paths, and compresses the figures."""
    for output in outputs:
        if output.output_type == "stream":
            output.text = re.sub(r"(?m)^(INFO|WARNING):tensorflow:.*\n", "", output.text)
    return [compress_figure(output) for output in outputs if output.get("name") != "stderr"]


def compress_figure(output: NotebookNode) -> NotebookNode:
    """Converts a PNG above `MAX_PNG_BYTES` to JPEG, which is far smaller for photos."""
    png_bytes = base64.b64decode(output.get("data", {}).get("image/png", ""))
    if len(png_bytes) > MAX_PNG_BYTES:
        image = Image.open(io.BytesIO(png_bytes)).convert("RGB")
        image.thumbnail((MAX_FIGURE_PX, MAX_FIGURE_PX))
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=70)
        del output.data["image/png"]
        output.data["image/jpeg"] = base64.b64encode(buffer.getvalue()).decode()
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("numbers", nargs="*", type=int, metavar="NUMBER", help="default: all")
    parser.add_argument("--real", action="store_true", help="use real data, which may download")
    parser.add_argument("--short", action="store_true", help="train for two steps, as a check")
    parser.add_argument("--out", type=Path, default=COURSE_DIRECTORY, help="default: in place")
    arguments = parser.parse_args()
    if (arguments.real or arguments.short) and arguments.out.resolve() == COURSE_DIRECTORY:
        parser.error("--real and --short require --out: the saved outputs are full synthetic runs")
    lesson_paths = sorted(COURSE_DIRECTORY.glob("[0-9][0-9]_*.ipynb"))
    lessons = {int(path.name[:2]): path for path in lesson_paths}
    if not set(arguments.numbers) <= set(lessons):
        parser.error(f"NUMBER must be in {list(lessons)}, got {arguments.numbers}")

    for number in arguments.numbers or lessons:
        seconds = execute_lesson(lessons[number], arguments.out, arguments.real, arguments.short)
        print(f"{lessons[number].name}: {seconds:.0f} s of CPU time, without its solutions")


if __name__ == "__main__":
    main()
