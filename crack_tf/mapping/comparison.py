"""Decides how each crack changed between two surveys.

A *group* is one physical crack: the cracks of one survey that coincide in overlapping photos. A
verdict comes from the evidence at a group's samples, never from a difference of lengths, so pieces
that join or split are no change.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from crack_tf.mapping.alignment import ImagePyramid
from crack_tf.mapping.crack_samples import SurveyPhoto
from crack_tf.mapping.homographies import is_inside
from crack_tf.mapping.line_evidence import Evidence
from crack_tf.mapping.survey_evidence import (
    CrackKey,
    Overlap,
    PhotoEvidence,
    collect_evidence,
    merge_duplicates,
)
from crack_tf.measurement.cracks import Crack

type ChangeName = Literal["new", "grown", "widened", "not_found", "not_comparable", "unchanged"]

# The shortest stretch that counts as new, as widened or as not compared: in pixels, and in widths.
MIN_STRETCH_PX, MIN_STRETCH_WIDTHS = 32, 4
MIN_WIDENED_STRETCH_PX = 64
MIN_COMMON_LENGTH_PX = 24  # Cracks with less in common only cross or touch.
# A crack that leaves the frame in both surveys may have this fraction in only one of the frames.
MAX_FRAME_MARGIN_FRACTION = 0.2
FRAME_BORDER_PX = 12
MAX_CACHED_IMAGES = 6

# The values of `Verdict.note`.
NOT_COVERED = "no matching photo in the other survey"
PARTLY_COVERED = "partly outside the photos of one survey"
NOT_SHOWN_WELL = "a stretch is blurred, hidden, excluded or too plain in one survey"
TOO_FAINT = "a stretch is too indistinct or too short to judge"
NOT_VISIBLE = "no longer visible"
NOT_REPORTED_LATER = "still visible, but not reported in the later survey"
NOT_REPORTED_EARLIER = "already visible, but not reported in the earlier survey"


class SampleFlags:
    """Classifies the samples of a photo, from its evidence.

    Attributes:
        collected: The evidence.
        is_absent: `(n,)` whether the sample is in a stretch that the other survey does not have.
        is_widened: `(n,)` whether it is in a stretch that is wider beyond both uncertainties.
        is_undecided: `(n,)` whether it is neither present in the other survey nor `is_absent`.
        is_uncompared: `(n,)` whether it is in an undecided stretch long enough to hide growth.
        is_frame_margin: `(n,)` whether it is in a stretch that runs from the edge of the other
            survey's coverage to the border of this photo.
    """

    def __init__(self, collected: PhotoEvidence) -> None:
        self.collected = collected
        samples, evidence = collected.photo.samples, collected.evidence
        lengths_px = samples.lengths_px
        min_lengths_px = np.maximum(MIN_STRETCH_PX, MIN_STRETCH_WIDTHS * samples.widths_px)

        # Hysteresis: a faint part counts if it continues a stretch that is clearly absent over a
        # greater length.
        is_clear, is_faint = evidence == Evidence.ABSENT, evidence == Evidence.FAINT
        clear_px = samples.sum_by_stretch(is_clear | is_faint, lengths_px * is_clear)
        faint_px = samples.sum_by_stretch(is_faint, lengths_px)
        self.is_absent = clear_px >= np.maximum(min_lengths_px, faint_px)
        self.is_undecided = (evidence != Evidence.PRESENT) & ~self.is_absent
        self.is_uncompared = samples.sum_by_stretch(self.is_undecided, lengths_px) >= min_lengths_px

        is_at_border = ~is_inside(samples.points, collected.photo.size, FRAME_BORDER_PX)
        is_outside = evidence == Evidence.OUTSIDE
        self.is_frame_margin = samples.sum_by_stretch(is_outside, is_at_border) > 0
        is_inner = self.is_undecided & ~self.is_frame_margin
        self.is_uncompared &= self.is_frame_margin | (
            samples.sum_by_stretch(is_inner, lengths_px) >= min_lengths_px
        )

        earlier_px, later_px = collected.widths_px
        is_wider = later_px - earlier_px > collected.width_errors_px.sum(0)
        self.is_widened = samples.sum_by_stretch(is_wider, lengths_px) >= np.maximum(
            MIN_WIDENED_STRETCH_PX, min_lengths_px
        )

    @cached_property
    def mm_per_px(self) -> np.ndarray:
        """`(2, n)` millimeters per pixel along and across the cracks; NaN without a scale."""
        return self.collected.compute_mm_per_px()


class Member(NamedTuple):
    """A group's crack in one photo."""

    flags: SampleFlags
    key: CrackKey
    rows: slice

    @property
    def crack(self) -> Crack:
        return self.key.photo.cracks[self.key.crack_index]


@dataclass(eq=False)
class CrackGroup:
    """One physical crack in one survey.

    Attributes:
        members: Its views, the one that shows its change best first.
        links: The groups of the other survey at the same position, with the common length.
        id: Its lasting identifier, which `assign_identifiers` sets.
    """

    members: list[Member]
    links: Counter[CrackGroup] = field(default_factory=Counter, repr=False)
    id: str = ""

    def sum_length(self, select: Callable[[SampleFlags], np.ndarray], unit: str = "px") -> float:
        """Sums the length of the selected samples, each once. In `"mm"` it may be NaN."""
        total = 0.0
        for flags, key, rows in self.members:
            lengths = key.photo.samples.lengths_px[rows]
            if unit == "mm":
                lengths = lengths * flags.mm_per_px[0, rows]
            total += lengths[select(flags)[rows] & ~flags.collected.is_duplicate[rows]].sum()
        return float(total)

    def sum_evidence(self, *values: Evidence) -> float:
        """Returns the length in pixels of the samples whose evidence is one of `values`."""
        return self.sum_length(lambda flags: np.isin(flags.collected.evidence, values))

    @cached_property
    def length_px(self) -> float:
        return max(self.sum_evidence(*Evidence), 1e-9)


class Widening(NamedTuple):
    """The median width of a widened stretch in both surveys, each with its uncertainty."""

    before: float
    before_error: float
    after: float
    after_error: float
    unit: str


@dataclass(frozen=True)
class Verdict:
    """How one crack changed.

    Attributes:
        group: The crack in the later survey; in the earlier one if the later does not report it.
        survey: Which of the two that is.
        change: The value for `changes.csv`.
        note: The reason, where `change` does not tell it.
        growth_px: The new length; `None` if it is unknown.
        growth_mm: The same in millimeters; `None` also without a scale.
        widening: Set if a stretch has widened, even if `change` is `"grown"`.
    """

    group: CrackGroup
    survey: Literal["before", "after"]
    change: ChangeName
    note: str = ""
    growth_px: float | None = None
    growth_mm: float | None = None
    widening: Widening | None = None

    @property
    def compared_fraction(self) -> float:
        """The fraction of the crack's length on which both surveys could be compared."""
        return 1 - self.group.sum_length(lambda flags: flags.is_undecided) / self.group.length_px


def match_cracks(
    before: Sequence[SurveyPhoto],
    after: Sequence[SurveyPhoto],
    overlaps: Mapping[SurveyPhoto, Sequence[Overlap]],
    on_photo: Callable[[], object] = lambda: None,
) -> tuple[list[CrackGroup], list[CrackGroup]]:
    """Groups the cracks of each survey, and links the groups that are at the same position.

    Args:
        before: The photos of the earlier survey.
        after: The photos of the later survey.
        overlaps: The photos of either survey that overlap each photo.
        on_photo: Called after each photo, for a progress bar.

    Returns:
        The groups of the earlier survey, and those of the later one.
    """
    load_pyramid = lru_cache(MAX_CACHED_IMAGES)(lambda photo: ImagePyramid(photo.read_image()))
    links: Counter[tuple[CrackKey, CrackKey]] = Counter()

    def group_survey(photos: Sequence[SurveyPhoto], is_later: bool) -> list[CrackGroup]:
        own_photos = set(photos)
        keys = DisjointSet(CrackKey(p, index) for p in photos for index in range(len(p.cracks)))
        finished: dict[SurveyPhoto, PhotoEvidence] = {}
        for photo in photos:
            if photo.cracks:
                others = [overlap for overlap in overlaps[photo] if overlap.photo not in own_photos]
                collected = collect_evidence(photo, others, load_pyramid, measure_widths=is_later)
                links.update(collected.links)
                for other, homography in overlaps[photo]:
                    if preceding := finished.get(other):
                        common = merge_duplicates(collected, preceding, homography, load_pyramid)
                        for pair in _filter_links(common):
                            keys.merge(*pair)
                finished[photo] = collected
            on_photo()

        flags = {photo: SampleFlags(collected) for photo, collected in finished.items()}
        members = defaultdict(list)
        for key in keys:
            rows = key.photo.samples.get_crack_slice(key.crack_index)
            members[keys[key]].append(Member(flags[key.photo], key, rows))
        return [CrackGroup(sorted(group, key=_rank_member)) for group in members.values()]

    before_groups, after_groups = group_survey(before, False), group_survey(after, True)
    groups = {m.key: group for group in before_groups + after_groups for m in group.members}
    for key, other_key in _filter_links(links):
        groups[key].links[groups[other_key]] += links[key, other_key]
        groups[other_key].links[groups[key]] += links[key, other_key]
    return before_groups, after_groups


def judge_groups(before: Sequence[CrackGroup], after: Sequence[CrackGroup]) -> list[Verdict]:
    """Returns a verdict for each later crack, and for each earlier one that has no successor."""
    unlinked = [group for group in before if not group.links]
    return [*map(_judge_later_group, after), *map(_judge_unlinked_group, unlinked)]


def _filter_links(
    lengths_px: Mapping[tuple[CrackKey, CrackKey], float],
) -> Iterator[tuple[CrackKey, CrackKey]]:
    for (key, other_key), length_px in lengths_px.items():
        if length_px >= min(MIN_COMMON_LENGTH_PX, key.photo.cracks[key.crack_index].length_px / 2):
            yield key, other_key


def _rank_member(member: Member) -> tuple[int, ...]:
    flags, _, rows = member
    is_compared = ~flags.is_undecided
    counts = [int(mask[rows].sum()) for mask in (flags.is_absent, flags.is_widened, is_compared)]
    return *(-count for count in counts), rows.start - rows.stop


def _judge_later_group(group: CrackGroup) -> Verdict:
    growth_px = group.sum_length(lambda flags: flags.is_absent)
    growth_mm = group.sum_length(lambda flags: flags.is_absent, "mm")
    widening = _find_widening(group)
    present_px = group.sum_evidence(Evidence.PRESENT)
    obstacle = _find_obstacle(group) or next(filter(None, map(_find_obstacle, group.links)), "")

    change: ChangeName
    note = ""
    if growth_px:
        # The line test has some false positives on texture, so a new crack may have a few.
        has_existed = group.links or present_px > max(MIN_COMMON_LENGTH_PX, 0.2 * group.length_px)
        change = "grown" if has_existed or growth_px < group.length_px / 2 else "new"
    elif widening:
        change = "widened"
    elif obstacle:
        return Verdict(group, "after", "not_comparable", obstacle)
    else:
        change, note = "unchanged", "" if group.links else NOT_REPORTED_EARLIER
    has_scale = all(np.isfinite(m.flags.mm_per_px[0, m.rows]).all() for m in group.members)
    return Verdict(
        group, "after", change, note, growth_px, growth_mm if has_scale else None, widening
    )


def _judge_unlinked_group(group: CrackGroup) -> Verdict:
    if group.sum_evidence(Evidence.OUTSIDE, Evidence.OBSCURED) > group.length_px / 2:
        return Verdict(group, "before", "not_comparable", _describe_obstacle(group))
    is_visible = group.sum_evidence(Evidence.PRESENT) > group.length_px / 2
    return Verdict(group, "before", "not_found", NOT_REPORTED_LATER if is_visible else NOT_VISIBLE)


def _find_obstacle(group: CrackGroup) -> str:
    """Returns why a group cannot be called unchanged, or `""` if all of it was compared."""
    margin_px = group.sum_length(lambda flags: flags.is_uncompared & flags.is_frame_margin)
    is_compared = (
        not group.sum_length(lambda flags: flags.is_uncompared & ~flags.is_frame_margin)
        and margin_px <= MAX_FRAME_MARGIN_FRACTION * group.length_px
        and group.sum_length(lambda flags: flags.is_undecided) < group.length_px / 2
    )
    return "" if is_compared else _describe_obstacle(group)


def _describe_obstacle(group: CrackGroup) -> str:
    """Names the most frequent reason why samples of a group are undecided."""
    outside_px = group.sum_evidence(Evidence.OUTSIDE)
    lengths_px = {
        NOT_COVERED if outside_px > 0.99 * group.length_px else PARTLY_COVERED: outside_px,
        NOT_SHOWN_WELL: group.sum_evidence(Evidence.OBSCURED),
        TOO_FAINT: group.sum_evidence(Evidence.FAINT, Evidence.ABSENT),
    }
    return max(lengths_px, key=lengths_px.__getitem__)


def _find_widening(group: CrackGroup) -> Widening | None:
    """Compares gauge readings if there are any, and otherwise the widths in the images."""
    earlier = [member.crack for linked in group.links for member in linked.members]
    later = [member.crack for member in group.members]
    before, after = _get_widest_crack(earlier), _get_widest_crack(later)
    if before and after and (before.gauge_width_mm or after.gauge_width_mm):
        before_mm, after_mm = before.max_width_mm or 0, after.max_width_mm or 0
        errors_mm = before.width_error_mm or 0, after.width_error_mm or 0
        widening = Widening(before_mm, errors_mm[0], after_mm, errors_mm[1], "mm")
        return widening if after_mm - before_mm > sum(errors_mm) else None

    for flags, _, rows in group.members:
        indices = rows.start + np.flatnonzero(flags.is_widened[rows])
        if len(indices):
            widths, errors = flags.collected.widths_px, flags.collected.width_errors_px
            # The sample with the median increase, so that the four figures belong together.
            increases = widths[1, indices] - widths[0, indices]
            index = indices[increases.argsort()[len(indices) // 2]]
            values = np.column_stack([widths[:, index], errors[:, index]]).ravel()
            mm_per_px = flags.mm_per_px[1, index]
            factor, unit = (1, "px") if np.isnan(mm_per_px) else (mm_per_px, "mm")
            return Widening._make([*(factor * values).tolist(), unit])
    return None


def _get_widest_crack(cracks: Sequence[Crack]) -> Crack | None:
    """Returns the widest of the cracks with a gauge reading, or else of those with a scale."""
    candidates = [crack for crack in cracks if crack.max_width_mm is not None]
    return max(candidates, key=lambda c: (bool(c.gauge_width_mm), c.max_width_mm), default=None)
