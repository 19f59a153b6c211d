"""`report.docx`: the report's outline as a Word document, to edit and sign."""

from __future__ import annotations

import copy
import io
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import batched
from typing import Any

import docx
import numpy as np
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Mm, Pt, RGBColor

from crack_tf.image.io import PhotoError, encode_jpeg
from crack_tf.report import outline
from crack_tf.report.context import ReportContext
from crack_tf.report.figures import Figure, rasterize_figure
from crack_tf.report.wording import Wording, sanitize_text

PAGE_SIZE_MM = (210, 297)
MARGIN_MM = 16
TEXT_WIDTH_MM = PAGE_SIZE_MM[0] - 2 * MARGIN_MM
GALLERY_COLUMNS = 3
LATIN_FONT, CHINESE_FONT = "Arial", "SimSun"
MAX_PROPERTY_LENGTH = 255
MAX_FOOTER_LENGTH = 80
# Paragraph styles as (size in points, bold, color, space before and after in points).
STYLES = {
    "Normal": (9.5, False, "000000", 3, 3),
    "Title": (20, True, "000000", 0, 6),
    "Heading 1": (13, True, "000000", 14, 5),
    "Heading 2": (10.5, True, "000000", 12, 4),
    "Caption": (8, False, "000000", 0, 4),
    "Note": (8, False, "444444", 2, 2),
    "Warning": (9.5, True, "A01818", 3, 3),
    "Table Text": (7.5, False, "000000", 1, 1),
    "Table Heading": (7, True, "000000", 1, 1),
}


class FigureRenderer:
    """Renders figures as JPEG, and reuses those of the previous document.

    Args:
        read_image: Returns the RGB pixels of a `Figure.image`, or raises `PhotoError`.
    """

    def __init__(self, read_image: Callable[[str], np.ndarray]) -> None:
        self._read_image = read_image
        self._jpegs: dict[Figure, bytes] = {}

    def render_figures(self, figures: Sequence[Figure]) -> dict[Figure, bytes]:
        """Returns the JPEG of each figure whose image can be read."""
        read_image = lru_cache(maxsize=1)(self._read_image)
        jpegs = {}
        for figure in sorted(figures, key=lambda figure: figure.image or ""):
            if figure in self._jpegs:
                jpegs[figure] = self._jpegs[figure]
            elif figure.image is not None:
                try:
                    jpegs[figure] = encode_jpeg(rasterize_figure(figure, read_image(figure.image)))
                except PhotoError:
                    continue  # The document says so in the picture's place.
        self._jpegs = jpegs
        return jpegs


def encode_document(context: ReportContext, renderer: FigureRenderer) -> bytes:
    """Returns the Word document of a report."""
    blocks = outline.create_outline(context)
    pictures = [block for block in blocks if isinstance(block, outline.Picture)]
    for block in blocks:
        if isinstance(block, outline.Gallery):
            pictures += block.pictures
    writer = _DocumentWriter(context, renderer.render_figures([p.figure for p in pictures]))
    for block in blocks:
        writer.add_block(block)
    return writer.encode()


def _append_element(parent: Any, tag: str, **attributes: object) -> Any:
    """Appends a WordprocessingML element for which python-docx has no API."""
    element = OxmlElement(f"w:{tag}", {qn(f"w:{k}"): str(v) for k, v in attributes.items()})
    parent.append(element)
    return element


class _DocumentWriter:
    """Appends the blocks of an outline to a python-docx document."""

    def __init__(self, context: ReportContext, jpegs: dict[Figure, bytes]) -> None:
        self._wording, self._jpegs = Wording(context), jpegs
        self._document = docx.Document()
        self._set_up_page(context.structure)
        self._set_up_styles(context.language)
        properties = self._document.core_properties
        properties.title = sanitize_text(context.structure)[:MAX_PROPERTY_LENGTH]
        properties.author = sanitize_text(context.decisions.inspector or "")[:MAX_PROPERTY_LENGTH]
        properties.comments = ""
        properties.created = properties.modified = datetime.now(UTC)

    def add_block(self, block: outline.Block) -> None:
        match block:
            case outline.Heading(text, level, starts_page):
                heading = self._document.add_heading(sanitize_text(text), level)
                heading.paragraph_format.page_break_before = starts_page or None
            case outline.Paragraph(text, style):
                self._document.add_paragraph(sanitize_text(text), style.capitalize())
            case outline.Table():
                self._add_table(block)
            case outline.Legend(keys):
                self._add_legend(keys)
            case outline.Picture(figure):
                self._add_figure(self._document.add_paragraph(), figure)
            case outline.Gallery(pictures):
                self._add_gallery(pictures)
            case outline.Signatures(titles):
                self._document.paragraphs[-1].paragraph_format.keep_with_next = True
                paragraph = self._document.add_paragraph(
                    "     ".join(f"{title} {'_' * 20}" for title in titles)
                )
                paragraph.paragraph_format.space_before = Mm(18)

    def encode(self) -> bytes:
        buffer = io.BytesIO()
        self._document.save(buffer)
        return buffer.getvalue()

    def _set_up_page(self, structure: str) -> None:
        section = self._document.sections[0]
        section.page_width, section.page_height = map(Mm, PAGE_SIZE_MM)
        section.left_margin = section.right_margin = section.top_margin = Mm(MARGIN_MM)
        section.bottom_margin, section.footer_distance = Mm(MARGIN_MM + 2), Mm(8)
        footer = section.footer.paragraphs[0]
        footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
        footer.add_run(f"{sanitize_text(structure)[:MAX_FOOTER_LENGTH]}  ·  ")
        _append_element(footer._p, "fldSimple", instr="PAGE")
        footer.add_run(" / ")
        _append_element(footer._p, "fldSimple", instr="NUMPAGES")

    def _set_up_styles(self, language: str) -> None:
        styles = self._document.styles
        for name, (size, is_bold, color, space_before, space_after) in STYLES.items():
            if name not in styles:
                styles.add_style(name, styles["Normal"].type).base_style = styles["Normal"]
            style = styles[name]
            style.font.size, style.font.bold = Pt(size), is_bold
            style.font.color.rgb = RGBColor.from_string(color)
            style.paragraph_format.space_before = Pt(space_before)
            style.paragraph_format.space_after = Pt(space_after)
            style.paragraph_format.line_spacing = 1
            # The template's theme fonts would override a font that is set by name.
            fonts = style.element.rPr.get_or_add_rFonts()
            fonts.attrib.clear()
            style.font.name = LATIN_FONT
            fonts.set(qn("w:eastAsia"), CHINESE_FONT)
        if language == "zh":
            _append_element(styles["Normal"].element.rPr, "lang", eastAsia="zh-CN")
        # python-docx searches all styles for each paragraph that is given one by name.
        self._style_ids = {name: styles[name].style_id for name in STYLES}

    def _create_table(
        self, widths: Sequence[float], cell_margin_mm: float, style: str | None
    ) -> Any:
        table = self._document.add_table(rows=0, cols=len(widths), style=style)
        table.autofit = False
        for column, width in zip(table.columns, widths, strict=True):
            column.width = Mm(TEXT_WIDTH_MM * width / sum(widths))
        margins = OxmlElement("w:tblCellMar")
        table._tbl.tblPr.find(qn("w:tblLayout")).addnext(margins)
        for side in ("left", "right"):
            _append_element(margins, side, w=Mm(cell_margin_mm).twips, type="dxa")
        return table

    def _add_table(self, block: outline.Table) -> None:
        table = self._create_table(block.widths, 0.9, "Table Grid")
        header, template = table.add_row(), table.add_row()
        for row, style in ((header, "Table Heading"), (template, "Table Text")):
            _append_element(row._tr.get_or_add_trPr(), "cantSplit")
            for index, cell in enumerate(row.cells):
                paragraph = cell.paragraphs[0]
                paragraph._p.style = self._style_ids[style]
                paragraph.add_run()
                if index in block.numeric_columns:
                    paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
        _append_element(header._tr.trPr, "tblHeader")
        for cell, title in zip(header.cells, block.titles, strict=True):
            cell.paragraphs[0].runs[0].text = title
            cell.paragraphs[0].paragraph_format.keep_with_next = True
            _append_element(cell._tc.get_or_add_tcPr(), "shd", val="clear", fill="E6EBF1")

        # Copying a formatted row is several times faster than formatting each cell.
        for row_index, texts in enumerate(block.rows):
            row_element = copy.deepcopy(template._tr)
            for run, text in zip(list(row_element.iter(qn("w:r"))), texts, strict=True):
                run.text = sanitize_text(text)
                if row_index in block.bold_rows:
                    _append_element(run.get_or_add_rPr(), "b")
            template._tr.addprevious(row_element)
        table._tbl.remove(template._tr)
        self._document.add_paragraph(style="Table Text")  # Word merges adjacent tables.

    def _add_legend(self, keys: Sequence[tuple[str, str]]) -> None:
        paragraph = self._document.add_paragraph(style="Caption")
        paragraph.paragraph_format.keep_with_next = True
        for color, text in keys:
            paragraph.add_run("■").font.color.rgb = RGBColor.from_string(color[1:].upper())
            paragraph.add_run(f" {text}    ")

    def _add_figure(self, paragraph: Any, figure: Figure) -> None:
        paragraph.paragraph_format.keep_with_next = True
        if figure in self._jpegs:
            jpeg = io.BytesIO(self._jpegs[figure])
            picture = paragraph.add_run().add_picture(jpeg, *map(Mm, figure.size))
            # Without these, LibreOffice puts a margin of 3 mm around the picture.
            picture._inline.attrib.update({f"dist{side}": "0" for side in "TBLR"})
        else:
            paragraph.add_run(self._wording("The saved copy of this photo is missing."))

    def _add_gallery(self, pictures: Sequence[outline.Picture]) -> None:
        table = self._create_table([1] * GALLERY_COLUMNS, 0, None)
        for row_pictures in batched(pictures, GALLERY_COLUMNS, strict=False):
            row = table.add_row()
            _append_element(row._tr.get_or_add_trPr(), "cantSplit")
            for cell, picture in zip(row.cells, row_pictures, strict=False):
                self._add_figure(cell.paragraphs[0], picture.figure)
                cell.paragraphs[0].paragraph_format.keep_with_next = None
                caption = cell.add_paragraph(sanitize_text(picture.caption))
                caption._p.style = self._style_ids["Caption"]
