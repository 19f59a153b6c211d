"""The scale options, and the CSV file that gives each photo its own scale."""

import math
from pathlib import Path

import numpy as np
import pytest

from crack_tf.inspection.photos import DecodedPhoto, Photo
from crack_tf.inspection.scale_source import ScaleSource, compute_scale

IMAGE = DecodedPhoto(np.zeros((1, 1, 3), np.uint8))


def load_table(directory, text):
    (directory / "scale.csv").write_bytes(text.encode())
    return ScaleSource(table=directory / "scale.csv")


def create_photo(name):
    return Photo(Path("site", name), name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mm_per_px": 1, "marker_mm": 100}, "mm_per_px and marker_mm"),
        ({"mm_per_px": 0}, "mm_per_px"),
        ({"distance_m": math.nan}, "distance_m"),
        ({"table": "missing.csv"}, "missing.csv cannot be read"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(ValueError, match=message):
        ScaleSource(**options)


def test_no_option_gives_no_scale_and_no_note():
    setting = ScaleSource().get_setting(create_photo("a.jpg"))

    assert compute_scale(setting, IMAGE) == (None, None)


@pytest.mark.parametrize(
    "text",
    [
        "photo,mm_per_px,distance_m\n桥墩/é.JPG,0.25,\nb.jpg,,2.5\n",
        "\ufeffsep=;\r\nPhoto;mm/px;Distance (m)\r\n桥墩\\é.jpg;0,25;\r\n;;\r\nb.jpg;;2,500\r\n",
        'Pier\n\nFile name,distance_m,mm_per_px,note\ne\u0301.JPG,,"0,25","a, b"\n./b.jpg,2.5',
        "path\tmm_per_px\tdistance_m\t\nsite/桥墩/é.JPG\t ０．２５\u00a0\t\t\nb.jpg\t\t2.5\t\n",
    ],
)
def test_table_accepts_spreadsheet_dialects(tmp_path, text):
    source = load_table(tmp_path, text)

    assert source.get_setting(create_photo("桥墩/é.JPG")) == {"mm_per_px": 0.25}
    assert source.get_setting(create_photo("b.jpg")) == {"distance_m": 2.5}
    _, note = compute_scale(source.get_setting(create_photo("c.jpg")), IMAGE)
    assert "no value" in note


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.jpg,0.2,3", "line 2: give one"),
        ("a.jpg,,2,5", "line 2: more cells"),
        ('a.jpg,,"1,500"', "line 2: .*ambiguous"),
        ("a.jpg,1\nb.jpg,-1", "line 3: .*mm_per_px.* must be"),
        ("a.jpg,,#N/A", "line 2: .*distance_m.*#N/A"),
        ("a.jpg,1\nA.JPG,2", "lines 2 and 3 disagree"),
        (",1", "line 2: a value without"),
    ],
)
def test_invalid_row_error_names_line(tmp_path, rows, message):
    with pytest.raises(ValueError, match=message):
        load_table(tmp_path, "photo,mm_per_px,distance_m\n" + rows)


def test_ambiguous_or_unmatched_table_raises(tmp_path):
    photos = [create_photo("DJI_1.JPG"), create_photo("south/DJI_1.JPG")]
    unambiguous = load_table(tmp_path, "photo,distance_m\nDJI_1.JPG,2\nsouth/DJI_1.JPG,3")

    unambiguous.validate(photos)

    assert [unambiguous.get_setting(photo)["distance_m"] for photo in photos] == [2, 3]
    with pytest.raises(ValueError, match=r"line 2: DJI_1\.JPG could be"):
        load_table(tmp_path, "photo,distance_m\nDJI_1.JPG,2").validate(photos)
    with pytest.raises(ValueError, match="none of the photos"):
        load_table(tmp_path, "photo,distance_m\nother.jpg,2").validate(photos)


def test_random_text_is_parsed_or_error_names_file(tmp_path):
    rng = np.random.default_rng(0)
    tokens = [*',;\t"\n\r\0 ./1', "a.jpg", "photo", "distance_m"]

    for _ in range(300):
        try:
            load_table(tmp_path, "photo,mm_per_px" + "".join(rng.choice(tokens, 12)))
        except ValueError as error:
            assert "scale.csv" in str(error)
