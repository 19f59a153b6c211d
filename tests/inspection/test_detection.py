"""`detect`, and the defects of `inspect`, with a detector whose output is known."""

import json

import keras
import numpy as np
import pytest
from drawing import save_image
from PIL import Image
from report_samples import (
    load_single_result,
    read_csv,
)

import crack_tf
import crack_tf_launcher
from crack_tf.layers import YoloGrids

RED, GREEN, BLUE = (255, 90, 90), (90, 255, 90), (90, 90, 255)
UNSUPPORTED_CLASSES = ["seepage", "honeycomb", "pitting", "cavity"]


def create_color_detector(class_names=("Cracks", "spalling", "exposed_rebar")):
    """Puts a box on each 8 px cell of its 64 px input that is red, green or blue: a class each."""
    image, grids, depth = keras.Input((None, None, 3)), [], 5 + len(class_names)
    for stride in (8, 16, 32):
        conv = keras.layers.Conv2D(3 * depth, 1)
        grids.append(conv(keras.layers.AveragePooling2D(stride)(image)))
        kernel, bias = np.zeros((1, 1, 3, 3 * depth)), np.zeros(3 * depth)
        bias[4::depth] = -50
        if stride == 8:
            kernel[0, 0, :, 5:depth] = np.eye(3, len(class_names))
            bias[4], bias[5:depth] = 50, -235
        conv.set_weights([kernel, bias])
    return keras.Model(image, YoloGrids(class_names, [(8, 8)] * 9, input_px=64)(grids))


def draw_wall(**patches):
    """Returns 256×512 of noise, where a detector cell is 64 px; `spalling=box` fills a box."""
    image = np.random.default_rng(0).integers(150, 190, (256, 512, 1), "uint8").repeat(3, 2)
    for name, (left, top, right, bottom) in patches.items():
        image[top:bottom, left:right] = {"crack": RED, "spalling": GREEN, "rebar": BLUE}[name]
    return image


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    create_color_detector().save(path := tmp_path_factory.mktemp("model") / "colors.keras")
    return path


@pytest.fixture
def run_command(darkness_model, detector, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {
        "inspect": ["--out", "out", "--model", darkness_model, "--detector", detector],
        "detect": ["--out", "boxes.csv", "--model", detector],
    }
    return lambda name, *arguments: crack_tf_launcher.main(
        list(map(str, [name, *options[name], *arguments]))
    )


def test_inspect_keeps_defect_boxes_and_drops_crack_boxes(darkness_model, detector):
    image = draw_wall(crack=(0, 0, 64, 64), spalling=(384, 64, 448, 128))

    result = crack_tf.inspect(image, model=darkness_model, detector=detector, mm_per_px=0.5)

    assert result.defects == [crack_tf.Defect("spalling", 1, (384, 64, 448, 128), id=1)]
    assert (result.status, result.found) == ("no cracks found", {"spalling": 1})
    assert result.not_looked_for == UNSUPPORTED_CLASSES
    html = result._repr_html_()
    for text in ("spalling: 1; no cracks found", "32 × 32 mm", "Not looked for: seepage"):
        assert text in html


def test_inspect_saves_defects_and_searched_classes(run_command, tmp_path, capsys):
    save_image(tmp_path / "photos/a.png", draw_wall(rebar=(384, 64, 448, 128)))
    save_image(tmp_path / "photos/b.png", draw_wall())
    (tmp_path / "photos/c.png").touch()

    assert run_command("inspect", "photos") == 1

    a, b, c = map(json.loads, (tmp_path / "out/results.jsonl").read_bytes().splitlines())
    (defect,) = a["defects"]
    expected = {"label": "exposed_rebar", "score": 1, "box": [384, 64, 448, 128], "id": 1}
    assert {name: defect[name] for name in expected} == expected
    assert (b["defects"], b["found"], b["not_looked_for"]) == ([], {}, UNSUPPORTED_CLASSES)
    assert (b["looked_for"], c["looked_for"]) == (["crack", "spalling", "exposed_rebar"], [])
    rows = read_csv(tmp_path / "out/photos.csv")
    assert [row["other_defects"] for row in rows] == ["exposed_rebar: 1", "none found", ""]
    output = capsys.readouterr().out
    assert "Photos with another defect and no crack: 1" in output
    assert f"Not looked for: {', '.join(UNSUPPORTED_CLASSES)}." in output


def test_rerun_applies_changed_detector_and_tile_size(run_command, tmp_path):
    save_image(tmp_path / "a.png", draw_wall(spalling=(16, 8, 24, 16)))

    def inspect_boxes(*options):
        assert run_command("inspect", "a.png", *options) == 0
        return [defect.box for defect in load_single_result(tmp_path / "out").defects]

    assert inspect_boxes() == []
    assert inspect_boxes("--tile-px", 64) == [(16, 8, 24, 16)]
    assert inspect_boxes("--detector", "none") == []
    assert "spalling" in load_single_result(tmp_path / "out").not_looked_for
    assert not (tmp_path / "out/defects.csv").exists()
    assert read_csv(tmp_path / "out/photos.csv")[0]["defects"] == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect", "--tile-px", 8], "at least 32"),
        (["detect", "--tile-px", 0], "at least 32"),
        (["inspect", "--tile-px", 64, "--detector", "none"], "turned off"),
        (["inspect", "--detector", "fast_unet"], "detector"),
        (["detect", "--out", "a.png"], "must be a .csv"),
    ],
)
def test_usage_error_writes_nothing(run_command, tmp_path, capsys, arguments, message):
    save_image(tmp_path / "a.png", draw_wall())

    assert run_command(*arguments, "a.png") == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]


def test_crack_only_detector_raises(darkness_model):
    with pytest.raises(ValueError, match="finds only cracks"):
        crack_tf.inspect(
            draw_wall(), model=darkness_model, detector=create_color_detector(["crack"])
        )


def test_detect_writes_row_per_photo_in_upright_coordinates(run_command, tmp_path, capsys):
    exif = Image.Exif()
    exif[0x0112] = 8
    image = draw_wall(crack=(0, 0, 64, 64), spalling=(384, 64, 448, 128))
    jpeg = save_image(
        tmp_path / "=a.jpg", np.rot90(image, -1), exif=exif, subsampling=0
    ).read_bytes()
    save_image(tmp_path / "b.png", draw_wall())
    (tmp_path / "cut.jpg").write_bytes(jpeg[:-3000])

    assert run_command("detect", ".") == 1

    rows = read_csv(tmp_path / "boxes.csv")
    assert sorted(list(row.values())[:-1] for row in rows) == [
        ["'=a.jpg", "found", "Cracks", "1.0", "0", "0", "64", "64"],
        ["'=a.jpg", "found", "spalling", "1.0", "384", "64", "448", "128"],
        ["b.png", "none found", *[""] * 6],
        ["cut.jpg", "failed", *[""] * 6],
    ]
    assert [row["looked_for"] for row in rows[2:]] == ["Cracks, spalling, exposed_rebar", ""]
    output = capsys.readouterr()
    assert "FAILED: cut.jpg" in output.err
    assert f"Not looked for: {', '.join(UNSUPPORTED_CLASSES)}." in output.out


def test_failed_detection_has_no_defect_list(detector, tmp_path):
    save_image(tmp_path / "a.jpg", draw_wall(spalling=(16, 16, 32, 32)))
    (tmp_path / "b.jpg").touch()

    a, b = crack_tf.detect(tmp_path, model=detector, tile_px=128, progress=False)

    assert [defect.box for defect in a.defects] == [(16, 16, 32, 32)]
    assert (b.defects, b.status) == (None, "failed")
    with pytest.raises(ValueError, match=r"b\.jpg is empty"):
        crack_tf.detect(tmp_path / "b.jpg", model=detector)
