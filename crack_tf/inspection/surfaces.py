"""The findings of a surface, in which each crack counts once, and its line in `surfaces.jsonl`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Literal

import numpy as np

from crack_tf.inspection.layout import SurfaceLayout
from crack_tf.inspection.results import Record, Result
from crack_tf.mapping.coverage import assess_coverage
from crack_tf.mapping.crack_merging import merge_cracks
from crack_tf.mapping.defect_merging import merge_defects
from crack_tf.mapping.findings import PhotoFindings, Source
from crack_tf.mapping.placement import Placement, compute_surface_scale, propagate_scales
from crack_tf.measurement.cracks import Crack
from crack_tf.measurement.scale import Scale


@dataclass(eq=False, repr=False)
class Surface(Result):
    """A `Result` for overlapping photos, in the pixels of their surface; or for a lone photo.

    Its `name` is the surface's id, which for a lone photo is the photo's name.

    Attributes:
        photos: The names of its photos.
        sources: For each finding, by its tag (`"3"` or `"D1"`), the photos' findings that it
            merges. The first is where a crack's maximum width was measured.
        placements: The position of each photo, by name. It is empty for a lone photo.
        unresolved_ids: The cracks with a stretch that only a photo too coarse for the limit shows.
    """

    photos: list[str] = field(default_factory=list)
    sources: dict[str, list[Source]] = field(default_factory=dict)
    placements: dict[str, Placement] = field(default_factory=dict)
    unresolved_ids: set[int] = field(default_factory=set)

    @classmethod
    def from_photo(cls, result: Result) -> Surface:
        """Returns the surface of a photo that overlaps no other."""
        sources = {str(crack.id): [Source(result.name, crack.id, 1.0)] for crack in result.cracks}
        sources |= {defect.tag: [Source(result.name, defect.id, 1.0)] for defect in result.defects}
        values = {item.name: getattr(result, item.name) for item in fields(Result)}
        return cls(**values, photos=[result.name], sources=sources)

    def limit_status(self, crack: Crack) -> Literal["over", "under", "uncertain"] | None:
        if not self.placements or self.limit_mm is None:
            return super().limit_status(crack)
        status = crack.compare_to_limit(self.limit_mm)
        return "uncertain" if status == "under" and crack.id in self.unresolved_ids else status

    def to_record(self) -> Record:
        """Returns its line of `surfaces.jsonl`, as JSON-serializable data."""

        def list_sources(tag: str) -> Record:
            return {"sources": [source._asdict() for source in self.sources[tag]]}

        return {
            "id": self.name,
            "photos": self.photos,
            "cracks": [self._serialize_crack(c) | list_sources(str(c.id)) for c in self.cracks],
            **self.totals,
            "defects": [asdict(defect) | list_sources(defect.tag) for defect in self.defects],
            "status": self.status,
            "problem": self.problem,
            "size": self.size,
            "scale": self.scale and asdict(self.scale),
            "homographies": [placement.homography for placement in self.placements.values()],
            "mosaic": self.files.get("photo") if self.placements else None,
            "crack_map": self.files.get("overlay"),
        }


def share_scale(layout: SurfaceLayout, results: Sequence[Result]) -> list[Result]:
    """Passes the scale of a surface's photos to those of them that have none.

    Args:
        layout: The surface.
        results: The results of `layout.photos`, in that order, after the inspector's decisions.

    Returns:
        The results. One whose scale stays the same is the same object.
    """
    own_scales = [
        None if result.scale and result.scale.source == "overlap" else result.scale
        for result in results
    ]
    scales = propagate_scales([photo.placement for photo in layout.photos], own_scales)
    return [
        result if scale == result.scale else _apply_scale(result, scale)
        for result, scale in zip(results, scales, strict=True)
    ]


def _apply_scale(result: Result, scale: Scale | None) -> Result:
    def convert(cracks: list[Crack]) -> list[Crack]:
        return [crack.apply_scale(scale) for crack in cracks]

    return replace(
        result,
        scale=scale,
        cracks=convert(result.cracks),
        rejected=convert(result.rejected),
        original_cracks=result.original_cracks and convert(result.original_cracks),
    )


def merge_surface(layout: SurfaceLayout, results: Sequence[Result]) -> Surface:
    """Merges the findings of a surface's photos. It reads and writes no file.

    What the inspector rejected, erased or excluded in one photo is removed from all, except where
    the inspector drew, edited or rated it in another.

    Args:
        layout: The surface.
        results: The output of `share_scale`.
    """
    placements = {photo.name: photo.placement for photo in layout.photos}
    photos = [_collect_findings(result, placements[result.name]) for result in results]
    scale = compute_surface_scale(
        [photo.placement for photo in photos], [photo.scale for photo in photos], layout.size
    )
    cracks, defects = merge_cracks(photos, scale), merge_defects(photos)
    sources = {str(crack.id): cracks.sources[crack.id] for crack in cracks.findings}
    sources |= {defect.tag: defects.sources[defect.id] for defect in defects.findings}
    problems = [result.quality.problem if result.quality else None for result in results]
    valid_fraction, quality = assess_coverage(photos, problems, layout.size)
    coarse_names = {result.name for result in results if result.is_too_coarse}
    limits_mm = [result.limit_mm for result in results if result.limit_mm is not None]
    return Surface(
        path=layout.id,
        name=layout.id,
        size=layout.size,
        valid_fraction=valid_fraction,
        cracks=cracks.findings,
        defects=defects.findings,
        defect_classes=list(dict.fromkeys(name for r in results for name in r.defect_classes)),
        excluded_regions=[
            photo.placement.to_surface(np.array(polygon)).tolist()
            for photo in photos
            for polygon in photo.excluded_regions
        ],
        reviewed=all(result.reviewed for result in results),
        quality=quality,
        scale=scale,
        limit_mm=min(limits_mm, default=None),
        files=dict(layout.files),
        directory=results[0].directory,
        photos=list(placements),
        sources=sources,
        placements=placements,
        unresolved_ids={
            crack.id
            for crack in cracks.findings
            if crack.gauge_width_mm is None
            and any(s.fraction and s.photo in coarse_names for s in cracks.sources[crack.id])
        },
    )


def _collect_findings(result: Result, placement: Placement) -> PhotoFindings:
    quality = result.quality
    return PhotoFindings(
        name=result.name,
        placement=placement,
        cracks=result.cracks,
        defects=result.defects,
        original_cracks=[*(result.original_cracks or []), *result.rejected],
        original_defects=[*(result.original_defects or []), *result.rejected_defects],
        excluded_regions=result.excluded_regions,
        unassessed_regions=quality.unassessed_regions if quality else [],
        scale=result.scale,
        finest_width_px=(quality and quality.finest_width_px) or 1.0,
    )
