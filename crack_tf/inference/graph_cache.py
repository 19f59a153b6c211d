"""The on-disk cache of ONNX graphs that were derived from `.keras` files.

An entry is a ZIP archive, so its checksums detect corruption. A missing, stale or corrupt entry is
a cache miss, and a cache that cannot be written is skipped.
"""

import hashlib
import json
import os
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from crack_tf import __version__, layers
from crack_tf.filesystem import get_cache_directory, write_atomically
from crack_tf.inference import onnx_runtime
from crack_tf.models.saving import get_model_path, list_pretrained_models

FORMAT_VERSION = 1  # Increment when the converter or a predictor's metadata changes.
SUFFIX = ".onnx.zip"
MAX_ENTRY_COUNT = 20
GRAPH_MEMBER = "graph.onnx"
HEADER_MEMBER = "header.json"


@dataclass(frozen=True)
class CacheEntry:
    """What is needed to run a model without building it in Keras.

    Attributes:
        graph: Serialized ONNX model. Empty if the model does not convert.
        output_structure: The model's nested outputs, each replaced by its index in the graph's.
        metadata: JSON-serializable properties of the model, such as its class names.
    """

    graph: bytes
    output_structure: Any
    metadata: dict[str, Any]


class GraphCache:
    """The cache location of one model file.

    Args:
        source: The name of a shipped model, or the path of a `.keras` file.
        digest: Digest of that file.
        variant: Distinguishes different graphs of one model.
    """

    def __init__(self, source: str | Path, digest: str, variant: str) -> None:
        key_parts = [FORMAT_VERSION, digest, variant]
        self.shipped_path = None
        if source in list_pretrained_models():
            self.shipped_path = get_model_path(source).with_suffix(SUFFIX)
        else:
            # A `.keras` file names its layers, but their code is in the installed packages.
            key_parts += [__version__, keras.__version__, onnx_runtime.VERSION, _hash_layer_code()]
        self.key = hashlib.sha256(json.dumps(key_parts).encode()).hexdigest()
        self.path = get_cache_directory() / "graphs" / f"{self.key}{SUFFIX}"

    def load(self) -> CacheEntry | None:
        """Returns the entry that ships with the package, or else the user's, or else `None`."""
        if self.shipped_path and (entry := self._read(self.shipped_path)):
            return entry
        with suppress(OSError):
            os.utime(self.path)  # Marks it as recently used.
        return self._read(self.path)

    def store(self, entry: CacheEntry) -> None:
        """Adds `entry` to the user's cache, and evicts the least recently used entries."""
        with suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.write(entry, self.path)
            paths = sorted(self.path.parent.glob(f"*{SUFFIX}"), key=os.path.getmtime)
            for path in paths[:-MAX_ENTRY_COUNT]:
                path.unlink()

    def write(self, entry: CacheEntry, path: Path) -> None:
        """Writes `entry` to `path` atomically."""
        header = {"key": self.key, "outputs": entry.output_structure, "metadata": entry.metadata}
        with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as file:
            # `ZipInfo` has a constant timestamp, so equal entries are equal files.
            file.writestr(zipfile.ZipInfo(HEADER_MEMBER), json.dumps(header))
            file.writestr(zipfile.ZipInfo(GRAPH_MEMBER), entry.graph)

    def _read(self, path: Path) -> CacheEntry | None:
        with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as file:
            header = json.loads(file.read(HEADER_MEMBER))
            if header["key"] == self.key:
                return CacheEntry(file.read(GRAPH_MEMBER), header["outputs"], header["metadata"])
        return None


def is_cacheable(model: keras.Model) -> bool:
    """Returns whether all the code of `model` is in Keras or crack_tf, which the key covers."""
    config = keras.saving.serialize_keras_object(model)
    config.pop("compile_config", None)  # Losses and metrics do not affect inference.
    modules = [
        value for path, value in keras.tree.flatten_with_path(config) if path[-1] == "module"
    ]
    return all(str(module).split(".")[0] in ("keras", "crack_tf") for module in modules)


def _hash_layer_code() -> str:
    paths = sorted(Path(layers.__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
