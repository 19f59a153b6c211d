"""Parsing typed lengths."""

import numpy as np
import pytest

from crack_tf.review.errors import EditError
from crack_tf.review.lengths import parse_length_mm


@pytest.mark.parametrize(
    ("text", "expected_mm"),
    [
        ("12,5", 12.5),
        ("12 cm", 120),
        (" 12.5MM ", 12.5),
        ("0,125", 0.125),
        (".5", 0.5),
        ("1,2 m", 1200),
        ("１２。５厘米", 125),
        ("12\u00a0㎝", 120),
        ("0.012 in", 0.3048),
        ('1/16"', 1.5875),
        ("2″", 50.8),
        ("3 ft", 914.4),
    ],
)
def test_length_is_converted_to_millimeters(text, expected_mm):
    assert parse_length_mm(text) == expected_mm


@pytest.mark.parametrize(
    "text",
    [
        "",
        "0",
        "-5",
        "12 px",
        "1 200",
        "1,250.5",
        "1.2.3",
        "1e3",
        "nan",
        "1/0",
        "1½",
        "1 1/2 in",
        "2000 m",
        "9" * 5000,
    ],
    ids=lambda text: text[:10],
)
def test_invalid_length_is_refused(text):
    with pytest.raises(EditError, match="Expected a length") as raised:
        parse_length_mm(text)
    assert len(str(raised.value)) < 120


def test_comma_before_three_digits_is_ambiguous():
    with pytest.raises(EditError, match=r"Type 1\.250 mm or 1250 mm"):
        parse_length_mm("1,250 mm")


def test_decimal_comma_equals_decimal_point():
    for value in np.random.default_rng(0).uniform(0.01, 999, 200).round(2):
        text = f"{value:.2f}"
        assert parse_length_mm(text) == parse_length_mm(text.replace(".", ",")) == value
