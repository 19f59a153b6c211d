"""GeoJSON features: where the photos were taken, and the cracks of georeferenced images."""

import json
from collections.abc import Iterable

import numpy as np

from crack_tf.inspection.csv_table import Row
from crack_tf.inspection.georeference import Georeference
from crack_tf.measurement.cracks import Crack

CRACK_COORDINATE_DECIMALS = 9  # About 0.1 mm.


def encode_photo_feature(row: Row) -> bytes | None:
    """Encodes a row of `photos.csv` as a point; `None` if the photo has no position."""
    if row["latitude"] is None:
        return None
    return _encode_feature("Point", [row["longitude"], row["latitude"]], row)


def encode_crack_feature(crack: Crack, row: Row, georeference: Georeference) -> bytes | None:
    """Encodes a crack's centerline with its row of `cracks.csv`; `None` if the CRS is local."""
    lonlat = georeference.to_lonlat(np.vstack(crack.branches)[:, :2])
    if lonlat is None:
        return None
    branch_starts = np.cumsum([len(branch) for branch in crack.branches])[:-1]
    branches = np.split(lonlat.round(CRACK_COORDINATE_DECIMALS), branch_starts)
    return _encode_feature("MultiLineString", [branch.tolist() for branch in branches], row)


def encode_feature_collection(features: Iterable[bytes]) -> bytes:
    """Joins encoded features into a file, one to a line."""
    return b'{"type": "FeatureCollection", "features": [\n%b\n]}\n' % b",\n".join(features)


def _encode_feature(geometry_type: str, coordinates: list, properties: Row) -> bytes:
    geometry = {"type": geometry_type, "coordinates": coordinates}
    feature = {"type": "Feature", "geometry": geometry, "properties": properties}
    return json.dumps(feature, ensure_ascii=False).encode()
