"""Surveys that earlier releases saved. Each archive holds synthetic photos and the whole output.

`survey_0.1.0.zip` has three photos, a rejected crack and a two-point scale.

`survey_0.2.1.zip` has one photo of three wavy lines from x = 20 to 380. The upper two have a pale
stretch that the model missed, so each was found as two pieces. The decisions reject the top line's
left piece, to x = 150, and both pieces of the middle line, and set a scale of 0.2 mm/px.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from drawing import build_threshold_segmenter
from report_samples import load_single_result, read_csv

import crack_tf_launcher
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.report import build_report


def unpack_survey(version, directory):
    shutil.unpack_archive(Path(__file__).with_name(f"survey_{version}.zip"), directory)
    return directory / "survey"


def read_records(survey):
    lines = map(json.loads, (survey / "results.jsonl").read_bytes().splitlines())
    return [*lines, *read_csv(survey / "cracks.csv"), *read_csv(survey / "photos.csv")]


def assert_contains(actual, expected):
    """Asserts that `actual` equals `expected`, apart from additional keys at any depth."""
    if isinstance(expected, dict):
        for key in expected:
            assert_contains(actual[key], expected[key])
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-12)  # Derived totals are summed anew.
    else:
        assert actual == expected


def list_files(survey):
    """Lists the files, except the page's scripts, which are named by their content."""
    return {path for path in survey.rglob("*") if path.suffix != ".js"}


def run_inspect(survey, model):
    arguments = ["inspect", survey.with_name("photos"), "--out", survey, "--model", model]
    return crack_tf_launcher.main(list(map(str, arguments)))


@pytest.mark.parametrize(
    ("version", "scope"),
    [("0.1.0", "crack. Not looked for: spalling,"), ("0.2.1", "crack, spalling, exposed_rebar.")],
)
def test_rebuild_keeps_every_field_column_and_file(tmp_path, version, scope):
    survey = unpack_survey(version, tmp_path)
    records, files = read_records(survey), list_files(survey)
    decisions = (survey / "decisions.json").read_bytes()
    for record in records:
        # At 0.5 mm/px, a photo cannot be screened against the limit of 0.3 mm.
        if "problem" in record and record["mm_per_px"] == "0.5":
            record["problem"] = "too coarse for the limit"

    summary = build_report(survey)

    assert_contains(read_records(survey), records)
    assert list_files(survey) >= files
    assert (survey / "decisions.json").read_bytes() == decisions
    assert summary.notes == []
    assert f"Looked for: {scope}" in summary.describe(survey)


def test_removing_old_decisions_restores_the_findings(tmp_path):
    survey = unpack_survey("0.1.0", tmp_path)
    (survey / "decisions.json").unlink()

    build_report(survey)

    result = next(OutputDirectory(survey).read_results())
    assert (len(result.cracks), result.mm_per_px) == (2, 0.1)
    assert np.array_equal(result.mask, result.photo[..., 0] < 100)
    assert ">Mill</h1>" in (survey / "report.html").read_text("utf-8")


def test_old_decisions_survive_a_new_inspection(tmp_path, darkness_model):
    survey = unpack_survey("0.1.0", tmp_path)

    assert run_inspect(survey, darkness_model) == 1

    result = next(OutputDirectory(survey).read_results())
    assert (len(result.cracks), len(result.rejected), result.mm_per_px) == (1, 1, 0.5)
    assert not list(survey.rglob("* (2)*"))


def test_old_decisions_survive_renaming_new_weights_and_joining(tmp_path):
    survey = unpack_survey("0.2.1", tmp_path)
    (tmp_path / "photos/pier").rename(tmp_path / "photos/column 1")
    build_threshold_segmenter(darker_than=140).save(tmp_path / "sensitive.keras")

    assert run_inspect(survey, tmp_path / "sensitive.keras") == 0

    result = load_single_result(survey)
    assert (result.name, result.mm_per_px) == ("column 1/a.png", 0.2)
    assert len(result.original_cracks) == 3
    top, middle, bottom = (result.mask[y : y + 80].any(axis=0) for y in (0, 80, 160))
    assert not top[:150].any()
    assert top[170:378].all()
    # The stretch between the two rejected pieces is a new finding, which nobody has judged.
    assert not middle[:170].any()
    assert not middle[220:].any()
    assert bottom[22:378].all()
    assert build_report(survey).notes == []
