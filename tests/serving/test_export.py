import keras
import pytest
from drawing import build_threshold_classifier
from keras import layers

import crack_tf
from crack_tf.serving import ExportError
from crack_tf.serving.export import publish_version
from crack_tf_launcher import main


def test_publish_version_is_atomic_and_overwrites_nothing(tmp_path):
    for name in ("2", "10", "notes"):
        (tmp_path / name).mkdir()

    def write_during_concurrent_export(directory):
        (directory / "model").write_text("outer")
        assert not (tmp_path / "11").exists()
        publish_version(tmp_path, lambda inner: (inner / "model").write_text("inner"))

    assert publish_version(tmp_path, write_during_concurrent_export) == tmp_path / "12"
    assert [(tmp_path / name / "model").read_text() for name in ("11", "12")] == ["inner", "outer"]
    assert (tmp_path / "12").stat().st_mode == (tmp_path / "notes").stat().st_mode
    assert len(list(tmp_path.iterdir())) == 5


def test_export_rejects_change_of_task_or_format(get_export):
    segmenter, version = get_export("segmenter")

    for model, format in [(build_threshold_classifier(), "savedmodel"), (segmenter, "onnx")]:
        with pytest.raises(ExportError, match="a different directory"):
            crack_tf.export(model, version.parent, format)


def test_export_rejects_invalid_arguments(tmp_path, capsys):
    logits_model = keras.Sequential([keras.Input((None, None, 3)), layers.Conv2D(4, 1)])
    with pytest.raises(ValueError, match="must have one output channel"):
        crack_tf.export(logits_model, tmp_path / "out")
    with pytest.raises(ValueError, match="`format` must be one of"):
        crack_tf.export("fast_unet", tmp_path / "out", "coreml")

    assert main(["export", "fast_net", "--out", str(tmp_path / "out")]) == 2
    assert "fast_unet" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
