"""Writes a model of llama_peer.py with the nodes that onnxruntime-genai's builder uses for CUDA."""

import json
from pathlib import Path
from typing import Any, BinaryIO

import onnx
import torch
from llama_peer import CONTEXT, EPSILON, HEAD_SIZE, Layer, Llama
from onnx import TensorProto, helper
from torch import Tensor

BLOCK_SIZE = 32
MICROSOFT = "com.microsoft"


def quantize_in_place(weights: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """Gives the codes and the scales, and leaves in `weights` what those stand for."""
    middle = 2 ** (bits - 1)
    blocks = weights.unflatten(1, (-1, BLOCK_SIZE))
    scales = blocks.abs().amax(-1, keepdim=True) / (middle - 1)
    steps = (blocks / scales).round().clamp(-middle, middle - 1)
    blocks.copy_(steps * scales)

    codes = (steps + middle).byte()
    return (codes[..., ::2] | codes[..., 1::2] << 4 if bits == 4 else codes), scales.flatten()


class _GraphWriter:
    def __init__(self, data: BinaryIO, bits: int) -> None:
        self.data, self.bits = data, bits
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: Tensor) -> str:
        array = value.contiguous().cpu().numpy()
        tensor = TensorProto(
            name=f"constant{len(self.constants)}",
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        place = {"location": "model.data", "offset": self.data.tell(), "length": array.nbytes}
        for key, entry in place.items():
            tensor.external_data.add(key=key, value=str(entry))
        self.data.write(array.data)
        self.data.write(bytes(-array.nbytes % 64))
        self.constants.append(tensor)
        return str(tensor.name)

    def op(self, op: str, *inputs: str | Tensor, more: tuple[str, ...] = (), **fields: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        result = fields.pop("result", f"{op}{len(self.nodes)}")
        self.nodes.append(helper.make_node(op, names, [result, *more], **fields))
        return str(result)

    def linear(self, x: str, weights: Tensor, **fields: Any) -> str:
        if self.bits == 16:
            return self.op("MatMul", x, weights.T, **fields)
        sizes: dict[str, Any] = {
            "N": weights.shape[0],
            "K": weights.shape[1],
            "block_size": BLOCK_SIZE,
        }
        packed = quantize_in_place(weights, self.bits)
        return self.op(
            "MatMulNBits", x, *packed, domain=MICROSOFT, bits=self.bits, **sizes, **fields
        )

    def norm(self, x: str, addend: str | None, scale: Tensor) -> tuple[str, str]:
        """Gives the normalised sum, and the sum."""
        if addend is None:
            return self.op("SimplifiedLayerNormalization", x, scale, epsilon=EPSILON), x
        total = f"sum{len(self.nodes)}"
        fields: dict[str, Any] = {"domain": MICROSOFT, "epsilon": EPSILON, "more": ("", "", total)}
        return self.op("SkipSimplifiedLayerNormalization", x, addend, scale, **fields), total

    def attention(self, x: str, layer: Layer, index: int, shared: list[str]) -> str:
        attended = self.op(
            "GroupQueryAttention",
            *(self.linear(x, layer.qkv), "", ""),
            *(f"past_key_values.{index}.{part}" for part in ("key", "value")),
            *shared,
            more=(f"present.{index}.key", f"present.{index}.value"),
            domain=MICROSOFT,
            num_heads=layer.head_counts[0],
            kv_num_heads=layer.head_counts[1],
            do_rotary=1,
        )
        return self.linear(attended, layer.out)

    def gated(self, x: str, layer: Layer) -> str:
        gate, up = (self.linear(x, weights) for weights in layer.gate_and_up.chunk(2))
        activated = self.op("Mul", gate, self.op("Sigmoid", gate))
        return self.linear(self.op("Mul", activated, up), layer.down)

    def write(self, model: Llama) -> None:
        one = self.constant(torch.tensor([1]))
        counts = self.op("ReduceSum", "attention_mask", one, keepdims=0)
        width = self.op("Gather", self.op("Shape", "attention_mask"), torch.tensor(1))
        lengths = [self.op("Sub", counts, one), width]
        shared = [self.op("Cast", length, to=TensorProto.INT32) for length in lengths]
        shared += [self.constant(model.cosines), self.constant(model.sines)]

        x, addend = self.op("Gather", model.embedding, "input_ids"), None
        for index, layer in enumerate(model.layers):
            normalised, x = self.norm(x, addend, layer.attention_norm)
            normalised, x = self.norm(
                x, self.attention(normalised, layer, index, shared), layer.gate_norm
            )
            addend = self.gated(normalised, layer)
        self.linear(self.norm(x, addend, model.norm)[0], model.head, result="logits")


def write_folder(model: Llama, bits: int, folder: Path) -> None:
    """Below 16 bits, the model's own weights become what the file's stand for."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "model.data").open("wb") as data:
        writer = _GraphWriter(data, bits)
        writer.write(model)

    shape, port = model.shape, helper.make_tensor_value_info
    inputs = [
        port("input_ids", TensorProto.INT64, ["batch", "length"]),
        port("attention_mask", TensorProto.INT64, ["batch", "total"]),
    ]
    outputs = [port("logits", TensorProto.FLOAT16, ["batch", "length", shape.vocabulary])]
    for cache in (f"{layer}.{part}" for layer in range(shape.layers) for part in ("key", "value")):
        sizes: list[str | int] = ["batch", shape.key_heads, "past", HEAD_SIZE]
        inputs.append(port(f"past_key_values.{cache}", TensorProto.FLOAT16, sizes))
        outputs.append(port(f"present.{cache}", TensorProto.FLOAT16, None))

    graph = helper.make_graph(writer.nodes, "llama", inputs, outputs, writer.constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
    model_file = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    (folder / "model.onnx").write_bytes(model_file.SerializeToString())

    about = {
        "vocab_size": shape.vocabulary,
        "context_length": CONTEXT,
        "decoder": {"filename": "model.onnx"},
    }
    (folder / "genai_config.json").write_text(json.dumps({"model": about}))
