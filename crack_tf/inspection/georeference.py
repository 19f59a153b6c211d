"""The mapping from an orthophoto's pixels to map coordinates."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from crack_tf.measurement.scale import Scale

LONLAT_CRS = "EPSG:4326"
GEOCENTRIC_CRS = "EPSG:4978"
# A survey grid such as UTM is this close to true scale, and its users measure in grid units.
MAX_GRID_SCALE_ERROR = 0.005
BASELINE_PX = 100


@dataclass(frozen=True)
class Georeference:
    """An affine transform into a coordinate reference system (CRS), as a GeoTIFF stores it.

    Attributes:
        crs: An authority code such as `"EPSG:32633"`, or WKT.
        transform: `[a, b, c, d, e, f]`, with `X = a x + b y + c` and `Y = d x + e y + f`, where
            `(x, y)` counts from the top left corner of the top left pixel.

    Example:
        >>> result = crack_tf.inspect("deck.tif")
        >>> result.georeference.to_crs(result.cracks[0].branches[0][:, :2])
    """

    crs: str
    transform: list[float]

    def to_crs(self, points: np.ndarray) -> np.ndarray:
        """Maps `(n, 2)` pixel centers `(x, y)`, as cracks use them, to `(X, Y)` in `crs`."""
        matrix = np.reshape(self.transform, (2, 3))
        return (np.asarray(points, float) + 0.5) @ matrix[:, :2].T + matrix[:, 2]

    def to_lonlat(self, points: np.ndarray) -> np.ndarray | None:
        """Maps pixel centers to WGS 84 `(longitude, latitude)`; `None` if `crs` is local."""
        from rasterio.crs import CRS
        from rasterio.warp import transform

        crs = CRS.from_string(self.crs)
        if not (crs.is_projected or crs.is_geographic):
            return None
        return np.transpose(transform(crs, LONLAT_CRS, *self.to_crs(points).T))

    def compute_scale(self, center: np.ndarray) -> Scale:
        """Returns the ground sample distance at the `(x, y)` pixel `center`.

        It is measured on the ellipsoid where map units are not true lengths, as with degrees or
        Web Mercator.
        """
        from rasterio.crs import CRS
        from rasterio.warp import transform

        crs = CRS.from_string(self.crs)
        # The rows are the vectors in meters of one pixel step along x and along y.
        steps_m = np.reshape(self.transform, (2, 3))[:, :2].T * crs.units_factor[1]
        lonlat = self.to_lonlat(center + BASELINE_PX * np.array([(0, 0), (1, 0), (0, 1)]))
        if lonlat is not None:
            positions_m = np.transpose(transform(LONLAT_CRS, GEOCENTRIC_CRS, *lonlat.T, [0] * 3))
            true_steps_m = (positions_m[1:] - positions_m[0]) / BASELINE_PX
            ratios = np.linalg.norm(true_steps_m, axis=1) / np.linalg.norm(steps_m, axis=1)
            if crs.is_geographic or np.abs(ratios - 1).max() > MAX_GRID_SCALE_ERROR:
                steps_m = true_steps_m

        # The Cholesky factor of the metric tensor maps pixels to the plane and keeps lengths.
        pixel_to_mm = 1000 * np.linalg.cholesky(steps_m @ steps_m.T).T
        mm_per_px = math.sqrt(np.linalg.det(pixel_to_mm))
        if np.allclose(pixel_to_mm / mm_per_px, np.eye(2), atol=MAX_GRID_SCALE_ERROR):
            return Scale("geotiff", mm_per_px)
        homography = np.eye(3)
        homography[:2, :2] = pixel_to_mm
        return Scale("geotiff", mm_per_px, homography.tolist())
