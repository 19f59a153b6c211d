"""The examples in README.md and docs/, run on a few small synthetic photos.

A page's blocks run in order, with one namespace, in a directory that `example_directory`
fills. Each `fit` is cut to one step on one image, and `synthetic_samples` to a few samples. These
are only checked for their syntax:

- a block under the line `<!-- not run: WHY -->`, or with a server's address in it;
- a `crack-tf` command with a CAPITAL placeholder outside [brackets], or that trains or exports.
"""

import re
import shlex
import shutil
from pathlib import Path

import keras
import pytest
import tensorflow as tf
from fast_training import compile_eagerly, reduce_graph_cost
from PIL import Image

import crack_tf
from crack_tf.data import synthetic_samples
from crack_tf.models.saving import get_model_path
from crack_tf_launcher import build_parser, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SLOW_PAGES = ("models.md",)  # It trains ST-UNet and YOLOv3.

BLOCK = re.compile(r"(<!-- not run: .+ -->\n+)?^```(\w*)\n((?s:.*?))^```", re.M)
COMMAND = re.compile(r"^(?:\$ )?(?:\.venv/bin/)?crack-tf (.+)", re.M)
ADDRESS = re.compile(r"://|127\.0\.0\.1|localhost")
PLACEHOLDER = re.compile(r"[A-Z_]+\b.*")
SLOW_COMMANDS = ("train", "export")

SIZE = (96, 128)
MAX_SAMPLE_COUNT = 4
MASK_SETS = ("deepcrack", "crack500", "bridges", "my_photos")
BOX_SETS = {"spalling_rebar": "[exposed_rebar, spalling]", "crack_polygons": "[crack]"}
CLASS_SETS = ("metu", "sdnet2018")
UNLABELED_PHOTOS = ("pier.jpg", "photo.jpg", "patch.jpg", "photos/pier.jpg", "patches/patch.jpg")


def create_scene(seed, size=SIZE, cracks=1):
    return crack_tf.data.synthetic_scene(size, seed=seed, cracks=cracks, width_px=4, lookalikes=0)


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    """A directory with the files and the sets that the docs name."""
    directory = tmp_path_factory.mktemp("example_directory")

    def create_path(name):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        return directory / name

    shutil.copy(get_model_path("fast_unet"), create_path("runs/mine/model.keras"))
    for name in UNLABELED_PHOTOS:
        Image.fromarray(create_scene(7, (227, 300)).photo).save(create_path(name))
    for seed, split in enumerate(["train", "train", "val", "test"]):
        scene = create_scene(seed)
        for name in (*MASK_SETS, *BOX_SETS):
            Image.fromarray(scene.photo).save(create_path(f"{name}/{split}/images/{seed}.jpg"))
        for name in MASK_SETS:
            Image.fromarray(scene.mask).save(create_path(f"{name}/{split}/masks/{seed}.png"))
        for name, classes in BOX_SETS.items():
            create_path(f"{name}/{split}/labels/{seed}.txt").write_text("0 0.5 0.5 0.6 0.4")
            create_path(f"{name}/data.yaml").write_text(f"names: {classes}")
    for seed in range(16):
        patch = Image.fromarray(create_scene(seed, cracks=seed % 2).photo)
        for name in CLASS_SETS:
            patch.save(create_path(f"{name}/{'Positive' if seed % 2 else 'Negative'}/{seed}.jpg"))
    return directory


@pytest.fixture
def run_page(example_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_directory, tmp_path / "page"))
    # `download` finds the sets here, and has nowhere else to look.
    monkeypatch.setenv("CRACK_TF_CACHE", ".")
    monkeypatch.setenv("CRACK_TF_MIRROR", (tmp_path / "no mirror").as_uri())
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    original_fit = keras.Model.fit

    def fit_one_step(model, x, *data, **options):
        options |= {"epochs": 1, "steps_per_epoch": 1, "validation_steps": 1}
        x = x.rebatch(1) if isinstance(x, tf.data.Dataset) else x
        return original_fit(model, x, *data, **options)

    def create_few_samples(count, *arguments, **options):
        return synthetic_samples(min(count, MAX_SAMPLE_COUNT), *arguments, **options)

    monkeypatch.setattr(keras.Model, "fit", fit_one_step)
    monkeypatch.setattr(crack_tf.data, "synthetic_samples", create_few_samples)
    with compile_eagerly(), reduce_graph_cost():
        yield run_examples


def run_examples(text, page):
    scene = create_scene(7)
    names = {"crack_tf": crack_tf, "photo": scene.photo, "mask": scene.mask}
    for block in BLOCK.finditer(text):
        skip_marker, language, source = block.groups()
        runs = not skip_marker and not ADDRESS.search(source)
        if language == "python":
            # Blank lines in front, so that a traceback gives the line of the page.
            code = compile("\n" * text.count("\n", 0, block.start(3)) + source, page, "exec")
            if runs:
                exec(code, names)
        else:
            for line in COMMAND.findall(source.replace("\\\n", " ")):
                run_command(line, runs)


def run_command(line, runs):
    # With every [option], the first of a|b|c, and a number for X and N.
    expanded_line = re.sub(r"\b[XN]\b", "1", re.sub(r"[][]|\|[\w|]+", "", line))
    arguments = build_parser().parse_args(shlex.split(expanded_line, comments=True))

    words = shlex.split(re.sub(r"\[.*?\]", "", line), comments=True)
    if runs and arguments.command not in SLOW_COMMANDS and not any(map(PLACEHOLDER.match, words)):
        assert main(words) == 0, f"crack-tf {line}"


@pytest.mark.parametrize(
    "page",
    [pytest.param(x, marks=pytest.mark.slow if x.name in SLOW_PAGES else ()) for x in PAGES],
    ids=lambda page: page.name,
)
def test_page_examples_run(page, run_page):
    run_page(page.read_text("utf-8"), str(page))


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("```python\ncrack_tf.no_such_call()\n```", AttributeError),
        ("<!-- not run: slow -->\n```python\nprint(\n```", SyntaxError),
        ("```\ncrack-tf check-data no_such_set\n```", AssertionError),
        ("```\ncrack-tf report DIR [--no-such-option]\n```", SystemExit),
    ],
)
def test_invalid_example_raises(block, error, run_page):
    with pytest.raises(error):
        run_page(f"# Title\n\n{block}\n", "page.md")
