"""Exit statuses, tracebacks and start-up of the `crack-tf` command."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest

import crack_tf_launcher
from crack_tf import keras_import


def add_incompatible_arrays(*_):
    return np.ones(2) + np.ones(3)


def raise_disk_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("options", [[], ["--traceback"]])
def test_usage_error_exits_2_with_optional_traceback(tmp_path, capsys, options):
    command = ["marker", "--out", str(tmp_path / "a.pdf"), "--size-mm", "-1", *options]

    assert crack_tf_launcher.main(command) == 2

    stderr = capsys.readouterr().err
    assert "crack-tf marker: " in stderr
    assert ("Traceback" in stderr) == bool(options)


@pytest.mark.parametrize(
    ("function", "has_traceback"), [(add_incompatible_arrays, True), (raise_disk_full, False)]
)
def test_runtime_error_exits_3(monkeypatch, capsys, function, has_traceback):
    # The function runs as if it were defined in the package.
    monkeypatch.setitem(function.__globals__, "__name__", "crack_tf.measurement.marker")
    monkeypatch.setattr("crack_tf.cli.marker.write_marker", function)

    assert crack_tf_launcher.main(["marker"]) == 3
    assert ("Traceback" in capsys.readouterr().err) == has_traceback


def test_help_does_not_import_tensorflow():
    command = [sys.executable, "-X", "importtime", "-m", "crack_tf_launcher", "--help"]

    process = subprocess.run(command, capture_output=True, text=True, check=True)

    assert "inspect" in process.stdout
    assert "argparse" in process.stderr
    assert "numpy" not in process.stderr


@pytest.mark.parametrize(("user_level", "expected_level"), [(None, "3"), ("0", "0"), ("2", "2")])
def test_import_keeps_user_log_level(monkeypatch, user_level, expected_level):
    monkeypatch.delitem(sys.modules, "keras")
    monkeypatch.setattr(keras_import.importlib, "import_module", lambda name: None)
    os.environ.pop("TF_CPP_MIN_LOG_LEVEL", None)
    if user_level:
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = user_level

    keras_import.import_keras()

    assert os.environ["TF_CPP_MIN_LOG_LEVEL"] == expected_level
