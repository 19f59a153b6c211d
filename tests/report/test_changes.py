"""`crack-tf compare`: its inputs, its files and its page."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from browsers import browser, expect, locate_column, page, to_screen  # noqa: F401
from comparison_samples import OBLIQUE, compare_photos, create_line, photograph
from PIL import Image
from report_samples import (
    HOSTILE_NAMES,
    create_crack_rejection,
    create_failed_result,
    read_csv,
    save_survey,
    write_decisions,
)

import crack_tf
from crack_tf.inspection.layout import PlacedPhoto, SurfaceLayout, SurveyLayout, save_layout
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.mapping import comparison as verdicts
from crack_tf.report.changes import CHANGE_NAMES
from crack_tf.report.compared_survey import REGISTRY_FILE, ComparedSurvey
from crack_tf.report.locales import load_catalog
from crack_tf_launcher import main

SHORT, LONG = create_line(100, 300), create_line(100, 420)
OTHER = create_line(150, 350, y=300)


@pytest.fixture(scope="module")
def saved_surveys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("surveys")
    save_survey(directory / "before", photograph([SHORT, OTHER], OBLIQUE, HOSTILE_NAMES[0]))
    save_survey(directory / "after", photograph([LONG, OTHER], name=HOSTILE_NAMES[1]))
    return directory


@pytest.fixture
def surveys(saved_surveys, tmp_path, monkeypatch):
    """Changes to a directory with the surveys `before` and `after`."""
    monkeypatch.chdir(shutil.copytree(saved_surveys, tmp_path / "surveys"))


def run_compare(*options):
    return main(["compare", "before", "after", "--out", "out", *options])


def decide(survey, **decision):
    (photo,) = ComparedSurvey(survey).photos
    about = {"photo": photo.name, "photo_sha256": photo.digest}
    write_decisions(Path(survey, "decisions.json"), decision | about)


def list_changes():
    return [crack.change for crack in crack_tf.compare("before", "after", progress=False).changes]


def test_command_writes_the_table(surveys, capsys):
    assert run_compare() == 0

    grown, unchanged = read_csv(Path("out/changes.csv"))
    assert list(grown)[:4] == ["photo", "crack", "change", "growth_mm"]
    assert (grown["photo"], grown["crack"], grown["change"]) == (
        f"'{HOSTILE_NAMES[1]}",
        "1",
        "grown",
    )
    assert float(grown["growth_mm"]) == pytest.approx(12, abs=1.5)
    assert (unchanged["change"], unchanged["growth_mm"]) == ("unchanged", "0.0")
    assert "Cracks: 2 (grown: 1, unchanged: 1)" in capsys.readouterr().out


def test_without_out_nothing_is_written(surveys):
    files = set(Path().rglob("*"))
    assert list_changes() == ["grown", "unchanged"]
    assert set(Path().rglob("*")) == files


def test_users_table_is_kept(surveys, capsys):
    Path("out").mkdir()
    Path("out/changes.csv").write_text("my notes")

    run_compare()

    assert Path("out/changes.csv").read_text() == "my notes"
    assert "the new one is changes (2).csv" in capsys.readouterr().out


def test_rejected_crack_is_not_reported_as_grown(surveys):
    decide("after", **create_crack_rejection(ComparedSurvey("after").photos[0].cracks[0]))
    assert list_changes() == ["not_found", "unchanged"]


def test_decisions_and_scale_of_one_photo_apply_to_its_whole_surface(tmp_path):
    front = photograph([LONG, OTHER], scale=None)
    right = photograph([LONG, OTHER], {"center": (340, 220)}, "b.jpg")
    after = OutputDirectory(save_survey(tmp_path / "after", front, right))
    placed = [
        PlacedPhoto(r.name, r.photo_sha256, r.size, ((1, 0, x), (0, 1, 0), (0, 0, 1)), 0.5)
        for r, x in [(front, 0), (right, 40)]
    ]
    save_layout(after, SurveyLayout([SurfaceLayout("surface-1", (360, 560), placed)]))
    rejection = create_crack_rejection(right.cracks[1], "b.jpg")
    write_decisions(after.root / "decisions.json", rejection | {"photo_sha256": right.photo_sha256})

    photos = ComparedSurvey(after.root).photos

    assert [[crack.id for crack in photo.cracks] for photo in photos] == [[1], [1]]
    assert photos[0].scale.mm_per_px == pytest.approx(0.1)


def test_region_that_was_excluded_earlier_is_not_comparable(surveys):
    decide("before", action="exclude", polygon=[[270, 100], [500, 100], [500, 220], [270, 220]])
    assert list_changes() == ["not_comparable", "unchanged"]


def test_gauge_readings_decide_widening(surveys):
    for survey, reading_mm in [("before", 0.2), ("after", 0.3)]:
        cracks = ComparedSurvey(survey).photos[0].cracks
        crack = max(cracks, key=lambda crack: crack.max_width_at[1])
        centerline = [branch[:, :2].tolist() for branch in crack.branches]
        reference = {"type": "crack", "length_px": crack.length_px, "centerline": centerline}
        decide(survey, action="gauge", crack=reference, width_mm=reading_mm)
    assert list_changes() == ["grown", "widened"]


def test_missing_copies_make_cracks_not_comparable(surveys, capsys):
    shutil.rmtree("before/copies")
    assert run_compare() == 0
    assert {row["change"] for row in read_csv(Path("out/changes.csv"))} == {"not_comparable"}
    assert "missing from copies/: 1" in capsys.readouterr().out


def test_read_only_survey_gives_a_note(surveys, monkeypatch, capsys):
    def raise_read_only(path):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr("crack_tf.report.compared_survey.write_atomically", raise_read_only)
    assert run_compare() == 0
    assert "not stored in after (Read-only file system)" in capsys.readouterr().out


def test_invalid_input_is_a_usage_error(surveys, capsys):
    assert main(["compare", "before", "typo", "--out", "out"]) == 2
    assert "typo holds no results" in capsys.readouterr().err
    Path("before", REGISTRY_FILE).write_text(json.dumps({"format": 1, "photos": []}))
    assert run_compare() == 2
    assert "crack_ids.json cannot be read" in capsys.readouterr().err
    assert not Path("out").exists()


def test_notes_name_failed_photos_and_swapped_dates(tmp_path):
    before = [photograph([], taken="2027-01-02T10:00:00"), create_failed_result()]
    after = photograph([], OBLIQUE, taken="2025-01-02T10:00:00")

    comparison = compare_photos(tmp_path, before, after, tmp_path / "out")

    swapped, failed = comparison.notes
    assert "Are they swapped?" in swapped
    assert "pier/broken.jpg" in failed
    assert comparison.changes == read_csv(tmp_path / "out/changes.csv") == []


def test_survey_of_release_0_2_1_is_compared_with_its_decisions(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("survey_0.2.1.zip")) as archive:
        archive.extractall(tmp_path)
    survey = tmp_path / "survey"

    changes = crack_tf.compare(survey, survey, tmp_path / "out", progress=False).changes

    expected = [(int(row["crack"]), "unchanged") for row in read_csv(survey / "cracks.csv")]
    assert sorted((crack.crack, crack.change) for crack in changes) == sorted(expected) != []


def test_changes_and_notes_have_translations():
    notes = [value for name, value in vars(verdicts).items() if name.isupper()]
    messages = [name.replace("_", " ") for name in CHANGE_NAMES]
    messages += [note for note in notes if isinstance(note, str)]
    assert [message for message in messages if message not in load_catalog("zh")] == []


def test_slider_reveals_the_aligned_earlier_photo(surveys, page, tmp_path):  # noqa: F811
    run_compare("--language", "zh")
    for survey in ("before", "after"):
        shutil.rmtree(survey)
    page.goto(Path("out/changes.html").absolute().as_uri())
    expect(locate_column(page, "#crack-table", 2)).to_have_text(["延伸", "无变化"])
    locate_column(page, "#crack-table", 1).first.click()
    expect(page.locator("#before-caption")).to_contain_text(HOSTILE_NAMES[0])
    page.uncheck("#show-overlay")
    page.wait_for_function("() => [...document.images].every((image) => image.naturalWidth)")

    def list_dark_points(slider_value):
        """Returns whether an old and a new point of the crack are dark on the screen."""
        page.locator("#slider").fill(slider_value)
        page.screenshot(path=tmp_path / "screen.png")
        screen = np.asarray(Image.open(tmp_path / "screen.png").convert("L"))
        wall_points = LONG[0][[170, 260]]
        points = [to_screen(page, *point) for point in (wall_points - (40.5, 40.5)).tolist()]
        return [screen[round(y), round(x)] < 80 for x, y in points]

    assert list_dark_points("0") == [True, True]
    assert list_dark_points("100") == [True, False]

    page.click("#close-viewer")
    page.select_option("[name=change]", "unchanged")
    expect(locate_column(page, "#crack-table", 2)).to_have_text(["无变化"])
