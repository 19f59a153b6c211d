"""What the report says about a photo, apart from its findings."""

from __future__ import annotations

from dataclasses import dataclass

from crack_tf.inspection.results import Result
from crack_tf.report.elements import Element


@dataclass(frozen=True, slots=True)
class PhotoFacts:
    """A small extract of a `Result`, which a large survey can hold for every photo.

    Attributes:
        element: The element that the photo shows.
        problem: Why it failed, or why all or a part of it could not be assessed.
        unassessed_fraction: The fraction of its area that could not be assessed.
        has_defects: Whether it has a defect other than a crack.
        has_excluded_regions: Whether the inspector excluded a part of it.
        scale_source: The source of its scale; `None` without a scale.
        models: The names of the models that inspected it.

    The other attributes are those of `Result`.
    """

    name: str
    element: Element
    status: str
    problem: str | None
    unassessed_fraction: float
    is_too_coarse: bool
    source_missing: bool
    has_defects: bool
    has_excluded_regions: bool
    scale_source: str | None
    looked_for: tuple[str, ...]
    models: tuple[str, ...]
    taken: str | None
    inspected: str | None
    remark: str | None
    reviewed: bool

    @classmethod
    def from_result(cls, result: Result, element: Element) -> PhotoFacts:
        return cls(
            name=result.name,
            element=element,
            status=result.status,
            problem=_get_image_problem(result),
            unassessed_fraction=get_unassessed_fraction(result),
            is_too_coarse=result.is_too_coarse,
            source_missing=result.source_missing,
            has_defects=bool(result.defects),
            has_excluded_regions=bool(result.excluded_regions),
            scale_source=result.scale.source if result.scale else None,
            looked_for=tuple(result.looked_for),
            models=tuple(name for name in (result.model, result.detector) if name),
            taken=result.taken,
            inspected=result.inspected,
            remark=result.remark,
            reviewed=result.reviewed,
        )


def _get_image_problem(result: Result) -> str | None:
    """Returns the error or the quality problem. Unlike `Result.problem`, it ignores the limit."""
    return result.error or (result.quality.problem if result.quality else None)


def get_unassessed_fraction(result: Result) -> float:
    """Returns the fraction of a photo that was not assessed: 1 if a problem affects all of it."""
    if _get_image_problem(result) is None:
        return 0.0
    return (result.quality and result.quality.unassessed_fraction) or 1.0
