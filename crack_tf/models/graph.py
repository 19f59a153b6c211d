"""Reads the computation graph of a Functional model."""

from collections import Counter
from typing import Any

import keras


def get_nodes(model: keras.Model) -> list[Any]:
    """Returns one node per layer call in `model`, in topological order.

    A node has an `operation`, `input_tensors` and `output_tensors`. The public `layer.input` and
    `layer.output` cannot replace it: they describe a layer's first call, which may be in another
    model that shares the layer.
    """
    nodes_by_depth = model._nodes_by_depth
    depths = sorted(nodes_by_depth, reverse=True)
    return [node for depth in depths for node in nodes_by_depth[depth]]


def count_consumers(model: keras.Model) -> Counter[int]:
    """Counts the uses of each tensor in `model`, by its `id`. Being a model output is one use."""
    node_inputs = [tensor for node in get_nodes(model) for tensor in node.input_tensors]
    return Counter(map(id, node_inputs + model.outputs))


def find_cut_tensors(model: keras.Model) -> list[keras.KerasTensor]:
    """Returns the tensors that every path from input to output crosses, in topological order."""
    remaining_uses = count_consumers(model)
    live_ids: set[int] = set()
    cut_tensors = []
    for node in get_nodes(model):
        remaining_uses.subtract(map(id, node.input_tensors))
        live_ids.update(map(id, node.output_tensors))
        live_ids = {tensor_id for tensor_id in live_ids if remaining_uses[tensor_id] > 0}
        cut_tensors += [tensor for tensor in node.output_tensors if live_ids == {id(tensor)}]
    return cut_tensors
