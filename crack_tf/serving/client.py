"""The Python client: the network runs on a TF Serving server, and everything else locally."""

from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image

from crack_tf.image.io import read_photo
from crack_tf.inference.defects import Defect
from crack_tf.inference.detector import Detector
from crack_tf.inference.segmenter import Segmenter
from crack_tf.inference.served_model import DEFAULT_SIGNATURE, ServedModel
from crack_tf.inspection.arguments import resolve_image
from crack_tf.inspection.inspector import Inspector, predict_crack_mask
from crack_tf.inspection.results import Result
from crack_tf.inspection.scale_source import ScaleSource
from crack_tf.inspection.verification import AUTO, load_verifier

type Photo = str | Path | np.ndarray | Image.Image


class Client:
    """Calls one exported model on a TF Serving server.

    A photo is a path or an RGB image. A file is read as `inspect` reads it, so a corrupt one
    raises `ValueError`. The image is sent upright and losslessly.

    Args:
        url: Such as `http://127.0.0.1:8501/v1/models/cracks`, optionally with `/versions/3`.
        timeout_s: Timeout of each request.

    Example:
        >>> client = Client("http://127.0.0.1:8501/v1/models/cracks")
        >>> result = client.inspect("pier.jpg", mm_per_px=0.2)
    """

    def __init__(self, url: str, timeout_s: float = 600) -> None:
        self._model = ServedModel(url, timeout_s)
        self.url = self._model.url

    @property
    def about(self) -> dict[str, Any]:
        """The model's name and task (`"kind"`), and its class names if it has any."""
        return self._model.metadata

    def predict(self, photo: Photo, signature: str = DEFAULT_SIGNATURE) -> dict[str, Any]:
        """Returns a signature's outputs for one photo, as lists, numbers, strings and bytes."""
        return self._model.predict(_load_image(photo), signature)

    def segment(self, photo: Photo) -> np.ndarray:
        """Returns `(height, width)` crack probabilities, scaled to uint8."""
        return Segmenter(self._model)(_load_image(photo))

    def find_cracks(self, photo: Photo) -> np.ndarray:
        """Returns the `(height, width)` boolean mask that `inspect` reports."""
        segmenter = Segmenter(self._model)
        return predict_crack_mask(segmenter, _load_image(photo), load_verifier(AUTO, segmenter))

    def inspect(self, photo: Photo, *, limit_mm: float | None = None, **scale: float) -> Result:
        """Finds and measures the cracks in one photo, as `crack_tf.inspect` does with no detector.

        Args:
            photo: A path or an RGB image.
            limit_mm: The width above which a crack is flagged.
            **scale: One of `mm_per_px`, `distance_m` and `marker_mm`.
        """
        segmenter, scales = Segmenter(self._model), ScaleSource(**cast(Any, scale))
        inspector = Inspector(segmenter, scales, limit_mm, verifier=load_verifier(AUTO, segmenter))
        if isinstance(photo, str | Path):
            return inspector.inspect_path(Path(photo).expanduser())
        return inspector.inspect_image(_load_image(photo))

    def detect(self, photo: Photo, tile_px: int | None = None) -> list[Defect]:
        """Returns the same defects as `crack_tf.detect`, with one request per tile."""
        return Detector(self._model)(_load_image(photo), tile_px)


def _load_image(photo: Photo) -> np.ndarray:
    if isinstance(photo, str | Path):
        return read_photo(Path(photo).expanduser())
    image = resolve_image(photo, None)
    if image is None:
        raise ValueError(f"`photo` must be a path or an image. Received: {type(photo).__name__}")
    return image
