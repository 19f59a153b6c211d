import pytest

from crack_tf.plots import plot_history


def test_missing_values_are_left_out_of_curves(tmp_path):
    path = tmp_path / "history.csv"
    path.write_text("epoch,loss,val_loss\n0,,0.9\n1,0.7,NA\n2,0.5,0.6\n3,0.4\n")

    (axis,) = plot_history(path).axes

    curves = {line.get_label(): line.get_xydata().tolist() for line in axis.lines}
    assert curves == {"loss": [[1, 0.7], [2, 0.5], [3, 0.4]], "val_loss": [[0, 0.9], [2, 0.6]]}


def test_epochs_of_keras_history_start_at_1():
    (axis,) = plot_history({"loss": [0.7, 0.5]}).axes

    assert axis.lines[0].get_xdata().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"), [("", "must contain a metric"), ("epoch;loss\n1;0.5", "line 2.*'1;0.5'")]
)
def test_invalid_file_is_rejected(tmp_path, text, message):
    (tmp_path / "history.csv").write_text(text)

    with pytest.raises(ValueError, match=message):
        plot_history(tmp_path / "history.csv")


def test_name_with_dollar_signs_is_plotted_as_text(tmp_path):
    plot_history({"a$x_$": [1.0]}).savefig(tmp_path / "curves.png")

    assert (tmp_path / "curves.png").stat().st_size > 1000
