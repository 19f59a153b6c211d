"""Calling an exported model through TF Serving's REST API."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from functools import cached_property
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import cv2
import numpy as np

# The signatures that `crack_tf.export` writes.
DEFAULT_SIGNATURE = "serving_default"
PIXELS_SIGNATURE = "pixels"
PROBABILITIES_SIGNATURE = "probabilities"
CANDIDATES_SIGNATURE = "candidates"
METADATA_SIGNATURE = "about"

URL_PATTERN = re.compile(r"https?://[^/@\s]+(/\S*)?/v1/models/[^/\s]+(/(versions|labels)/[^/\s]+)?")
MAX_ERROR_BYTES = 2000


class ServingError(OSError):
    """A server is unreachable, or returned an error or a malformed response."""


def is_url(source: object) -> bool:
    """Returns whether a `model` argument is the address of a server."""
    return isinstance(source, str) and source.startswith(("http://", "https://"))


class ServedModel:
    """One exported model on a TF Serving server.

    Args:
        url: Such as `http://127.0.0.1:8501/v1/models/cracks`, optionally with `/versions/3`.
        timeout_s: Timeout of each request.
    """

    def __init__(self, url: str, timeout_s: float = 600) -> None:
        self.url = url.rstrip("/").removesuffix(":predict")
        self.timeout_s = timeout_s
        if not URL_PATTERN.fullmatch(self.url):
            raise ValueError(
                f"`url` must have the form http://HOST:8501/v1/models/NAME. Received: {url!r}"
            )

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The contents of the export's `about.json`."""
        return json.loads(self._predict_instance(METADATA_SIGNATURE, ""))

    @property
    def name(self) -> str:
        """The name of the Keras model."""
        return self.metadata["model"]

    @property
    def digest(self) -> str:
        """Identifies the served weights, if `url` has a version: versions are immutable."""
        identity = [self.url.rpartition("/v1/models/")[2], self.metadata]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()

    def pin_version(self) -> ServedModel:
        """Returns the version that `url` resolves to now, so a later export cannot replace it."""
        statuses = self._request(self.url, "model_version_status")
        versions = [int(status["version"]) for status in statuses if status["state"] == "AVAILABLE"]
        if not versions:
            raise ServingError(f"{self.url} has no version in the state AVAILABLE: {statuses}")
        model_url = re.sub(r"/(versions|labels)/[^/]+$", "", self.url)
        return ServedModel(f"{model_url}/versions/{max(versions)}", self.timeout_s)

    def predict(self, image: np.ndarray, signature: str) -> dict[str, Any]:
        """Sends a uint8 RGB image as PNG, and returns the outputs as JSON values and bytes."""
        encoded = base64.b64encode(encode_png(image)).decode()
        return self._predict_instance(signature, {"b64": encoded})

    def _predict_instance(self, signature: str, instance: object) -> Any:
        body = json.dumps({"signature_name": signature, "instances": [instance]}).encode()
        request = Request(f"{self.url}:predict", body, {"Content-Type": "application/json"})
        return self._request(request, "predictions")[0]

    def _request(self, request: Request | str, response_key: str) -> Any:
        try:
            with urlopen(request, timeout=self.timeout_s) as response:
                return json.load(response, object_hook=_decode_base64)[response_key]
        except HTTPError as error:
            with error:
                reason = error.read(MAX_ERROR_BYTES).decode(errors="replace")
            raise ServingError(f"{self.url} returned HTTP {error.code}: {reason}") from error
        except (OSError, HTTPException) as error:
            raise ServingError(f"{self.url} is unreachable: {error}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise ServingError(f"{self.url} did not return a TF Serving response.") from error


def encode_png(image: np.ndarray) -> bytes:
    """Encodes a `(height, width, 3)` uint8 RGB image losslessly."""
    _, encoded = cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    return encoded.tobytes()


def decode_gray_png(png: bytes) -> np.ndarray:
    """Decodes a served mask or probability map to a `(height, width)` uint8 array."""
    image = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) if png else None
    if image is None:
        raise ServingError("The server returned an invalid PNG.")
    return image


def _decode_base64(value: dict[str, Any]) -> object:
    return base64.b64decode(value["b64"]) if value.keys() == {"b64"} else value
