"""Times the editor in Chromium: from the input event of an edit to the frame that shows it.

python benchmarks/review.py [--photos 200 2000]

The edited photo has 24 MP. Each edit follows the previous one at once, while the outputs are being
rewritten in the background.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import Page, sync_playwright
from report import SCALE, create_survey
from timing import create_parser, time_call

from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.output_images import save_mask, save_photo
from crack_tf.inspection.results import Result
from crack_tf.measurement.measure import measure
from crack_tf.report import build_report

CHROMIUM_ARGUMENTS = ["--disable-background-networking", "--disable-component-update"]
CRACKS_PER_PHOTO = 15
PHOTO_NAME = "edited.jpg"
TIMEOUT_MS = 600_000

# Resolves to the milliseconds from the last input event to the frame after the edit's reply.
LATENCY_PROBE = """() => {
  window.latency = new Promise((resolve) => {
    let inputTime;
    const listeners = new AbortController();
    const options = { capture: true, signal: listeners.signal };
    for (const type of ["keydown", "pointerup"]) {
      addEventListener(type, (event) => (inputTime = event.timeStamp), options);
    }
    let hasStarted = false;
    const onStatus = () => {
      hasStarted ||= client.pendingCount > 0;
      if (!hasStarted || client.pendingCount > 0) return;
      listeners.abort();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - inputTime)));
    };
    client.addEventListener("status", onStatus, options);
  });
}"""
TO_SCREEN = """([x, y]) => {
  const point = new DOMPoint(x, y).matrixTransform(viewer.stage.svgLayer.getScreenCTM());
  return [point.x, point.y];
}"""


def add_edited_photo(root: Path, size: tuple[int, int]) -> list[np.ndarray]:
    """Saves a photo of wavy lines, of which the last was missed, and returns the lines."""
    rng, (height, width) = np.random.default_rng(0), size
    image = rng.integers(160, 190, (height, width, 1), np.uint8).repeat(3, axis=2)
    mask = np.zeros(size, np.uint8)
    x = np.linspace(0.1 * width, 0.9 * width, 400)
    rows = np.linspace(0.05 * height, 0.95 * height, CRACKS_PER_PHOTO + 1)
    lines = [np.column_stack([x, y + 0.008 * height * np.sin(x / 90)]) for y in rows]
    polylines = [line.round().astype(np.int32) for line in lines]
    cv2.polylines(image, polylines, False, (40, 40, 40), 4)
    cv2.polylines(mask, polylines[:-1], False, 1, 6)

    output_directory = OutputDirectory(root)
    files = save_photo(output_directory, PHOTO_NAME, image)
    files |= save_mask(output_directory, PHOTO_NAME, image, mask.view(bool), [])
    result = Result(
        path=PHOTO_NAME,
        name=PHOTO_NAME,
        size=size,
        cracks=measure(image, mask, SCALE),
        scale=SCALE,
        original_scale=SCALE,
        photo_sha256="edited",
        files=files,
    )
    output_directory.append(result)
    return lines


def time_edits(page: Page, lines: list[np.ndarray], repeats: int) -> dict[str, list[float]]:
    """Makes each kind of edit and undoes them, `repeats` times. Returns latencies in ms."""
    latencies_ms = defaultdict(list)

    def time_edit(name: str, send_input: Callable[..., object], *arguments: object) -> None:
        page.evaluate(LATENCY_PROBE)
        send_input(*arguments)
        latencies_ms[name].append(page.evaluate("latency"))
        if page.locator("#toast.error").is_visible():
            raise RuntimeError(f"{name} was refused: {page.inner_text('#toast')}")

    def click_pixel(point: np.ndarray) -> None:
        page.mouse.click(*page.evaluate(TO_SCREEN, point.tolist()))

    press = page.keyboard.press
    for _ in range(repeats):
        press("v")
        click_pixel(lines[0][200])
        time_edit("reject", press, "x")
        press("d")
        for point in lines[-1][[0, 100, 200, 300, -1]]:
            click_pixel(point)
        time_edit("draw", press, "Enter")
        press("t")
        time_edit("trim", click_pixel, lines[3][10])
        press("s")
        time_edit("split", click_pixel, lines[5][200])
        time_edit("join", press, "j")
        page.fill("#gauge-width", "0.3")
        time_edit("gauge reading", press, "Enter")
        for _ in range(6):
            time_edit("undo", press, "Control+z")
    return latencies_ms


def time_editor(root: Path, lines: list[np.ndarray], repeats: int) -> None:
    command = [sys.executable, "-m", "crack_tf_launcher", "review", str(root), "--no-browser"]
    start = time.perf_counter()
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as driver,
    ):
        try:
            url = next(line for line in server.stdout if line.startswith("Editor: ")).split()[1]
            print(f"  start the server: {time.perf_counter() - start:.1f} s")
            browser = driver.chromium.launch(
                executable_path=shutil.which("chromium"), args=CHROMIUM_ARGUMENTS
            )
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(TIMEOUT_MS)
            start = time.perf_counter()
            page.goto(f"{url}#view={PHOTO_NAME}")
            page.wait_for_selector("#stage .line")
            print(f"  load the page and a photo: {time.perf_counter() - start:.1f} s")
            for name, values in time_edits(page, lines, repeats).items():
                print(
                    f"  {name}: median {statistics.median(values):.0f} ms, max {max(values):.0f} ms"
                )
        finally:
            server.kill()


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--photos", type=int, nargs="+", default=[200, 2000])
    arguments = parser.parse_args()
    size = (600, 900) if arguments.smoke else (4000, 6000)
    for photo_count in [2] if arguments.smoke else arguments.photos:
        with tempfile.TemporaryDirectory() as directory:
            create_survey(Path(directory), photo_count - 1, CRACKS_PER_PHOTO)
            lines = add_edited_photo(Path(directory), size)
            print(f"{photo_count} photos, editing one of {size[0] * size[1] / 1e6:.0f} MP")
            print(f"  first build of the report: {time_call(partial(build_report, directory))}")
            time_editor(Path(directory), lines, 1 if arguments.smoke else arguments.repeats)


if __name__ == "__main__":
    main()
