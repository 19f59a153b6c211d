"""Rewrites of an ONNX graph that keep its outputs and remove full-size passes over the input."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

NHWC_TO_NCHW = [0, 3, 1, 2]


def fuse_input_layout(model: onnx.ModelProto) -> None:
    """Folds the input's scaling and transposition into the first convolution, in place.

    A row of interleaved RGB pixels is a one-channel row of three times the length. A convolution
    over it, with three times the kernel width, stride and padding, computes the same sums.

    The graph is left unchanged unless it starts with Cast, an optional scalar Mul and Add,
    Transpose and a plain Conv, of which each is the only consumer of the one before.
    """
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    chain = _follow_single_consumers(graph, graph.input[0].name, last_op_type="Conv")
    op_types = [node.op_type for node in chain]
    if op_types not in [
        ["Cast", *scaling, "Transpose", "Conv"] for scaling in ([], ["Mul"], ["Mul", "Add"])
    ]:
        return
    cast, *scaling_nodes, transpose, conv = chain
    if not all(node.input[1] in constants for node in (*scaling_nodes, conv)):
        return
    *operands, kernel = (
        numpy_helper.to_array(constants[node.input[1]]) for node in (*scaling_nodes, conv)
    )
    attributes = _get_attributes(conv)
    if (
        any(operand.size != 1 or not operand.any() for operand in operands)
        or _get_attributes(transpose).get("perm") != NHWC_TO_NCHW
        or attributes.get("group", 1) != 1
        or attributes.get("dilations", [1, 1]) != [1, 1]
        or attributes.get("auto_pad", b"NOTSET") != b"NOTSET"
    ):
        return

    def add_constant(name: str, array: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(array, f"interleaved/{name}"))
        return graph.initializer[-1].name

    nodes = [cast]

    def append_node(op_type: str, *constant_names: str, **options: object) -> None:
        inputs = [nodes[-1].output[0], *constant_names]
        output = conv.output[0] if op_type == "Conv" else f"interleaved/{op_type}"
        nodes.append(helper.make_node(op_type, inputs, [output], **options))  # type: ignore[arg-type]

    # The offset is added before the zero padding, so it cannot be folded into the bias.
    scale = operands[0].item() if operands else 1.0
    if len(operands) == 2:
        append_node("Add", add_constant("offset", np.array(operands[1].item() / scale, np.float32)))
    append_node("Reshape", add_constant("shape", np.array([0, 0, -1], np.int64)))
    append_node("Unsqueeze", add_constant("axes", np.array([1], np.int64)))

    filter_count, channel_count, kernel_height, _ = kernel.shape
    kernel = (scale * kernel).transpose(0, 2, 3, 1).reshape(filter_count, 1, kernel_height, -1)
    row_stride, column_stride = attributes.get("strides", [1, 1])
    top, left, bottom, right = attributes.get("pads", [0] * 4)
    append_node(
        "Conv",
        add_constant("kernel", kernel),
        *conv.input[2:],
        strides=[row_stride, channel_count * column_stride],
        pads=[top, channel_count * left, bottom, channel_count * right],
    )

    replaced_outputs = {node.output[0] for node in chain}
    nodes += [node for node in graph.node if node.output[0] not in replaced_outputs]
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )


def _follow_single_consumers(
    graph: onnx.GraphProto, tensor_name: str, last_op_type: str
) -> list[onnx.NodeProto]:
    """Returns the chain of nodes after a tensor, up to a branch or a node of `last_op_type`."""
    output_names = {output.name for output in graph.output}
    chain: list[onnx.NodeProto] = []
    while tensor_name not in output_names and not (chain and chain[-1].op_type == last_op_type):
        consumers = [node for node in graph.node if tensor_name in node.input]
        if len(consumers) != 1 or consumers[0].input[0] != tensor_name:
            break
        chain += consumers
        tensor_name = consumers[0].output[0]
    return chain


def _get_attributes(node: onnx.NodeProto) -> dict:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
