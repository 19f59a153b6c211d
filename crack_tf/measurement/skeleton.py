"""Guo-Hall thinning of a binary mask, in time proportional to its foreground area.

Pixels are stored as indices into the flattened, zero-padded mask, so that the offset to a neighbor
is one integer.

Reference: Guo and Hall, "Parallel thinning with two-subiteration algorithms", CACM 32(3), 1989.
"""

import cv2
import numpy as np

MAX_HOLE_SIZE_PX = 6  # Holes up to this size are segmentation noise, not loops in a crack.

# The 8-neighborhood as (x, y), counterclockwise from east. Neighbor i is bit i of a neighbor code.
_NEIGHBORS = np.array([(1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1)])
_INTERIOR, _BOUNDARY = 1, 3  # Bit 0 marks the foreground.


class Skeleton:
    """The one-pixel-wide medial lines of a mask, as a graph.

    Args:
        mask: `(height, width)` boolean array.

    Attributes:
        points: `(n, 2)` skeleton pixels as `(x, y)`, in row-major order.
        radius_px: `(n,)` approximate distance from each point to the mask boundary.
        edges: `(m, 2)` indices of adjacent points.
        seeds: `(n, 2)` pixels, each in the same connected component as its point and, unlike the
            point, never in a filled hole.
    """

    def __init__(self, mask: np.ndarray) -> None:
        padded_mask, foreground = _pad_and_fill_holes(mask)
        flat_mask, stride = padded_mask.reshape(-1), padded_mask.shape[1]
        offsets = _NEIGHBORS @ (1, stride)
        east, north, west, south = (flat_mask.take(foreground + offset) for offset in offsets[::2])
        run_starts = foreground.compress(west == 0)
        boundary = foreground.compress((east & north & west & south) == 0)
        skeleton_pixels, iterations = _thin_mask(flat_mask, boundary, offsets)
        run_indices = np.searchsorted(run_starts, skeleton_pixels, "right") - 1

        def unravel_indices(indices: np.ndarray) -> np.ndarray:
            return np.column_stack([indices % stride, indices // stride]) - 1

        self.points = unravel_indices(skeleton_pixels)
        self.radius_px = iterations / 2 + 0.5
        self.edges = _find_graph_edges(flat_mask, skeleton_pixels, stride)
        self.seeds = unravel_indices(run_starts[run_indices])


def fill_small_holes(mask: np.ndarray) -> np.ndarray:
    """Returns a boolean mask as uint8 0 and 1, with holes up to `MAX_HOLE_SIZE_PX` filled."""
    padded_mask, _ = _pad_and_fill_holes(mask)
    return padded_mask[1:-1, 1:-1].copy()


def remove_components(
    mask: np.ndarray, seeds: np.ndarray, protected_seeds: np.ndarray | None = None
) -> np.ndarray:
    """Removes connected components from a mask, in one labeling pass.

    Args:
        mask: `(height, width)` boolean array. Islands in a small hole belong to its component.
        seeds: `(n, 2)` integer `(x, y)` pixels in the components to remove.
        protected_seeds: Pixels in components that stay, even if they contain one of `seeds`.

    Returns:
        A new boolean array.
    """
    label_count, labels = cv2.connectedComponents(fill_small_holes(mask))
    is_kept = np.ones(label_count, bool)
    is_kept[labels[seeds[:, 1], seeds[:, 0]]] = False
    if protected_seeds is not None:
        is_kept[labels[protected_seeds[:, 1], protected_seeds[:, 0]]] = True
    foreground = np.flatnonzero(mask)
    result = np.zeros(mask.shape, bool)
    result.reshape(-1)[foreground] = is_kept[labels.take(foreground).astype(int)]
    return result


def _pad_and_fill_holes(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the padded mask with small holes filled, and the flat indices of the input pixels."""
    height, width = mask.shape
    padded_mask = np.zeros((height + 2, width + 2), np.uint8)
    flat_mask, stride = padded_mask.reshape(-1), width + 2
    foreground = np.flatnonzero(mask)
    foreground += 2 * (foreground // width) + stride + 1
    flat_mask[foreground] = _INTERIOR

    # Candidates are short horizontal gaps that also have foreground close above and below.
    gap_lengths = np.diff(foreground) - 1
    distances = np.arange(1, MAX_HOLE_SIZE_PX + 1)
    short_gaps = np.flatnonzero((gap_lengths > 0) & (gap_lengths <= MAX_HOLE_SIZE_PX))
    holes = (foreground[short_gaps, None] + distances)[distances <= gap_lengths[short_gaps, None]]
    holes = holes[(holes % stride > 0) & (holes % stride <= width)]
    for offset in (stride, -stride):
        holes = holes[flat_mask.take(holes[:, None] + offset * distances, mode="clip").any(1)]

    # Clear the candidates that touch the background, until the remaining ones are enclosed.
    flat_mask[holes] = _INTERIOR
    while (is_open := ~flat_mask.take(holes[:, None] + (1, -1, stride, -stride)).all(1)).any():
        flat_mask[holes[is_open]] = 0
        holes = holes[~is_open]
    return padded_mask, foreground


def _build_deletion_table(subiteration: int) -> np.ndarray:
    """Returns, for each of the 256 neighbor codes, whether `subiteration` deletes the pixel."""
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    bits = np.roll(bits, 4 * subiteration, axis=1).astype(bool)
    sides, corners = bits[:, ::2], bits[:, 1::2]
    next_sides = np.roll(sides, -1, axis=1)
    is_simple_point = (~sides & (corners | next_sides)).sum(1) == 1
    neighbor_count = np.minimum((sides | corners).sum(1), (corners | next_sides).sum(1))
    matches_direction = ~((bits[:, 1] | bits[:, 2] | ~bits[:, 7]) & bits[:, 0])
    return is_simple_point & (neighbor_count >= 2) & (neighbor_count <= 3) & matches_direction


_IS_DELETED = [_build_deletion_table(1), _build_deletion_table(0)]
# A pixel of a one-pixel-wide line is never deleted, so it need not be visited again.
_IS_FINAL = (np.bitwise_count(np.arange(256)) <= 2) & ~_IS_DELETED[0] & ~_IS_DELETED[1]


def _compute_neighbor_codes(
    flat_mask: np.ndarray, pixels: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Returns the 8-bit neighbor code of each pixel."""
    # Shifting a view of the mask is faster than shifting the indices.
    top_left = pixels + offsets.min()
    codes = np.zeros(len(pixels), np.uint8)
    for start in offsets[::-1] - offsets.min():
        codes += codes
        codes += flat_mask[start:].take(top_left, mode="wrap") & 1
    return codes


def _thin_mask(
    flat_mask: np.ndarray, boundary: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Thins `flat_mask` in place, visiting only the current boundary in each iteration.

    Returns:
        The sorted indices of the skeleton pixels, and the iteration in which each one became a
        boundary pixel.
    """
    flat_mask[boundary] = _BOUNDARY
    boundary_history, unchanged_count = [boundary], 0
    while unchanged_count < 2:
        codes = _compute_neighbor_codes(flat_mask, boundary, offsets)
        is_deleted = _IS_DELETED[len(boundary_history) % 2].take(codes)
        deleted = boundary.compress(is_deleted)
        flat_mask[deleted] = 0
        unchanged_count = 0 if len(deleted) else unchanged_count + 1
        boundary_history.append(_advance_boundary(flat_mask, deleted, offsets))
        undecided = boundary.compress(~(is_deleted | _IS_FINAL.take(codes)))
        boundary = np.concatenate([undecided, boundary_history[-1]])

    pixels = np.concatenate(boundary_history)
    batch_sizes = [len(batch) for batch in boundary_history]
    iterations = np.repeat(np.arange(len(boundary_history)), batch_sizes)
    is_kept = flat_mask.take(pixels) > 0
    pixels, iterations = pixels.compress(is_kept), iterations.compress(is_kept)
    # At a crossing, a skeleton pixel may never have been on the boundary.
    while len(interior := _advance_boundary(flat_mask, pixels, offsets)):
        pixels = np.append(pixels, interior)
        iterations = np.append(iterations, np.zeros_like(interior))
    order = np.argsort(pixels)
    return pixels[order], iterations[order]


def _advance_boundary(flat_mask: np.ndarray, pixels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Marks the interior 4-neighbors of `pixels` as boundary, and returns each of them once."""
    new_boundary = []
    for offset in offsets[::2]:
        neighbors = pixels + offset
        new_boundary.append(neighbors.compress(flat_mask.take(neighbors, mode="wrap") == _INTERIOR))
        flat_mask[new_boundary[-1]] = _BOUNDARY
    return np.concatenate(new_boundary)


def _find_graph_edges(flat_mask: np.ndarray, pixels: np.ndarray, stride: int) -> np.ndarray:
    """Returns `(m, 2)` indices into `pixels` under m-adjacency, which avoids 3-pixel cycles."""
    east, west, south, south_east, south_west = (
        flat_mask.take(pixels + offset) > 0 for offset in (1, -1, stride, stride + 1, stride - 1)
    )
    is_adjacent_by_offset = {
        1: east,
        stride: south,
        stride + 1: south_east & ~south & ~east,
        stride - 1: south_west & ~south & ~west,
    }
    pairs = [
        pixels[is_adjacent, None] + (0, offset)
        for offset, is_adjacent in is_adjacent_by_offset.items()
    ]
    return np.searchsorted(pixels, np.concatenate(pairs))
