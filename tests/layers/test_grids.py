import numpy as np
from yolo_rows import LOG_2, create_zero_rows

from crack_tf.layers import decode_boxes


def test_decoding_matches_the_yolov3_equations():
    rows = create_zero_rows()
    row = 3 * 32 + 3 * (1 * 4 + 2) + 1  # Stride 16, the cell in row 1 and column 2, anchor 32.
    rows[0, row, :5] = np.log(3), 0, LOG_2, 0, np.log(4)

    boxes, scores = decode_boxes(rows)

    x, y = 16 * (2 + 0.75), 16 * (1 + 0.5)
    assert np.allclose(boxes[0, row], [x - 32, y - 16, x + 32, y + 16])
    assert np.allclose(scores[0, row], 0.8 * 0.5)
