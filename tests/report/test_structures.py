"""Splitting a large survey by structure."""

import re
from urllib.parse import unquote

import openpyxl
import pytest
from report_samples import create_result, read_csv, save_survey

from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.report import build_report, structures
from crack_tf.report.build import ReportBuilder
from crack_tf.report.decisions import DecisionLog
from crack_tf.report.replay import AppliedDecisions

PHOTO_NAMES = ["mill #1/deck/a.jpg", "mill #1/pier/a.jpg", "weir/a.jpg", "z.jpg"]


@pytest.fixture(autouse=True)
def lower_photo_limit(monkeypatch):
    monkeypatch.setattr(structures, "MAX_PHOTOS_PER_REPORT", 3)


def test_split_skips_common_directory_and_keeps_elements_whole():
    names = ["a/x/1", "a/x/2", "a/y/1", "a/y/2", "b/1", "b/2", "b/3", "b/4", "c/1"]

    parts = structures.split_survey([f"2027/{name}" for name in names])

    assert [(part.name, len(part.photo_names)) for part in parts] == [
        *[("a (part 1)", 2), ("a (part 2)", 2)],
        *[("b (part 1)", 3), ("b (part 2)", 1), ("c", 1)],
    ]


def test_each_structure_has_report_that_index_links_to(tmp_path):
    summary = build_report(save_survey(tmp_path, *map(create_result, PHOTO_NAMES)))

    assert (summary.cracks, len(read_csv(tmp_path / "cracks.csv"))) == (8, 8)
    links = re.findall(
        r'href="(structures[^"]*html)"', (tmp_path / "report.html").read_text("utf-8")
    )
    pages = [tmp_path / unquote(link) for link in links]
    assert [page.parent.name for page in pages] == ["mill #1", "top level", "weir"]
    image_urls = re.findall(
        r'<img loading="lazy" alt="" src="([^"]*)"', pages[0].read_text("utf-8")
    )
    assert len(image_urls) == 4
    assert all((pages[0].parent / unquote(url)).exists() for url in image_urls)
    assert openpyxl.load_workbook(pages[0].with_name("schedule.xlsx"))["Schedule"].max_row == 5
    totals = openpyxl.load_workbook(tmp_path / "schedule.xlsx")["Element totals"]
    assert totals.max_row == 6


def test_edit_rewrites_its_structure_and_index(tmp_path):
    builder = ReportBuilder(
        OutputDirectory(save_survey(tmp_path, *map(create_result, PHOTO_NAMES)))
    )
    builder.build()

    builder.update_photo(create_result("weir/a.jpg", cracks=()), AppliedDecisions())
    summary = builder.write_shared_outputs(DecisionLog(), [])

    assert summary.cracks == 6
    workbook = openpyxl.load_workbook(tmp_path / "structures/weir/schedule.xlsx")
    assert workbook["Schedule"].max_row == 1
