"""The editor in a real browser."""

# ruff: noqa: F811  (the imported fixtures are arguments too)

import subprocess
import sys

import pytest
from browsers import (  # noqa: F401
    browser,
    click_pixel,
    drag_pixels,
    expect,
    locate_column,
    page,
)
from report_samples import read_csv, save_overlapping_survey
from review_samples import MISSED_CRACK_Y, save_review_survey

from crack_tf.report import build_report
from crack_tf.report.decision_types import Decision
from crack_tf.report.decisions import read_decisions
from crack_tf.review import open_review_server

MARKUP = "<img src=x onerror=alert(1)></script> =1+1"


@pytest.fixture
def editor(page, tmp_path):
    """The editor, with the first photo open."""
    with open_review_server(save_review_survey(tmp_path)) as server:
        open_first_photo(page, server.url)
        yield page
        page.close()


def open_first_photo(page, url):
    page.goto(url)
    page.click("#start-review")
    expect(page.locator("#stage .crack .line").first).to_be_attached()


def get_actions(root):
    return [d.action for d in read_decisions(root / "decisions.json").get_active(Decision)]


def wait_until_saved(page):
    expect(page.locator("#viewer .save-status")).to_contain_text("Saved")


def test_crack_is_drawn_trimmed_split_and_joined(editor):
    numbers, lengths = (locate_column(editor, "#viewer-findings", n) for n in (2, 4))
    editor.keyboard.press("d")
    click_pixel(editor, 30, MISSED_CRACK_Y - 3)
    click_pixel(editor, 170, MISSED_CRACK_Y + 3)
    expect(editor.locator("#tool-hint")).to_contain_text("length 14 mm")
    editor.keyboard.press("Enter")
    expect(editor.locator("#selection-title")).to_contain_text("crack 3*")

    editor.keyboard.press("t")
    drag_pixels(editor, (143, 30), (190, 30))
    expect(lengths.first).to_have_text("12 mm")
    editor.keyboard.press("s")
    click_pixel(editor, 60, 30, click_count=2)
    expect(numbers).to_have_text(["1*", "2", "3*", "4*", "D1", "D2"])
    editor.keyboard.press("j")
    expect(numbers).to_have_text(["1*", "2", "3*", "D1", "D2"])

    editor.keyboard.press("Control+z")
    expect(numbers).to_have_count(6)
    editor.click("#viewer .redo")
    expect(numbers).to_have_count(5)


def test_box_is_added_resized_and_relabeled(editor):
    editor.click("[data-tool=box]")
    editor.select_option("#new-box-label", "seepage")
    drag_pixels(editor, (19.5, 39.5), (59.5, 59.5))
    expect(editor.locator("#selection-facts")).to_contain_text("4.0 × 2.0 mm")

    drag_pixels(editor, (59.5, 59.5), (79.5, 79.5))
    expect(editor.locator("#selection-facts")).to_contain_text("6.0 × 4.0 mm")
    editor.select_option("#box-label", "honeycomb")
    expect(editor.locator("#selection-title")).to_contain_text("honeycomb D3*")


def test_many_findings_are_rejected_by_marquee_and_by_region(editor, tmp_path):
    editor.keyboard.down("Shift")
    drag_pixels(editor, (5, 10), (195, 85))
    editor.keyboard.up("Shift")
    expect(editor.locator("#selection-title")).to_have_text("3 selected")
    editor.dblclick("#reject-selection", delay=150)
    wait_until_saved(editor)
    assert get_actions(tmp_path) == ["reject", "reject_defect", "reject_defect"]

    editor.keyboard.press("e")
    drag_pixels(editor, (5, 80), (150, 100))
    expect(editor.locator("#stage .excluded")).to_be_attached()
    expect(editor.locator("#viewer-verdict")).to_have_text("no cracks found")


def test_scale_takes_units_and_refuses_points_outside_the_photo(editor):
    editor.keyboard.press("m")
    click_pixel(editor, 50, 124)
    expect(editor.locator("#toast")).to_have_text("That point is outside the photo.")
    click_pixel(editor, 50, 60)
    click_pixel(editor, 150, 60)
    editor.keyboard.type("1,250\n")
    expect(editor.locator("#toast")).to_contain_text("ambiguous")

    editor.fill("#scale-distance", "12,5 cm")
    editor.keyboard.press("Enter")
    expect(editor.locator("#viewer-facts")).to_contain_text("1.25 mm/px, two points")


def test_typed_values_stay_text_and_reach_the_report(editor, tmp_path):
    click_pixel(editor, 100, 30)
    editor.fill("#gauge-width", "0,2")
    editor.fill("#finding-remark", MARKUP)
    editor.select_option("#finding-state select", "3")
    editor.fill("#photo-remark", MARKUP)
    editor.keyboard.press("Enter")
    editor.keyboard.press("r")
    expect(editor.locator("#viewer-name")).to_have_text("pier/b.jpg")
    editor.go_back()
    editor.fill("#report-form-inspector", MARKUP)
    editor.keyboard.press("Enter")
    editor.select_option("#element-table select", "2")
    expect(editor.locator("#element-table")).to_contain_text("2 fair ✓")

    with editor.context.expect_page() as opened:
        editor.click("#open-report")
    report = opened.value
    for selector in ("#particulars", "#crack-table", "#photo-list", "#decision-table"):
        expect(report.locator(selector)).to_contain_text(MARKUP)
    row = report.locator("#crack-table tbody tr").first
    for text in ("1*", "0.20 mm", "gauge", "under limit", "3 poor ✓"):
        expect(row).to_contain_text(text)
    expect(report.locator("#crack-gallery .crack .line")).to_have_count(3)
    report.click("#crack-gallery figure")
    expect(report.locator("#viewer-remark")).to_have_text(MARKUP)


def test_two_tabs_keep_each_others_edits(editor, tmp_path):
    other = editor.context.new_page()
    other.route("**/api/changes", lambda route: route.fulfill(json={}))  # It falls behind.
    open_first_photo(other, editor.url.partition("#")[0])
    editor.click("#viewer-findings [data-id='1'] button")
    expect(editor.locator("#stage .rejected")).to_have_count(1)

    other.click("#viewer-findings [data-id='2'] button")
    expect(other.locator("#toast")).to_contain_text("changed in another tab")
    expect(other.locator("#stage .rejected")).to_have_attribute("data-id", "1")
    other.click("#viewer-findings [data-id='2'] button")

    expect(editor.locator("#stage .rejected")).to_have_count(2)
    assert get_actions(tmp_path) == ["reject", "reject"]


@pytest.mark.slow
def test_killed_server_loses_no_edit_and_the_page_says_so(page, tmp_path):
    command = [sys.executable, "-m", "crack_tf_launcher", "review", "--no-browser"]
    with subprocess.Popen(
        [*command, save_review_survey(tmp_path)], stdout=subprocess.PIPE
    ) as process:
        try:
            line = next(line for line in process.stdout if line.startswith(b"Editor: "))
            open_first_photo(page, line.split()[1].decode())
            page.click("#viewer-findings [data-id='1'] button")
            expect(page.locator("#stage .rejected")).to_have_count(1)
        finally:
            process.kill()

    page.fill("#photo-remark", "Typed too late")
    page.click("#viewer-findings [data-id='2'] button")
    expect(page.locator("#toast")).to_contain_text("Not saved")
    expect(page.locator("#viewer .alert-banner")).to_contain_text("server has stopped")
    expect(page.locator("#stage .rejected")).to_have_count(1)
    expect(page.locator("#photo-remark")).to_have_value("Typed too late")

    build_report(tmp_path)
    assert [row["crack"] for row in read_csv(tmp_path / "cracks.csv")] == ["2", "2"]


def test_surface_is_edited_on_its_mosaic_and_through_its_photos(page, tmp_path):
    with open_review_server(save_overlapping_survey(tmp_path)) as server:
        page.goto(server.url)
        expect(page.locator("#tiles")).to_contain_text("42 mm in all")
        expect(page.locator("#unjoined")).to_contain_text("no single plane fits")
        page.click("#surface-gallery figure")
        page.click("#viewer-findings [data-id='1'] .number")
        expect(page.locator("#selection-link button")).to_have_text(["b.jpg · 1", "a.jpg · 1"])
        page.fill("#gauge-width", "0.25")
        page.keyboard.press("Enter")
        expect(page.locator("#selection-facts")).to_contain_text("0.25 mm")
        page.keyboard.press("x")
        expect(locate_column(page, "#viewer-findings", 4)).to_have_text(["6.0 mm"])
        for _ in range(2):
            page.keyboard.press("Control+z")
            expect(page.locator("#viewer-findings tbody tr")).to_have_count(2)

        page.keyboard.press("f")
        page.keyboard.press("t")
        click_pixel(page, 40, 60)
        expect(page.locator("#viewer-name")).to_have_text("pier/a.jpg")
        expect(page.locator("[data-tool=trim]")).to_have_attribute("aria-pressed", "true")
        page.click("#viewer-findings [data-id='1'] button")
        expect(page.locator("#viewer-warnings")).to_contain_text("still counts")
        page.click("#viewer-warnings button")
        expect(page.locator("#selection-link")).to_contain_text("rejected in pier/a.jpg")
        page.close()
