"""The printed ArUco marker: its PDF, and the scale and homography that it gives in an image."""

import io
from pathlib import Path

import cv2
import numpy as np

from crack_tf.image.transforms import sample_gray
from crack_tf.measurement.scale import Scale, project_points, validate_positive

ARUCO_DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
CELLS_PER_SIDE = 6  # Of the black square. The card adds a white border of one cell.
PAGE_SIZE_MM = (297, 210)
MIN_SIZE_MM, MAX_SIZE_MM = 40, 150  # The caption must be legible; the card must fit A4 and Letter.
MIN_SIDE_PX = 48
SEARCH_SIZES_PX = (1000, 2500)  # Coarse to fine: a large marker is found in a small copy.

_UNIT_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


def write_marker(path: str | Path, size_mm: float = 100) -> None:
    """Writes an A4 PDF with a marker and a ruler.

    Args:
        path: A `.pdf` file that does not exist yet.
        size_mm: The side of the black square, 40 to 150.
    """
    from matplotlib.figure import Figure  # Slow to import, and `inspect` does not need it.

    path = Path(path)
    if not MIN_SIZE_MM <= validate_positive("size_mm", size_mm) <= MAX_SIZE_MM:
        raise ValueError(
            f"`size_mm` must be {MIN_SIZE_MM} to {MAX_SIZE_MM} to fit the page. "
            f"Received: {size_mm:g}"
        )
    if path.suffix.lower() != ".pdf":
        raise ValueError(f"The marker's `path` must end in .pdf. Received: {path}")
    height, width = PAGE_SIZE_MM
    figure = Figure(figsize=(width / 25.4, height / 25.4))
    axes = figure.add_axes(
        (0, 0, 1, 1), xlim=(-width / 2, width / 2), ylim=(height / 2, -height / 2)
    )
    axes.set_axis_off()

    cell_mm, half_size_mm = size_mm / CELLS_PER_SIDE, size_mm / 2
    axes.fill(*(_UNIT_SQUARE * (size_mm + 2 * cell_mm)).T, fill=False, ec="0.7", lw=0.4, ls="--")
    axes.fill(*(_UNIT_SQUARE * size_mm).T, color="black", lw=0)
    # All white cells form one path; separate paths would show antialiasing seams.
    white_centers = np.argwhere(_get_pattern(0)[1:-1, 1:-1])[:, ::-1] - (CELLS_PER_SIDE - 1) / 2
    outlines = [
        [*(center + _UNIT_SQUARE), center + _UNIT_SQUARE[0], (np.nan, np.nan)]
        for center in white_centers
    ]
    axes.fill(*(np.concatenate(outlines) * cell_mm).T, color="white", lw=0)

    # All text stays on the card, which `remove_marker` clears, and away from the square's edges.
    text_style = {"ha": "center", "va": "center", "fontsize": 0.075 * size_mm}
    caption = (
        f"crack-tf inspect --marker-mm {size_mm:g}\n"
        "Print at 100%, check the ruler (mm), cut along the dashes, and fix flat to the wall."
    )
    axes.text(0, -half_size_mm - 0.68 * cell_mm, caption, None, **text_style)
    ticks = np.arange(int(size_mm) + 1)
    ruler_y = half_size_mm + 0.5 * cell_mm
    tick_lengths = cell_mm * np.where(ticks % 10, np.where(ticks % 5, 0.08, 0.13), 0.2)
    axes.vlines(ticks - half_size_mm, ruler_y, ruler_y + tick_lengths, color="black", lw=0.3)
    for tick in ticks[::10]:
        axes.text(tick - half_size_mm, ruler_y + 0.33 * cell_mm, str(tick), None, **text_style)

    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf")
    if path.exists():
        raise FileExistsError(f"{path} already exists. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pdf.getvalue())


def find_marker(image: np.ndarray, size_mm: float) -> Scale | None:
    """Finds the largest marker, and fits the homography from pixels to the wall.

    Args:
        image: `(height, width, 3)` uint8 RGB array.
        size_mm: The side of the marker's black square.

    Returns:
        A scale whose origin is the marker's center, or `None` if no marker is found.
    """
    for search_size_px in SEARCH_SIZES_PX:
        for corners, marker_id in _detect_markers(image, search_size_px):
            cells_to_pixels = _refine_homography(image, corners, _get_pattern(marker_id))
            if cells_to_pixels is not None:
                return _build_scale(cells_to_pixels, size_mm)
        if max(image.shape) <= search_size_px:
            break
    return None


def remove_marker(mask: np.ndarray, scale: Scale, size_mm: float) -> np.ndarray:
    """Returns a copy of a boolean mask that is false on the marker's card and its shadow."""
    if scale.homography is None:
        raise ValueError(f"`scale` must come from a marker. Received: source {scale.source!r}")
    corners_mm = _UNIT_SQUARE * size_mm * (CELLS_PER_SIDE + 2.4) / CELLS_PER_SIDE
    corners_px = project_points(np.linalg.inv(scale.homography), corners_mm)
    result = mask.astype(np.uint8, order="C")
    cv2.fillPoly(result, [corners_px.round().astype(np.int32)], 0)
    return result.view(bool)


def _get_pattern(marker_id: int) -> np.ndarray:
    """Returns a marker's cells and its white border, true where white."""
    black_square = cv2.aruco.generateImageMarker(ARUCO_DICTIONARY, marker_id, CELLS_PER_SIDE)
    return np.pad(black_square > 0, 1, constant_values=True)


def _detect_markers(image: np.ndarray, search_size_px: int) -> list[tuple[np.ndarray, int]]:
    """Returns the approximate corners and the ID of each marker, largest first."""
    factor = max(1, max(image.shape) / search_size_px)
    if min(image.shape[:2]) < max(MIN_SIDE_PX, factor):
        return []
    downscaled = cv2.resize(image, None, fx=1 / factor, fy=1 / factor)
    parameters = cv2.aruco.DetectorParameters()
    parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_CONTOUR
    # With the default, the card's outline counts as a duplicate and suppresses the marker.
    parameters.minMarkerDistanceRate = 0.05
    detector = cv2.aruco.ArucoDetector(ARUCO_DICTIONARY, parameters)
    quadrilaterals, marker_ids, _ = detector.detectMarkers(downscaled)
    markers = [
        ((corners.reshape(4, 2) + 0.5) * factor - 0.5, int(marker_id))
        for corners, marker_id in zip(quadrilaterals, np.ravel(marker_ids), strict=False)
    ]
    markers = [marker for marker in markers if cv2.contourArea(marker[0]) >= MIN_SIDE_PX**2]
    return sorted(markers, key=lambda marker: -cv2.contourArea(marker[0]))


def _refine_homography(
    image: np.ndarray, corners: np.ndarray, pattern: np.ndarray
) -> np.ndarray | None:
    """Fits the homography from cells to pixels to all pattern edges, by Gauss-Newton iteration.

    Four corners suffice at the marker, but an error of 0.3 px in one of them tilts the whole wall.
    Hundreds of edge points also constrain the perspective far from the marker.

    Returns:
        The `(3, 3)` homography, or `None` if the edges do not fit.
    """
    points, normals = _get_edge_points(pattern)
    # Each point's displacement along its normal, with respect to the homography's entries. The
    # last column is a bias for glare and ink spread, which shift all edges toward one color.
    x, y, nx, ny = *points.T, *normals.T
    radial = x * nx + y * ny
    jacobian = np.column_stack(
        [x * nx, y * nx, nx, x * ny, y * ny, ny, -x * radial, -y * radial, np.ones_like(x)]
    )
    cell_corners = (_UNIT_SQUARE * CELLS_PER_SIDE).astype(np.float32)
    homography = cv2.getPerspectiveTransform(cell_corners, corners)
    for _ in range(4):
        offsets = _measure_edge_offsets(image, homography, points, normals)
        is_inlier = np.isfinite(offsets)
        if is_inlier.mean() < 0.7:
            return None
        for _ in range(2):  # The second fit excludes outliers such as dirt and tape.
            update = np.linalg.lstsq(jacobian[is_inlier], offsets[is_inlier])[0]
            residuals = np.abs(offsets - jacobian @ update)
            is_inlier = residuals <= 4 * np.nanmedian(residuals)
        homography = homography @ (np.eye(3) + np.append(update[:8], 0).reshape(3, 3))
    return homography if np.nanmedian(residuals) < 0.03 else None


def _get_edge_points(pattern: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns points on the pattern's edges, in cells from its center, and normals toward white."""
    points, normals = [], []
    for axis, normal in enumerate(np.array([(0, 1), (1, 0)])):
        transitions = np.diff(pattern.astype(int), axis=axis)
        for row, column in np.argwhere(transitions):
            midpoint = np.array([column, row]) - (CELLS_PER_SIDE + 1) / 2 + normal / 2
            for offset in np.linspace(-0.3, 0.3, 24):
                points.append(midpoint + offset * normal[::-1])
                normals.append(transitions[row, column] * normal)
    return np.array(points), np.array(normals)


def _measure_edge_offsets(
    image: np.ndarray, homography: np.ndarray, points: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """Returns each edge's offset along its normal, in cells; NaN where its contrast is too low."""
    corners_px = project_points(homography, _UNIT_SQUARE * CELLS_PER_SIDE)
    side_px = cv2.contourArea(corners_px.astype(np.float32)) ** 0.5
    half_length = np.clip(12 * CELLS_PER_SIDE / side_px, 0.15, 0.35)
    offsets = np.linspace(-half_length, half_length, 49)
    pixels = project_points(homography, points[:, None] + offsets[:, None] * normals[:, None])
    profiles = sample_gray(image, pixels[..., 0], pixels[..., 1])
    black, white = profiles[:, :8].mean(1), profiles[:, -8:].mean(1)
    contrast = np.where(white - black > 15, white - black, np.nan)
    black_fraction = (white - np.trapezoid(profiles, offsets) / (2 * half_length)) / contrast
    return (2 * black_fraction - 1) * half_length


def _build_scale(cells_to_pixels: np.ndarray, size_mm: float) -> Scale:
    cell_mm = size_mm / CELLS_PER_SIDE
    pixels_to_mm = np.diag([cell_mm, cell_mm, 1]) @ np.linalg.inv(cells_to_pixels)
    center_px = project_points(cells_to_pixels, np.zeros(2))
    pixels_to_mm /= pixels_to_mm[2] @ (*center_px, 1)
    # The wall's axes follow the image, even if the marker is mounted sideways or upside down.
    dx, dy = project_points(pixels_to_mm, center_px + np.array([1, 0]))
    rotation_count = round(np.arctan2(dy, dx) / (np.pi / 2)) % 4
    rotation_90_deg = np.array([(0, 1, 0), (-1, 0, 0), (0, 0, 1)])
    pixels_to_mm = np.linalg.matrix_power(rotation_90_deg, rotation_count) @ pixels_to_mm
    return Scale("marker", np.sqrt(np.linalg.det(pixels_to_mm)), pixels_to_mm.tolist())
