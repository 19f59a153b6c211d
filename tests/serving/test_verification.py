import numpy as np
import pytest
import tensorflow as tf
from architectures import build_custom_segmenter
from keras import layers

from crack_tf.inference.freezing import freeze_model
from crack_tf.serving import ExportError
from crack_tf.serving.graphs import segmenter
from crack_tf.serving.verification import verify_ops
from crack_tf.serving.warmup import run_warmup


def wrap_function(function):
    return layers.Lambda(function, output_shape=lambda shape: shape)


def call_numpy(x):
    return tf.ensure_shape(tf.numpy_function(np.abs, [x], tf.float32), x.shape)


@pytest.mark.parametrize(
    ("problem", "layer"),
    [
        ("random", wrap_function(lambda x: x + tf.random.normal(tf.shape(x)))),
        ("half precision", wrap_function(lambda x: tf.cast(tf.cast(x, tf.bfloat16), tf.float32))),
        ("XLA", layers.Conv2D(3, 1, groups=3)),
    ],
)
def test_verify_ops_rejects_unsupported_ops(problem, layer, tmp_path):
    module = tf.Module()
    module.forward = freeze_model(build_custom_segmenter(layer), (1, None, None, 3))
    tf.saved_model.save(module, str(tmp_path))

    with pytest.raises(ExportError, match=f"uses {problem}"):
        verify_ops(tmp_path)


def test_export_with_python_op_is_not_published(export_in_process, tmp_path):
    with pytest.raises(ExportError, match="uses Python"):
        export_in_process(build_custom_segmenter(wrap_function(call_numpy)), tmp_path)

    assert not any(tmp_path.iterdir())


def test_export_with_wrong_outputs_is_not_published(export_in_process, monkeypatch, tmp_path):
    pad_symmetric = segmenter.pad_symmetric
    monkeypatch.setattr(segmenter, "pad_symmetric", lambda x, size: pad_symmetric(x[::-1], size))

    with pytest.raises(ExportError, match="differs from Keras"):
        export_in_process(build_custom_segmenter(), tmp_path)

    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_run_warmup_rejects_model_that_session_cannot_load(tmp_path):
    with pytest.raises(ExportError, match="does not run in a Session"):
        run_warmup(tmp_path)
