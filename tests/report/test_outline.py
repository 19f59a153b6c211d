"""The signed report: its outline, and its rendering as a document and in print."""

import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import docx
import pytest
from report_samples import (
    HOSTILE_NAMES,
    create_failed_result,
    create_horizontal_crack,
    create_result,
    create_result_with_defects,
    create_sample_context,
    save_survey,
)

from crack_tf.image.io import read_photo
from crack_tf.measurement.image_quality import Quality
from crack_tf.report import build_report, outline
from crack_tf.report.document import FigureRenderer, encode_document
from crack_tf.report.printing import render_print_html


def get_blocks(context, block_type):
    return [block for block in outline.create_outline(context) if isinstance(block, block_type)]


def get_document_text(file):
    body = docx.Document(file).element.body
    return "\n".join(paragraph.text for paragraph in body.xpath(".//w:p"))


def render_document_text(context):
    return get_document_text(io.BytesIO(encode_document(context, FigureRenderer(read_photo))))


@pytest.fixture
def context(tmp_path):
    partial_quality = Quality(1.4, "partly too dark", [[0, 0, 50, 120]], 0.25)
    results = (
        create_result_with_defects("1/1.jpg"),
        create_result("2/2.jpg"),
        create_result("2/3.jpg", (), quality=partial_quality),
    )
    return create_sample_context(tmp_path, *results)


def test_totals_come_first_and_cracks_before_other_defects(context):
    assert [heading.text for heading in get_blocks(context, outline.Heading)] == [
        "Mill Bridge",
        *("Element totals", "Crack length by local width"),
        *("Cracks", "2/2.jpg", "Other defects", "1/1.jpg"),
        *("Photos with limitations or remarks", "Crossed-out regions were not assessed", "Notes"),
    ]


def test_only_crack_over_limit_has_close_up(context):
    close_ups, unassessed_regions = get_blocks(context, outline.Gallery)

    assert [picture.caption for picture in close_ups.pictures] == ["2/2.jpg\n1: 0.40 ± 0.03 mm"]
    assert [picture.caption for picture in unassessed_regions.pictures] == ["2/3.jpg"]


def test_truncated_list_keeps_most_severe_cracks_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(outline, "MAX_LISTED_FINDINGS", 2)
    cracks = [
        create_horizontal_crack(i, 20 * i, 100, width) for i, width in enumerate((1, 5, 2, 4), 1)
    ]
    context = create_sample_context(tmp_path, create_result(cracks=cracks))

    assert [row[0] for row in get_blocks(context, outline.Table)[-1].rows] == ["2", "4"]
    texts = [paragraph.text for paragraph in get_blocks(context, outline.Paragraph)]
    assert "The 2 most severe of 4 are listed here. schedule.xlsx has them all." in texts


def test_chinese_document_has_no_untranslated_word(context):
    context = replace(context, structure="五河桥", language="zh", state_names={})

    text = render_document_text(context)

    assert set(re.findall("[A-Za-z][a-z_]{2,}", text)) == {"jpg", "fast_unet", "yolov"}


def test_document_embeds_pictures_and_reports_missing_copy(tmp_path):
    save_survey(tmp_path, create_result("a.jpg"), create_result("b.jpg"), create_failed_result())
    next((tmp_path / "copies").glob("b.jpg*")).unlink()

    build_report(tmp_path, docx=True)

    shapes = docx.Document(tmp_path / "report.docx").inline_shapes
    assert [round(shape.width.mm) for shape in shapes] == [178, 57]
    text = get_document_text(str(tmp_path / "report.docx"))
    assert "The saved copy of this photo is missing." in text
    assert "it is not a photo" in text


@pytest.mark.parametrize("text", HOSTILE_NAMES)
def test_user_text_stays_text(context, text):
    context.structure = context.views[1].name = context.views[1].findings[0].remark = text

    parser, fragments = HTMLParser(), []
    parser.handle_data = fragments.append
    parser.feed(render_print_html(context))
    document_text = render_document_text(context)

    assert sum(text in fragment for fragment in fragments) == 4
    assert document_text.count(text) == 4
