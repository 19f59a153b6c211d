"""Find and measure cracks in concrete."""

import lazy_loader

from crack_tf.keras_import import import_keras

import_keras()

# These imports register the custom classes with Keras, so saved models need no `custom_objects`.
from crack_tf import layers, losses, metrics, models  # noqa: E402, F401

__version__ = "0.4.0"

# All other names are imported on first access. `__init__.pyi` lists them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
