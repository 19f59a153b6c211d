"""Suggested condition states, and crack spacing."""

import numpy as np
import pytest

from crack_tf.report.condition_states import (
    measure_crack_spacings,
    read_state_rules,
    suggest_state,
)


def to_mm(inches):
    return inches and round(25.4 * inches, 6)


@pytest.mark.parametrize(
    ("element_type", "width_in", "spacing_in", "expected_state"),
    [
        ("reinforced", 0.011, None, 1),
        ("reinforced", 0.012, None, 2),
        ("reinforced", 0.05, None, 2),
        ("reinforced", 0.051, 40, 3),
        ("reinforced", 0.001, 36.1, 1),
        ("reinforced", 0.001, 36, 2),
        ("reinforced", 0.001, 12, 2),
        ("reinforced", 0.001, 11.9, 3),
        ("prestressed", 0.0039, None, 1),
        ("prestressed", 0.004, None, 2),
        ("prestressed", 0.009, None, 2),
        ("prestressed", 0.0091, None, 3),
        ("prestressed", 0.001, 11.9, 3),
        ("reinforced", None, None, None),
        ("timber", 0.1, None, None),
    ],
)
def test_default_table_has_aashto_bands(element_type, width_in, spacing_in, expected_state):
    measures = {"width_mm": to_mm(width_in), "spacing_mm": to_mm(spacing_in)}
    assert suggest_state(read_state_rules(), element_type, "crack", measures) == expected_state


def test_custom_table_rates_other_defects(tmp_path):
    path = tmp_path / "states.csv"
    path.write_text("Defect;State;Area (m²)\n剥落;2;\nspalling;4;≥ 0,5\n", "utf-8")
    rules = read_state_rules(path)

    states = [suggest_state(rules, "any", "spalling", {"area_m2": a}) for a in (0.4, 0.5, None)]
    assert states == [2, 4, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("defect,state,width_in\ncrack,2,0.012", "line 2: .*received `width_in`"),
        ("defect,state\ncrack,2.5", "whole number"),
        ("defect,state,width_mm\ncrack,2,=>1", "line 2: .*width_mm"),
        ("defect,state\n", "at least one row"),
    ],
)
def test_invalid_table_is_refused(tmp_path, text, message):
    (path := tmp_path / "states.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_state_rules(path)


@pytest.mark.parametrize("angle_deg", [0, 37, 90, 200])
def test_spacing_counts_only_parallel_neighbors_at_any_rotation(angle_deg):
    lines = [
        [(0, 0), (1000, 0)],
        [(0, 200), (1000, 200)],
        [(1000, 700), (0, 700)],
        [(1100, 10), (2000, 10)],  # Continues the first.
        [(500, -300), (500, 900)],  # Crosses them.
        [(300, 50), (350, 50)],  # Too short.
    ]
    cosine, sine = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    spacings = measure_crack_spacings(np.array(lines) @ [[cosine, sine], [-sine, cosine]])

    assert spacings == pytest.approx([200, 200, 500, None, None, None])
