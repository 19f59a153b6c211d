"""The table of elements, and its effect on limits and condition states."""

import pytest
from report_samples import WIDE, create_result, read_csv, save_survey

from crack_tf.report import build_report
from crack_tf.report.elements import Element, ElementTable, read_elements


@pytest.mark.parametrize(
    "text",
    [
        "element,type,limit_mm\ngirder 1,prestressed,0.2\n",
        "\ufeffMill;;\r\nElement;Type;Limit (mm)\r\ngirder 1; Pre-stressed ;0,2\r\n;;\r\n",
        "构件编号,类型,限值（mm）\ngirder 1,预应力混凝土,０.２\n",
    ],
)
def test_spreadsheet_dialects_give_same_element(tmp_path, text):
    (path := tmp_path / "elements.csv").write_bytes(text.encode())
    assert read_elements(path) == [Element("girder 1", "prestressed", 0.2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("element,limit_mm\na,wide", "line 2: .*limit_mm"),
        ("element,limit_mm\na,0.2\nA/,0.3", "line 3: element 'A/' has other values"),
        ("element,type,limit_in\na,rc,0.01", "`limit_mm`, received `limit_in`"),
        ("element,limit_mm\n,0.2", "line 2: expected a directory"),
        ("pier,width\na,0.2", "header with `element`"),
    ],
)
def test_invalid_table_is_refused_with_its_line(tmp_path, text, message):
    (path := tmp_path / "elements.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_elements(path)


def test_directory_inherits_each_value_from_nearest_row():
    table = ElementTable(
        [Element(".", "reinforced", 0.3), Element("Span 1\\", "prestressed"), Element("span 9")]
    )
    assert table.get_element("span 1/north") == Element("span 1/north", "prestressed", 0.3)
    assert table.get_element("span 10") == Element("span 10", "reinforced", 0.3)
    assert table.list_unused(["span 1/north"]) == ["span 9"]


def test_element_sets_limit_and_state_until_table_is_reset(tmp_path):
    def get_cells():
        rows = read_csv(directory / "cracks.csv")
        return [(row["limit_mm"], row["limit_status"], row["suggested_state"]) for row in rows]

    names = ("girder/a.jpg", "pier/a.jpg", "wall/a.jpg")
    directory = save_survey(tmp_path / "survey", *(create_result(name, (WIDE,)) for name in names))
    path = tmp_path / "elements.csv"
    path.write_text("element,type,limit_mm\ngirder,PSC,0.5\nwall,masonry,\ndekc,rc,")

    build_report(directory, elements=path)
    path.unlink()
    summary = build_report(directory)

    # The crack is 0.4 mm wide: over 0.009 in, and between 0.012 and 0.05 in.
    assert get_cells() == [("0.5", "under", "3"), ("0.3", "over", "2"), ("0.3", "over", "")]
    assert ["'dekc'" in summary.notes[0], "'masonry'" in summary.notes[1]] == [True, True]
    build_report(directory, elements="")
    assert get_cells() == [("0.3", "over", "2")] * 3
