"""Loads `.keras` files from Keras 3.15 on Keras 3.13, the oldest supported version.

Keras writes every constructor argument to a config, and an older Keras rejects arguments that it
does not know. Removing such an argument when it has its default value does not change the model.
"""

import inspect
import json
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import keras

CONFIG_FILE_NAME = "config.json"
# The initializer and `BatchNormalization` arguments that Keras 3.13 lacks, with their defaults.
NEW_ARGUMENT_DEFAULTS = {
    "input_axes": None,
    "output_axes": None,
    "renorm": False,
    "renorm_clipping": None,
    "renorm_momentum": 0.99,
}


def load_keras_file(path: Path, compile: bool = False) -> keras.Model:
    """Calls `keras.saving.load_model` in safe mode, on a converted copy if Keras requires one."""
    if _supports_new_arguments():
        return keras.saving.load_model(path, compile=compile, safe_mode=True)
    with tempfile.TemporaryDirectory() as directory:
        converted_path = Path(directory, path.name)
        remove_new_arguments(path, converted_path)
        return keras.saving.load_model(converted_path, compile=compile, safe_mode=True)


def remove_new_arguments(source_path: Path, output_path: Path) -> None:
    """Writes a copy of a `.keras` file that `keras.saving.load_model` reads on Keras 3.13."""
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(output_path, "w") as output:
        for member in source.infolist():
            content = source.read(member)
            if member.filename == CONFIG_FILE_NAME:
                config = json.loads(content, object_hook=_remove_default_arguments)
                content = json.dumps(config).encode()
            output.writestr(member, content)


def _remove_default_arguments(serialized: dict[str, Any]) -> dict[str, Any]:
    if serialized.get("module") in ("keras.initializers", "keras.layers"):
        config = serialized["config"]
        for name, default in NEW_ARGUMENT_DEFAULTS.items():
            if name in config and config[name] == default:
                del config[name]
    return serialized


def _supports_new_arguments() -> bool:
    classes = keras.initializers.GlorotUniform, keras.layers.BatchNormalization
    argument_names = {
        name for cls in classes for name in inspect.signature(cls.__init__).parameters
    }
    return argument_names >= NEW_ARGUMENT_DEFAULTS.keys()
