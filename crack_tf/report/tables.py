"""The rows of the CSV files: one for each crack, for each other defect, and for each photo."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath, PureWindowsPath

import numpy as np

from crack_tf.inspection.csv_table import (
    BOX_COLUMNS,
    Row,
    encode_header,
    encode_rows,
    get_box_cells,
)
from crack_tf.inspection.display import describe_problem, format_defect_counts, is_below_resolution
from crack_tf.inspection.results import Result
from crack_tf.report.elements import get_element_name
from crack_tf.report.findings import Finding, FindingsBySource
from crack_tf.report.geojson import (
    encode_crack_feature,
    encode_feature_collection,
    encode_photo_feature,
)
from crack_tf.report.photo_facts import get_unassessed_fraction
from crack_tf.report.totals import Totals
from crack_tf.report.width_bands import get_band_names

SIZE_COLUMNS = [
    f"{name}_{unit}"
    for unit in ("mm", "px")
    for name in ("length", "mean_width", "max_width", "width_error")
]
# From `length_mm_up_to_0.1` to `length_mm_over_1`.
BAND_COLUMNS = [
    "length_mm_" + name.removesuffix(" mm").replace(" ", "_") for name in get_band_names("mm")
]
DECIMALS = {"mm_per_px": 6, "max_width_map_x": 9, "max_width_map_y": 9}
REVIEW_COLUMNS = ["suggested_state", "confirmed_state", "origin", "remark"]
PROVENANCE_COLUMNS = ["element", "source_missing", "surface"]

CRACK_COLUMNS = [
    *("photo", "crack", *SIZE_COLUMNS, "orientation_deg", "max_width_x_px", "max_width_y_px"),
    *("limit_mm", "over_limit", "below_finest_width", "mm_per_px", "scale_source"),
    *("limit_status", *BAND_COLUMNS, "orientation", "spacing_mm", "confidence", "gauge_width_mm"),
    *("max_width_map_x", "max_width_map_y", "crs"),
    *REVIEW_COLUMNS,
    *PROVENANCE_COLUMNS,
    *("surface_crack", "counted_length_mm"),
]
DEFECT_COLUMNS = [
    *("photo", "defect", *BOX_COLUMNS, "box_width_mm", "box_height_mm"),
    *("mm_per_px", "scale_source"),
    *REVIEW_COLUMNS,
    *PROVENANCE_COLUMNS,
    "surface_defect",
]
PHOTO_COLUMNS = [
    *("photo", "status", "problem", "cracks", "over_limit", "rejected"),
    *("max_width_mm", "total_length_mm", "density_m_per_m2", "finest_width_mm"),
    *("max_width_px", "total_length_px", "density_px_per_mp", "finest_width_px"),
    *("mm_per_px", "scale_source", "scale_note", "limit_mm"),
    *("latitude", "longitude", "taken", "inspected", "model", "path"),
    *("other_defects", "defects", "rejected_defects", "detector", "looked_for", "not_looked_for"),
    *("certainly_over_limit", "uncertain", "too_coarse", "unassessed_fraction", *BAND_COLUMNS),
    *("edited", "excluded_regions", "reviewed", "remark", "source_error"),
    *PROVENANCE_COLUMNS,
]


@dataclass(frozen=True, slots=True)
class EncodedRows:
    """A photo's lines of the three CSV files, and its GeoJSON features."""

    name: str
    cracks: bytes
    defects: bytes
    photo: bytes
    photo_feature: bytes | None
    crack_features: tuple[bytes, ...]


def encode_photo_rows(
    result: Result,
    findings: Sequence[Finding],
    surface_id: str | None = None,
    merged: FindingsBySource | None = None,
) -> EncodedRows:
    """Encodes the rows of a photo.

    Args:
        result: The photo's result.
        findings: Those of its view, in the order of `result`.
        surface_id: Its surface.
        merged: The findings of that surface; `None` if the photo overlaps no other.
    """
    photo_row = _get_photo_row(result, findings)
    crack_rows = list(_list_crack_rows(result, findings))
    defect_rows = list(_list_defect_rows(result, findings))
    photo_row["surface"] = surface_id if result.error is None else None
    for row, finding in zip(crack_rows + defect_rows, findings, strict=True):
        counted = [(finding, 1.0)] if merged is None else merged.get((result.name, finding.tag), [])
        row.update(_get_surface_cells(finding, counted), surface=surface_id)
    crack_features = [
        encode_crack_feature(crack, row, result.georeference)
        for crack, row in zip(result.cracks, crack_rows, strict=True)
        if result.georeference
    ]
    return EncodedRows(
        name=result.name,
        cracks=encode_rows(CRACK_COLUMNS, crack_rows),
        defects=encode_rows(DEFECT_COLUMNS, defect_rows),
        photo=encode_rows(PHOTO_COLUMNS, [photo_row]),
        photo_feature=encode_photo_feature(photo_row),
        crack_features=tuple(filter(None, crack_features)),
    )


def encode_tables(rows: Sequence[EncodedRows], has_detector: bool) -> dict[str, bytes]:
    """Joins the rows of all photos into files, by name."""
    files = {
        "cracks.csv": b"".join([encode_header(CRACK_COLUMNS), *(row.cracks for row in rows)]),
        "photos.csv": b"".join([encode_header(PHOTO_COLUMNS), *(row.photo for row in rows)]),
    }
    defect_lines = [row.defects for row in rows]
    if has_detector or any(defect_lines):  # Otherwise an empty file would say that there are none.
        files["defects.csv"] = b"".join([encode_header(DEFECT_COLUMNS), *defect_lines])
    if features := [row.photo_feature for row in rows if row.photo_feature]:
        files["photos.geojson"] = encode_feature_collection(features)
    if features := [feature for row in rows for feature in row.crack_features]:
        files["cracks.geojson"] = encode_feature_collection(features)
    return files


def _get_surface_cells(finding: Finding, merged: Sequence[tuple[Finding, float]]) -> Row:
    """Links a photo's finding to the `merged` findings that include it, with their fractions."""
    tag = max(merged, key=lambda pair: pair[1])[0].tag if merged else None
    if not finding.is_crack:
        return {"surface_defect": tag}
    length_mm = sum(f.length * fraction for f, fraction in merged if f.length_unit == "mm")
    return {
        "surface_crack": tag and int(tag),
        "counted_length_mm": round(length_mm, 3) if finding.length_unit == "mm" else None,
    }


def _list_crack_rows(result: Result, findings: Sequence[Finding]) -> Iterator[Row]:
    crack_findings = [finding for finding in findings if finding.is_crack]
    for crack, finding in zip(result.cracks, crack_findings, strict=True):
        row = {name: getattr(crack, name) for name in SIZE_COLUMNS}
        row |= {
            "crack": crack.id,
            "orientation_deg": round(crack.orientation_deg) % 180,
            "orientation": finding.orientation,
            "max_width_x_px": round(crack.max_width_at[0]),
            "max_width_y_px": round(crack.max_width_at[1]),
            "limit_mm": result.limit_mm,
            "over_limit": result.over_limit(crack),
            "limit_status": finding.limit_status,
            "below_finest_width": is_below_resolution(result, crack.mean_width_px),
            "spacing_mm": finding.spacing_mm,
            "confidence": crack.confidence,
            "gauge_width_mm": crack.gauge_width_mm,
        }
        if result.georeference:
            map_x, map_y = result.georeference.to_crs(np.array([crack.max_width_at]))[0].tolist()
            row |= {"max_width_map_x": map_x, "max_width_map_y": map_y}
            row["crs"] = result.georeference.crs
        if finding.length_unit == "mm":
            row |= dict(zip(BAND_COLUMNS, finding.band_lengths, strict=True))
        yield _round_cells(row | _get_photo_cells(result) | _get_review_cells(finding))


def _list_defect_rows(result: Result, findings: Sequence[Finding]) -> Iterator[Row]:
    defect_findings = [finding for finding in findings if not finding.is_crack]
    for defect, finding in zip(result.defects, defect_findings, strict=True):
        height_mm, width_mm = defect.get_size_mm(result.scale) or (None, None)
        row = {"defect": defect.tag, "box_width_mm": width_mm, "box_height_mm": height_mm}
        yield _round_cells(
            row | get_box_cells(defect) | _get_photo_cells(result) | _get_review_cells(finding)
        )


def _get_photo_row(result: Result, findings: Sequence[Finding]) -> Row:
    """Returns a photo's row. A value that is unknown is `None`, never zero."""
    row = dict.fromkeys(PHOTO_COLUMNS) | _get_photo_cells(result)
    for name in ("status", "limit_mm", "taken", "inspected", "model", "detector", "remark"):
        row[name] = getattr(result, name)
    is_absolute = any(cls(result.path).anchor for cls in (PurePosixPath, PureWindowsPath))
    row |= {
        "path": result.name if is_absolute else result.path,
        "problem": describe_problem(result),
        "unassessed_fraction": get_unassessed_fraction(result),
        "scale_note": None if result.scale else result.scale_note,
        "finest_width_mm": result.finest_width_mm,
        "finest_width_px": result.quality and result.quality.finest_width_px,
        "looked_for": ", ".join(result.looked_for),
        "not_looked_for": ", ".join(result.not_looked_for),
        "reviewed": result.reviewed,
        "source_error": result.source_error,
    }
    if result.scale and result.limit_mm is not None:
        row["too_coarse"] = result.is_too_coarse
    if result.error is None:
        row["rejected"] = len(result.rejected)
        row["edited"] = sum(finding.is_edited for finding in findings)
        row["excluded_regions"] = len(result.excluded_regions)
    if result.defect_classes or result.defects:
        row["rejected_defects"] = len(result.rejected_defects)
        if result.defects or not describe_problem(result):
            row["defects"] = len(result.defects)
            row["other_defects"] = format_defect_counts(result.defects) or "none found"
    if result.status in ("cracked", "no cracks found"):
        row |= _get_crack_total_cells(result, findings)
    row = _round_cells(row)
    if result.gps:
        row["latitude"], row["longitude"] = (round(degrees, 7) for degrees in result.gps)
    return row


def _get_crack_total_cells(result: Result, findings: Sequence[Finding]) -> Row:
    totals = Totals()
    for finding in findings:
        totals.add_finding(finding)
    widths_mm = [crack.max_width_mm for crack in result.cracks if crack.max_width_mm is not None]
    cells = {
        "cracks": len(result.cracks),
        "max_width_px": max((crack.max_width_px for crack in result.cracks), default=None),
        "max_width_mm": max(widths_mm, default=None),
        **result.totals,
    }
    if result.scale:
        band_lengths = totals.band_lengths.get("mm", [0.0] * len(BAND_COLUMNS))
        cells |= dict(zip(BAND_COLUMNS, band_lengths, strict=True))
    if result.limit_mm is not None and (result.scale or totals.screened):
        cells["over_limit"] = sum(bool(result.over_limit(crack)) for crack in result.cracks)
        cells["certainly_over_limit"] = totals.over_limit
        cells["uncertain"] = totals.uncertain
    return cells


def _get_photo_cells(result: Result) -> Row:
    return {
        "photo": result.name,
        "element": get_element_name(result.name),
        "source_missing": result.source_missing,
        "mm_per_px": result.mm_per_px,
        "scale_source": result.scale and result.scale.source,
    }


def _get_review_cells(finding: Finding) -> Row:
    return {
        "suggested_state": finding.suggested_state,
        "confirmed_state": finding.confirmed_state,
        "origin": "inspector" if finding.is_edited else "model",
        "remark": finding.remark,
    }


def _round_cells(row: Row) -> Row:
    return {
        name: round(value, DECIMALS.get(name, 3)) if isinstance(value, float) else value
        for name, value in row.items()
    }
