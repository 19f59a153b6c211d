"""Building a report: its files, its remembered options, and updates after an edit."""

import json
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from report_samples import (
    WIDE,
    create_dark_result,
    create_failed_result,
    create_horizontal_crack,
    create_result,
    read_csv,
    save_survey,
)

from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.report import build_report
from crack_tf.report.build import ReportBuilder
from crack_tf.report.decisions import DecisionLog
from crack_tf.report.replay import AppliedDecisions


def test_directory_without_results_is_refused_and_unchanged(tmp_path):
    with pytest.raises(ValueError, match="holds no results"):
        build_report(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_summary_counts_photos_cracks_and_files(tmp_path):
    results = (
        create_result(),
        create_result("b.jpg", (), source_missing=True),
        create_failed_result(),
        create_dark_result(),
    )
    summary = build_report(save_survey(tmp_path, *results))

    assert summary.photos == {"cracked": 1, "no cracks found": 1, "failed": 1, "not assessable": 1}
    assert (summary.cracks, summary.over_limit, summary.notes) == (2, 1, [])
    assert summary.files == ["report.html", "schedule.xlsx", "cracks.csv", "photos.csv", "dxf/"]
    text = summary.describe(tmp_path)
    assert "Crack length: 0.03 m (0.1 to 0.2 mm: 0.01 m, 0.3 to 0.5 mm: 0.02 m)" in text
    assert "could not be assessed, in whole or in part: 1" in text
    assert "kept until --prune: 1" in text


def test_structure_name_defaults_to_photo_directory_and_is_remembered(tmp_path):
    page = save_survey(tmp_path, create_result(), create_dark_result()) / "report.html"
    build_report(tmp_path)
    assert 'aria-level="1">Mill Bridge<' in page.read_text("utf-8")

    build_report(tmp_path, structure="<五河> bridge")
    build_report(tmp_path)
    assert 'aria-level="1">&lt;五河&gt; bridge<' in page.read_text("utf-8")


def test_docx_option_is_remembered_until_switched_off(tmp_path):
    build_report(save_survey(tmp_path, create_result()), docx=True)
    assert "report.docx" in build_report(tmp_path).files
    build_report(tmp_path, docx=False)
    assert not (tmp_path / "report.docx").exists()


def test_invalid_option_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ValueError, match=r"`language`.*'fr'"):
        build_report(save_survey(tmp_path, create_result()), language="fr")
    assert not (tmp_path / "report.html").exists()


def test_edited_output_is_kept(tmp_path):
    build_report(save_survey(tmp_path, create_result()))
    (tmp_path / "cracks.csv").write_text("my notes")

    summary = build_report(tmp_path)

    assert (tmp_path / "cracks.csv").read_text() == "my notes"
    assert len(read_csv(tmp_path / "cracks (2).csv")) == 2
    assert summary.notes == ["cracks.csv was edited or is open, so the new one is cracks (2).csv."]


def test_outputs_of_photo_that_now_fails_are_removed(tmp_path):
    build_report(save_survey(tmp_path, create_result(gps=(1.0, 2.0))), labelme=True)
    summary = build_report(save_survey(tmp_path, create_failed_result("pier/a.jpg")))

    assert summary.files == ["report.html", "schedule.xlsx", "cracks.csv", "photos.csv"]
    for pattern in ("*.dxf", "*.js", "*.geojson", "a.jpg.json"):
        assert list(tmp_path.rglob(pattern)) == []
    assert len((tmp_path / "results.jsonl").read_bytes().splitlines()) == 1


def test_gps_false_removes_coordinates_from_every_file(tmp_path):
    def find_files_with_latitude():
        paths = (path for path in tmp_path.rglob("*") if path.is_file())
        return {path.name for path in paths if b"33.8523" in path.read_bytes()}

    build_report(save_survey(tmp_path, create_result(gps=(-33.8523456, 151.2108123))))
    assert find_files_with_latitude() >= {"results.jsonl", "photos.csv", "photos.geojson"}

    build_report(tmp_path, gps=False)
    assert find_files_with_latitude() == set()
    build_report(save_survey(tmp_path, create_result("b.jpg", gps=(-33.8523456, 151.0))))
    assert find_files_with_latitude() == set()


def test_gps_true_reads_coordinates_from_original_again(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33.0, 30.0, 0.0), 3: "E", 4: (151.0, 15.0, 0.0)}
    Image.new("RGB", (200, 120)).save(tmp_path / "a.jpg", exif=exif)
    directory = save_survey(
        tmp_path / "survey", create_result(source="../a.jpg", gps=(-33.5, 151.25))
    )
    build_report(directory, gps=False)

    build_report(directory, gps=True)

    (row,) = read_csv(directory / "photos.csv")
    assert (row["latitude"], row["longitude"]) == ("-33.5", "151.25")


def test_update_photo_gives_same_tables_as_full_build(tmp_path):
    edited_results = (
        create_result("a.jpg", cracks=(WIDE,)),
        create_result("b.jpg", cracks=()),
        create_result("c.jpg"),
    )
    build_report(save_survey(tmp_path / "full", *edited_results))
    directory = save_survey(
        tmp_path / "updated", create_result("a.jpg"), create_result("b.jpg"), create_result("c.jpg")
    )
    builder = ReportBuilder(OutputDirectory(directory))
    builder.build()

    for result in edited_results[:2]:
        builder.update_photo(result, AppliedDecisions())
    summary = builder.write_shared_outputs(DecisionLog(), [])

    assert summary.cracks == 3
    assert len(list((directory / "report_files").iterdir())) == 2  # c.jpg shared its file.
    assert not (directory / "dxf/b.jpg.dxf").exists()
    for name in ("cracks.csv", "photos.csv", "schedule.xlsx", "dxf/a.jpg.dxf"):
        assert (directory / name).read_bytes() == (tmp_path / "full" / name).read_bytes()
    records = map(json.loads, (directory / "results.jsonl").read_bytes().splitlines())
    assert [len(record["cracks"]) for record in records] == [1, 0, 2]


def test_results_are_not_all_held_in_memory(tmp_path):
    crack = create_horizontal_crack(1, y=30, length_px=160, width_px=4)
    crack.branches[0] = np.linspace(*crack.branches[0], 2000)  # 48 kB per photo.

    def measure_peak_bytes(photo_count):
        results = (
            create_result(f"{index}.jpg", (), None, pixels=None) for index in range(photo_count)
        )
        directory = tmp_path / str(photo_count)
        save_survey(directory, *(replace(result, cracks=[crack]) for result in results))
        tracemalloc.start()
        build_report(directory)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_bytes(1)  # Triggers the lazy imports.
    assert measure_peak_bytes(22) - measure_peak_bytes(2) < 20 * 24_000


def test_import_does_not_load_output_libraries():
    libraries = {"ezdxf", "docx", "xlsxwriter"}
    code = f"import sys, crack_tf.report; print({libraries} & set(sys.modules))"
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root).strip() == b"set()"
