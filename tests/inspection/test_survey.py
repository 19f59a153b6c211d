"""`crack-tf inspect`: its outputs, and their protection against errors and other writers."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from drawing import create_cracked_image, save_image
from PIL import Image
from survey_helpers import read_crack_rows, read_field, read_mask, read_records, save_photos

import crack_tf_launcher
from crack_tf.data.samples import read_samples
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.report import build_report


def test_inspect_writes_record_mask_and_overlay(run_inspect, capsys):
    image, mask = create_cracked_image()
    save_image(Path("photos/pier.png"), image)

    assert run_inspect("photos", "--mm-per-px", "0.5") == 0

    (record,) = read_records().values()
    assert record["path"] == str(Path("photos/pier.png"))
    assert (record["format"], record["error"], record["defects"]) == (1, None, [])
    assert (record["mask"], record["mm_per_px"]) == ("masks/pier.png.png", 0.5)
    assert record["cracks"][0]["length_mm"] == pytest.approx(100, rel=0.02)
    assert record["cracks"][0]["mean_width_mm"] == pytest.approx(2, rel=0.1)
    assert np.array_equal(read_mask(record), mask)
    red, green, _ = Image.open(Path("out", record["overlay"])).getpixel((100, 42))
    assert red > green + 80
    assert "Photos: 1 (cracked: 1)" in capsys.readouterr().out


def test_unreadable_photos_fail_individually(run_inspect, capsys):
    jpeg = save_image(Path("photos/good.jpg"), create_cracked_image()[0]).read_bytes()
    contents = {"cut.jpg": jpeg[:2000], "empty.jpg": b"", "text.jpg": b"hello", "raw.dng": b"II*"}
    for name, data in contents.items():
        Path("photos", name).write_bytes(data)

    assert run_inspect("photos") == 1

    records, stderr = read_records(), capsys.readouterr().err
    assert records["good.jpg"]["status"] == "cracked"
    for name in contents:
        assert name in records[name]["error"]
        assert name in stderr
        assert (records[name]["status"], records[name]["mask"]) == ("failed", None)


def test_encoding_error_fails_only_its_photo(run_inspect):
    save_photos("photos", {"b.jpg": 9})
    save_image(Path("photos/a.png"), np.full((1, 66_000), 200, "uint8"))  # Too wide for JPEG.

    assert run_inspect("photos") == 1
    assert read_field("status") == {"a.png": "failed", "b.jpg": "cracked"}


def test_jpeg_copy_has_no_exif_and_is_lossless_unless_large(run_inspect):
    exif = Image.Exif()
    exif[0x013B] = "secret"
    small = save_image(Path("photos/a.jpg"), create_cracked_image()[0], quality=60, exif=exif)
    large = save_image(Path("photos/b.jpg"), create_cracked_image()[0], quality=100, exif=exif)

    run_inspect("photos")

    small_copy, large_copy = (Path("out", files["photo"]) for files in read_field("files").values())
    assert np.array_equal(Image.open(small_copy), Image.open(small))
    assert large_copy.stat().st_size < large.stat().st_size / 2
    assert b"secret" not in small_copy.read_bytes() + large_copy.read_bytes()


@pytest.mark.parametrize("out", ["alice/out", "shared/out"])
def test_outputs_do_not_contain_home_directory(run_inspect, tmp_path, monkeypatch, out):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "alice"))
    save_photos("alice/photos", {"a.jpg": 9})
    Path("alice/photos/empty.jpg").touch()
    Path("alice/scales.csv").write_text("photo,mm_per_px\na.jpg,2\n")

    options = ["--scale-csv", tmp_path / "alice/scales.csv"]
    assert run_inspect(tmp_path / "alice/photos", *options, out=tmp_path / out) == 1

    files = filter(Path.is_file, Path(out).rglob("*"))
    assert [file for file in files if b"alice" in file.read_bytes()] == []
    assert next(OutputDirectory(out).read_results()).source_path == tmp_path / "alice/photos/a.jpg"


def test_locked_csv_gets_alternative_name(run_inspect, monkeypatch):
    def replace_unless_locked(path, target):
        if target.name == "cracks.csv":
            raise PermissionError
        os.replace(path, target)  # noqa: PTH105

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    save_photos("photos", {"a.jpg": 9})

    assert run_inspect("photos") == 0
    assert b"a.jpg" in Path("out/cracks (2).csv").read_bytes()


def test_user_files_are_never_overwritten(run_inspect):
    save_photos("photos", {"a.jpg": 9})
    user_mask = save_image(Path("out/masks/a.jpg.png"), create_cracked_image(row=50)[1])
    expected_mask = user_mask.read_bytes()
    run_inspect("photos")
    edited_overlay = Path("out/overlays/a.jpg.jpg")
    edited_overlay.write_bytes(b"annotated")

    assert run_inspect("photos", "--mm-per-px", "1") == 0

    assert (user_mask.read_bytes(), edited_overlay.read_bytes()) == (expected_mask, b"annotated")
    assert read_crack_rows() == {"a.jpg": 9}


@pytest.mark.parametrize(
    "text",
    [
        '{"mine": 1}',
        '{"format": 1, "name": 7}',
        '{"format": 1, "path": "a", "name": "a"}\n',
        "[" * 200_000,
        '{"format": ' + "[" * 200_000,
        '{"format": 1, "path": "a", "name": "a", "cracks": ' + "[" * 200_000 + "\n",
    ],
    ids=range(6),
)
def test_foreign_results_file_is_refused_and_kept(run_inspect, capsys, text):
    save_photos("photos", {"a.jpg": 9})
    Path("results.jsonl").write_text(text)

    assert run_inspect("photos", out=".") == 2
    assert Path("results.jsonl").read_text() == text
    assert "line 1 is not a crack_tf result" in capsys.readouterr().err


def test_killed_run_resumes(run_inspect, inspected_names, darkness_model, monkeypatch):
    # Importing TensorFlow sets this in the test's process, and the command would inherit it.
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    first = save_image(Path("photos/0.jpg"), create_cracked_image((900, 1200))[0])
    for index in range(1, 30):
        shutil.copy(first, first.with_stem(str(index)))
    results = Path("out/results.jsonl")
    command = [sys.executable, "-m", "crack_tf_launcher", "inspect", "photos", "--out", "out"]
    command += ["--model", darkness_model, "--detector", "none"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not (results.exists() and b"\n" in results.read_bytes()):
            time.sleep(0.005)
        process.kill()
        stderr = process.stderr.read().decode()
    finished_count = results.read_bytes().count(b"\n")
    with results.open("ab") as file:
        file.write(b'{"format": 1, "path": "photos/half a li')

    assert build_report("out").photos == {"cracked": finished_count, "failed": 30 - finished_count}
    assert run_inspect("photos") == 0

    assert finished_count > 0
    assert len(inspected_names) == 30 - finished_count
    assert list(read_field("status").values()) == ["cracked"] * 30
    assert [line for line in stderr.splitlines() if line.strip() and "/30" not in line] == []


def test_concurrent_run_is_refused(run_inspect, capsys):
    save_photos("photos", {"a.jpg": 9})

    with OutputDirectory("out").acquire_lock():
        assert run_inspect("photos") == 2
    assert "Another run" in capsys.readouterr().err


def test_marker_gives_scale_and_is_removed_from_mask(run_inspect):
    image, mask = create_cracked_image((400, 600))
    save_image(Path("photos/without.png"), image)
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    marker = np.pad(cv2.aruco.generateImageMarker(dictionary, 0, 120), 20, constant_values=255)
    image[150:310, 200:360] = marker[..., None]
    save_image(Path("other/with.png"), image)

    assert crack_tf_launcher.main(["marker", "--size-mm", "60"]) == 0
    assert run_inspect("photos", "other", "--marker-mm", "60") == 0
    assert crack_tf_launcher.main(["report", "out", "--structure", "Pier 7"]) == 0

    with_marker, without_marker = read_records().values()
    assert (with_marker["scale"]["source"], without_marker["mm_per_px"]) == ("marker", None)
    assert with_marker["cracks"][0]["length_mm"] == pytest.approx(300, rel=0.02)
    assert np.array_equal(read_mask(with_marker), mask)
    assert Path("marker.pdf").read_bytes().startswith(b"%PDF")
    assert "Pier 7" in Path("out/report.html").read_text("utf-8")


def test_labelme_output_loads_as_dataset(run_inspect):
    save_photos("photos", {"north/a.jpg": 9})

    run_inspect("photos", "--labelme")

    (sample,) = read_samples("out/labelme")
    assert np.array_equal(sample.load()[1], create_cracked_image(row=9)[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no file or directory nowhere"),
        (["empty"], "no photos in empty"),
        (["photos", "--mm-per-px", "0"], "mm_per_px"),
        (["photos", "--limit-mm", "nan"], "limit_mm"),
        (["photos", "--mm-per-px", "1", "--distance-m", "2"], "one source of scale"),
    ],
)
def test_usage_error_writes_nothing(run_inspect, capsys, arguments, message):
    save_photos("photos", {"a.jpg": 9})
    Path("empty").mkdir()

    assert run_inspect(*arguments) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()
