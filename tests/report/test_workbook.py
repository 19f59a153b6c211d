"""`schedule.xlsx`, read back with openpyxl."""

import io
from dataclasses import replace

import openpyxl
import pytest
from report_samples import (
    FINE,
    SPALL,
    WIDE,
    create_failed_result,
    create_result,
    create_result_with_defects,
    create_sample_context,
)

from crack_tf.report.workbook import encode_workbook


def load_workbook(context):
    return openpyxl.load_workbook(io.BytesIO(encode_workbook(context)))


def read_rows(sheet):
    titles, *rows = sheet.values
    return [dict(zip(titles, row, strict=True)) for row in rows]


def test_schedule_lists_cracks_before_defects_by_element(tmp_path):
    vertical = replace(WIDE, orientation_deg=100)
    results = (
        create_result_with_defects("pier 2/a.jpg", [SPALL]),
        create_result("pier 2/b.jpg", (vertical,)),
        create_result("pier 10/a.jpg", (FINE,), scale=None),
    )
    _, *rows = load_workbook(create_sample_context(tmp_path, *results))["Schedule"].values

    assert [row[:9] for row in rows] == [
        ("pier 2", "upper left", "vertical crack", 16, 0.4, None, 2, "pier 2/b.jpg", None),
        ("pier 2", "right", "spalling", 6, 3, 0.000018, None, "pier 2/a.jpg", None),
        ("pier 10", "lower left", "horizontal crack", "100 px", "1.5 px", None, None,
         "pier 10/a.jpg", None),
    ]  # fmt: skip


def test_element_totals_do_not_present_unassessed_as_sound(tmp_path):
    results = (
        create_result("a/1.jpg"),
        create_result("a/2.jpg"),
        create_failed_result("a/3.jpg"),
        create_failed_result("b/1.jpg"),
    )
    context = create_sample_context(tmp_path, *results, create_result("c/1.jpg", (FINE,)))

    rows = read_rows(load_workbook(context)["Element totals"])

    titles = ("Element", "State", "Not assessed", "Cracks", "Over the limit", "Crack length (m)")
    assert [[row[title] for title in titles] for row in rows] == [
        ["a", "≥2 suggested", 1, 4, 2, 0.052],
        ["b", "–", 1, None, None, None],
        ["c", "1 suggested", 0, 1, 0, 0.01],
        ["Total", None, 2, 5, 2, 0.062],
    ]


def test_chinese_titles(tmp_path):
    workbook = load_workbook(create_sample_context(tmp_path, create_result(), language="zh"))

    titles, row, _ = workbook["病害清单"].values
    expected_titles = [
        "构件编号",
        "位置",
        "病害类型",
        "长度",
        "宽度",
        "面积",
        "标度",
        "照片编号",
        "备注",
    ]
    assert [title.split()[0] for title in titles[:9]] == expected_titles
    assert row[1:3] == ("左上", "水平裂缝")


def test_inspector_edits_are_marked(tmp_path):
    context = create_sample_context(tmp_path, create_result())
    crack = context.views[0].findings[0]
    crack.is_edited, crack.confirmed_state = True, 4

    rows = read_rows(load_workbook(context)["Schedule"])

    assert [(r["No."], r["Source"], r["State"], r["State status"]) for r in rows] == [
        ("1*", "inspector", 4, "confirmed"),
        ("2", "model", 1, "suggested"),
    ]


@pytest.mark.parametrize(
    "remark", ["=1+1", "{=A1}", "https://example.com", "007", "<r><t>x</t></r>", "a\x00\ud800b"]
)
def test_remark_stays_text(tmp_path, remark):
    context = create_sample_context(tmp_path, create_result())
    context.views[0].findings[0].remark = remark

    cell = load_workbook(context)["Schedule"]["I2"]

    assert (cell.data_type, cell.hyperlink) == ("s", None)
    assert cell.value.lstrip("\u200b") == remark.replace("\x00\ud800", "\ufffd\ufffd")
