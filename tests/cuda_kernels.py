"""Checks a graph against the kernels of the CUDA provider, which scripts/cuda-kernels lists."""

import json
from pathlib import Path

import onnx

LISTED = json.loads(Path(__file__).with_suffix(".json").read_text())


def nodes_without_a_kernel(model):
    """Each op that no kernel takes at opset 17, with the types that it was given."""
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    for node in graph.node:
        schema = onnx.defs.get_schema(node.op_type, 17)
        # Operands past the last formal one are more of it.
        given = {
            (formal[min(index, len(formal) - 1)].type_str, spelled(types[name]))
            for names, formal in ((node.input, schema.inputs), (node.output, schema.outputs))
            for index, name in enumerate(names)
        }
        if not any(
            kernel["op"] == node.op_type
            and kernel["versions"][0] <= schema.since_version <= kernel["versions"][1]
            and all(own in kernel["types"].get(key, [own]) for key, own in given)
            for kernel in LISTED["kernels"]
        ):
            yield node.op_type, sorted(given)


def spelled(data_type):
    return f"tensor({onnx.TensorProto.DataType.Name(data_type).lower()})"
