import numpy as np
import pytest
from drawing import create_cracked_image, save_image, save_mask_dataset, save_patches

import crack_tf_launcher.data
from crack_tf.cli.check_data import run
from crack_tf.data.formats.labels import LABEL_FORMATS
from crack_tf.image.drawing import get_class_color
from crack_tf.image.io import read_photo

BOX = "0.5 0.5 0.2 0.2"
POLYGON = "0.1 0.1 0.3 0.2 0.2 0.4"


@pytest.fixture
def run_check(tmp_path, monkeypatch, capsys):
    """Runs the command, and returns its exit status and its lines with single spaces."""
    monkeypatch.chdir(tmp_path)

    def run_check(arguments):
        status = run(
            crack_tf_launcher.build_parser().parse_args(["check-data", *arguments.split()])
        )
        lines = capsys.readouterr().out.replace("\\", "/").splitlines()
        return status, [" ".join(line.split()) for line in lines]

    return run_check


def save_yolo(root, labels, class_names="[Spalling, 露筋, seepage]"):
    for row, (name, text) in enumerate(labels.items()):
        split, stem = name.split("/")
        save_image(root / split / "images" / f"{stem}.png", create_cracked_image(row=row)[0])
        (root / split / "labels").mkdir(exist_ok=True)
        if text is not None:
            (root / split / "labels" / f"{stem}.txt").write_text(text)
    (root / "data.yaml").write_text(f"names: {class_names}", "utf-8")


def test_valid_dataset_is_counted_and_drawn(run_check, tmp_path):
    labels = {"train/a": f"0 {BOX}\n0 0.2 0.2 0.1 0.1", "train/b": None, "valid/c": f"1 {BOX}"}
    save_yolo(tmp_path / "set", labels)

    status, lines = run_check("set --out sheets/set.png")

    assert status == 0
    assert lines[2:12] == [
        "train val",
        "images 2 1",
        "background images 1 0",
        "exposed_rebar boxes 0 1",
        "seepage boxes 0 0",
        "spalling boxes 2 0",
        "",
        "Problems: none",
        "Warnings: none",
        "Valid for a detector: yes",
    ]
    sheet = read_photo(tmp_path / "sheets/set.png")
    for name, is_drawn in [("spalling", True), ("exposed_rebar", True), ("seepage", False)]:
        assert (sheet == get_class_color(name)).all(-1).any() == is_drawn


def test_every_problem_and_warning_is_listed(run_check, tmp_path):
    labels = {f"train/{name}": f"0 {BOX}" for name in "abc"}
    labels |= {"train/d": "0 1 0.5 0.5 0.2\n0 0.5 0.5 0 0.2", "train/e": "0 x", "val/f": f"1 {BOX}"}
    save_yolo(tmp_path / "set", labels)
    for name in "bc":
        (tmp_path / f"set/train/images/{name}.png").write_bytes(b"")
    save_image(tmp_path / "set/val/images/f.png", create_cracked_image(row=0)[0])
    (tmp_path / "set/val/labels/g.txt").write_text(f"0 {BOX}")

    status, lines = run_check("set")

    assert status == 1
    first, second, *others = lines[lines.index("Problems: 3") + 1 : -1]
    assert "set/train/images/b.png" in first and "set/train/images/c.png" in second
    assert others == [
        "set/train/labels/e.txt, line 1 is not a class id and x y pairs: '0 x'",
        "Warnings: 4",
        "set/train/labels/d.txt, line 1 lies partly outside the image, and is clipped",
        "set/train/labels/d.txt, line 2 has no width or no height, and is dropped",
        "set/val/labels/g.txt has no image",
        "The same image is in train and val: set/train/images/a.png and set/val/images/f.png.",
        "Valid for a detector: no",
    ]


@pytest.mark.parametrize(
    ("labels", "expected_status"),
    [
        ({"train/a": "0 1 0.5 0.5 0.2"}, 0),  # A clipped box.
        ({"train/a": f"0 {BOX}", "test/b": "0 x"}, 0),  # Training never reads `test`.
        ({"train/a": ""}, 1),
        ({"val/a": f"0 {BOX}", "test/b": f"0 {BOX}"}, 1),
    ],
)
def test_exit_status_is_whether_training_accepts(run_check, tmp_path, labels, expected_status):
    save_yolo(tmp_path / "set", labels)

    assert run_check("set")[0] == expected_status


def test_crack_polygons_are_checked_for_both_tasks(run_check, tmp_path):
    save_yolo(tmp_path / "set", {"train/a": f"0 {POLYGON}"}, "[crack]")
    status, lines = run_check("set")
    assert (status, lines[0]) == (0, "set: polygons")
    assert {"crack polygons 1", "Valid for a detector: yes", "Valid for a segmenter: yes"} <= set(
        lines
    )

    save_yolo(tmp_path / "set", {"train/b": f"0 {BOX}"}, "[crack]")
    status, lines = run_check("set")
    assert (status, lines[0]) == (1, "set: polygons and boxes")
    problem = lines[lines.index("Problems: 1") + 1]
    assert problem.startswith("For a segmenter: set/train/labels/b.txt, line 1 has the type 'box'")
    assert run_check("set --task detector")[0] == 0


def test_each_missing_mask_is_listed(run_check, tmp_path):
    save_mask_dataset(tmp_path / "set", count=10)
    for index in range(7):  # More than one error message names.
        (tmp_path / f"set/masks/{index}.png").unlink()
    save_image(tmp_path / "set/masks/7.png", np.zeros((120, 200), bool))
    save_image(tmp_path / "set/masks/8.png", np.zeros((9, 9), bool))

    status, lines = run_check("set/images")

    assert status == 1
    assert {"images 2", "background images 1", "crack images 1", "Problems: 8"} <= set(lines)
    assert "No mask or label in set/masks for set/images/6.png." in lines


def test_crack_value_selects_classes(run_check, tmp_path):
    save_mask_dataset(tmp_path / "set", count=1)
    mask = create_cracked_image()[1].astype("uint8") * 255
    mask[:5] = 204
    save_image(tmp_path / "set/masks/0.png", mask)

    assert run_check("set")[0] == 1
    status, lines = run_check("set --crack-value 255")
    assert status == 0 and "Warnings: 1" in lines
    for options in ("all", "255,204", "255 --crack-value 204"):
        status, lines = run_check(f"set --crack-value {options}")
        assert status == 0 and "Warnings: none" in lines


def test_class_directories_are_counted(run_check, tmp_path):
    save_patches(tmp_path / "set")

    status, lines = run_check("set")
    assert status == 0
    assert {"images 20", "crack images 10", "no_crack images 10"} <= set(lines)

    for name in "01":
        (tmp_path / f"set/Positive/{name}.png").write_bytes(b"")
    assert "Problems: 2" in run_check("set")[1]


def test_nothing_is_written_without_out(run_check, tmp_path):
    save_mask_dataset(tmp_path)
    paths = set(tmp_path.rglob("*"))

    assert run_check(".")[0] == 0
    assert set(tmp_path.rglob("*")) == paths


def test_missing_directory_is_usage_error(run_check):
    with pytest.raises(ValueError, match="no dataset at nowhere"):
        run_check("nowhere")


def test_launcher_offers_every_label_format():
    assert list(LABEL_FORMATS) == crack_tf_launcher.data.LABEL_FORMATS
