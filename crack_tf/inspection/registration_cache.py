"""Keypoints and pairwise registrations, saved so that adding a photo does not repeat the others."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from crack_tf import __version__
from crack_tf.filesystem import write_atomically
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.mapping.registration import Registration

CACHE_DIRECTORY = "registration"


@dataclass
class RegistrationCache:
    """What is known of one directory's photos, by their digests.

    Attributes:
        keypoints: The `points` and the `descriptors` of each photo's `Features`.
        pairs: The result of `register_pair`, by the two digests with a space between them.
    """

    keypoints: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    pairs: dict[str, Registration | None] = field(default_factory=dict)
    version: str = __version__

    @classmethod
    def load(cls, path: Path) -> RegistrationCache:
        """Returns an empty cache if the file is missing, damaged or from another release."""
        with suppress(OSError, ValueError, TypeError):
            cache = msgspec.msgpack.decode(path.read_bytes(), type=cls, dec_hook=_decode_array)
            if cache.version == __version__:
                return cache
        return cls()

    def save(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(msgspec.msgpack.encode(self, enc_hook=_encode_array))


def get_cache_path(output: OutputDirectory, directory_name: str) -> Path:
    filename = hashlib.sha256(directory_name.encode()).hexdigest()[:16]
    return output.state_directory / CACHE_DIRECTORY / f"{filename}.msgpack"


def _encode_array(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _decode_array(_: type, value: tuple[str, tuple[int, ...], bytes]) -> np.ndarray:
    dtype, shape, data = value
    return np.frombuffer(data, dtype).reshape(shape)
