"""Translated phrases that the workbook, the document and the printed page share."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from crack_tf.class_names import get_missing_classes
from crack_tf.inspection.display import SCALE_SOURCES
from crack_tf.report.context import ReportContext
from crack_tf.report.elements import DEFAULT_ELEMENT_TYPE
from crack_tf.report.findings import Finding, View
from crack_tf.report.locales import translate
from crack_tf.report.photo_facts import PhotoFacts
from crack_tf.report.totals import ElementTotals, Totals

NOT_AVAILABLE = "–"
ELEMENT_TYPE_NAMES = {"reinforced": "reinforced concrete", "prestressed": "prestressed concrete"}
METHOD_NOTES = (
    "The findings come from models, which can miss hairline cracks and small defects, and can take"
    " joints, marks or stains for damage. An asterisk (*) marks a finding that the inspector added"
    " or changed.",
    "A crack's width is its maximum, measured in the photo, and ± is its uncertainty. Its length"
    " includes its branches. Position and orientation are as seen in the photo. The size of another"
    " defect is that of the box around it.",
    "A crack is over or under the limit only if its whole ± range is, and uncertain otherwise. A"
    " photo says nothing about cracks narrower than it can resolve.",
    "Condition states are suggestions from a table of thresholds until the engineer confirms them."
    " ≥ means that unrated defects or unassessed photos could make an element's state worse.",
)
STITCHED_NOTE = (
    "Overlapping photos of one element are merged into a surface, on which each finding counts"
    " once. Where they could not be merged, a finding may count twice."
)
UNSTITCHED_NOTE = "Overlaps were not looked for. A finding that two photos show counts twice."
MAX_NAMED_OVERLAPS = 3
_XML_INVALID_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def sanitize_text(text: str) -> str:
    """Replaces the characters that an XML document cannot contain with U+FFFD."""
    return _XML_INVALID_CHARACTERS.sub("\ufffd", text)


def format_length(length: float, unit: str) -> str:
    """Formats a length to a whole millimeter or pixel."""
    return f"{length:,.0f} {unit}"


def format_total_length(length: float, unit: str) -> str:
    """Formats a sum of lengths, in meters if `unit` is `"mm"`."""
    return f"{length / 1000:,.2f} m" if unit == "mm" else format_length(length, unit)


def format_area(area_m2: float) -> str:
    """Formats an area to three decimals, or to two significant digits if it is smaller."""
    decimals = max(3, 1 - math.floor(math.log10(area_m2))) if area_m2 > 0 else 3
    return f"{area_m2:.{decimals}f} m²"


def format_width(crack: Finding) -> str:
    """Formats a crack's maximum width with its uncertainty. A gauge reading has none."""
    has_error = crack.width_error is not None and not crack.is_gauged
    error = f" ± {crack.width_error:.2f}" if has_error else ""
    return f"{crack.width:.2f}{error} {crack.width_unit}"


class Wording:
    """Describes the parts of a report in its language. Calling it translates a message."""

    def __init__(self, context: ReportContext) -> None:
        self._context = context

    def __call__(self, message: str, /, **values: object) -> str:
        return translate(message, self._context.language, **values)

    def join_items(self, items: Iterable[str]) -> str:
        return self(", ").join(items)

    def join_clauses(self, clauses: Iterable[str | None]) -> str:
        """Joins the clauses that are not empty with semicolons."""
        return self("; ").join(filter(None, clauses))

    def describe_class(self, label: str) -> str:
        return self(label.replace("_", " "))

    def describe_type(self, finding: Finding) -> str:
        """Returns the class of a finding; for a crack, with its orientation."""
        if finding.orientation:
            return self(f"{finding.orientation} crack")
        return self.describe_class(finding.label)

    def describe_position(self, view: View, finding: Finding) -> str:
        return self(view.get_position_name(finding))

    def describe_origin(self, finding: Finding) -> str:
        if finding.is_gauged:
            return self("inspector, by gauge")
        return self("inspector" if finding.is_edited else "model")

    def describe_element(self, name: str) -> str:
        return name or self("(top level)")

    def describe_element_type(self, element: ElementTotals) -> str:
        element_type = element.type or DEFAULT_ELEMENT_TYPE
        name = self(ELEMENT_TYPE_NAMES.get(element_type, element_type))
        return name if element.type else self("{type} (assumed)", type=name)

    def describe_state(
        self, suggested_state: int | None, confirmed_state: int | None, is_lower_bound: bool = False
    ) -> str:
        if confirmed_state is not None:
            return self("{state} confirmed", state=confirmed_state)
        if suggested_state is None:
            return NOT_AVAILABLE
        return self("{state} suggested", state=f"{'≥' * is_lower_bound}{suggested_state}")

    def describe_element_state(self, element: ElementTotals) -> str:
        return self.describe_state(
            element.suggested_state, element.confirmed_state, element.is_state_lower_bound
        )

    def describe_defect_counts(self, totals: Totals) -> str:
        counts = sorted(totals.defects.items())
        return self.join_items(f"{self.describe_class(label)} {count}" for label, count in counts)

    def describe_limitations(self, photo: PhotoFacts) -> str:
        """Says why a photo does not rule out defects, or cannot be traced to its original."""
        problem = photo.problem and self(photo.problem)
        if problem and photo.unassessed_fraction < 1:
            percent = max(round(100 * photo.unassessed_fraction), 1)
            problem = self("{problem} ({percent}% not assessed)", problem=problem, percent=percent)
        flags = {
            "too coarse to show a crack at the limit": photo.is_too_coarse,
            "the original photo is missing": photo.source_missing,
            "the inspector excluded a region": photo.has_excluded_regions,
        }
        overlaps = [
            self(
                "may overlap {photo}, but was not merged: {reason}", photo=name, reason=self(reason)
            )
            for name, reason in self._unjoined_photos.get(photo.name, [])[:MAX_NAMED_OVERLAPS]
        ]
        return self.join_clauses(
            [problem, *(self(text) for text, is_set in flags.items() if is_set), *overlaps]
        )

    @cached_property
    def _unjoined_photos(self) -> dict[str, list[tuple[str, str]]]:
        """For each photo, those that it may overlap, with the reason why they were not merged."""
        partners = defaultdict(list)
        for pair in self._context.unjoined:
            for name, other_name in (pair.photos, pair.photos[::-1]):
                partners[name].append((other_name, pair.reason))
        return partners

    def describe_remarks(self, finding: Finding) -> str:
        """Returns the inspector's remark, and says if an adjoining crack was rejected."""
        message = "adjoins a crack that was rejected in {photo}"
        rejection = finding.rejected_in and self(message, photo=finding.rejected_in)
        return self.join_clauses([finding.remark, rejection])

    def list_particulars(self) -> list[tuple[str, str]]:
        """Returns the `(title, value)` pairs that say who inspected, when and with what."""
        photos, summary = self._context.photos, self._context.summary
        models = {name for photo in photos for name in photo.models}
        scale_sources = {photo.scale_source for photo in photos if photo.scale_source}
        scale_names = [self(SCALE_SOURCES.get(source, source)) for source in sorted(scale_sources)]
        reviewed_count = sum(photo.reviewed for photo in photos)
        particulars = {
            "Inspector": self._context.decisions.inspector,
            "Photographed": self._describe_period(photo.taken for photo in photos),
            "Analyzed": self._describe_period(photo.inspected for photo in photos),
            "Models": self.join_items(sorted(models)),
            "Scale source": self.join_items(scale_names),
            "Surfaces": summary.surfaces
            and self(
                "{count}, from {photos} photos",
                count=summary.surfaces,
                photos=summary.merged_photos,
            ),
            "Photos reviewed": reviewed_count and f"{reviewed_count:,} / {len(photos):,}",
        }
        return [(self(title), value) for title, value in particulars.items() if value]

    def list_warnings(self) -> list[str]:
        """Returns a sentence for each reason why the totals may be incomplete."""
        summary = self._context.summary
        counts = {
            "Photos not assessed, in whole or in part: {count}. Defects are not ruled out there.": (
                summary.unassessed
            ),
            "Photos too coarse to show a crack at the limit: {count}.": summary.too_coarse,
            "Photos without a scale: {count}. Their sizes are in pixels (px), and are not compared"
            " with the limit.": summary.unscaled,
            "Results whose original photo is missing: {count}.": summary.source_missing,
            "Photos that may overlap another but were not merged: {count}. Their findings may"
            " count twice.": len(self._unjoined_photos),
            "Cracks that adjoin a rejected one, and still count through another photo: {count}.": (
                summary.partly_rejected
            ),
            "Inspector's decisions that no longer match a finding, and are not applied: {count}.": (
                len(self._context.unmatched)
            ),
        }
        return [self(message, count=f"{count:,}") for message, count in counts.items() if count]

    def describe_scope(self) -> str:
        """Says which classes were looked for, so that silence is not taken for absence."""
        counts = self._context.summary.looked_for
        searched_count = max(counts.values(), default=0)
        names = [
            self.describe_class(label) + f" ({count}/{searched_count})" * (count < searched_count)
            for label, count in counts.items()
        ]
        missing_names = [self.describe_class(label) for label in get_missing_classes(counts)]
        return self(
            "Looked for: {classes}. Not looked for: {others}.",
            classes=self.join_items(names) or NOT_AVAILABLE,
            others=self.join_items([*missing_names, self("any other kind of defect")]),
        )

    def list_method_notes(self) -> list[str]:
        """Returns the notes on how to read the figures, and the names of the condition states."""
        overlap_note = STITCHED_NOTE if self._context.is_stitched else UNSTITCHED_NOTE
        notes = [self(note) for note in (*METHOD_NOTES, overlap_note)]
        states = [f"{state} {name}" for state, name in self._context.state_names.items() if name]
        if states:
            notes.append(self("Condition states: {states}.", states=self.join_items(states)))
        return notes

    def _describe_period(self, timestamps: Iterable[str | None]) -> str:
        dates = sorted({timestamp[:10] for timestamp in timestamps if timestamp})
        if len(dates) > 1:
            return self("{start} to {end}", start=dates[0], end=dates[-1])
        return "".join(dates)
