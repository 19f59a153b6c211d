"""Executes a lesson's set-up cell as Colab does, with a directory in place of Google Drive.

python run_colab_setup.py NOTEBOOK CHECKOUT
"""

import sys
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import nbformat
from IPython.core.interactiveshell import InteractiveShell

DRIVE_CHECKOUT = "/content/drive/MyDrive/crack_tf"


def get_framework_versions() -> dict[str, str]:
    return {name: version(name) for name in ("tensorflow", "keras")}


def main() -> None:
    notebook_path, checkout = sys.argv[1:]
    cells = nbformat.read(notebook_path, as_version=4).cells
    source = next(cell.source for cell in cells if cell.cell_type == "code")
    assert DRIVE_CHECKOUT in source, f"The first code cell does not use {DRIVE_CHECKOUT}."
    expected_versions = get_framework_versions()
    colab = sys.modules["google.colab"] = mock.Mock()

    InteractiveShell.instance().run_cell(source.replace(DRIVE_CHECKOUT, checkout)).raise_error()

    # `%pip` and `!` ignore exit statuses, so their effects are checked.
    colab.drive.mount.assert_called_once_with("/content/drive")
    print(f"Installed crack_tf {version('crack_tf')} and keras-cv {version('keras-cv')}.")
    assert get_framework_versions() == expected_versions, get_framework_versions()
    assert Path("diagrams").is_dir(), "The cell did not copy notebooks/diagrams."


if __name__ == "__main__":
    main()
