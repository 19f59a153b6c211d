"""The measurement pipeline: from an image and its crack mask to `Crack` objects."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crack_tf.image.io import to_rgb_image
from crack_tf.measurement.cracks import Crack, build_crack
from crack_tf.measurement.grouping import group_traces
from crack_tf.measurement.intensity_profiles import (
    MAX_PORE_LENGTH_PX,
    UNCERTAINTY,
    WIDTH,
    X,
    Y,
    measure_branches,
)
from crack_tf.measurement.polylines import compute_segment_lengths
from crack_tf.measurement.scale import Scale
from crack_tf.measurement.skeleton import remove_components
from crack_tf.measurement.tracing import Trace, trace_centerlines
from crack_tf.measurement.width_outliers import replace_width_outliers

VERTEX_STRIDE = 2  # The stored polylines keep every second sample.


class Piece(NamedTuple):
    """A connected centerline, with the rows of `measure_branches` for each of its branches."""

    trace: Trace
    measurements: list[np.ndarray]


def measure(
    image: np.ndarray, mask: np.ndarray, mm_per_px: float | Scale | None = None
) -> list[Crack]:
    """Measures the length and subpixel width of each crack in a mask.

    The mask only locates the cracks. Widths come from intensity profiles of the image.

    Args:
        image: `(height, width)` gray or `(height, width, 3 or 4)` RGB(A) array, 0 to 255.
        mask: `(height, width)` or `(height, width, 1)` array, nonzero on the cracks.
        mm_per_px: The pixel size, or a `Scale`. If `None`, the `_mm` attributes are `None`.

    Returns:
        The cracks, longest first. Each connected component of `mask` belongs to exactly one.

    Example:
        >>> image = np.full((40, 100), 200, "uint8")
        >>> image[19:22] = 0
        >>> (crack,) = measure(image, image == 0, mm_per_px=0.1)
        >>> round(crack.length_mm), round(crack.max_width_mm, 1)
        (10, 0.3)
    """
    image, mask, scale = validate_arguments(image, mask, mm_per_px)
    return assemble_cracks(group_pieces(measure_pieces(image, mask), mask.shape), scale)


def validate_arguments(
    image: np.ndarray, mask: np.ndarray, mm_per_px: float | Scale | None
) -> tuple[np.ndarray, np.ndarray, Scale | None]:
    """Converts the arguments of `measure` to an RGB image, a boolean mask and a `Scale`."""
    image, mask = to_rgb_image(image), _to_boolean_mask(mask)
    if image.shape[:2] != mask.shape:
        raise ValueError(
            f"`mask` must have the height and width of `image`, {image.shape[:2]}. "
            f"Received: {mask.shape}"
        )
    if mm_per_px is None or isinstance(mm_per_px, Scale):
        return image, mask, mm_per_px
    return image, mask, Scale("mm_per_px", mm_per_px)


def measure_pieces(image: np.ndarray, mask: np.ndarray) -> list[Piece]:
    """Traces a boolean mask, and measures each trace in an RGB image."""
    traces = trace_centerlines(mask)
    if not traces:
        return []
    all_branches = [branch for trace in traces for branch in trace.branches]
    measurements = iter(measure_branches(image, all_branches))
    return [Piece(trace, [next(measurements) for _ in trace.branches]) for trace in traces]


def group_pieces(pieces: list[Piece], size: tuple[int, ...]) -> list[list[Piece]]:
    """Groups the pieces that continue one another in a `(height, width)` image."""
    groups = defaultdict(list)
    for index, piece in zip(group_traces([p.trace for p in pieces], size), pieces, strict=True):
        groups[index].append(piece)
    return list(groups.values())


def assemble_cracks(groups: list[list[Piece]], scale: Scale | None) -> list[Crack]:
    """Returns one crack per group, numbered from the longest."""
    cracks = [
        summarize_measurements(
            [rows for piece in group for rows in piece.measurements],
            [seed for piece in group for seed in piece.trace.seeds],
        )
        for group in groups
    ]
    cracks.sort(key=lambda crack: -crack.length_px)
    return [replace(crack, id=number).apply_scale(scale) for number, crack in enumerate(cracks, 1)]


def remove_cracks(mask: np.ndarray, keep: list[Crack], drop: list[Crack]) -> np.ndarray:
    """Removes the connected components of some cracks from the mask that was measured.

    Args:
        mask: As for `measure`.
        keep: Cracks whose components stay, even if a crack in `drop` also lies on them.
        drop: Cracks whose components are removed.

    Returns:
        `(height, width)` boolean array.
    """
    mask = _to_boolean_mask(mask)
    return remove_components(mask, _get_seeds(drop, mask.shape), _get_seeds(keep, mask.shape))


def _get_seeds(cracks: list[Crack], size: tuple[int, ...]) -> np.ndarray:
    """Returns `(n, 2)` pixels on `cracks`: their seeds, or the vertices of one that has none."""
    seeds = [crack.blob_seeds or np.concatenate(crack.branches)[:, :2].round() for crack in cracks]
    points = np.concatenate([np.empty((0, 2)), *seeds])
    return points.clip(0, np.array(size[::-1]) - 1).astype(int)


def _to_boolean_mask(mask: np.ndarray) -> np.ndarray:
    array = np.asarray(mask)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 or array.dtype.kind not in "buif":
        raise ValueError(
            "`mask` must be a boolean or numeric array of shape (height, width). "
            f"Received: shape {array.shape}, dtype {array.dtype}"
        )
    if array.dtype.kind == "f" and not np.isin(array, (0, 1, 255)).all():
        raise ValueError(
            f"`mask` must be binary. Received: values from {array.min():g} to {array.max():g}. "
            "Threshold probabilities first: `mask > 0.5`."
        )
    return array.astype(bool, copy=False)


def summarize_measurements(branches: list[np.ndarray], seeds: list[list[int]]) -> Crack:
    """Builds a crack from the rows of `measure_branches`, which are modified in place."""
    replace_width_outliers(branches)
    widest_row = _find_widest_sample(branches)
    x, y, max_width_px, max_uncertainty_px = widest_row[[X, Y, WIDTH, UNCERTAINTY]].tolist()
    polylines = [
        np.minimum(rows[:, : WIDTH + 1], (np.inf, np.inf, max_width_px)) for rows in branches
    ]
    mean_uncertainty_px = float(np.concatenate(branches)[:, UNCERTAINTY].mean())
    width_error_px = max(max_uncertainty_px, min(mean_uncertainty_px, max_width_px))
    return replace(
        build_crack(polylines, width_error_px),
        branches=[np.concatenate([rows[:-1:VERTEX_STRIDE], rows[-1:]]) for rows in polylines],
        max_width_at=(x, y),
        blob_seeds=seeds,
    )


def _find_widest_sample(branches: list[np.ndarray]) -> np.ndarray:
    """Returns the widest row, ignoring branches too short to be told from a junction or a pore."""
    lengths_px = [compute_segment_lengths(rows).sum() for rows in branches]
    max_length_px = max(lengths_px)
    eligible_branches = [
        rows
        for rows, length_px in zip(branches, lengths_px, strict=True)
        if length_px >= max(2 * MAX_PORE_LENGTH_PX, 3 * rows[:, WIDTH].max())
        or length_px == max_length_px
    ]
    rows = np.concatenate(eligible_branches)
    widest_indices = np.flatnonzero(rows[:, WIDTH] == rows[:, WIDTH].max())
    return rows[widest_indices[len(widest_indices) // 2]]
