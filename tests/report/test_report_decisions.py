"""Applying, matching, merging and validating the inspector's decisions."""

import json
from dataclasses import replace

import numpy as np
import pytest
from report_samples import (
    FINE,
    REBAR,
    SPALL,
    WIDE,
    create_crack_rejection,
    create_defect_rejection,
    create_horizontal_crack,
    create_result,
    create_result_with_defects,
    create_scale_decision,
    load_single_result,
    read_csv,
    save_survey,
    write_decisions,
)

from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.report import build_report
from crack_tf.report.decision_types import RejectCrack
from crack_tf.report.decisions import DecisionLog, read_decisions


@pytest.fixture
def survey(tmp_path):
    root = save_survey(tmp_path / "survey", create_result())
    build_report(root)
    return root


def apply_decisions(survey, *decisions):
    write_decisions(survey / "decisions.json", *decisions)
    return build_report(survey)


def read_outputs(root):
    """Returns the content of every output except those that hold the time of writing."""
    paths = [p for p in root.rglob("*") if p.is_file() and p.suffix not in (".dxf", ".xlsx")]
    return {path: path.read_bytes() for path in paths if ".crack_tf" not in path.parts}


def get_rejected_ids(survey):
    return [crack.id for crack in load_single_result(survey).rejected]


def reject_centerline(crack):
    """Returns the format 2 rejection of a crack."""
    record = create_crack_rejection(crack)
    return record | {"centerline": [record.pop("through")]} | {"through": []}


def move_crack(crack, start_x, end_x):
    branch = crack.branches[0].copy()
    branch[:, 0] = start_x, end_x
    return replace(crack, branches=[branch], length_px=float(end_x - start_x))


def test_rejected_crack_leaves_every_output(survey):
    summary = apply_decisions(survey, create_crack_rejection(WIDE))

    result = load_single_result(survey)
    assert ([c.id for c in result.cracks], [c.id for c in result.rejected]) == ([2], [1])
    assert (summary.cracks, summary.over_limit) == (1, 0)
    assert np.array_equal(result.mask, create_result(cracks=[FINE]).mask)
    red = result.picture("overlay")[[30, 90], 50, 0]
    assert red[0] < 100 < red[1]
    assert [row["crack"] for row in read_csv(survey / "cracks.csv")] == ["2"]


def test_rejecting_every_crack_removes_the_drawing(survey):
    assert apply_decisions(
        survey, create_crack_rejection(WIDE), create_crack_rejection(FINE)
    ).photos == {"no cracks found": 1}
    assert not (survey / "dxf/pier/a.jpg.dxf").exists()


@pytest.mark.parametrize("scale", [None, create_result().scale])
def test_two_points_set_the_scale(tmp_path, scale):
    assert (
        apply_decisions(
            save_survey(tmp_path, create_result(scale=scale)), create_scale_decision(50)
        ).cracks
        == 2
    )

    wide, fine = read_csv(tmp_path / "cracks.csv")
    assert (wide["max_width_mm"], wide["scale_source"]) == ("2.0", "two_points")
    assert (wide["over_limit"], fine["over_limit"]) == ("yes", "yes")
    assert (tmp_path / "dxf/pier/a.jpg.dxf").exists()


def test_rebuild_is_idempotent_and_removing_decisions_restores_outputs(survey):
    before = read_outputs(survey)
    photo = {"photo": "pier/a.jpg", "photo_sha256": "abc"}
    trim = photo | {"action": "trim", "stroke": [[110, 90]], "radius_px": 15}
    apply_decisions(survey, create_crack_rejection(WIDE), create_scale_decision(50), trim)
    decided = read_outputs(survey)
    build_report(survey)
    assert read_outputs(survey) == decided

    (survey / "decisions.json").unlink()
    build_report(survey)
    restored, overlay = read_outputs(survey), survey / "overlays/pier/a.jpg.jpg"
    del restored[overlay], before[overlay]  # It is now drawn on the JPEG copy.
    assert restored == before


def test_decisions_apply_to_a_moved_survey(survey):
    apply_decisions(survey, create_crack_rejection(WIDE))
    moved = survey.rename(survey.with_name("移动 #2"))
    apply_decisions(moved, create_crack_rejection(FINE))
    assert np.array_equal(load_single_result(moved).mask, create_result(cracks=[WIDE]).mask)


@pytest.mark.parametrize("earlier", [[], [FINE]])
@pytest.mark.parametrize("afterwards", [[], [WIDE], [FINE]])
@pytest.mark.parametrize("killed_before", ["masks/", "overlays/", "report_files/", "report.html"])
def test_killed_rebuild_loses_nothing(survey, monkeypatch, earlier, afterwards, killed_before):
    apply_decisions(survey, *map(create_crack_rejection, earlier))
    write = OutputDirectory.write

    def write_or_interrupt(output_directory, name, data):
        if name.startswith(killed_before):
            raise KeyboardInterrupt
        return write(output_directory, name, data)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OutputDirectory, "write", write_or_interrupt)
        apply_decisions(survey, create_crack_rejection(WIDE))
    apply_decisions(survey, *map(create_crack_rejection, afterwards))

    kept = [crack for crack in (WIDE, FINE) if crack not in afterwards]
    assert np.array_equal(load_single_result(survey).mask, create_result(cracks=kept).mask)


@pytest.mark.parametrize("create_rejection", [create_crack_rejection, reject_centerline])
class TestRerun:
    def test_renumbered_and_lengthened_crack_stays_rejected(self, survey, create_rejection):
        apply_decisions(survey, create_rejection(WIDE))
        other, same = (
            create_horizontal_crack(1, 60, 170, 2),
            create_horizontal_crack(2, y=31, length_px=175, width_px=4),
        )

        assert build_report(save_survey(survey, create_result(cracks=[other, same]))).notes == []
        assert np.array_equal(load_single_result(survey).mask, create_result(cracks=[other]).mask)

    def test_both_pieces_of_a_broken_crack_stay_rejected(self, survey, create_rejection):
        apply_decisions(survey, create_rejection(WIDE))
        pieces = [move_crack(WIDE, 20, 90), move_crack(replace(WIDE, id=2), 120, 180)]

        build_report(save_survey(survey, create_result(cracks=pieces)))

        assert get_rejected_ids(survey) == [1, 2]

    def test_crack_joined_to_a_rejected_piece_is_kept(self, survey, create_rejection):
        apply_decisions(survey, create_rejection(move_crack(WIDE, 20, 80)))

        result = load_single_result(survey)
        (kept,), (rejected,) = result.cracks[:1], result.rejected
        assert (kept.length_px, rejected.length_px) == pytest.approx((100, 60), abs=7)
        assert not result.mask[30, :80].any()
        assert result.mask[30, 90:181].all()

    @pytest.mark.parametrize(
        "rerun",
        [
            {"photo_sha256": "another photo"},
            {"cracks": [create_horizontal_crack(1, 36, 160, width_px=4)]},
        ],
    )
    def test_other_photo_or_parallel_crack_is_not_rejected(self, survey, create_rejection, rerun):
        apply_decisions(survey, create_rejection(WIDE))

        (note,) = build_report(save_survey(survey, create_result(**rerun))).notes

        assert get_rejected_ids(survey) == []
        assert "no longer match" in note

    def test_crossing_crack_is_not_rejected(self, survey, create_rejection):
        crossing = create_rejection(WIDE)
        points = [[100, 5], [100, 80]]
        crossing |= {"through": points} if crossing["through"] else {"centerline": [points]}

        apply_decisions(survey, crossing | {"length_px": 75})

        assert [crack.length_px for crack in load_single_result(survey).cracks] == [160, 100]


def test_defect_rejection_follows_a_shifted_box_of_its_class(tmp_path):
    shifted = replace(SPALL, box=(126, 52, 186, 84))  # IoU 0.68.
    rebar_in_same_box = replace(REBAR, box=SPALL.box)
    apply_decisions(
        save_survey(tmp_path, create_result_with_defects(defects=[shifted, rebar_in_same_box])),
        create_defect_rejection(SPALL),
    )

    result = load_single_result(tmp_path)
    assert (result.defects, result.rejected_defects) == ([rebar_in_same_box], [shifted])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["column 1/a.jpg"], ["column 1/a.jpg"]),
        (["renamed.jpg"], ["renamed.jpg"]),
        (["pier/a.jpg", "copy/pier/a.jpg"], ["pier/a.jpg"]),
        (["column/a.jpg", "column/a copy.jpg"], ["column/a.jpg"]),
    ],
)
def test_decision_follows_the_digest_to_the_closest_name(tmp_path, names, expected):
    apply_decisions(
        save_survey(tmp_path, *map(create_result, names)),
        create_crack_rejection(WIDE, "pier/a.jpg"),
    )

    results = OutputDirectory(tmp_path).read_results()
    assert [result.name for result in results if result.rejected] == expected


def test_name_is_compared_in_normalized_form(tmp_path):
    results = (
        create_result("\u00e9.jpg", photo_sha256=None),
        create_result("e.jpg", photo_sha256=None),
    )
    rejection = create_crack_rejection(WIDE, "e\u0301.jpg") | {"photo_sha256": None}
    assert apply_decisions(save_survey(tmp_path, *results), rejection).cracks == 3


def test_given_file_is_merged_and_the_earlier_one_backed_up(survey, tmp_path):
    apply_decisions(survey, create_crack_rejection(WIDE))
    earlier = (survey / "decisions.json").read_bytes()
    colleagues_file = write_decisions(
        tmp_path / "theirs.json", create_crack_rejection(FINE), reject_centerline(WIDE)
    )

    for _ in range(2):
        summary = build_report(survey, decisions=colleagues_file)

    assert summary.notes == ["Merged theirs.json: 0 added, 0 withdrawn."]
    assert get_rejected_ids(survey) == [1, 2]
    assert len(read_decisions(survey / "decisions.json").records) == 3
    assert [path.read_bytes() for path in (survey / "earlier_decisions").iterdir()] == [earlier]


def test_merge_keeps_a_withdrawal_in_either_direction():
    rejection = RejectCrack(photo="a.jpg", photo_sha256="abc", length_px=5, through=[(1, 1)])
    original = DecisionLog().append([rejection])
    withdrawn = original.toggle([original.records[0].id])
    reinstated = withdrawn.toggle([original.records[0].id])

    assert withdrawn.merge(original).get_active(RejectCrack) == []
    assert original.merge(withdrawn).get_active(RejectCrack) == []
    assert len(withdrawn.merge(reinstated).get_active(RejectCrack)) == 1


def test_merge_reports_conflicting_scales(survey, tmp_path):
    apply_decisions(survey, create_scale_decision(50))

    summary = build_report(
        survey, decisions=write_decisions(tmp_path / "b.json", create_scale_decision(20))
    )

    assert load_single_result(survey).mm_per_px == 0.2
    assert any("both files set a scale for: 1" in note for note in summary.notes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_file_saved_by_notepad_is_read(tmp_path, encoding):
    content = {"format": 1, "decisions": [create_crack_rejection(WIDE, "桥墩.jpg")]}
    text = json.dumps(content, ensure_ascii=False, indent=2)
    (tmp_path / "decisions.json").write_text(text, encoding, newline="\r\n")
    assert read_decisions(tmp_path / "decisions.json").records[0].photo == "桥墩.jpg"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        ('{"format": 1, "decisions": [', "line 1 column 29"),
        ("[]", "Expected `object`, got `array`"),
        ("[" * 200_000, ""),
        ('{"format": 3, "decisions": []}', "`format` 1 or 2, got 3"),
        ([{"action": "remove"}], r"'remove'.*decisions\[0\].action"),
        ([{"action": "x" * 10**6}], r"decisions\[0\].action"),
        (
            [create_crack_rejection(WIDE), create_scale_decision(0)],
            r"> 0.*decisions\[1\].distance_mm",
        ),
        ([create_scale_decision(float("nan"))], "distance_mm"),
        ([create_scale_decision("1,5")], "got `str`.*distance_mm"),
        ([create_scale_decision(5) | {"between": [[1, 1], [1, 1]]}], "two different"),
        ([create_crack_rejection(WIDE) | {"through": []}], "`through`"),
        (
            [create_crack_rejection(WIDE) | {"through": [[1, 2]] * 10**5 + ["x"]}],
            r"through\[100000\]",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_file_gets_a_short_error(tmp_path, content, message):
    path = tmp_path / "bad.json"
    if isinstance(content, list):
        write_decisions(path, *content)
    elif content:
        path.write_text(content)

    with pytest.raises(ValueError, match=f"bad.json.*{message}") as raised:
        read_decisions(path)
    assert len(str(raised.value)) < len(str(path)) + 250


def test_invalid_file_changes_nothing(survey, tmp_path):
    apply_decisions(survey, create_crack_rejection(FINE))
    before = read_outputs(survey)
    path = write_decisions(
        tmp_path / "bad.json", create_crack_rejection(WIDE), create_scale_decision(0)
    )

    with pytest.raises(ValueError, match="distance_mm"):
        build_report(survey, decisions=path)
    assert read_outputs(survey) == before
