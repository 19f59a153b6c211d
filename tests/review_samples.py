"""A small survey for the tests of the editor."""

from report_samples import (
    FINE,
    WIDE,
    create_failed_result,
    create_result,
    create_result_with_defects,
    save_survey,
)

PHOTO = "pier/a.jpg"
MISSED_CRACK_Y = 106


def create_photo_with_missed_crack(**changes):
    """Returns a result with two cracks and two boxes. A dark line 3 px wide is not among them."""
    result = create_result_with_defects(**{"cracks": [WIDE, FINE]} | changes)
    result.pixels[0][MISSED_CRACK_Y - 1 : MISSED_CRACK_Y + 2, 10:190] = 40
    return result


def save_review_survey(root):
    other_photo = create_result("pier/b.jpg", [FINE], photo_sha256="def")
    return save_survey(root, create_photo_with_missed_crack(), other_photo, create_failed_result())
