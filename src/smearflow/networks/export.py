"""Write a PyTorch model as ONNX."""

import logging
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from onnxruntime.quantization import quant_utils, quantize_dynamic
from torch import nn


def _in_int8(proto: onnx.ModelProto) -> onnx.ModelProto:
    """The weights take 7 bits, since with 8 a processor without VNNI would overflow, and answer differently."""
    products = [node.name for node in proto.graph.node if node.op_type == "MatMul"]
    quant_utils.add_pre_process_metadata(proto)  # torch's exporter has already optimised the graph
    with TemporaryDirectory() as folder:
        path = Path(folder) / "int8.onnx"
        quantize_dynamic(proto, path, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_quantize=products)
        return onnx.load(path)


def to_onnx(
    model: nn.Module,
    outputs: list[str],
    *,
    side: int = 128,
    any_size: bool = False,
    measurements: int = 0,
    int8: bool = False,
) -> bytes:
    """ONNX that computes in float32 and stores its kernels in float16, at half the size.

    Its inputs are `rgb` and, if the model reads any, `measurements`. With `int8`, the linear layers that act on each
    pixel compute in 8 bits. They scale a whole batch at once, so give such a network one picture at a time.
    """
    free = torch.export.Dim.DYNAMIC
    inputs = {
        "rgb": (torch.zeros(2, side, side, 3, dtype=torch.uint8), dict.fromkeys(range(3 if any_size else 1), free))
    }
    if measurements:
        inputs["measurements"] = torch.zeros(2, measurements), {0: free}
    examples, axes = zip(*inputs.values(), strict=True)
    model.to(memory_format=torch.contiguous_format).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model, examples, input_names=list(inputs), output_names=outputs, dynamic_shapes=axes, verbose=False
        )
    assert program is not None
    proto = _in_int8(program.model_proto) if int8 else program.model_proto
    graph = proto.graph
    for part in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]  # stack traces, with the paths of the machine that trained
    for tensor in graph.initializer:
        values, name = onnx.numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size > 4096:
            tensor.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    return bytes(proto.SerializeToString())
