"""The result types of `crack_tf.compare`, and `changes.csv`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args

from crack_tf.inspection.csv_table import encode_header, encode_rows
from crack_tf.inspection.display import format_counts
from crack_tf.mapping.comparison import ChangeName, Member, Verdict

CHANGE_NAMES: tuple[ChangeName, ...] = get_args(ChangeName.__value__)


@dataclass(frozen=True, kw_only=True)
class CrackChange:
    """How one physical crack changed: a row of `changes.csv`.

    Attributes:
        photo: The photo that shows the change best.
        crack: The crack's number in that photo, as in the survey's own report.
        change: `"new"`, `"grown"`, `"widened"`, `"not_found"`, `"not_comparable"` or
            `"unchanged"`. A crack that has both grown and widened is `"grown"`.
        growth_mm: The length that the earlier survey shows to be new; `None` without a scale, or
            if the crack was not found or not comparable.
        id: The identifier that the crack keeps from survey to survey.
        survey: The survey of `photo`: `"before"` only if the later one does not report the crack.
        growth_px: `growth_mm` in pixels.
        width_before: The earlier width of the widened stretch; `None` if there is none.
        width_before_error: Its uncertainty.
        width_after: The later width of that stretch.
        width_after_error: Its uncertainty.
        width_unit: `"mm"` or `"px"`, for those four.
        compared_fraction: The fraction of the crack's length that could be compared.
        note: The reason for `change`, where it needs one.
        before_cracks: The `(photo, crack)` pairs of the earlier survey at this position.
        other_views: The other `(photo, crack)` pairs of the same survey that are this crack.
        joined_ids: The identifiers of earlier cracks that are now part of this one.
    """

    photo: str
    crack: int
    change: ChangeName
    growth_mm: float | None
    id: str
    survey: Literal["before", "after"]
    growth_px: float | None
    width_before: float | None = None
    width_before_error: float | None = None
    width_after: float | None = None
    width_after_error: float | None = None
    width_unit: str | None = None
    compared_fraction: float
    note: str
    before_cracks: list[tuple[str, int]]
    other_views: list[tuple[str, int]]
    joined_ids: list[str]

    @classmethod
    def from_verdict(cls, verdict: Verdict) -> CrackChange:
        group = verdict.group
        (photo, crack), *other_views = _name_cracks(group.members)
        widths: dict[str, Any] = {}
        if verdict.widening:
            widths = {
                f"width_{name}": value if name == "unit" else round(value, 3)
                for name, value in verdict.widening._asdict().items()
            }
        return cls(
            photo=photo,
            crack=crack,
            change=verdict.change,
            growth_mm=verdict.growth_mm and round(verdict.growth_mm, 1),
            id=group.id,
            survey=verdict.survey,
            growth_px=verdict.growth_px and round(verdict.growth_px, 1),
            compared_fraction=round(verdict.compared_fraction, 2),
            note=verdict.note,
            before_cracks=sorted(_name_cracks(m for linked in group.links for m in linked.members)),
            other_views=other_views,
            joined_ids=sorted({linked.id for linked in group.links} - {group.id}),
            **widths,
        )


@dataclass
class Comparison:
    """What changed between two surveys.

    Attributes:
        changes: One entry per physical crack, in the order of `CHANGE_NAMES`, then by growth.
        unpaired_before: The earlier photos that overlap no later photo.
        unpaired_after: The later photos that overlap no earlier photo.
        notes: Sentences for the user.
        files: The page and the table, if they were written.
    """

    changes: list[CrackChange] = field(repr=False)
    unpaired_before: list[str]
    unpaired_after: list[str]
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        """The number of cracks with each value of `change` that occurs."""
        return dict(Counter(crack.change for crack in self.changes))

    @property
    def total_growth(self) -> dict[str, float]:
        """The new length by unit: `"mm"`, and `"px"` for the cracks without a scale."""
        totals = {
            "mm": sum(crack.growth_mm or 0 for crack in self.changes),
            "px": sum(crack.growth_px or 0 for crack in self.changes if crack.growth_mm is None),
        }
        return {unit: total for unit, total in totals.items() if total}

    def describe(self) -> str:
        """Formats the comparison as a few lines of text."""
        counts = {name.replace("_", " "): count for name, count in self.counts.items()}
        lines = [f"Cracks: {len(self.changes)}" + f" ({format_counts(counts)})" * bool(counts)]
        if totals := [f"{total:,.0f} {unit}" for unit, total in self.total_growth.items()]:
            lines.append(f"New crack length: {' + '.join(totals)}")
        return "\n".join([*lines, *self.notes, *(f"Report: {path}" for path in self.files[:1])])


def get_sort_key(verdict: Verdict) -> tuple[int, float, float]:
    """Orders verdicts by change, then by descending growth and length."""
    growth = verdict.growth_mm or verdict.growth_px or 0
    return CHANGE_NAMES.index(verdict.change), -growth, -verdict.group.length_px


def encode_changes(changes: Sequence[CrackChange]) -> bytes:
    """Returns `changes.csv`, with one column for each attribute of `CrackChange`."""
    columns = [column.name for column in fields(CrackChange)]
    rows = (
        asdict(crack)
        | {
            "before_cracks": _format_cracks(crack.before_cracks),
            "other_views": _format_cracks(crack.other_views),
            "joined_ids": "; ".join(crack.joined_ids),
        }
        for crack in changes
    )
    return encode_header(columns) + encode_rows(columns, rows)


def _name_cracks(members: Iterable[Member]) -> list[tuple[str, int]]:
    return [(member.key.photo.name, member.crack.id) for member in members]


def _format_cracks(cracks: Iterable[tuple[str, int]]) -> str:
    return "; ".join(f"{photo} #{number}" for photo, number in cracks)
