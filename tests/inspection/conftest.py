"""Fixtures that run `crack-tf inspect` with a segmenter whose output is known."""

import pytest

import crack_tf_launcher
from crack_tf.inspection.inspector import Inspector


@pytest.fixture
def run_inspect(darkness_model, tmp_path, monkeypatch):
    """Runs the command in `tmp_path`, and returns its exit status."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, out="out", model=darkness_model):
        options = ["--out", out, "--detector", "none", *(["--model", model] if model else [])]
        return crack_tf_launcher.main(["inspect", *map(str, [*options, *arguments])])

    return run_command


@pytest.fixture
def inspected_names(monkeypatch):
    """The file names of the photos that were not skipped as up to date."""
    names, inspect_photo = [], Inspector.inspect_photo

    def record_call(self, photo, template):
        names.append(photo.path.name + photo.fragment)
        return inspect_photo(self, photo, template)

    monkeypatch.setattr(Inspector, "inspect_photo", record_call)
    return names
