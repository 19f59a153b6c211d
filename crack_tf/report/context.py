"""The input of the page, the workbook and the document."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from crack_tf.inspection.layout import UnjoinedPair
from crack_tf.report.decision_types import PhotoDecision
from crack_tf.report.decisions import DecisionLog
from crack_tf.report.findings import View
from crack_tf.report.photo_facts import PhotoFacts
from crack_tf.report.summary import Summary
from crack_tf.report.totals import ElementTotals


@dataclass
class ReportContext:
    """The contents of the report on one structure.

    Attributes:
        structure: The title.
        survey_id: A random identifier that stays the same when the survey's directory moves.
        language: One of `locales.LANGUAGES`.
        include_gps: Whether the photos' coordinates may be shown.
        decisions: The inspector's decisions, name and remark.
        unmatched: The decisions that apply to no photo or finding.
        summary: The totals of all elements.
        elements: The totals of each element.
        photos: The photos, by element and name.
        views: The findings that count, by surface or lone photo, in the same order.
        photo_views: Each readable photo with its own findings, by name.
        unjoined: The pairs of photos that may overlap, but were not merged.
        is_stitched: Whether overlaps were looked for.
        state_names: The translated name of each condition state.
        root: The prefix of URLs into the survey's directory: `""`, or `"../../"` for the page of
            one structure of a large survey.
        files: The other outputs, relative to the survey's directory, for the page to link to.
        print_html: The fragment that replaces the page in print.
    """

    structure: str
    survey_id: str
    language: str
    include_gps: bool
    decisions: DecisionLog
    unmatched: Sequence[PhotoDecision]
    summary: Summary
    elements: Sequence[ElementTotals]
    photos: Sequence[PhotoFacts]
    views: Sequence[View]
    photo_views: Mapping[str, View]
    unjoined: Sequence[UnjoinedPair]
    is_stitched: bool
    state_names: dict[int, str]
    root: str = ""
    files: list[str] = field(default_factory=list)
    print_html: str = ""
