"""`schedule.xlsx`: a row for each defect, and the totals of each element."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from crack_tf.report.context import ReportContext
from crack_tf.report.findings import Finding, View
from crack_tf.report.totals import ElementTotals, Totals
from crack_tf.report.width_bands import get_band_names
from crack_tf.report.wording import Wording, sanitize_text

Cell = str | float | None

A4_PAPER = 9
MAX_HEADER_LENGTH = 100
WRAP_SLACK = 1.05  # Lines break between words, so they are not full.
LINE_HEIGHT_PT, MAX_ROW_HEIGHT_PT = 15, 409
# A constant, so that the same survey gives the same bytes and the file is not rewritten.
CREATED = datetime(2000, 1, 1)


class Column(NamedTuple):
    """A column's English title, its width in characters, and the format of its numbers."""

    title: str
    width: int
    number_format: str = "General"
    is_centered: bool = False  # Otherwise a short number runs into the text of the next column.


SCHEDULE_COLUMNS = [
    Column("Element", 16),
    Column("Position", 13),
    Column("Type", 18),
    Column("Length (mm)", 11, "#,##0"),
    Column("Width (mm)", 11, "#,##0.00"),
    Column("Area (m²)", 11, "0.000###"),
    Column("State", 8, is_centered=True),
    Column("Photo", 32),
    Column("Remark", 28),
    Column("No.", 7),
    Column("Surface", 12),
    Column("State status", 12),
    Column("Width ± (mm)", 10, "0.00"),
    Column("Limit (mm)", 9, is_centered=True),
    Column("Against the limit", 12),
    Column("Spacing (mm)", 10, "#,##0"),
    Column("Source", 12),
    Column("x (px)", 8),
    Column("y (px)", 8),
    Column("Other photos", 40),
]
PRINTED_SCHEDULE_COLUMNS = 15  # With more, the text would be too small to read.
PHOTO_COLUMNS = [
    Column("Element", 18),
    Column("Photo", 34),
    Column("Status", 16),
    Column("Limitations", 44),
    Column("Reviewed", 11),
    Column("Remark", 44),
    Column("Surface", 18),
]


def encode_workbook(context: ReportContext, is_index: bool = False) -> bytes:
    """Returns the workbook of a report.

    Args:
        context: The report's contents.
        is_index: Whether this is the top level of a survey that is split by structure. It then
            has only the totals, and each structure has a workbook of its own.
    """
    wording = Wording(context)
    workbook = _Workbook(wording, context.structure)
    if not is_index:
        schedule_rows = (
            _get_schedule_row(wording, view, finding)
            for view, finding in _list_findings(context.views)
        )
        workbook.add_table("Schedule", SCHEDULE_COLUMNS, schedule_rows, PRINTED_SCHEDULE_COLUMNS)
    workbook.add_table(
        "Element totals",
        _get_total_columns(context),
        _list_total_rows(wording, context),
        has_total_row=True,
    )
    if not is_index:
        workbook.add_table("Photos", PHOTO_COLUMNS, _list_photo_rows(wording, context))
    notes = [
        *wording.list_particulars(),
        *[(wording("Remark"), context.decisions.remark)] * bool(context.decisions.remark),
        *[(wording("Schedule"), "structures/*/schedule.xlsx")] * is_index,
        *((wording("Warning"), warning) for warning in wording.list_warnings()),
        (wording("Scope"), wording.describe_scope()),
        *((wording("Method"), note) for note in wording.list_method_notes()),
    ]
    note_rows = [(wording("Structure"), context.structure), *notes]
    workbook.add_table("Notes", [Column("Topic", 18), Column("Notes", 110)], note_rows)
    return workbook.encode()


def _list_findings(views: Sequence[View]) -> list[tuple[View, Finding]]:
    """Lists findings by element, with the cracks of each element before its other defects."""
    element_order = {view.element.name: index for index, view in enumerate(views)}
    pairs = [(view, finding) for view in views for finding in view.findings]
    return sorted(
        pairs, key=lambda pair: (element_order[pair[0].element.name], not pair[1].is_crack)
    )


def _get_size_cell(size: float | None, unit: str, decimals: int) -> Cell:
    """Returns millimeters as a number, and pixels as text, so that no sum mixes the two."""
    if size is None:
        return None
    return round(size, 3) if unit == "mm" else f"{size:.{decimals}f} {unit}"


def _get_schedule_row(wording: Wording, view: View, finding: Finding) -> list[Cell]:
    state_status = "suggested" if finding.confirmed_state is None else "confirmed"
    other_photos = sorted({source.photo for source in finding.sources} - {finding.photo})
    width_error = None if finding.is_gauged else finding.width_error
    return [
        wording.describe_element(view.element.name),
        wording.describe_position(view, finding),
        wording.describe_type(finding),
        _get_size_cell(finding.length, finding.length_unit, 0),
        _get_size_cell(finding.width, finding.width_unit, 1),
        finding.area_m2 and round(finding.area_m2, 6),
        finding.state,
        finding.photo,
        wording.describe_remarks(finding),
        finding.marked_tag,
        view.name.rpartition("/")[2] if view.photo_names else None,
        None if finding.state is None else wording(state_status),
        _get_size_cell(width_error, finding.width_unit, 1),
        view.limit_mm if finding.is_crack else None,
        finding.limit_status and wording(finding.limit_status),
        _get_size_cell(finding.spacing_mm, "mm", 0),
        wording.describe_origin(finding),
        *map(round, finding.photo_anchor or finding.anchor),
        wording.join_items(name.rpartition("/")[2] for name in other_photos),
    ]


def _get_total_columns(context: ReportContext) -> list[Column]:
    band_names = get_band_names("mm", context.language)
    band_titles = [Wording(context)("Length, {band} wide (m)", band=name) for name in band_names]
    return [
        Column("Element", 20),
        Column("Element type", 20),
        Column("State", 14),
        Column("Limit (mm)", 8),
        Column("Photos", 9),
        Column("Not assessed", 10),
        Column("Cracks", 9),
        Column("Over the limit", 9),
        Column("Uncertain", 11),
        Column("Max width (mm)", 9, "0.00"),
        Column("Crack length (m)", 9, "#,##0.000"),
        *(Column(title, 12, "#,##0.000") for title in band_titles),
        Column("Crack length without a scale (px)", 12, "#,##0"),
        Column("Other defects", 24),
        Column("Area (m²)", 11, "0.000###"),
    ]


def _list_total_rows(wording: Wording, context: ReportContext) -> Iterator[list[Cell]]:
    for element in context.elements:
        yield _get_element_cells(wording, element) + _get_total_cells(wording, element)
    yield [wording("Total"), None, None, None, *_get_total_cells(wording, context.summary)]


def _get_element_cells(wording: Wording, element: ElementTotals) -> list[Cell]:
    return [
        wording.describe_element(element.name),
        wording.describe_element_type(element),
        wording.describe_element_state(element),
        element.limit_mm,
    ]


def _get_total_cells(wording: Wording, totals: Totals) -> list[Cell]:
    band_lengths_mm = totals.band_lengths.get("mm")
    lengths_m: list[Cell] = [None] * (1 + len(get_band_names("mm")))
    if band_lengths_mm:
        lengths_m = [round(mm / 1000, 6) for mm in (sum(band_lengths_mm), *band_lengths_mm)]
    return [
        totals.photos.total(),
        totals.unassessed,
        totals.cracks if totals.is_assessed else None,
        totals.over_limit if totals.screened else None,
        totals.uncertain if totals.screened else None,
        _get_size_cell(totals.widest.width, totals.widest.width_unit, 1) if totals.widest else None,
        *lengths_m,
        totals.lengths.get("px"),
        wording.describe_defect_counts(totals),
        round(totals.defect_area_m2, 6) or None,
    ]


def _list_photo_rows(wording: Wording, context: ReportContext) -> Iterator[list[Cell]]:
    surface_ids = {name: view.name for view in context.views for name in view.photo_names}
    for photo in context.photos:
        yield [
            wording.describe_element(photo.element.name),
            photo.name,
            wording(photo.status),
            wording.describe_limitations(photo),
            wording("yes") if photo.reviewed else None,
            photo.remark,
            surface_ids.get(photo.name, "").rpartition("/")[2],
        ]


class _Workbook:
    """An XlsxWriter workbook whose sheets are tables that print one page wide."""

    def __init__(self, wording: Wording, structure: str) -> None:
        import xlsxwriter  # Imported lazily, to keep `import crack_tf.report` fast.

        self._wording = wording
        # In a page header, `&` starts a formatting code.
        self._header_text = sanitize_text(structure)[:MAX_HEADER_LENGTH].replace("&", "&&")
        self._buffer = io.BytesIO()
        self._workbook = xlsxwriter.Workbook(self._buffer, {"in_memory": True})
        self._workbook.set_properties({"created": CREATED})

    def add_table(
        self,
        title: str,
        columns: Sequence[Column],
        rows: Iterable[Sequence[Cell]],
        printed_column_count: int | None = None,
        has_total_row: bool = False,
    ) -> None:
        sheet = self._workbook.add_worksheet(self._wording(title))
        cell_style = {"valign": "top", "text_wrap": True, "border": 1, "border_color": "#c8ced6"}
        header_format = self._workbook.add_format(
            cell_style | {"bold": True, "bg_color": "#e6ebf1"}
        )
        formats, total_formats = [], []
        for index, column in enumerate(columns):
            style = cell_style | {"num_format": column.number_format}
            if column.is_centered:
                style["align"] = "center"
            formats.append(self._workbook.add_format(style))
            total_formats.append(self._workbook.add_format(style | {"bold": True}))
            sheet.set_column(index, index, column.width)
            sheet.write_string(0, index, self._wording(column.title), header_format)

        rows = list(rows)
        titles = [self._wording(column.title) for column in columns]
        # LibreOffice does not fit rows to wrapped text when it opens a file.
        for row_index, row in enumerate([titles, *rows]):
            if (line_count := _estimate_line_count(row, columns)) > 1:
                sheet.set_row(row_index, min(LINE_HEIGHT_PT * line_count, MAX_ROW_HEIGHT_PT))
        for row_index, row in enumerate(rows, 1):
            row_formats = total_formats if has_total_row and row_index == len(rows) else formats
            for index, (cell, cell_format) in enumerate(zip(row, row_formats, strict=True)):
                # The typed methods never turn a user's text into a formula or a link.
                if cell is None or cell == "":
                    sheet.write_blank(row_index, index, None, cell_format)
                elif isinstance(cell, str):
                    sheet.write_string(row_index, index, _escape_cell(cell), cell_format)
                else:
                    sheet.write_number(row_index, index, cell, cell_format)

        sheet.autofilter(0, 0, len(rows) - has_total_row, len(columns) - 1)
        sheet.freeze_panes(1, 1)
        sheet.set_paper(A4_PAPER)
        sheet.set_landscape()
        sheet.set_margins(left=0.4, right=0.4)
        sheet.print_area(0, 0, len(rows), (printed_column_count or len(columns)) - 1)
        sheet.fit_to_pages(1, 0)
        sheet.repeat_rows(0)
        sheet.set_header(f"&L {self._header_text}&R&A")
        sheet.set_footer("&C&P / &N")

    def encode(self) -> bytes:
        self._workbook.close()
        return self._buffer.getvalue()


def _estimate_line_count(row: Sequence[Cell], columns: Sequence[Column]) -> int:
    """Returns the number of lines that the longest text of a row wraps to."""
    line_counts = [1]
    for cell, column in zip(row, columns, strict=True):
        if isinstance(cell, str) and (2 * len(cell) > column.width or "\n" in cell):
            # A Chinese character is twice as wide as a Latin one, and has two bytes in GBK.
            widths = (len(line.encode("gbk", "replace")) for line in cell.split("\n"))
            line_counts.append(sum(int(WRAP_SLACK * width / column.width) + 1 for width in widths))
    return max(line_counts)


def _escape_cell(text: str) -> str:
    # XlsxWriter copies a string of the form `<r>...</r>` into the file as rich-text XML.
    prefix = "\u200b" if text.startswith("<r>") else ""
    return prefix + sanitize_text(text)
