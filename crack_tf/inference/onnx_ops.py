"""Op converters that tf2onnx lacks or gets wrong. Importing this module registers them."""

from typing import Any

import numpy as np
from tf2onnx.graph import Graph, Node
from tf2onnx.handler import tf_op
from tf2onnx.onnx_opset.math import FloorMod as DefaultFloorMod
from tf2onnx.onnx_opset.nn import Resize as DefaultResize
from tf2onnx.utils import map_onnx_to_numpy_type

# Names a `ResizeNearestNeighbor` op whose size is that of its input times a constant.
UPSAMPLING_OP_NAME = "crack_tf_upsampling"


@tf_op("Erfc")
class Erfc:
    """Converts erfc, which GELU uses and ONNX lacks, to 1 − erf."""

    @classmethod
    def version_13(cls, graph: Graph, node: Node, **_: Any) -> None:
        one = graph.make_const(f"{node.name}_one", np.array(1, np.float32))
        erf = graph.make_node("Erf", node.input)
        node.type = "Sub"
        graph.replace_inputs(node, [one.output[0], erf.output[0]])


@tf_op("FloorMod")
class FloorMod:
    """Converts `%`. The default converter returns -1 for `-1 % 4`, which breaks `MirrorPad`."""

    @classmethod
    def version_13(cls, graph: Graph, node: Node, **_: Any) -> None:
        dtype = map_onnx_to_numpy_type(graph.get_dtype(node.input[0]))
        if np.issubdtype(dtype, np.integer):
            node.type = "Mod"
        else:  # ONNX's Mod is for integers; the default converter is correct for floats.
            DefaultFloorMod.version_7(graph, node)


@tf_op("ResizeNearestNeighbor")
class ResizeNearestNeighbor:
    """Gives an upsampling constant scales, which keep it in ONNX Runtime's blocked layout."""

    @classmethod
    def version_13(cls, graph: Graph, node: Node, **kwargs: Any) -> None:
        output_name, size = node.output[0], node.inputs[1]
        factors = [factor.get_tensor_value() for factor in size.inputs if factor.is_const()]
        DefaultResize.version_11(graph, node, **kwargs)
        if UPSAMPLING_OP_NAME in node.name and size.type == "Mul" and len(factors) == 1:
            scales = np.array([1, 1, *np.broadcast_to(factors[0], 2)], np.float32)
            constant = graph.make_const(f"{node.name}_scales", scales)
            resize = graph.get_node_by_output(output_name).inputs[0]  # Before the transposition.
            graph.replace_inputs(resize, [*resize.input[:2], constant.output[0]])
