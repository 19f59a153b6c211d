"""The properties of an export that a caller cannot read from its tensors."""

import hashlib
import json

import keras

from crack_tf import __version__
from crack_tf.inference.detector import Detector
from crack_tf.models.registry import class_names, get_task

METADATA_FILE = "about.json"


def format_metadata(model: keras.Model, has_verifier: bool) -> str:
    """Returns the JSON of `METADATA_FILE` and of the `about` signature."""
    task = get_task(model)
    metadata: dict[str, object] = {"model": model.name, "kind": task}
    if task == "classifier":
        metadata["class_names"] = class_names(model)
    elif task == "detector":
        metadata |= Detector.build_spec(model).metadata
    else:
        metadata["verifier"] = has_verifier
    weights = b"".join(array.tobytes() for array in model.get_weights())
    metadata["weights_sha256"] = hashlib.sha256(weights).hexdigest()
    metadata["crack_tf"] = __version__
    return json.dumps(metadata, ensure_ascii=False)
