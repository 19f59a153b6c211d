"""The signed report as a list of blocks, which `document` and `printing` both render."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from crack_tf.report import figures
from crack_tf.report.context import ReportContext
from crack_tf.report.findings import Finding, View
from crack_tf.report.totals import Totals
from crack_tf.report.width_bands import COLORS, get_band_names
from crack_tf.report.wording import (
    NOT_AVAILABLE,
    Wording,
    format_area,
    format_length,
    format_total_length,
    format_width,
)

# These apply to cracks and to other defects separately. The workbook has no such limit.
MAX_LISTED_FINDINGS = 1000
MAX_LISTED_PHOTOS = 200
MAX_NAMED_PHOTOS = 8
LIMIT_STATUS_RANKS = {"over": 2, "uncertain": 1}


@dataclass(frozen=True)
class Heading:
    """A heading. Level 0 is the title."""

    text: str
    level: int
    starts_page: bool = False


@dataclass(frozen=True)
class Paragraph:
    """A paragraph of plain text."""

    text: str
    style: Literal["normal", "warning", "note"] = "normal"


@dataclass(frozen=True)
class Table:
    """A table of text.

    Attributes:
        titles: The header row.
        widths: The relative width of each column.
        rows: The cells.
        numeric_columns: The indices of the columns that are aligned right.
        bold_rows: The indices of the rows to emphasize.
    """

    titles: Sequence[str]
    widths: Sequence[float]
    rows: Sequence[Sequence[str]]
    numeric_columns: Sequence[int] = ()
    bold_rows: Sequence[int] = ()


@dataclass(frozen=True)
class Legend:
    """A line of `(color, text)` keys."""

    keys: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Picture:
    """A figure with a caption, which may be empty."""

    figure: figures.Figure
    caption: str = ""


@dataclass(frozen=True)
class Gallery:
    """Small pictures, three to a row."""

    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Signatures:
    """Lines to sign on, each with its title."""

    titles: Sequence[str]


Block = Heading | Paragraph | Table | Legend | Picture | Gallery | Signatures


def create_outline(context: ReportContext) -> list[Block]:
    """Returns the report: totals, cracks, other defects, limitations, notes and signatures."""
    wording = Wording(context)
    return [
        *_list_first_page(wording, context),
        *_list_findings(wording, context, is_crack=True),
        *_list_findings(wording, context, is_crack=False),
        *_list_photo_notes(wording, context),
        Heading(wording("Notes"), 1),
        *(Paragraph(note, "note") for note in wording.list_method_notes()),
        Signatures([wording(title) for title in ("Inspector", "Signature", "Date")]),
    ]


def get_total_titles(wording: Wording) -> list[str]:
    """Returns the titles of the cells of `get_total_cells`."""
    titles = ["Photos", "Not assessed", "Cracks", "Crack length", "Max width", "Over the limit"]
    return [wording(title) for title in (*titles, "Uncertain", "Other defects")]


def get_total_cells(totals: Totals) -> list[str]:
    """Formats totals as table cells. What was not determined is a dash, never zero."""

    def format_count(count: int, is_known: object = True) -> str:
        return f"{count:,}" if is_known else NOT_AVAILABLE

    lengths = [format_total_length(length, unit) for unit, length in totals.lengths.items()]
    widest = totals.widest
    has_detector = totals.is_assessed and len(totals.looked_for) > 1
    return [
        format_count(totals.photos.total()),
        format_count(totals.unassessed),
        format_count(totals.cracks, totals.is_assessed),
        "\n".join(lengths) or NOT_AVAILABLE,
        f"{widest.width:.2f} {widest.width_unit}" if widest else NOT_AVAILABLE,
        format_count(totals.over_limit, totals.screened),
        format_count(totals.uncertain, totals.screened),
        format_count(totals.defects.total(), totals.defects or has_detector),
    ]


def _list_first_page(wording: Wording, context: ReportContext) -> Iterator[Block]:
    yield Paragraph(wording("Crack inspection report"), "note")
    yield Heading(context.structure, 0)
    particulars = [
        wording("{title}: {value}", title=t, value=v) for t, v in wording.list_particulars()
    ]
    yield Paragraph(wording.join_clauses(particulars))

    yield Heading(wording("Element totals"), 1)
    rows = [
        [
            wording.describe_element(element.name),
            wording.describe_element_type(element),
            wording.join_items(f"{mm:g} mm" for mm in sorted(element.limits_mm)) or NOT_AVAILABLE,
            *get_total_cells(element),
            wording.describe_element_state(element),
        ]
        for element in context.elements
    ]
    rows.append([wording("Total"), "", "", *get_total_cells(context.summary), ""])
    titles = [wording(title) for title in ("Element", "Element type", "Limit")]
    yield Table(
        titles=[*titles, *get_total_titles(wording), wording("State")],
        widths=[19, 19, 13, 12, 15, 12, 14, 16, 10, 16, 13, 19],
        rows=rows,
        numeric_columns=range(2, 11),
        bold_rows=[len(rows) - 1],
    )
    if context.summary.defects:
        counts = wording.describe_defect_counts(context.summary)
        yield Paragraph(wording("{title}: {value}", title=wording("Other defects"), value=counts))
    yield from (Paragraph(warning, "warning") for warning in wording.list_warnings())
    yield Paragraph(wording.describe_scope())

    if context.summary.band_lengths:
        yield Heading(wording("Crack length by local width"), 1)
    for unit, lengths in sorted(context.summary.band_lengths.items()):
        band_names = get_band_names(unit, context.language)
        cells = [format_total_length(length, unit) for length in lengths]
        yield Table(band_names, [1] * len(cells), [cells], numeric_columns=range(len(cells)))
    if context.decisions.remark:
        yield Heading(wording("Inspector's remarks"), 1)
        yield Paragraph(context.decisions.remark)


def _select_findings(views: Sequence[View], is_crack: bool) -> dict[View, list[Finding]]:
    """Selects the most severe cracks, or other defects, up to the limits, in report order."""

    def get_severity(pair: tuple[View, Finding]) -> tuple[object, ...]:
        finding = pair[1]
        limit_rank = LIMIT_STATUS_RANKS.get(finding.limit_status or "", 0)
        is_annotated = finding.is_edited or bool(finding.remark)
        return limit_rank, is_annotated, finding.state or 0, finding.width_rank

    pairs = [(view, f) for view in views for f in view.findings if f.is_crack == is_crack]
    selected: dict[View, set[Finding]] = defaultdict(set)
    for view, finding in sorted(pairs, key=get_severity, reverse=True)[:MAX_LISTED_FINDINGS]:
        # Stopping here, rather than skipping, means that nothing omitted outranks a listed finding.
        if view not in selected and len(selected) == MAX_LISTED_PHOTOS:
            break
        selected[view].add(finding)
    return {
        view: [finding for finding in view.findings if finding in selected[view]]
        for view in views
        if view in selected
    }


def _list_findings(wording: Wording, context: ReportContext, is_crack: bool) -> Iterator[Block]:
    selected = _select_findings(context.views, is_crack)
    if not selected:
        return
    yield Heading(wording("Cracks" if is_crack else "Other defects"), 1, starts_page=True)
    listed_count = sum(map(len, selected.values()))
    total_count = context.summary.cracks if is_crack else context.summary.defects.total()
    if listed_count < total_count:
        message = "The {listed} most severe of {total} are listed here. schedule.xlsx has them all."
        text = wording(message, listed=f"{listed_count:,}", total=f"{total_count:,}")
        yield Paragraph(text, "warning")

    for view, findings in selected.items():
        groups = figures.split_findings(findings)
        for index, group in enumerate(groups, 1):
            yield Heading(view.name + f" ({index}/{len(groups)})" * (len(groups) > 1), 2)
            yield Picture(figures.create_numbered_figure(view, group, crop=len(groups) > 1))
            if is_crack:
                for unit in sorted({crack.length_unit for crack in group}):
                    band_names = get_band_names(unit, context.language)
                    yield Legend(list(zip(COLORS, band_names, strict=True)))
            if remark := view.remark:
                yield Paragraph(wording("{title}: {value}", title=wording("Remark"), value=remark))
            yield _create_finding_table(wording, view, group)
            if view.photo_names:
                yield Paragraph(_describe_mosaic(wording, view), "note")
            close_ups = [
                _create_close_up(context.photo_views[crack.photo], crack)
                for crack in group
                if crack.limit_status == "over"
            ]
            if close_ups:
                yield Gallery(close_ups)


def _create_close_up(photo: View, crack: Finding) -> Picture:
    caption = f"{photo.name}\n{crack.marked_tag}: {format_width(crack)}"
    return Picture(figures.create_close_up(photo, crack), caption)


def _describe_mosaic(wording: Wording, view: View) -> str:
    names = [name.rpartition("/")[2] for name in view.photo_names]
    if len(names) > MAX_NAMED_PHOTOS:
        names[MAX_NAMED_PHOTOS - 2 : -1] = ["…"]
    message = "Mosaic of {count} photos: {names}"
    return wording(message, count=len(view.photo_names), names=wording.join_items(names))


def _create_finding_table(wording: Wording, view: View, findings: Sequence[Finding]) -> Table:
    """Lists findings that are all cracks, or all other defects."""
    rows = []
    for finding in findings:
        if finding.is_crack:
            sizes = [format_width(finding), wording(finding.limit_status or NOT_AVAILABLE)]
        else:
            area = NOT_AVAILABLE if finding.area_m2 is None else format_area(finding.area_m2)
            sizes = [format_length(finding.width, finding.width_unit), area]
        spacing = finding.spacing_mm and format_length(finding.spacing_mm, "mm")
        remarks = [
            wording.describe_remarks(finding),
            wording("gauge reading") if finding.is_gauged else None,
            wording("spacing {length}", length=spacing) if spacing else None,
        ]
        rows.append(
            [
                finding.marked_tag,
                wording.describe_type(finding),
                wording.describe_position(view, finding),
                format_length(finding.length, finding.length_unit),
                *sizes,
                wording.describe_state(finding.suggested_state, finding.confirmed_state),
                wording.join_clauses(remarks),
            ]
        )
    if findings[0].is_crack:
        limit_title = wording("Limit") + (f" {view.limit_mm:g} mm" if view.limit_mm else "")
        size_titles, numeric_columns = [wording("Max width"), limit_title], [3, 4]
    else:
        size_titles, numeric_columns = [wording("Width"), wording("Area")], [3, 4, 5]
    leading_titles = [wording(title) for title in ("No.", "Type", "Position", "Length")]
    return Table(
        titles=[*leading_titles, *size_titles, wording("State"), wording("Remark")],
        widths=[10, 28, 19, 17, 27, 22, 22, 33],
        rows=rows,
        numeric_columns=numeric_columns,
        bold_rows=[index for index, f in enumerate(findings) if f.limit_status == "over"],
    )


def _list_photo_notes(wording: Wording, context: ReportContext) -> Iterator[Block]:
    """Lists the photos that have a limitation or a remark, and shows the unassessed regions."""
    noted_photos = [p for p in context.photos if p.remark or wording.describe_limitations(p)]
    if not noted_photos:
        return
    yield Heading(wording("Photos with limitations or remarks"), 1)
    noted_photos.sort(key=lambda photo: (not photo.remark, photo.problem is None))
    rows = [
        [photo.name, wording(photo.status), wording.describe_limitations(photo), photo.remark or ""]
        for photo in noted_photos[:MAX_LISTED_FINDINGS]
    ]
    if len(rows) < len(noted_photos):
        message = "The first {listed} of {total} are listed here. schedule.xlsx has them all."
        text = wording(message, listed=f"{len(rows):,}", total=f"{len(noted_photos):,}")
        yield Paragraph(text, "warning")
    titles = [wording(title) for title in ("Photo", "Status", "Limitations", "Remark")]
    yield Table(titles, [45, 25, 63, 45], rows)

    fractions = {photo.name: photo.unassessed_fraction for photo in context.photos}
    views = [
        v
        for v in context.photo_views.values()
        if v.unassessed_outlines and fractions.get(v.name, 0) < 1
    ]
    if views:
        yield Heading(wording("Crossed-out regions were not assessed"), 2)
        views = views[:MAX_LISTED_PHOTOS]
        yield Gallery([Picture(figures.create_region_figure(view), view.name) for view in views])
