"""Suggested condition states, from a table of thresholds on the measurements of each defect."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crack_tf.class_names import normalize_class_name
from crack_tf.inspection.csv_table import normalize_text, parse_number, read_csv_rows
from crack_tf.report.elements import normalize_element_type

DEFAULT_TABLE_PATH = Path(__file__).with_name("assets") / "condition_states.csv"
# The comparison of a cell that has no operator: larger is worse, except for spacing.
DEFAULT_OPERATORS = {"width_mm": ">=", "length_mm": ">=", "area_m2": ">=", "spacing_mm": "<="}
OPERATORS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
TEXT_COLUMNS = ("type", "defect", "state", "name", "remark", "remarks", "notes")


@dataclass(frozen=True)
class StateRule:
    """A row of the condition state table.

    Attributes:
        element_type: The element type that it applies to; `""` for all.
        defect: The class that it applies to; `""` if the row only names a state.
        state: The state that it suggests. Higher is worse.
        name: The state's name, such as `"fair"`.
        thresholds: `(measure, operator, value)` triples. The rule applies if any of them holds,
            or if there are none.
    """

    element_type: str
    defect: str
    state: int
    name: str
    thresholds: Sequence[tuple[str, str, float]]

    def is_met(self, measures: Mapping[str, float | None]) -> bool:
        """Returns whether the rule applies to a defect with these measurements."""
        return not self.thresholds or any(
            (value := measures.get(measure)) is not None and OPERATORS[symbol](value, threshold)
            for measure, symbol, threshold in self.thresholds
        )


def suggest_state(
    rules: Sequence[StateRule], element_type: str, defect: str, measures: Mapping[str, float | None]
) -> int | None:
    """Returns the highest state whose rule a defect meets.

    Args:
        rules: The table.
        element_type: The canonical type of the defect's element.
        defect: The defect's class.
        measures: Values by the keys of `DEFAULT_OPERATORS`; `None` where unknown.

    Returns:
        `None` if no rule applies, or if the rules need a size and the defect has none.
    """
    candidates = [
        rule for rule in rules if rule.defect == defect and rule.element_type in ("", element_type)
    ]
    required_sizes = {measure for rule in candidates for measure, _, _ in rule.thresholds}
    required_sizes.discard("spacing_mm")  # An isolated crack has none.
    if any(measures.get(measure) is None for measure in required_sizes):
        return None
    return max((rule.state for rule in candidates if rule.is_met(measures)), default=None)


def measure_crack_spacings(
    centerlines_mm: Sequence[np.ndarray],
    max_angle_deg: float = 30,
    min_overlap_mm: float = 100,
    min_spacing_mm: float = 25,
) -> list[float | None]:
    """Measures the distance from each crack to the nearest one that runs parallel beside it.

    Each crack is reduced to a segment along its principal axis.

    Args:
        centerlines_mm: For each crack, the `(n, 2)` points of all its branches.
        max_angle_deg: Cracks that differ more in direction are not parallel.
        min_overlap_mm: Neighbors run side by side for at least this length, and for at least half
            of their distance.
        min_spacing_mm: Closer cracks count as strands of one crack.

    Returns:
        The spacing of each crack in millimeters; `None` for a crack without such a neighbor.
    """
    spacings: list[float | None] = [None] * len(centerlines_mm)
    segments = np.reshape([_fit_segment(points) for points in centerlines_mm], (-1, 2, 2))
    lengths = np.hypot(*(segments[:, 1] - segments[:, 0]).T)
    indices = np.flatnonzero(lengths >= min_overlap_mm)
    segments, lengths = segments[indices], lengths[indices]
    directions = (segments[:, 1] - segments[:, 0]) / lengths[:, None]

    for index, segment, length, direction in zip(
        indices, segments, lengths, directions, strict=True
    ):
        is_parallel = np.abs(directions @ direction) >= np.cos(np.radians(max_angle_deg))
        endpoints = segments[is_parallel] - segment[0]
        along, across = endpoints @ direction, endpoints @ (-direction[1], direction[0])
        starts, stops = along.min(1).clip(0, length), along.max(1).clip(0, length)
        # The distance is taken at the middle of the stretch that the two cracks share.
        fractions = ((starts + stops) / 2 - along[:, 0]) / (along[:, 1] - along[:, 0])
        distances = np.abs(across[:, 0] + fractions * (across[:, 1] - across[:, 0]))
        is_beside = stops - starts >= np.maximum(min_overlap_mm, distances / 2)
        neighbor_distances = distances[is_beside & (distances >= min_spacing_mm)]
        if neighbor_distances.size:
            spacings[index] = float(neighbor_distances.min())
    return spacings


def _fit_segment(points: np.ndarray) -> np.ndarray:
    """Returns the `(2, 2)` endpoints of the extent of `points` along their principal axis."""
    center = points.sum(0) / len(points)
    centered = points - center
    (xx, xy), (_, yy) = centered.T @ centered
    angle = np.arctan2(2 * xy, xx - yy) / 2
    direction = np.array([np.cos(angle), np.sin(angle)])
    offsets = centered @ direction
    return center + np.outer([offsets.min(), offsets.max()], direction)


def read_state_rules(path: str | Path = DEFAULT_TABLE_PATH) -> list[StateRule]:
    """Reads a condition state table from a CSV file; by default, AASHTO's bands for cracking.

    Raises:
        ValueError: If the file cannot be read, has no rules, or has an invalid cell or column.
    """
    rules = []
    rows = read_csv_rows(
        Path(path), lambda columns: {"defect", "state"} <= set(columns), "`defect` and `state`"
    )
    for row in rows:
        try:
            rules.append(_parse_rule(row.cells, row.separator))
        except ValueError as error:
            raise ValueError(f"{path}, line {row.line}: {error}") from None
    if not any(rule.defect for rule in rules):
        raise ValueError(f"{path}: expected at least one row with a `defect`, received none.")
    return rules


def _parse_rule(cells: dict[str, str], separator: str) -> StateRule:
    thresholds = []
    for column, cell in cells.items():
        if not cell or column in TEXT_COLUMNS:
            continue
        # A misspelled threshold column would otherwise make its rule apply to every defect.
        if column not in DEFAULT_OPERATORS:
            expected = ", ".join([*TEXT_COLUMNS, *DEFAULT_OPERATORS])
            raise ValueError(f"expected columns among {expected}, received `{column}`")
        text = normalize_text(cell).replace("≥", ">=").replace("≤", "<=")
        symbol, number = re.findall(r"^([<>]=?)?\s*(.*)", text, re.DOTALL)[0]
        value = parse_number(column, number, separator)
        thresholds.append((column, symbol or DEFAULT_OPERATORS[column], value))

    state = parse_number("state", cells.get("state", ""), separator)
    if not state.is_integer():
        raise ValueError(f"expected `state` to be a whole number, received {state}")
    return StateRule(
        element_type=normalize_element_type(cells.get("type", "")),
        defect=normalize_class_name(cells.get("defect", "")),
        state=int(state),
        name=cells.get("name", ""),
        thresholds=thresholds,
    )
