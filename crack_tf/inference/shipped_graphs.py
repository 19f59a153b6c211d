"""Derives the ONNX graphs that ship beside the weights. Run it whenever those change:

    python -m crack_tf.inference.shipped_graphs

They spare a new installation the conversion. A stale graph is ignored, and fails a test.
"""

from pathlib import Path

from crack_tf.inference.detector import Detector
from crack_tf.inference.graph_cache import GraphCache
from crack_tf.inference.model_source import compute_digest, resolve_model
from crack_tf.inference.network import BuildSpec, derive_graph
from crack_tf.inference.segmenter import Segmenter
from crack_tf.inference.verifier import SHIPPED_VERIFIER, build_verifier_spec
from crack_tf.models.saving import list_pretrained_models

# The models that `inspect` loads by default.
SPEC_BUILDERS: dict[str, BuildSpec] = {
    "fast_unet": Segmenter.build_spec,
    "yolov3": Detector.build_spec,
    SHIPPED_VERIFIER: build_verifier_spec,
}


def write_shipped_graph(name: str) -> Path:
    """Converts the shipped model `name`, and returns the path of its graph."""
    build_spec = SPEC_BUILDERS[name]
    cache = GraphCache(name, compute_digest(name), build_spec.__qualname__)
    entry = derive_graph(build_spec(resolve_model(name)))
    if not entry.graph or not cache.shipped_path:
        raise ValueError(f"Expected a shipped model that converts to ONNX. Received: {name!r}")
    cache.write(entry, cache.shipped_path)
    return cache.shipped_path


if __name__ == "__main__":
    for model_name in sorted(SPEC_BUILDERS.keys() & list_pretrained_models()):
        print(write_shipped_graph(model_name))
