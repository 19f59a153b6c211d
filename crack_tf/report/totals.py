"""Totals of the photos and findings of an element, a structure or a survey."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from itertools import zip_longest

from crack_tf.report.elements import Element
from crack_tf.report.findings import Finding, View
from crack_tf.report.photo_facts import PhotoFacts


@dataclass
class Totals:
    """Counts and sums. A finding counts once on its surface, however many photos show it.

    Attributes:
        photos: The number of photos by status. A status that no photo has counts 0.
        surfaces: The number of groups of overlapping photos whose findings were merged.
        merged_photos: The number of photos in them.
        cracks: The number of reported cracks.
        over_limit: How many of them are wider than the limit by more than their uncertainty.
        uncertain: How many could be on either side of the limit.
        screened: How many were compared with a limit.
        unscaled_cracks: How many have a length in pixels only.
        partly_rejected: How many adjoin a crack that was rejected, and have no confirmed state.
        band_lengths: The crack length in each width band, by unit (`"mm"` or `"px"`).
        widest: The widest crack.
        defects: The number of other reported defects, by class.
        defect_area_m2: The sum of the areas of their boxes, where there is a scale.
        edited: The number of findings that the inspector added or changed.
        defects_only: The number of photos with another defect and no crack.
        unassessed: The number of photos that failed, or could not be assessed in whole or in part.
        too_coarse: The number of photos too coarse to show a crack as narrow as the limit.
        unscaled: The number of readable photos without a scale.
        source_missing: The number of results whose original photo is no longer available.
        looked_for: The number of photos in which each class was looked for.
    """

    photos: Counter[str] = field(default_factory=Counter)
    surfaces: int = 0
    merged_photos: int = 0
    cracks: int = 0
    over_limit: int = 0
    uncertain: int = 0
    screened: int = 0
    unscaled_cracks: int = 0
    partly_rejected: int = 0
    band_lengths: dict[str, list[float]] = field(default_factory=dict)
    widest: Finding | None = None
    defects: Counter[str] = field(default_factory=Counter)
    defect_area_m2: float = 0.0
    edited: int = 0
    defects_only: int = 0
    unassessed: int = 0
    too_coarse: int = 0
    unscaled: int = 0
    source_missing: int = 0
    looked_for: Counter[str] = field(default_factory=Counter)

    @property
    def lengths(self) -> dict[str, float]:
        """The total crack length by unit, millimeters first."""
        return {unit: sum(lengths) for unit, lengths in sorted(self.band_lengths.items())}

    @property
    def is_assessed(self) -> bool:
        """Whether any photo was assessed for cracks, so that `cracks` is a result."""
        return bool(self.photos["cracked"] or self.photos["no cracks found"])

    def add_photo(self, photo: PhotoFacts) -> None:
        """Counts a photo, but not its findings."""
        self.photos[photo.status] += 1
        self.defects_only += photo.has_defects and photo.status != "cracked"
        self.unassessed += photo.problem is not None or photo.status == "not assessable"
        self.too_coarse += photo.is_too_coarse
        self.unscaled += photo.status != "failed" and photo.scale_source is None
        self.source_missing += photo.source_missing
        self.looked_for.update(photo.looked_for)

    def add_finding(self, finding: Finding) -> None:
        """Counts a crack or another defect."""
        self.edited += finding.is_edited
        if not finding.is_crack:
            self.defects[finding.label] += 1
            self.defect_area_m2 += finding.area_m2 or 0
            return
        self.cracks += 1
        self.over_limit += finding.limit_status == "over"
        self.uncertain += finding.limit_status == "uncertain"
        self.screened += finding.limit_status is not None
        self.unscaled_cracks += finding.length_unit == "px"
        self.partly_rejected += finding.rejected_in is not None and finding.confirmed_state is None
        self._add_band_lengths(finding.length_unit, finding.band_lengths)
        self._update_widest(finding)

    def add_totals(self, other: Totals) -> None:
        """Adds the totals of another, disjoint set of photos."""
        for name in (item.name for item in fields(Totals)):
            if name not in ("band_lengths", "widest"):
                setattr(self, name, getattr(self, name) + getattr(other, name))
        for unit, lengths in other.band_lengths.items():
            self._add_band_lengths(unit, lengths)
        if other.widest:
            self._update_widest(other.widest)

    def _add_band_lengths(self, unit: str, lengths: Iterable[float]) -> None:
        pairs = zip_longest(self.band_lengths.get(unit, ()), lengths, fillvalue=0.0)
        self.band_lengths[unit] = [total + length for total, length in pairs]

    def _update_widest(self, crack: Finding) -> None:
        if self.widest is None or crack.width_rank > self.widest.width_rank:
            self.widest = crack


@dataclass
class ElementTotals(Totals):
    """The totals of one element.

    Attributes:
        name: The element's directory; `""` for the top level.
        type: Its type; `None` if it was not given.
        limits_mm: The crack width limits of its photos, usually one.
        suggested_state: The worst condition state of its findings.
        confirmed_state: The condition state that the engineer confirmed.
        unrated: The number of its findings that have no condition state.
    """

    name: str = ""
    type: str | None = None
    limits_mm: set[float] = field(default_factory=set)
    suggested_state: int | None = None
    confirmed_state: int | None = None
    unrated: int = 0

    @property
    def limit_mm(self) -> float | None:
        """The strictest of `limits_mm`."""
        return min(self.limits_mm, default=None)

    @property
    def is_state_lower_bound(self) -> bool:
        """Whether something unrated or unassessed could make the state worse than suggested."""
        return bool(self.unrated or self.unassessed or self.too_coarse)

    def add_finding(self, finding: Finding) -> None:
        super().add_finding(finding)
        if finding.state is None:
            self.unrated += 1
        else:
            self.suggested_state = max(finding.state, self.suggested_state or finding.state)


def compute_element_totals(
    photos: Iterable[PhotoFacts], views: Iterable[View], confirmed_states: Mapping[str, int]
) -> list[ElementTotals]:
    """Sums photos, and the findings of views, by element, in natural order of name."""
    totals: dict[str, ElementTotals] = {}

    def get_totals(element: Element) -> ElementTotals:
        if element.name not in totals:
            confirmed_state = confirmed_states.get(element.name)
            totals[element.name] = ElementTotals(
                name=element.name, type=element.type, confirmed_state=confirmed_state
            )
        return totals[element.name]

    for photo in photos:
        get_totals(photo.element).add_photo(photo)
    for view in views:
        element_totals = get_totals(view.element)
        element_totals.surfaces += bool(view.photo_names)
        element_totals.merged_photos += len(view.photo_names)
        if view.limit_mm is not None:
            element_totals.limits_mm.add(view.limit_mm)
        for finding in view.findings:
            element_totals.add_finding(finding)
    return [totals[name] for name in sorted(totals, key=get_natural_sort_key)]


def get_natural_sort_key(name: str) -> list[str | int]:
    """Returns a key under which "pier 2" sorts before "pier 10"."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
