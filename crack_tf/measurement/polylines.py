"""Arc-length resampling of polylines, and sliding-window filters along them."""

import numpy as np

SAMPLE_SPACING_PX = 4


class ResampledPolylines:
    """Polylines resampled at equal spacing and concatenated, so that filters are vectorized.

    Each polyline keeps its endpoints, and no window extends from one polyline into the next.

    Args:
        polylines: `(n, 3)` arrays of `(x, y, mask_radius_px)` rows.

    Attributes:
        points: `(n, 2)` sample positions as `(x, y)`.
        radius_px: `(n,)` mask radius at each sample.
        polyline_indices: `(n,)` index of the polyline of each sample.
        bounds: Polyline `i` has the samples from `bounds[i]` up to `bounds[i + 1]`.
    """

    def __init__(self, polylines: list[np.ndarray]) -> None:
        vertices = np.concatenate(polylines)
        arc_lengths = np.append(0, compute_segment_lengths(vertices) + 1e-9).cumsum()
        vertex_counts = np.array([len(polyline) for polyline in polylines])
        starts = arc_lengths[vertex_counts.cumsum() - vertex_counts]
        ends = arc_lengths[vertex_counts.cumsum() - 1]
        sample_counts = np.ceil((ends - starts) / SAMPLE_SPACING_PX).astype(int) + 1
        spacings = (ends - starts) / (sample_counts - 1)

        self.bounds = np.append(0, sample_counts.cumsum())
        self.polyline_indices = np.repeat(np.arange(len(polylines)), sample_counts)
        self._indices = np.arange(len(self.polyline_indices))
        self._count_before = self._indices - self.bounds[self.polyline_indices]
        self._count_after = sample_counts[self.polyline_indices] - 1 - self._count_before
        offsets = self._count_before * spacings[self.polyline_indices]
        positions = starts[self.polyline_indices] + offsets
        x, y, self.radius_px = (np.interp(positions, arc_lengths, column) for column in vertices.T)
        self.points = np.column_stack([x, y])

    def get_sorted_windows(
        self, values: np.ndarray, radius: int, selection: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Returns the `2 * radius + 1` values around each selected sample, in ascending order.

        `values` has the samples on its last axis. Index `radius` of each window is the median.
        Near an end the window is shifted inward, and on a
        polyline shorter than the window the samples are repeated.
        """
        count_before = self._count_before[selection]
        last_index = count_before + self._count_after[selection]
        spans = np.minimum(last_index, 2 * radius)
        polyline_starts = self._indices[selection] - count_before
        window_starts = polyline_starts + np.clip(count_before - radius, 0, last_index - spans)
        offsets = (np.arange(2 * radius + 1) * spans[:, None] + radius) // (2 * radius)
        return np.sort(values.take(window_starts[:, None] + offsets, axis=-1), axis=-1)

    def smooth_points(self, points: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """Smooths `(n, 2)` points with a twiced moving average, which keeps the endpoints."""
        # A moving average cuts corners. Adding the smoothed residual (twicing) restores them.
        mean = self._compute_moving_average(points, radius)
        return mean + self._compute_moving_average(points - mean, radius)

    def compute_tangents(self, points: np.ndarray, radius: np.ndarray | int) -> np.ndarray:
        """Returns `(n, 2)` unit tangents, by central differences over `radius` samples."""
        next_points = points[self._indices + np.minimum(radius, self._count_after)]
        previous_points = points[self._indices - np.minimum(radius, self._count_before)]
        dx, dy = (next_points - previous_points).T
        angles = np.arctan2(dy, dx)
        return np.column_stack([np.cos(angles), np.sin(angles)])

    def assign_sections(self, length_px: float) -> np.ndarray:
        """Divides each polyline into equal sections of about `length_px`; returns their indices."""
        sample_counts = np.diff(self.bounds)
        section_counts = np.round(sample_counts * SAMPLE_SPACING_PX / length_px).clip(1).astype(int)
        first_sections = section_counts.cumsum() - section_counts
        polyline = self.polyline_indices
        local_sections = self._count_before * section_counts[polyline] // sample_counts[polyline]
        return first_sections[polyline] + local_sections

    def _compute_moving_average(self, points: np.ndarray, radius: np.ndarray) -> np.ndarray:
        radius = np.minimum(radius, np.minimum(self._count_before, self._count_after))
        prefix_sums = np.vstack([(0, 0), points]).cumsum(0)
        upper = prefix_sums.take(self._indices + radius + 1, 0)
        lower = prefix_sums.take(self._indices - radius, 0)
        return (upper - lower) / (2 * radius + 1)[:, None]


def compute_segment_lengths(polyline: np.ndarray) -> np.ndarray:
    """Returns the `(n - 1,)` segment lengths of a polyline whose rows start with `(x, y)`."""
    return np.hypot(*(polyline[1:, :2] - polyline[:-1, :2]).T)


def compute_normals(tangents: np.ndarray) -> np.ndarray:
    """Rotates `(n, 2)` vectors by 90 degrees."""
    return tangents[:, ::-1] * (-1, 1)
