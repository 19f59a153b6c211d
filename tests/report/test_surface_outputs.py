"""The outputs of a survey with overlapping photos."""

import json

import docx
import numpy as np
import openpyxl
import pytest
from PIL import Image
from report_samples import (
    SURFACE_ID,
    create_result,
    read_csv,
    save_overlapping_survey,
    save_survey,
    write_decisions,
)

from crack_tf.report import build_report, structures

LEFT_REJECTION = {
    "action": "reject",
    "photo": "pier/a.jpg",
    "photo_sha256": "left",
    "length_px": 179,
    "centerline": [[[20, 30], [199, 30]]],
}


def read_schedule(root):
    titles, *rows = openpyxl.load_workbook(root / "schedule.xlsx")["Schedule"].values
    return [dict(zip(titles, row, strict=True)) for row in rows]


def test_crack_in_two_photos_counts_once_in_every_output(tmp_path):
    summary = build_report(save_overlapping_survey(tmp_path), docx=True)

    assert (summary.cracks, summary.lengths["mm"]) == (3, pytest.approx(26 + 6 + 10, abs=0.5))
    assert "Surfaces: 1, from 2 overlapping photos" in summary.describe(tmp_path)
    fields = ("Surface", "No.", "Photo", "Other photos", "Width (mm)")
    assert [tuple(map(row.get, fields)) for row in read_schedule(tmp_path)] == [
        ("surface-1", "1", "pier/b.jpg", "a.jpg", 0.4),
        ("surface-1", "2", "pier/a.jpg", None, 0.15),
        (None, "2", "pier/c.jpg", None, 0.15),
    ]
    records = [*map(json.loads, (tmp_path / "surfaces.jsonl").read_bytes().splitlines())]
    assert [(record["id"], len(record["photos"])) for record in records] == [
        (SURFACE_ID, 2),
        ("pier/c.jpg", 1),
    ]
    assert sum(r["total_length_mm"] for r in records) == pytest.approx(summary.lengths["mm"])
    rows = read_csv(tmp_path / "cracks.csv")
    assert [row["surface_crack"] for row in rows] == ["1", "2", "1", "2"]
    counted_mm = sum(float(row["counted_length_mm"]) for row in rows)
    assert counted_mm == pytest.approx(summary.lengths["mm"], abs=0.01)
    drawings = sorted(path.name for path in (tmp_path / "dxf/pier").iterdir())
    assert drawings == ["c.jpg.dxf", "surface-1.dxf"]

    crack_map = np.asarray(Image.open(tmp_path / records[0]["crack_map"]), int)
    row, column = (np.array(crack_map.shape[:2]) * (30.5 / 120, 230 / 300)).astype(int)
    assert crack_map[row, column] == pytest.approx((255, 145, 0), abs=50)  # 0.3 to 0.5 mm.
    document = docx.Document(tmp_path / "report.docx")
    assert "Mosaic of 2 photos: a.jpg, b.jpg" in [p.text for p in document.paragraphs]
    captions = [cell.text for table in document.tables for cell in table.rows[0].cells]
    assert "\npier/b.jpg\n1: 0.40 ± 0.03 mm" in captions


def test_photos_that_stayed_apart_are_named(tmp_path):
    summary = build_report(save_overlapping_survey(tmp_path))

    assert "findings may count twice: 1, the first for 'pier/b.jpg'" in summary.notes[0]
    rows = openpyxl.load_workbook(tmp_path / "schedule.xlsx")["Photos"].values
    assert [row[3] for row in rows][1:] == [
        None,
        "may overlap pier/c.jpg, but was not merged: no single plane fits",
        "may overlap pier/b.jpg, but was not merged: no single plane fits",
    ]


def test_survey_without_layout_says_that_overlaps_count_twice(tmp_path):
    build_report(save_survey(tmp_path, create_result()))

    notes = [text for _, text in openpyxl.load_workbook(tmp_path / "schedule.xlsx")["Notes"].values]
    assert "Overlaps were not looked for. A finding that two photos show counts twice." in notes


def test_remainder_of_rejected_crack_is_flagged(tmp_path):
    write_decisions(save_overlapping_survey(tmp_path) / "decisions.json", LEFT_REJECTION)

    summary = build_report(tmp_path)

    assert "still count through another photo: 1" in summary.describe(tmp_path)
    remainder, *others = read_schedule(tmp_path)
    assert remainder["Length (mm)"] == pytest.approx(8, abs=0.5)
    assert remainder["Remark"] == "adjoins a crack that was rejected in pier/a.jpg"
    assert [row["Remark"] for row in others] == [None, None]


def test_split_survey_keeps_surface_in_one_part(tmp_path, monkeypatch):
    monkeypatch.setattr(structures, "MAX_PHOTOS_PER_REPORT", 1)

    summary = build_report(save_overlapping_survey(tmp_path))

    assert summary.cracks == 3
    schedules = map(read_schedule, sorted((tmp_path / "structures").iterdir()))
    assert [len(schedule) for schedule in schedules] == [2, 1]
