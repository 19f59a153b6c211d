"""The settings that a survey remembers, also across an interrupted rerun."""

import json
import shutil
from pathlib import Path

import pytest
from survey_helpers import read_crack_rows, read_field, read_records, save_photos

from crack_tf.inspection.inspector import Inspector
from crack_tf.report import build_report


@pytest.fixture
def interrupted_rerun(run_inspect, monkeypatch):
    """A survey at 2 mm/px whose rerun at 3 mm/px finished a.jpg but not b.jpg."""
    inspect_photo = Inspector.inspect_photo

    def interrupt_at_second_photo(self, photo, template):
        if photo.name == "b.jpg":
            raise KeyboardInterrupt
        return inspect_photo(self, photo, template)

    save_photos("photos", {"a.jpg": 9, "b.jpg": 19})
    run_inspect("photos", "--mm-per-px", 2)
    with monkeypatch.context() as patch:
        patch.setattr(Inspector, "inspect_photo", interrupt_at_second_photo)
        assert run_inspect("photos", "--mm-per-px", 3) == 130


def rewrite_as_release_0_2(**scale_values):
    """Removes what release 0.2.1 did not save."""
    records = read_records().values()
    for record in records:
        del record["scale_setting"], record["original_limit_mm"], record["fragment"]
        record["settings_sha256"] = "earlier"
        record["original_scale"] |= scale_values
    Path("out/results.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    Path("out/.crack_tf/settings.json").unlink()


def test_rerun_without_options_reuses_settings(run_inspect, inspected_names, capsys):
    save_photos("photos", {"a.jpg": 9})
    run_inspect("photos", "--mm-per-px", 2, "--limit-mm", 0.3)
    save_photos("photos", {"b.jpg": 19})

    assert run_inspect("photos", model=None) == 0

    assert inspected_names == ["a.jpg", "b.jpg"]
    assert read_field("mm_per_px") == {"a.jpg": 2, "b.jpg": 2}
    assert read_field("limit_mm") == {"a.jpg": 0.3, "b.jpg": 0.3}
    assert Path("out/dxf/a.jpg.dxf").exists()
    stdout = capsys.readouterr().out
    assert "Remembered: model darkness.keras, mm_per_px 2, limit_mm 0.3." in stdout


def test_rerun_lists_changed_settings(run_inspect, capsys):
    save_photos("photos", {"a.jpg": 9, "b.jpg": 19})
    run_inspect("photos", "--mm-per-px", 2, "--limit-mm", 0.3)

    run_inspect("photos", "--limit-mm", 0.2)
    run_inspect("photos", "--reset-settings")

    assert [line for line in capsys.readouterr().out.splitlines() if "Changed" in line] == [
        "Changed: limit_mm from 0.3 to 0.2; photos: 2.",
        "Changed: limit_mm from 0.2 to none; photos: 2.",
        "Changed: scale from mm_per_px 2 to none; photos: 2.",
    ]


def test_each_directory_keeps_its_own_scale_and_limit(run_inspect):
    save_photos("photos", {"north/a.jpg": 9, "south/b.jpg": 19})
    run_inspect("photos/north", "--mm-per-px", 2, "--limit-mm", 0.2)
    run_inspect("photos/south", "--mm-per-px", 5, "--limit-mm", 0.3)

    run_inspect("photos")

    assert list(read_field("mm_per_px").values()) == [2, 5]
    assert list(read_field("limit_mm").values()) == [0.2, 0.3]


def test_scale_table_is_reread_and_may_disappear(run_inspect):
    save_photos("photos", {"a.jpg": 9})
    Path("scales.csv").write_text("photo,mm_per_px\na.jpg,2\n")
    run_inspect("photos", "--scale-csv", "scales.csv")

    Path("scales.csv").write_text("photo,mm_per_px\na.jpg,3\n")
    run_inspect("photos")
    Path("scales.csv").unlink()

    assert run_inspect("photos") == 0
    assert read_field("mm_per_px") == {"a.jpg": 3}


def test_missing_remembered_model_is_usage_error(run_inspect, darkness_model, capsys):
    save_photos("photos", {"a.jpg": 9})
    run_inspect("photos", model=shutil.copy(darkness_model, "mine.keras"))
    Path("mine.keras").unlink()

    assert run_inspect("photos", model=None) == 2
    assert "mine.keras, which is missing" in capsys.readouterr().err


def test_survey_of_earlier_release_keeps_scale(run_inspect):
    save_photos("photos", {"a.jpg": 9})
    run_inspect("photos", "--mm-per-px", 2, "--limit-mm", 0.3)
    rewrite_as_release_0_2()
    save_photos("photos", {"b.jpg": 19})

    assert run_inspect("photos") == 0

    assert read_field("mm_per_px") == {"a.jpg": 2, "b.jpg": 2}
    assert read_field("limit_mm") == {"a.jpg": 0.3, "b.jpg": 0.3}


def test_unsaved_marker_size_of_earlier_release_is_requested(run_inspect, capsys):
    save_photos("photos", {"a.jpg": 9})
    run_inspect("photos", "--mm-per-px", 2)
    rewrite_as_release_0_2(source="marker")

    assert run_inspect("photos") == 2
    assert "--marker-mm once more" in capsys.readouterr().err
    assert read_field("mm_per_px") == {"a.jpg": 2}


@pytest.mark.parametrize("builds_report", [False, True])
def test_interrupted_rerun_never_mixes_settings(interrupted_rerun, run_inspect, builds_report):
    if builds_report:
        assert build_report("out").photos == {"cracked": 1, "failed": 1}
    assert 2 not in read_field("mm_per_px").values()

    assert run_inspect("photos") == 0
    assert read_field("mm_per_px") == {"a.jpg": 3, "b.jpg": 3}


def test_interrupted_rerun_loses_no_result(interrupted_rerun, run_inspect):
    build_report("out")
    save_photos("other", {"c.jpg": 29})
    run_inspect("other")
    Path("photos/b.jpg").unlink()

    assert run_inspect("photos") == 0
    assert read_crack_rows() == {"a.jpg": 9, "b.jpg": 19, "other/c.jpg": 29}
    assert read_field("source_missing")["b.jpg"]
