import numpy as np
import pytest
from measurement_samples import draw_lines, measure_mask

SIZE = (1200, 1600)  # The longest gap is 5% of the 2000 px diagonal: 100 px.
LINE = [(100, 600), (700, 600)]


@pytest.mark.parametrize(
    ("other_line", "expected_count"),
    [
        pytest.param([(780, 620), (1300, 700)], 1, id="continuation"),
        pytest.param([(830, 600), (1300, 600)], 2, id="beyond-max-gap"),
        pytest.param([(400, 560), (400, 100)], 1, id="t-junction"),
        pytest.param([(400, 530), (400, 100)], 2, id="t-junction-beyond-half-gap"),
        pytest.param([(100, 612), (700, 612)], 2, id="parallel"),
        pytest.param([(710, 670), (1300, 670)], 2, id="sideways-offset"),
        pytest.param([(770, 600), (770, 1100)], 2, id="right-angle"),
        pytest.param([(400, 620), (440, 620)], 1, id="adjacent-fragment"),
    ],
)
def test_crack_count_depends_on_continuation(other_line, expected_count):
    assert len(measure_mask(draw_lines(LINE, other_line, size=SIZE))) == expected_count


def test_gap_is_limited_by_piece_length():
    mask = draw_lines([(100, 600), (150, 600)], [(230, 600), (280, 600)], size=SIZE)

    assert len(measure_mask(mask)) == 2


@pytest.mark.parametrize("rotation_count", range(4))
def test_fragmented_curve_is_one_crack_at_any_rotation(rotation_count):
    x = np.arange(100, 1500, 5)
    points = np.column_stack([x, 600 + 150 * np.sin(x / 250) + 6 * np.sin(x / 17)])
    pieces = [points[start : start + 20] for start in range(0, len(x) - 20, 31)]

    (crack,) = measure_mask(np.rot90(draw_lines(*pieces, size=SIZE), rotation_count))

    assert len(crack.branches) == len(crack.blob_seeds) == len(pieces)
