"""The graphs inside an exported SavedModel: `crack_tf.inference`, expressed in TensorFlow ops."""

import keras

from crack_tf.models.registry import get_task
from crack_tf.serving.graphs.base import ServingGraph
from crack_tf.serving.graphs.classifier import ClassifierGraph
from crack_tf.serving.graphs.detector import DetectorGraph
from crack_tf.serving.graphs.segmenter import SegmenterGraph


def create_graph(model: keras.Model, verifier: keras.Model | None = None) -> ServingGraph:
    """Returns the serving graph for the task of `model`. Only a segmenter uses `verifier`."""
    task = get_task(model)
    if task == "segmenter":
        return SegmenterGraph(model, verifier)
    return DetectorGraph(model) if task == "detector" else ClassifierGraph(model)
