"""Which files `inspect` takes for photos, and how it names them."""

import os
import sys
from pathlib import Path

import pytest
from survey_helpers import read_crack_rows, read_field, read_records, save_photos

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX file names and links")


def test_every_name_gets_distinct_outputs(run_inspect):
    names = ["a.jpg", "a.png", "1/DJI_0001.JPG", "2/DJI_0001.JPG", "裂缝/桥墩 é.JPG"]
    names.append("50% #1 [x].jpg")
    if sys.platform == "linux":
        names += ["A.jpg", "two\nlines.jpg", os.fsdecode(b"\xc1\xd1.jpg"), "x" * 251 + ".jpg"]
    crack_rows = {name: 5 + 10 * index for index, name in enumerate(names)}
    save_photos("photos", crack_rows)

    for _ in range(2):
        assert run_inspect("photos") == 0

        assert sorted(read_crack_rows().values()) == list(crack_rows.values())
        assert len({mask.casefold() for mask in read_field("mask").values()}) == len(names)


@pytest.mark.parametrize("out", ["photos/out", "photos"])
def test_other_files_are_counted_and_outputs_are_ignored(run_inspect, capsys, out):
    save_photos("photos", {"a.jpg": 9})
    for name in ["._a.jpg", "Thumbs.db", ".DS_Store", "a.MOV", "a.DNG", "b.SRT", "c.srt"]:
        Path("photos", name).write_bytes(b"junk")

    assert run_inspect("photos", out="photos/earlier") == 0
    assert run_inspect("photos", out=out) == run_inspect("photos", out=out) == 0

    assert list(read_records(out)) == ["a.jpg"]
    expected_note = "Skipped files: 5 (.db: 1, .dng: 1, .mov: 1, .srt: 2)."
    assert capsys.readouterr().out.count(expected_note) == 3


@posix_only
def test_link_loops_and_pipes_do_not_stop_survey(run_inspect):
    save_photos("photos", {"a.jpg": 9})
    for name, target in {"loop": "loop", "loop.jpg": "loop.jpg", "parent": "."}.items():
        Path("photos", name).symlink_to(target)
    os.mkfifo("photos/pipe.jpg")

    assert run_inspect("photos") == 1
    assert read_field("status") == {"a.jpg": "cracked", "loop.jpg": "failed"}


@posix_only
def test_control_characters_do_not_reach_terminal(run_inspect, capsys):
    save_photos("photos", {"a.jpg": 9})
    for name in ("\x1b[2J\r.jpg", "b.\x1b[2J"):
        Path("photos", name).touch()

    assert run_inspect("photos") == 1
    assert run_inspect("missing\x1b[2J") == 2

    output = "".join(capsys.readouterr())
    assert r"FAILED: photos/\x1b[2J\r.jpg" in output
    assert "\x1b[2" not in output


def test_names_do_not_depend_on_how_paths_are_given(run_inspect):
    save_photos("p", {"north/1.jpg": 9, "south/1.jpg": 19, "south/2.jpg": 29})
    run_inspect("p/north")
    run_inspect("p/south/2.jpg")
    run_inspect("p/south/*.jpg")
    assert list(read_records()) == ["1.jpg", "south/1.jpg", "south/2.jpg"]

    Path("p").rename("q")
    run_inspect("q")
    assert read_crack_rows() == {"north/1.jpg": 9, "south/1.jpg": 19, "south/2.jpg": 29}
    assert not Path("out/masks/1.jpg.png").exists()
