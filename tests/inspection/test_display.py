"""A result's HTML representation in Jupyter."""

from report_samples import (
    create_dark_result,
    create_failed_result,
    create_result,
    load_single_result,
    save_survey,
)

from crack_tf.inspection.display import render_result


def test_html_shows_saved_and_unsaved_results(tmp_path):
    for result in (create_result(), load_single_result(save_survey(tmp_path, create_result()))):
        html = render_result(result)
        assert 'src="data:image/jpeg;base64,' in html
        assert "<td>16 mm</td><td>0.32 mm</td><td>0.40 mm</td><td>0.03 mm</td>" in html
        assert html.count("over 0.3 mm") == html.count("below the finest width") == 1


def test_html_states_failure_quality_problem_and_missing_scale():
    assert render_result(create_failed_result("<b>.jpg")) == (
        "<div><p><b>&lt;b&gt;.jpg</b>: failed (it is not a photo)</p></div>"
    )
    assert "not assessable (too dark)" in render_result(create_dark_result())
    unscaled = render_result(create_result(scale=None))
    assert "<td>4.00 px</td>" in unscaled
    assert " mm" not in unscaled
