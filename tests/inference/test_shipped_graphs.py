from unittest import mock

import numpy as np
import pytest

from crack_tf.data.synthetic import synthetic_scene
from crack_tf.inference.graph_cache import SUFFIX
from crack_tf.inference.model_source import resolve_model
from crack_tf.inference.network import Network
from crack_tf.inference.shipped_graphs import SPEC_BUILDERS
from crack_tf.models.saving import get_model_path

GRAPH_PATHS = sorted(get_model_path("fast_unet").parent.glob(f"*{SUFFIX}"))


@pytest.mark.parametrize("name", [path.name.removesuffix(SUFFIX) for path in GRAPH_PATHS])
def test_shipped_graph_is_current_and_matches_keras(name, tmp_path, monkeypatch):
    monkeypatch.setenv("CRACK_TF_CACHE", str(tmp_path))
    spec = SPEC_BUILDERS[name](resolve_model(name))
    images = synthetic_scene((spec.input_shape[1] or 256,) * 2, cracks=2).photo[None]
    stale_error = AssertionError("Run: python -m crack_tf.inference.shipped_graphs")

    with mock.patch("keras.saving.load_model", side_effect=stale_error):
        network = Network(name, SPEC_BUILDERS[name], "onnx")

    assert network.metadata == spec.metadata
    assert np.allclose(network(images), spec.model(images.astype("float32")), atol=1e-3, rtol=1e-3)
