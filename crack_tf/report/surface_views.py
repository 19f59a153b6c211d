"""The merged findings of overlapping photos as one `View`, and their crack map."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from crack_tf.image.io import encode_jpeg, read_photo_downscaled
from crack_tf.inspection.results import Result
from crack_tf.inspection.surfaces import Surface
from crack_tf.mapping.crack_merging import CENTERLINE_TOLERANCE_PX, REGISTRATION_ERROR_FACTOR
from crack_tf.mapping.placement import Placement
from crack_tf.measurement.centerlines import SampledCenterline
from crack_tf.measurement.cracks import Crack
from crack_tf.report import figures
from crack_tf.report.condition_states import StateRule
from crack_tf.report.elements import Element
from crack_tf.report.findings import FindingSource, View, create_view

CRACK_MAP_DIRECTORY = "crack_maps/"
# The crack map is laid out like a figure on a sheet of this area, and of the surface's shape.
CRACK_MAP_AREA_MM2 = 297 * 210
MAX_CRACK_MAP_SIDE_MM = 2000
MAX_CRACK_MAP_LABELS = 200


def create_surface_view(
    surface: Surface, results: Sequence[Result], element: Element, rules: Sequence[StateRule]
) -> View:
    """Collects the findings of a surface, each with the photos' findings that it merges.

    Args:
        surface: The output of `merge_surface`.
        results: Its input.
        element: The element that the photos show.
        rules: The table of condition states.
    """
    view = create_view(surface, element, rules)
    assert view is not None  # Only a failed photo has no view.
    view.photo_names = list(surface.photos)
    rejecting_photos = find_adjoining_rejections(surface, results)
    for finding in view.findings:
        prefix = "" if finding.is_crack else "D"
        finding.sources = [
            FindingSource(source.photo, f"{prefix}{source.id}", source.fraction)
            for source in surface.sources[finding.tag]
        ]
        finding.photo = finding.sources[0].photo
        x, y = surface.placements[finding.photo].to_photo(np.array(finding.anchor)).tolist()
        finding.photo_anchor = x, y
        finding.rejected_in = rejecting_photos.get(finding.tag)
    return view


def find_adjoining_rejections(surface: Surface, results: Sequence[Result]) -> dict[str, str]:
    """Finds the merged cracks that continue a rejected one.

    A rejection removes only the stretch that its photo shows. The rest of the same line still
    counts through other photos, and the inspector has to know that.

    Returns:
        By the tag of each such crack, the name of a photo with the rejection.
    """
    if not surface.cracks or not any(result.rejected for result in results):
        return {}
    vertices = [np.vstack(crack.branches)[:, :2] for crack in surface.cracks]
    points = np.vstack(vertices)
    crack_ids = np.repeat([crack.id for crack in surface.cracks], [*map(len, vertices)])

    photo_names: dict[str, str] = {}
    for result in results:
        if result.rejected:
            placement = surface.placements[result.name]
            indices = np.flatnonzero(_is_near(points, result.rejected, placement))
            # The inspector saw what this photo still reports, and kept it.
            indices = indices[~_is_near(points[indices], result.cracks, placement)]
            photo_names |= dict.fromkeys(map(str, crack_ids[indices].tolist()), result.name)
    return photo_names


def _is_near(points: np.ndarray, cracks: Sequence[Crack], placement: Placement) -> np.ndarray:
    """Returns which `(n, 2)` surface pixels are within twice the merging tolerance of `cracks`."""
    if not cracks or not len(points):
        return np.zeros(len(points), bool)
    samples = SampledCenterline([branch for crack in cracks for branch in crack.branches]).samples
    tolerances_px = 2 * placement.zoom * (CENTERLINE_TOLERANCE_PX + samples[:, 2] / 2)
    tolerances_px += 2 * REGISTRATION_ERROR_FACTOR * placement.error_px
    tree = KDTree(placement.to_surface(samples[:, :2]))
    distances, nearest = tree.query(points, distance_upper_bound=tolerances_px.max())
    return distances <= np.append(tolerances_px, 0)[nearest]


def encode_crack_map(surface: Surface, view: View) -> bytes:
    """Returns a JPEG of the mosaic, with the findings numbered as in the schedule.

    Raises:
        PhotoError: If the mosaic cannot be read.
    """
    assert surface.directory is not None
    size_px = np.array(view.size[::-1])
    zoom = min(math.sqrt(CRACK_MAP_AREA_MM2 / size_px.prod()), MAX_CRACK_MAP_SIDE_MM / max(size_px))
    by_width = sorted(view.findings, key=lambda f: (f.is_crack, f.width_rank), reverse=True)
    figure = figures.create_numbered_figure(
        view, by_width, max_size_mm=zoom * size_px, max_label_count=MAX_CRACK_MAP_LABELS
    )
    min_side_px = round(figures.PIXELS_PER_MM * max(figure.size))
    mosaic, _ = read_photo_downscaled(surface.directory / surface.files["photo"], min_side_px)
    return encode_jpeg(figures.rasterize_figure(figure, mosaic))
