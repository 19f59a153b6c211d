"""What a rerun repeats, and what it keeps when photos change, move or disappear."""

import json
import shutil
from pathlib import Path

import pytest
from drawing import build_threshold_segmenter, create_cracked_image, save_image
from PIL import Image
from PIL.ExifTags import IFD, Base
from survey_helpers import read_crack_rows, read_field, read_records, save_photos

from crack_tf.data.samples import read_samples


def save_timestamped_photo(path, row, second):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.DateTimeOriginal: f"2026:05:04 10:00:{second:02}"}
    save_image(Path(path), create_cracked_image(row=row)[0], format="PNG", exif=exif)


def test_rerun_inspects_only_changed_photos(run_inspect, inspected_names):
    def rerun(*arguments, **options):
        inspected_names.clear()
        assert run_inspect("photos", *arguments, **options) == 0
        return sorted(inspected_names)

    save_timestamped_photo("photos/a.jpg", row=9, second=1)
    save_timestamped_photo("photos/b.jpg", row=19, second=2)
    assert rerun() == ["a.jpg", "b.jpg"]
    assert rerun() == []

    save_timestamped_photo("photos/b.jpg", row=29, second=2)
    assert rerun() == ["b.jpg"]
    assert read_crack_rows() == {"a.jpg": 9, "b.jpg": 29}
    assert len(list(Path("out/copies").iterdir())) == 2

    Path("out/masks/a.jpg.png").unlink()
    assert rerun() == ["a.jpg"]

    assert rerun("--mm-per-px", "2") == ["a.jpg", "b.jpg"]
    Path("scales.csv").write_text("photo,mm_per_px\na.jpg,2\nb.jpg,3\n")
    assert rerun("--scale-csv", "scales.csv") == ["b.jpg"]

    build_threshold_segmenter(90).save("other.keras")
    assert rerun(model="other.keras") == ["a.jpg", "b.jpg"]


def test_reserialized_results_are_up_to_date(run_inspect, inspected_names):
    save_photos("photos", {"a.jpg": 9, "桥.jpg": 19})
    run_inspect("photos")
    expected = read_records()
    lines = [json.dumps(record, sort_keys=True) for record in expected.values()]
    Path("out/results.jsonl").write_text("\r\n".join(lines), "utf-8-sig")

    assert run_inspect("photos") == 0
    assert (read_records(), len(inspected_names)) == (expected, 2)


def test_moved_directory_keeps_results(run_inspect, inspected_names):
    save_photos(".", {"monday/a.jpg": 9, "monday/b.jpg": 19, "tuesday/a.jpg": 29})
    run_inspect("monday")
    run_inspect("tuesday")

    Path("monday").rename("moved")
    run_inspect("moved")

    assert read_crack_rows() == {"a.jpg": 9, "b.jpg": 19, "tuesday/a.jpg": 29}
    assert not any(read_field("source_missing").values())
    assert len(inspected_names) == 3


def test_renamed_subdirectory_renames_results(run_inspect):
    save_photos("photos", {"pier1/a.jpg": 9, "pier2/a.jpg": 19})
    run_inspect("photos")

    Path("photos/pier1").rename("photos/north")
    run_inspect("photos")

    assert read_crack_rows() == {"north/a.jpg": 9, "pier2/a.jpg": 19}


@pytest.mark.parametrize("roots", [["photos"], ["photos/disk"]])
def test_missing_photo_is_kept_until_pruned(run_inspect, inspected_names, capsys, roots):
    save_photos("photos", {"disk/a.jpg": 9, "drive/b.jpg": 19})
    run_inspect("photos")
    files = [Path("out", name) for name in read_field("files")["drive/b.jpg"].values()]

    Path("photos/drive").rename("unplugged")
    assert run_inspect(*roots) == 0
    assert read_field("source_missing") == {"disk/a.jpg": False, "drive/b.jpg": True}
    assert all(map(Path.exists, files))
    assert "kept until --prune: 1" in capsys.readouterr().out

    Path("unplugged").rename("photos/drive")
    run_inspect("photos")
    assert not any(read_field("source_missing").values())
    assert len(inspected_names) == 2

    shutil.rmtree("photos/drive")
    run_inspect("photos", "--prune")
    assert list(read_records()) == ["disk/a.jpg"]
    assert not any(map(Path.exists, files))


def test_pruning_keeps_results_of_survey_moved_without_photos(run_inspect, capsys):
    save_photos(".", {"photos/a.jpg": 9, "archive/new/b.jpg": 19})
    run_inspect("photos")
    Path("out").rename("archive/out")

    assert run_inspect("archive/new", "--prune", out="archive/out") == 0

    Path("archive/out").rename("out")
    assert read_crack_rows() == {"a.jpg": 9, "new/b.jpg": 19}
    assert all(Path("out", name).exists() for name in read_field("files")["a.jpg"].values())
    assert "their directory was not searched: 1" in capsys.readouterr().out


def test_pruning_with_file_arguments_deletes_only_their_siblings(run_inspect):
    save_photos("photos", {"a.jpg": 9, "b.jpg": 19, "drive/c.jpg": 29})
    run_inspect("photos")
    Path("photos/b.jpg").unlink()
    shutil.rmtree("photos/drive")

    run_inspect("photos/*.jpg", "--prune")

    assert list(read_records()) == ["a.jpg", "drive/c.jpg"]


def test_reused_card_keeps_both_photos(run_inspect):
    save_timestamped_photo("card/a.jpg", row=9, second=1)
    run_inspect("card")
    save_timestamped_photo("card/a.jpg", row=50, second=2)

    for _ in range(2):
        assert run_inspect("card") == 0
        assert read_crack_rows() == {"a.jpg": 9, "a (2).jpg": 50}
        assert read_field("source_missing") == {"a.jpg": True, "a (2).jpg": False}


@pytest.mark.parametrize("options", [[], ["--prune"], ["--limit-mm", "1"]])
def test_read_error_keeps_good_result(run_inspect, capsys, options):
    save_photos("photos", {"a.jpg": 9})
    run_inspect("photos")
    Path("photos/a.jpg").write_bytes(b"")

    assert run_inspect("photos", *options) == 1
    assert "FAILED: photos/a.jpg is empty" in capsys.readouterr().err
    assert (read_field("status"), read_crack_rows()) == ({"a.jpg": "cracked"}, {"a.jpg": 9})
    assert "is empty" in read_field("source_error")["a.jpg"]

    save_photos("photos", {"a.jpg": 9})
    assert run_inspect("photos") == 0
    assert read_field("source_error") == {"a.jpg": None}


def test_error_during_rerun_restores_earlier_result(run_inspect, monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError

    save_photos("photos", {"a.jpg": 9})
    run_inspect("photos", "--mm-per-px", "2")
    monkeypatch.setattr("crack_tf.inspection.inspector.Inspector.inspect_photo", raise_memory_error)

    assert run_inspect("photos", "--mm-per-px", "3") == 1
    assert (read_field("mm_per_px"), read_crack_rows()) == ({"a.jpg": 2}, {"a.jpg": 9})


def test_repaired_photo_replaces_its_failure(run_inspect):
    save_photos("photos", {"a.jpg": 9})
    Path("photos/b.jpg").touch()
    run_inspect("photos")

    save_photos("photos", {"b.jpg": 19})

    assert run_inspect("photos") == 0
    assert read_crack_rows() == {"a.jpg": 9, "b.jpg": 19}


def test_pruning_keeps_copy_of_corrected_label(run_inspect):
    save_photos("card", {"a.jpg": 9, "b.jpg": 19})
    run_inspect("card", "--labelme")
    for label in Path("out/labelme").iterdir():
        label.write_text(label.read_text() + "\n")
    shutil.rmtree("card")
    save_photos("card", {"a.jpg": 90})

    run_inspect("card", "--prune")

    assert list(read_records()) == ["a (2).jpg"]
    pairs = [sample.load() for sample in read_samples("out/labelme")]
    assert [image[mask].max() < 100 for image, mask in pairs] == [True, True]
