"""Rebuilding a report from the records of the previous build."""

import pytest
from report_samples import (
    FINE,
    create_crack_rejection,
    create_failed_result,
    create_result,
    create_result_with_defects,
    save_overlapping_survey,
    save_survey,
    write_decisions,
)

from crack_tf.report import build_report
from crack_tf.report.records import RecordWriter


@pytest.fixture
def survey(tmp_path):
    others = create_failed_result(), create_result_with_defects("deck/d.jpg", photo_sha256="d")
    build_report(save_survey(save_overlapping_survey(tmp_path), *others))
    return tmp_path


@pytest.fixture
def written_names(survey, monkeypatch):
    """The photos that a later build does not take from the cache."""
    names, write_photo = [], RecordWriter.write_photo

    def record_name(writer, result, *arguments):
        names.append(result.name)
        return write_photo(writer, result, *arguments)

    monkeypatch.setattr(RecordWriter, "write_photo", record_name)
    return names


def read_outputs(root):
    paths = (path for path in root.rglob("*") if path.is_file() and ".crack_tf" not in path.parts)
    return {path: path.read_bytes() for path in paths}


def test_unchanged_survey_gives_the_same_files_from_the_cache(survey, written_names):
    outputs = read_outputs(survey)

    build_report(survey)

    assert written_names == []
    assert read_outputs(survey) == outputs


def test_only_changed_surfaces_are_written_again(survey, written_names):
    write_decisions(survey / "decisions.json", create_crack_rejection(FINE, "pier/c.jpg"))
    (survey / "dxf/pier/surface-1.dxf").unlink()

    summary = build_report(save_survey(survey, create_result("weir/e.jpg", photo_sha256="e")))

    assert written_names == ["pier/a.jpg", "pier/b.jpg", "pier/c.jpg", "weir/e.jpg"]
    assert summary.cracks == 2 + 0 + 2
    assert (survey / "dxf/pier/surface-1.dxf").exists()


def test_new_element_limit_invalidates_the_cache(survey):
    (survey / "elements.csv").write_text("element,limit_mm\npier,0.5\n")

    assert build_report(survey).over_limit == 1
    assert build_report(survey, elements=survey / "elements.csv").over_limit == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"pier/", b"pear/"),
        bytes.upper,
    ],
    ids=["truncated", "altered", "unreadable"],
)
def test_damaged_cache_changes_no_output(survey, damage):
    outputs, path = read_outputs(survey), survey / ".crack_tf/report_cache.bin"
    path.write_bytes(damage(path.read_bytes()))

    build_report(survey)

    assert read_outputs(survey) == outputs
