"""Encodes a survey's figures as JSON, and renders `report.html` around them."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from markupsafe import Markup

from crack_tf.image.drawing import get_class_color
from crack_tf.inspection.display import SCALE_SOURCES, is_below_resolution
from crack_tf.inspection.results import Result
from crack_tf.inspection.surfaces import Surface
from crack_tf.measurement.cracks import Crack
from crack_tf.report import decision_types as types
from crack_tf.report import width_bands
from crack_tf.report.findings import Finding, View, create_view
from crack_tf.report.locales import load_catalog, translate
from crack_tf.report.photo_facts import get_unassessed_fraction
from crack_tf.report.replay import AppliedDecisions
from crack_tf.report.totals import ElementTotals, Totals

if TYPE_CHECKING:
    from crack_tf.report.context import ReportContext

ASSET_DIRECTORY = Path(__file__).with_name("assets")
TEMPLATE_PATH = ASSET_DIRECTORY / "page.html"
GEOMETRY_DIRECTORY = "report_files/"

# A finding is an array in this order, without trailing nulls. Keys would triple the page's size.
FINDING_FIELDS = (
    *("id", "label", "color", "anchor", "length", "lengthUnit", "width", "widthUnit"),
    *("meanWidth", "widthError", "orientation", "limitStatus", "suggestedState"),
    *("isMeanBelowResolution", "isMaxBelowResolution", "box", "score"),
    *("isRejected", "isEdited", "isGauged", "confirmedState", "remark"),
    *("sources", "rejectedIn"),
)

type JsonObject = dict[str, Any]


def encode_photo(
    result: Result, applied: AppliedDecisions, view: View | None, include_gps: bool = True
) -> tuple[str, dict[str, bytes]]:
    """Encodes what the page shows of one photo.

    Args:
        result: The photo's result, with the decisions applied.
        applied: Those decisions.
        view: Its reported findings; `None` for a failed photo.
        include_gps: Whether to include its coordinates.

    Returns:
        A JSON entry for `render_page`, and the files that the entry refers to, by path.
    """
    entry, files = _describe_photo(result, applied, view, include_gps)
    return encode_json(entry), files


def encode_surface(surface: Surface, view: View) -> tuple[str, dict[str, bytes]]:
    """Like `encode_photo`, for the mosaic of overlapping photos and their merged findings."""
    entry, files = _describe_photo(surface, AppliedDecisions(), view, include_gps=False)
    entry["photoNames"] = surface.photos
    entry["toPhotos"] = [surface.placements[name].inverse.tolist() for name in surface.photos]
    return encode_json(entry), files


def _describe_photo(
    result: Result, applied: AppliedDecisions, view: View | None, include_gps: bool
) -> tuple[JsonObject, dict[str, bytes]]:
    unit = "mm" if result.scale else "px"
    totals = result.totals
    finest_width_px = result.quality.finest_width_px if result.quality else None
    is_review_outdated = _is_review_outdated(result, applied)
    entry: JsonObject = {
        "name": result.name,
        "element": result.name.rpartition("/")[0],
        "status": result.status,
        "problem": result.error or (result.quality and result.quality.problem),
        "unassessedFraction": get_unassessed_fraction(result),
        "isTooCoarse": result.is_too_coarse,
        "isSourceMissing": result.source_missing,
        "sourceError": result.source_error,
        "isReviewed": result.reviewed and not is_review_outdated,
        "isReviewOutdated": is_review_outdated,
        "remark": result.remark,
        "size": view and view.size,
        "image": result.files.get("photo"),
        "thumbnail": result.files.get("thumbnail"),
        "unit": unit,
        "scale": result.scale and _describe_scale(result.scale.source, result.scale.mm_per_px),
        "scaleNote": result.scale_note,
        "ruler": _describe_ruler(applied),
        "limitMm": result.limit_mm,
        "finestWidth": _round(result.finest_width_mm if result.scale else finest_width_px),
        "totalLength": _round(totals[f"total_length_{unit}"]),
        "density": _round(totals["density_m_per_m2" if result.scale else "density_px_per_mp"]),
        "gps": result.gps if include_gps else None,
        "taken": result.taken,
        "inspected": result.inspected,
        "models": [result.model, result.detector],
        "lookedFor": result.looked_for,
        "notLookedFor": result.not_looked_for,
        "decisions": _describe_applied_decisions(result.name, applied),
        "findings": [],
        "geometry": None,
    }
    if view is None:
        return entry, {}

    rejected = _get_rejected_findings(result, view)
    entry["findings"] = _encode_findings(result, view.findings, rejected)
    files = _encode_geometry(view, rejected)
    entry["geometry"] = next(iter(files), None)
    return entry, files


def _describe_scale(source: str, mm_per_px: float) -> JsonObject:
    return {"source": SCALE_SOURCES.get(source, source), "mmPerPx": mm_per_px}


def _is_review_outdated(result: Result, applied: AppliedDecisions) -> bool:
    """Returns whether the photo was inspected again after it was marked as reviewed."""
    marks = [decision for decision in applied.decisions if isinstance(decision, types.MarkReviewed)]
    return bool(marks) and all(mark.inspected != result.inspected for mark in marks)


def _describe_ruler(applied: AppliedDecisions) -> JsonObject | None:
    scales = [decision for decision in applied.decisions if isinstance(decision, types.SetScale)]
    if not scales:
        return None
    return {"between": scales[-1].between, "distanceMm": scales[-1].distance_mm}


def _get_rejected_findings(result: Result, view: View) -> list[Finding]:
    if not (result.rejected or result.rejected_defects):
        return []
    rejected_result = replace(result, cracks=result.rejected, defects=result.rejected_defects)
    rejected_view = create_view(rejected_result, view.element, rules=())
    return rejected_view.findings if rejected_view else []


def _encode_findings(
    result: Result, reported: Sequence[Finding], rejected: Sequence[Finding]
) -> list[list[Any]]:
    details: dict[str, JsonObject] = {
        str(crack.id): _describe_crack_details(result, crack)
        for crack in result.cracks + result.rejected
    }
    for defect in result.defects + result.rejected_defects:
        details[defect.tag] = {"score": _round(defect.score) if defect.origin == "model" else None}
    for finding in rejected:
        details[finding.tag]["isRejected"] = 1
    return [_encode_finding(finding, details[finding.tag]) for finding in [*reported, *rejected]]


def _describe_crack_details(result: Result, crack: Crack) -> JsonObject:
    is_measured = crack.gauge_width_mm is None
    mean_width = crack.mean_width_px if crack.length_mm is None else crack.mean_width_mm
    return {
        "meanWidth": _round(mean_width),
        "isMeanBelowResolution": is_below_resolution(result, crack.mean_width_px),
        "isMaxBelowResolution": is_measured and is_below_resolution(result, crack.max_width_px),
    }


def _encode_finding(finding: Finding, details: Mapping[str, Any]) -> list[Any]:
    if finding.is_crack:
        color = width_bands.COLORS[width_bands.get_band_index(finding.width, finding.width_unit)]
    else:
        color = f"#{bytes(get_class_color(finding.label)).hex()}"
    values = {
        "id": finding.tag,
        "label": finding.label,
        "color": color,
        "anchor": [round(coordinate) for coordinate in finding.anchor],
        "length": _round(finding.length),
        "lengthUnit": finding.length_unit,
        "width": _round(finding.width),
        "widthUnit": finding.width_unit,
        "widthError": _round(finding.width_error),
        "orientation": finding.orientation,
        "limitStatus": finding.limit_status,
        "suggestedState": finding.suggested_state,
        "box": finding.box,
        "isEdited": finding.is_edited,
        "isGauged": finding.is_gauged,
        "confirmedState": finding.confirmed_state,
        "remark": finding.remark,
        "sources": [source[:2] for source in finding.sources] or None,
        "rejectedIn": finding.rejected_in,
        **details,
    }
    row = [None if value is False else value for value in map(values.get, FINDING_FIELDS)]
    while row[-1] is None:
        row.pop()
    return row


def _encode_geometry(view: View, rejected: Sequence[Finding]) -> dict[str, bytes]:
    """Encodes a view's SVG paths as a script, since a page opened from disk cannot fetch data."""
    cracks = [finding for finding in [*view.findings, *rejected] if finding.is_crack]
    geometry = {
        "cracks": {crack.tag: {"bands": _describe_bands(crack)} for crack in cracks},
        "unassessed": format_svg_path(view.unassessed_outlines),
        "excluded": format_svg_path(view.excluded_outlines),
    }
    if not any(geometry.values()):
        return {}
    content = encode_json(geometry)
    path = f"{GEOMETRY_DIRECTORY}{hashlib.sha256(content.encode()).hexdigest()[:16]}.js"
    return {path: f'registerGeometry("{path}", {content});\n'.encode()}


def _describe_bands(crack: Finding) -> list[JsonObject]:
    polylines_by_band = defaultdict(list)
    for band, points in crack.segments:
        polylines_by_band[band].append(points)
    return [
        {
            "band": band,
            "length": _round(crack.band_lengths[band]),
            "path": format_svg_path(polylines_by_band[band]),
        }
        for band in sorted(polylines_by_band)
    ]


def format_svg_path(polylines: Iterable[np.ndarray]) -> str:
    """Returns the `d` attribute of an SVG path along `(n, 2)` polylines."""
    coordinate_lists = (points.round(1).ravel().tolist() for points in polylines)
    return "".join("M" + " ".join(map(str, coordinates)) for coordinates in coordinate_lists)


def _describe_applied_decisions(photo_name: str, applied: AppliedDecisions) -> list[JsonObject]:
    finding_ids = defaultdict(list)
    for finding_id, decisions in applied.by_finding.items():
        for decision in decisions:
            finding_ids[decision.id].append(finding_id)
    return [
        _describe_decision(decision)
        | {"photo": photo_name, "findingIds": finding_ids[decision.id], "isApplied": True}
        for decision in applied.decisions
    ]


def _describe_decision(decision: types.PhotoDecision) -> JsonObject:
    description: JsonObject = {
        "id": decision.id,
        "action": decision.action,
        "author": decision.author,
        "photo": decision.photo,
        "findingIds": [],
    }
    match decision:
        case types.SetScale(distance_mm=value_mm) | types.SetGaugeWidth(width_mm=value_mm):
            description["value"] = f"{value_mm:g} mm"
        case types.RemarkOnFinding(text=text) | types.RemarkOnPhoto(text=text):
            description["value"] = text
        case types.ConfirmFindingState(state=state):
            description["value"] = f"→ {state}"
        case types.RejectDefect(label=label) | types.SetDefect(label=label):
            description["label"] = label
    return description


def describe_overview(context: ReportContext) -> JsonObject:
    """Returns what the page shows of the survey as a whole."""
    summary = context.summary
    return _describe_totals(summary) | {
        "structure": context.structure,
        "inspector": context.decisions.inspector,
        "remark": context.decisions.remark,
        "photoCounts": dict(summary.photos),
        "defectOnlyCount": sum(
            photo.has_defects and photo.status == "no cracks found" for photo in context.photos
        ),
        "uncertainCount": summary.uncertain,
        "unscreenedCount": summary.cracks - summary.screened,
        "bandLengths": dict(sorted(summary.band_lengths.items())),
        "defectCounts": dict(summary.defects),
        "elements": [_describe_element(element) for element in context.elements],
        "isStitched": context.is_stitched,
        "unjoined": [[*pair.photos, pair.reason] for pair in context.unjoined],
        "stateNames": context.state_names,
        "unmatched": [_describe_decision(decision) for decision in context.unmatched],
    }


def _describe_totals(totals: Totals) -> JsonObject:
    widest = totals.widest and {
        "photo": totals.widest.photo,
        "width": totals.widest.width,
        "widthUnit": totals.widest.width_unit,
        "widthError": totals.widest.width_error,
        "isGauged": totals.widest.is_gauged,
    }
    return {
        "crackCount": totals.cracks,
        "overCount": totals.over_limit,
        "totalLengths": totals.lengths,
        "widest": widest,
    }


def _describe_element(element: ElementTotals) -> JsonObject:
    return _describe_totals(element) | {
        "name": element.name,
        "photoCount": element.photos.total(),
        "unassessedCount": element.unassessed,
        "defectCount": element.defects.total(),
        "crackCount": element.cracks if element.is_assessed else None,
        "overCount": element.over_limit if element.screened else None,
        "suggestedState": element.suggested_state,
        "isStateLowerBound": element.is_state_lower_bound,
        "confirmedState": element.confirmed_state,
    }


@cache
def create_environment(language: str, *directories: Path) -> jinja2.Environment:
    """Returns a Jinja environment with the functions `translate` and `read_asset`.

    It finds templates and assets in `directories`, and then in `ASSET_DIRECTORY`.
    """
    loader = jinja2.FileSystemLoader([*directories, ASSET_DIRECTORY])
    # Constant folding takes longer than it saves, since a template is rendered only a few times.
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, optimized=False
    )
    environment.globals |= {
        "read_asset": lambda name: Markup(loader.get_source(environment, name)[0]),
        "translate": lambda message: translate(message, language),
    }
    return environment


def load_template(path: Path) -> jinja2.Template:
    """Compiles a template once for all languages. The caller passes its own `translate`."""
    return create_environment("en", path.parent).get_template(path.name)


def render_page(
    entries: Iterable[str],
    context: ReportContext,
    template_path: Path = TEMPLATE_PATH,
    **template_values: object,
) -> bytes:
    """Renders the page as one HTML file with its styles, scripts and figures inlined.

    Args:
        entries: The entry of each photo and surface, from `encode_photo` and `encode_surface`.
        context: The totals and the report's particulars.
        template_path: `page.html`, or a template that extends it. Its directory is searched for
            assets too.
        **template_values: Further variables for that template.
    """
    get_band_names = partial(width_bands.get_band_names, language=context.language)
    config = {
        "language": context.language,
        "catalog": load_catalog(context.language),
        "root": context.root,
        "findingFields": FINDING_FIELDS,
        "bandColors": width_bands.COLORS,
        "bandNames": {unit: get_band_names(unit) for unit in width_bands.EDGES},
    }
    chunks = load_template(template_path).generate(
        translate=lambda message: translate(message, context.language),
        language=context.language,
        structure=context.structure,
        root=context.root,
        files=context.files,
        print_html=Markup(context.print_html),
        config_json=Markup(encode_json(config)),
        overview_json=Markup(encode_json(describe_overview(context))),
        entries=entries,
        **template_values,
    )
    return b"".join(chunk.encode() for chunk in chunks)


def encode_json(value: Any) -> str:
    """Encodes `value` with `<` escaped, so that no text in it can end the enclosing script."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")


def _round(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
