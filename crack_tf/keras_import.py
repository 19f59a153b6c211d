"""Imports Keras without TensorFlow's start-up log, unless the user has chosen a log level."""

import importlib
import os
import sys

FATAL_ONLY_LOG_LEVEL = "3"
STDERR_DESCRIPTOR = 2


def import_keras() -> None:
    """Imports Keras. `TF_CPP_MIN_LOG_LEVEL` defaults to 3, and a value that is set is kept."""
    if "keras" in sys.modules:
        return
    log_level = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", FATAL_ONLY_LOG_LEVEL)
    if log_level != FATAL_ONLY_LOG_LEVEL or not sys.stderr:
        return
    # TensorFlow's C++ libraries log while they load, before they read the variable.
    original_stderr = os.dup(STDERR_DESCRIPTOR)
    try:
        with open(os.devnull, "w") as null_device:  # noqa: PTH123
            os.dup2(null_device.fileno(), STDERR_DESCRIPTOR)
        importlib.import_module("keras")
    finally:
        os.dup2(original_stderr, STDERR_DESCRIPTOR)
        os.close(original_stderr)
