"""`report.html`, opened from disk in a real browser."""

# ruff: noqa: F811  (the imported fixtures are arguments too)

import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from browsers import browser, expect, get_view_box, locate_column, page, to_screen  # noqa: F401
from report_samples import (
    FINE,
    HOSTILE_NAMES,
    SPALL,
    TAPERED,
    WIDE,
    create_crack_rejection,
    create_dark_result,
    create_failed_result,
    create_horizontal_crack,
    create_result,
    create_result_with_defects,
    create_scale_decision,
    save_survey,
    write_decisions,
)

import crack_tf
from crack_tf.image.drawing import get_class_color
from crack_tf.measurement.image_quality import Quality
from crack_tf.report import build_report, width_bands
from crack_tf.report.locales import load_catalog


def open_report(page, root, **options):
    build_report(root, **options)
    page.goto((root / "report.html").as_uri())


def test_summary_gives_totals_and_unassessed_photos(page, tmp_path):
    open_report(
        page,
        save_survey(
            tmp_path,
            create_result(),
            create_result("b.jpg", [FINE]),
            create_failed_result(),
            create_dark_result(),
        ),
    )

    for text in ("Mill Bridge", "2025-03-04", "fast_unet", "0.3 mm"):
        expect(page.locator("main > header")).to_contain_text(text)
    expect(page.locator(".tile b")).to_have_text(["4", "2", "3", "0.40 mm", "1"])
    expect(locate_column(page, "#unassessed", 3)).to_have_text(["it is not a photo", "too dark"])
    expect(page.locator("#unassessed")).to_be_in_viewport()
    expect(page.locator("#crack-gallery .name")).to_have_text(["pier/a.jpg", "b.jpg"])
    expect(page.locator("#photo-list summary b")).to_have_text(["Top level", "deck", "pier"])
    expect(locate_column(page, "#element-table", 4)).to_have_text(["1", "–", "2"])
    expect(locate_column(page, "#photo-list", 3)).to_have_text(["1", "–", "2", "–"])
    expect(locate_column(page, "#photo-list", 6).nth(2)).to_have_text("108 m/m²")


def test_sizes_without_scale_are_pixels_and_not_screened(page, tmp_path):
    open_report(
        page, save_survey(tmp_path, create_result(scale=None, scale_note="marker not found"))
    )

    expect(locate_column(page, "#crack-table", 4)).to_have_text(["3.2 px", "1.2 px†"])
    expect(locate_column(page, "#photo-list", 8)).to_have_text(["none: marker not found"])
    expect(page.locator("#crack-table .badge")).to_have_count(0)
    expect(page.locator("#tiles")).to_contain_text("cannot be screened without a scale")


def test_limit_status_has_three_values(page, tmp_path):
    borderline = create_horizontal_crack(3, y=60, length_px=50, width_px=3.1)  # 0.31 ± 0.03 mm.
    open_report(page, save_survey(tmp_path, create_result(cracks=[WIDE, FINE, borderline])))

    badges = page.locator("#crack-table .badge")
    expect(badges).to_have_text(["over limit", "uncertain", "under limit"])
    expect(page.locator(".tile.caution b")).to_have_text("1")
    page.select_option("[name=subset]", "uncertain")
    expect(locate_column(page, "#crack-table", 2)).to_have_text(["3"])


def test_length_and_color_follow_local_width(page, tmp_path):
    result = create_result(cracks=[create_horizontal_crack(1, y=60, length_px=160, width_px=12)])
    result.cracks = [TAPERED.apply_scale(result.scale)]
    open_report(page, save_survey(tmp_path, result))

    lengths = page.locator("#bands p > :last-child")
    expect(lengths).to_have_text(["0 mm", "14 mm", "0 mm", "0 mm", "0 mm", "2.0 mm"])
    lines = page.locator("#crack-gallery .line")
    expect(lines.first).to_have_attribute("stroke", width_bands.COLORS[1])
    expect(lines.last).to_have_attribute("stroke", width_bands.COLORS[5])


def test_unassessed_region_and_missing_source_are_shown(page, tmp_path):
    quality = Quality(1.4, "partly too dark", [[100, 0, 200, 60]], 0.25)
    results = create_result(quality=quality), create_result("b.jpg", source_missing=True)
    open_report(page, save_survey(tmp_path, *results))

    expect(page.locator("#source-missing td.name").first).to_have_text("b.jpg")
    page.click("#unassessed tbody tr")
    expect(page.locator("#viewer-warnings")).to_contain_text("25% of the photo not assessed")
    get_extent = "path => [path.getBBox().x, path.getBBox().width]"
    assert page.locator("#stage .unassessed").evaluate(get_extent) == [99.5, 100]


def test_crack_table_sorts_and_filters(page, tmp_path):
    short = create_horizontal_crack(1, y=60, length_px=50, width_px=2.5)
    results = (
        create_result(),
        create_result("deck/b.jpg", [short]),
        create_result("c.jpg", [WIDE], None),
    )
    open_report(page, save_survey(tmp_path, *results))
    widths, lengths = (locate_column(page, "#crack-table", number) for number in (3, 6))
    expect(widths).to_have_text(["0.40 mm", "0.25 mm", "0.15 mm", "4.0 px"])

    page.click("#crack-table th:text('Length')")
    expect(lengths).to_have_text(["16 mm", "10 mm", "5.0 mm", "160 px"])
    page.click("#crack-table th:text('Length')")
    expect(lengths).to_have_text(["5.0 mm", "10 mm", "16 mm", "160 px"])
    page.fill("[name=width]", "0,2")
    expect(widths).to_have_text(["0.25 mm", "0.40 mm"])
    page.select_option("[name=element]", label="deck")
    expect(page.locator("#crack-pages")).to_have_text("1 crack")


def test_viewer_frames_numbers_zooms_and_closes_on_back(page, tmp_path):
    open_report(page, save_survey(tmp_path, create_result()))

    page.click("#crack-table tbody tr >> nth=1")
    expect(page.locator("#stage .selected")).to_have_attribute("data-id", "2")
    x, y, width, height = get_view_box(page)
    assert (x + width / 2, y + height / 2) == pytest.approx((70, 90))
    page.keyboard.press("f")
    assert sorted(page.locator("#stage .label").all_text_contents()) == ["1", "2"]
    width = get_view_box(page)[2]
    page.click("#zoom-in")
    assert get_view_box(page)[2] == pytest.approx(width / 1.5)
    page.uncheck("#show-overlay")
    expect(page.locator("#stage-findings")).to_be_hidden()

    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    expect(page.locator("#structure")).to_have_text("pier")


def test_pinch_zooms_about_the_fingers(page, tmp_path):
    open_report(page, save_survey(tmp_path, create_result()))
    page.click("#crack-gallery figure")
    width, (x, y) = get_view_box(page)[2], to_screen(page, 80, 60)

    devtools = page.context.new_cdp_session(page)
    for event_type, spread in [("touchStart", 50), ("touchMove", 75), ("touchMove", 100)]:
        points = [{"x": x + sign * spread, "y": y, "id": sign + 1} for sign in (-1, 1)]
        devtools.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    devtools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    assert get_view_box(page)[2] == pytest.approx(width / 2, rel=0.01)
    assert to_screen(page, 80, 60) == pytest.approx([x, y], abs=1)


def test_page_lists_decisions_and_cannot_edit(page, tmp_path):
    elsewhere = create_crack_rejection(WIDE, "gone.jpg") | {"photo_sha256": "other"}
    write_decisions(
        tmp_path / "decisions.json",
        elsewhere,
        create_crack_rejection(FINE),
        create_scale_decision(50),
    )
    open_report(page, save_survey(tmp_path, create_result()))

    statuses = locate_column(page, "#decision-table", 4)
    expect(statuses).to_have_text(["no longer matches", "applied", "applied"])
    expect(locate_column(page, "#crack-table", 3)).to_have_text(["2.00 mm"])
    page.click("#crack-gallery figure")
    expect(page.locator("#stage .rejected")).to_have_attribute("data-id", "2")
    expect(page.locator("aside :is(button, input), #decision-table button")).to_have_count(0)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such file names")
def test_names_stay_text_and_images_load_after_a_move(page, tmp_path):
    root = save_survey(tmp_path / "here", *map(create_result, HOSTILE_NAMES))
    build_report(root, structure=HOSTILE_NAMES[0])
    page.goto((root.rename(tmp_path / "那里 #2") / "report.html").as_uri())

    assert page.inner_text("#structure") == HOSTILE_NAMES[0]
    names = page.locator("#crack-gallery .name").all_text_contents()
    assert sorted(names) == sorted(HOSTILE_NAMES)
    images = page.locator("#crack-gallery img")
    assert images.evaluate_all("images => images.map(image => image.naturalWidth)") == [200] * 4
    expect(page.locator("#crack-gallery .crack .line")).to_have_count(8)


def test_photo_with_only_a_defect_is_not_shown_as_sound(page, tmp_path):
    open_report(
        page,
        save_survey(
            tmp_path,
            create_result_with_defects(),
            create_result_with_defects("b.jpg", ()),
            create_result("c.jpg"),
            create_failed_result(),
        ),
    )

    tiles = page.locator("#tiles")
    expect(tiles).to_contain_text("1 cracked, 1 with other defects only, 1 with none found")
    expect(tiles).to_contain_text("1 spalling, 1 exposed rebar")
    expect(page.locator("#scope")).to_contain_text(
        "Looked for: crack, spalling (in only 2 of 3 photos), exposed rebar (in only 2 of 3"
        " photos). Not looked for: seepage, honeycomb, pitting, cavity,"
    )
    expect(page.locator("#defect-gallery .box")).to_have_count(2)
    expect(locate_column(page, "#defect-table", 5)).to_have_text(["6.0 × 3.0 mm", "4.0 × 1.0 mm"])
    badges = page.locator("#photo-list tr:has-text('a.jpg') .badge")
    expect(badges).to_have_text(["spalling", "exposed rebar", "no cracks found"])


def test_rebar_color_is_far_from_every_crack_color():
    rebar = get_class_color("exposed_rebar")
    for color in width_bands.COLORS:
        assert sum(abs(a - b) for a, b in zip(bytes.fromhex(color[1:]), rebar, strict=True)) > 120


def test_class_name_stays_text(page, tmp_path):
    name = "<script>alert(1)</script><img src=x onerror=alert(2)>"
    defects = [replace(SPALL, label=name)]
    open_report(
        page,
        save_survey(tmp_path, create_result_with_defects(defects=defects, defect_classes=[name])),
    )
    page.click("#defect-table tbody tr")

    for selector in ("#scope", "#tiles", "#defect-gallery", "#viewer-findings", "#selection"):
        expect(page.locator(selector)).to_contain_text(name)


def test_page_without_its_directories_warns(page, tmp_path):
    build_report(save_survey(tmp_path / "survey", create_result()))
    page.goto((tmp_path / "survey/report.html").rename(tmp_path / "alone.html").as_uri())

    expect(page.locator("#files-missing")).to_be_visible()
    expect(locate_column(page, "#crack-table", 3)).to_have_text(["0.40 mm", "0.15 mm"])


def test_large_survey_is_paginated(page, tmp_path):
    cracks = [create_horizontal_crack(i, y=5 * i, length_px=100, width_px=2) for i in range(1, 3)]
    open_report(
        page,
        save_survey(tmp_path, *(create_result(f"span/{i}.jpg", cracks, None) for i in range(70))),
    )

    expect(page.locator("#crack-gallery img")).to_have_count(12)
    expect(page.locator("#photo-list tbody tr")).to_have_count(0)
    page.click("#photo-list summary")
    expect(page.locator("#photo-list tbody tr")).to_have_count(70)
    page.click("#crack-pages button:text('Next')")
    expect(page.locator("#crack-pages")).to_contain_text("Showing 26 to 50 of 140 cracks")


def test_photo_inspected_after_its_review_says_so(page, tmp_path):
    mark = {"action": "reviewed", "photo_sha256": "abc", "inspected": create_result().inspected}
    write_decisions(tmp_path / "decisions.json", mark | {"photo": "a"}, mark | {"photo": "b"})
    open_report(
        page,
        save_survey(
            tmp_path, create_result("a"), create_result("b", inspected="2026-01-01T00:00:00")
        ),
    )

    badges = page.locator("#photo-list td .badge:not(.info)")
    expect(badges).to_have_text(["✓ reviewed", "analyzed again since review"])


def test_chinese_page_has_no_english_words(page, tmp_path):
    results = (
        create_result_with_defects("桥墩/甲.jpg", cracks=[WIDE]),
        create_dark_result("桥面/乙.jpg"),
    )
    open_report(page, save_survey(tmp_path, *results), language="zh", structure="磨坊桥")
    page.click("#crack-table tbody tr")
    expect(page.locator("#selection-title")).to_contain_text("裂缝 1")

    texts = page.locator("nav, #summary, #cracks, #defects, #photos, #viewer").all_inner_texts()
    assert set(re.findall("[A-Za-z]{3,}", " ".join(texts))) == {"jpg"}


def test_chinese_catalog_covers_every_message():
    package = Path(crack_tf.__file__).parent
    paths = [*package.glob("re*/assets/*.js"), *package.glob("review/*.py")]
    paths += [package / "report/assets/page.html", *package.glob("review/assets/*.html")]
    call = r'(?:translate\(|EditError\(|ConflictError\(|translateCount\([^,]+, "[^"]+",)\s*"(.+?)"'
    messages = {m for path in paths for m in re.findall(call, path.read_text("utf-8"))}
    catalog = load_catalog("zh")

    assert len(messages) > 100
    assert messages - catalog.keys() == set()
    for message in messages:
        assert set(re.findall("{.+?}", catalog[message])) == set(re.findall("{.+?}", message))
