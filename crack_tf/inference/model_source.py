"""Identifying and loading a model that is given as an object, a name or a path."""

import hashlib
from pathlib import Path

import keras

from crack_tf.models.saving import get_model_path, load_model

# A Keras model, the name of a shipped model, or the path of a `.keras` file.
type ModelSource = keras.Model | str | Path


def resolve_model(source: ModelSource) -> keras.Model:
    """Returns `source` if it is a Keras model, and otherwise loads it in safe mode."""
    return source if isinstance(source, keras.Model) else load_model(source)


def get_display_name(source: ModelSource) -> str:
    """Returns the name under which reports list a model."""
    if isinstance(source, keras.Model):
        return source.name
    path = Path(source)
    if path.stem == "model":  # Every training run saves under this name.
        return f"{path.absolute().parent.name}/{path.name}"
    return path.name


def compute_digest(source: ModelSource) -> str:
    """Returns a SHA-256 digest of a model's architecture and weights."""
    if not isinstance(source, keras.Model):
        return hashlib.sha256(get_model_path(source).read_bytes()).hexdigest()
    weights = b"".join(array.tobytes() for array in source.get_weights())
    return hashlib.sha256(weights + repr(source.get_config()).encode()).hexdigest()
