"""Each kind of edit, from the request to the outputs."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from report_samples import (
    SPALL,
    SURFACE_ID,
    WIDE,
    create_crack_rejection,
    create_horizontal_crack,
    read_csv,
    save_overlapping_survey,
    save_survey,
    write_decisions,
)
from review_samples import MISSED_CRACK_Y, PHOTO, create_photo_with_missed_crack, save_review_survey

from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.results import Result
from crack_tf.report import build_report
from crack_tf.report.build import ReportBuilder
from crack_tf.report.decisions import DecisionLog, read_decisions
from crack_tf.review.edits import AnyEdit
from crack_tf.review.errors import ConflictError, EditError
from crack_tf.review.session import ReviewSession

MISSED_CRACK_CLICKS = [[30, MISSED_CRACK_Y - 4], [170, MISSED_CRACK_Y + 5]]


def create_session(root):
    output_directory = OutputDirectory(root)
    return ReviewSession(output_directory, ReportBuilder(output_directory, labelme=True))


@pytest.fixture
def session(tmp_path):
    return create_session(save_review_survey(tmp_path))


def send_edit(session, action, revision=None, **values):
    if action not in ("undo", "redo", "batch", "withdraw", "report_text", "element_state"):
        values.setdefault("photo", PHOTO)
    edit = msgspec.convert({"action": action, **values}, AnyEdit)
    return session.apply_edit(edit, session.revision if revision is None else revision)


def read_result(session):
    session.write_shared_outputs()
    return next(session.output_directory.read_results())


def get_lengths(result):
    return {crack.id: round(crack.length_px) for crack in result.cracks}


def test_drawn_crack_snaps_is_measured_and_reaches_the_outputs(session, tmp_path):
    assert send_edit(session, "draw", points=MISSED_CRACK_CLICKS)["findingIds"] == ["3"]

    result = read_result(session)
    crack = result.cracks[2]
    assert crack.origin == "inspector"
    assert crack.branches[0][:, 1] == pytest.approx(MISSED_CRACK_Y, abs=1)
    assert (crack.length_mm, crack.max_width_mm) == pytest.approx((14, 0.3), rel=0.1)
    assert np.flatnonzero(result.mask[100:, 100]).tolist() == [5, 6, 7]
    assert [row["origin"] for row in read_csv(tmp_path / "cracks.csv")][2] == "inspector"
    shapes = json.loads((tmp_path / f"labelme/{PHOTO}.json").read_bytes())["shapes"]
    assert [shape["label"] for shape in shapes].count("crack") == 3


def test_drawing_over_a_found_crack_does_not_count_it_twice(session):
    send_edit(session, "draw", points=[[100, 30], [180, 30]])

    assert sum(get_lengths(read_result(session)).values()) == pytest.approx(260, abs=8)


def test_trim_shortens_the_crack_and_its_mask(session):
    send_edit(session, "trim", stroke=[[150, 30], [190, 30]], radius_px=9)

    result = read_result(session)
    assert get_lengths(result) == {1: 120, 2: 100}
    assert [crack.origin for crack in result.cracks] == ["inspector", "model"]
    assert result.mask[29:32, 20:140].all()
    assert not result.mask[29:32, 143:].any()


def test_split_and_join_preserve_length_and_mask(session):
    mask = read_result(session).mask

    assert send_edit(session, "split", finding="1", at=[60, 33])["findingIds"] == ["1", "3"]
    assert get_lengths(read_result(session)) == {1: 120, 2: 100, 3: 40}
    assert send_edit(session, "join", findings=["3", "2"])["findingIds"] == ["2"]

    result = read_result(session)
    assert get_lengths(result) == {1: 120, 2: 140}
    assert result.cracks[1].max_width_mm == pytest.approx(0.4)
    assert np.array_equal(result.mask, mask)


def test_gauge_reading_replaces_the_width_until_cleared(session):
    send_edit(session, "gauge", finding="1", width="0,9")
    send_edit(session, "gauge", finding="1", width="0,25")
    result = read_result(session)
    assert (result.cracks[0].max_width_mm, result.limit_status(result.cracks[0])) == (0.25, "under")

    send_edit(session, "gauge", finding="1", width="")

    crack = read_result(session).cracks[0]
    assert (crack.max_width_mm, crack.origin) == (0.4, "model")


def test_gauge_reading_on_a_narrow_piece_does_not_lower_a_joined_crack(session):
    send_edit(session, "gauge", finding="2", width="0.1")
    send_edit(session, "join", findings=["1", "2"])

    assert read_result(session).cracks[0].max_width_mm == pytest.approx(0.4)


def test_box_is_added_resized_and_relabeled(session):
    send_edit(session, "defect", label="seepage", box=[0, 0, 40, 20])
    send_edit(session, "defect", finding="D1", label="cavity", box=[100, 50, 200, 80])

    defects = read_result(session).defects
    assert [(d.tag, d.label, d.box, d.origin) for d in defects] == [
        ("D1", "cavity", (100, 50, 200, 80), "inspector"),
        ("D2", "exposed_rebar", (130, 60, 170, 70), "model"),
        ("D3", "seepage", (0, 0, 40, 20), "inspector"),
    ]


def test_excluded_region_cuts_cracks_and_rejects_what_is_inside(session):
    send_edit(
        session, "exclude", polygon=[[101, 0], [199, 0], [199, 119], [10, 119], [10, 60], [101, 60]]
    )

    result = read_result(session)
    assert (get_lengths(result), result.defects) == ({1: 80}, [])
    assert len(result.excluded_regions) == 1

    send_edit(session, "restore", findings=["2"])
    assert get_lengths(read_result(session)) == {1: 160, 2: 100}


def test_batch_rejection_is_one_undo_step(session):
    send_edit(session, "reject", findings=["1", "2", "D1"])
    assert read_result(session).found == {"exposed_rebar": 1}
    send_edit(session, "restore", findings=["2"])
    assert get_lengths(read_result(session)) == {2: 100}

    for action, expected_count in [("undo", 1), ("undo", 4), ("undo", 4), ("redo", 1)]:
        send_edit(session, action)
        assert sum(read_result(session).found.values()) == expected_count


def test_remarks_names_and_states_are_saved(session, tmp_path):
    send_edit(session, "report_text", field="inspector", text=" 李工 ")
    send_edit(session, "report_text", field="structure", text="North Pier")
    send_edit(session, "element_state", element="pier", state=3)
    send_edit(session, "remark", finding="1", text="draft")
    send_edit(session, "remark", finding="1", text="Rust stain")
    send_edit(session, "remark", text="Wet")
    send_edit(session, "finding_state", states={"1": 2, "D1": 4})
    send_edit(session, "reviewed", is_reviewed=True)

    result, log = read_result(session), read_decisions(tmp_path / "decisions.json")
    assert (result.remark, result.reviewed, result.cracks[0].remark) == ("Wet", True, "Rust stain")
    assert (result.cracks[0].condition_state, result.defects[0].condition_state) == (2, 4)
    assert (log.structure, log.element_states) == ("North Pier", {"pier": 3})
    assert log.records[-1].author == "李工"
    assert "draft" not in (tmp_path / "report.html").read_text("utf-8")

    build_report(tmp_path, structure="South Pier")
    assert read_decisions(tmp_path / "decisions.json").structure == "South Pier"


def test_edits_survive_a_rerun_with_other_findings(session, tmp_path):
    send_edit(session, "draw", points=MISSED_CRACK_CLICKS)
    send_edit(session, "trim", stroke=[[150, 30], [190, 30]], radius_px=9)
    send_edit(session, "gauge", finding="1", width="0.5")
    send_edit(session, "remark", finding="2", text="Sealed")
    send_edit(session, "defect", finding="D1", label="cavity", box=[100, 50, 200, 80])
    # The new weights renumber the cracks, find the drawn one too, and shift the box.
    cracks = [
        create_horizontal_crack(1, 91, 110, 2),
        create_horizontal_crack(2, MISSED_CRACK_Y, 150, 3),
    ]
    cracks.append(create_horizontal_crack(3, 29, 165, 4))
    defects = [replace(SPALL, box=(124, 50, 184, 80))]

    summary = build_report(
        save_survey(tmp_path, create_photo_with_missed_crack(cracks=cracks, defects=defects))
    )

    result = next(OutputDirectory(tmp_path).read_results())
    sealed, gauged, drawn = result.cracks
    assert (sealed.remark, gauged.max_width_mm, drawn.origin) == ("Sealed", 0.5, "inspector")
    assert (gauged.length_px, drawn.length_px) == pytest.approx((120, 140), abs=3)
    assert [(defect.label, defect.box) for defect in result.defects] == [
        ("cavity", (100, 50, 200, 80))
    ]
    assert summary.notes == []


@pytest.mark.parametrize(
    ("action", "values", "message"),
    [
        ("draw", {"points": [[10, 10], [210, 10]]}, "outside the photo"),
        ("draw", {"points": [[10, 10], [10, 10]]}, "two different points"),
        ("scale", {"between": [[-5, 0], [50, 0]], "distance": "5"}, "outside the photo"),
        ("scale", {"between": [[5, 0], [50, 0]], "distance": "five"}, "Expected a length"),
        ("exclude", {"polygon": [[0, 0], [50, 0], [50, 121]]}, "outside the photo"),
        ("defect", {"label": "cavity", "box": [0, 0, 201, 50]}, "outside the photo"),
        ("defect", {"label": "moss", "box": [0, 0, 50, 50]}, "one of the classes"),
        ("trim", {"stroke": [[5, 5]], "radius_px": 3}, "no crack to edit"),
        ("split", {"finding": "1", "at": [20, 30]}, "no crack to edit"),
        ("join", {"findings": ["1", "D1"]}, "only to cracks"),
        ("reject", {"findings": ["1", "9"]}, "no reported finding 9"),
        ("reviewed", {"photo": "pier/broken.jpg", "is_reviewed": True}, "no readable photo"),
    ],
)
def test_invalid_edit_is_refused_and_not_saved(session, tmp_path, action, values, message):
    with pytest.raises(EditError, match=message):
        send_edit(session, action, **values)
    assert not (tmp_path / "decisions.json").exists()


def test_edit_on_an_outdated_photo_conflicts(session):
    send_edit(session, "split", finding="1", at=[60, 30])

    with pytest.raises(ConflictError):
        send_edit(session, "reject", revision=0, findings=["1"])
    send_edit(session, "reject", revision=0, photo="pier/b.jpg", findings=["2"])


def test_failed_save_changes_nothing(session, monkeypatch):
    def fail_to_save(log, path):
        raise OSError("No space left on device")

    monkeypatch.setattr(DecisionLog, "save", fail_to_save)
    with pytest.raises(OSError, match="No space"):
        send_edit(session, "reject", findings=["1"])

    assert session.get_changes(0)["views"] == []
    assert read_result(session).rejected == []


def test_externally_replaced_file_is_merged_not_overwritten(session, tmp_path):
    send_edit(session, "reject", findings=["2"])
    write_decisions(tmp_path / "decisions.json", create_crack_rejection(WIDE))

    send_edit(session, "reject", photo="pier/b.jpg", findings=["2"])

    assert read_result(session).cracks == []


def test_session_that_ends_between_mask_and_result_loses_nothing(session, tmp_path, monkeypatch):
    mask = read_result(session).mask
    send_edit(session, "reject", findings=["1"])
    with monkeypatch.context() as patch:
        patch.setattr(ReportBuilder, "update_photo", lambda *arguments: None)
        session.write_photo_outputs()

    restarted = create_session(tmp_path)
    assert get_lengths(read_result(restarted)) == {2: 100}
    send_edit(restarted, "restore", findings=["1"])
    assert np.array_equal(read_result(restarted).mask, mask)


def read_surface_lengths_mm(session):
    session.write_shared_outputs()
    lines = (session.output_directory.root / "surfaces.jsonl").read_bytes().splitlines()
    return [[crack["length_mm"] for crack in json.loads(line)["cracks"]] for line in lines]


def test_rejection_in_one_photo_reaches_the_surface_and_flags_the_remainder(tmp_path):
    session = create_session(save_overlapping_survey(tmp_path))

    send_edit(session, "reject", findings=["1"])

    assert read_surface_lengths_mm(session) == [pytest.approx([8, 6], abs=0.5), [10]]
    assert session.summary.partly_rejected == 1
    send_edit(session, "finding_state", photo="pier/b.jpg", states={"1": 2})
    assert session.summary.partly_rejected == 0


def test_batch_rejects_every_view_at_once_and_is_one_undo_step(tmp_path):
    session = create_session(save_overlapping_survey(tmp_path))
    edits = [{"action": "reject", "photo": p, "findings": ["1"]} for p in (PHOTO, "pier/b.jpg")]

    send_edit(session, "batch", edits=edits)

    views = json.loads(msgspec.json.encode(session.get_changes(0)["views"]))
    assert [len(view["findings"]) for view in views if view["name"] == SURFACE_ID] == [1]
    assert (session.summary.cracks, session.summary.partly_rejected) == (2, 0)
    send_edit(session, "undo")
    assert read_surface_lengths_mm(session)[0] == pytest.approx([26, 6], abs=0.5)


def test_two_point_scale_reaches_the_overlapping_photo(tmp_path):
    session = create_session(save_overlapping_survey(tmp_path, right_scale=None))

    outcome = send_edit(session, "scale", between=[[0, 0], [100, 0]], distance="20")

    assert outcome["photo"] == PHOTO
    assert read_surface_lengths_mm(session)[0] == pytest.approx([52, 12], abs=1)
    scales = [(row["mm_per_px"], row["scale_source"]) for row in read_csv(tmp_path / "photos.csv")]
    assert scales[:2] == [("0.2", "two_points"), ("0.2", "overlap")]


def test_next_session_starts_from_the_cache_and_keeps_no_withdrawn_remark(
    session, tmp_path, monkeypatch
):
    send_edit(session, "remark", finding="1", text="Private draft")
    build_report(tmp_path)
    session = create_session(tmp_path)
    send_edit(session, "remark", finding="1", text="Sealed")
    session.write_shared_outputs()

    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [p.name for p in files if b"Private draft" in p.read_bytes()] == ["decisions.json"]
    monkeypatch.setattr(Result, "from_record", None)
    assert create_session(tmp_path).summary.cracks == 3
