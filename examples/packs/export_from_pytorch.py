"""Exports a model with the example operators through both of PyTorch's exporters, runs each file
in Mini-Infer, and compares the results with PyTorch's.

    python export_from_pytorch.py build/release/examples/packs/{add,*_tanh,max_pool}

It needs torch, onnx and onnxscript, and `mini-infer` on the PATH.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

OPSET = 18
BATCHES = (1, 3)

FORMULAS: dict[str, Callable[..., Tensor]] = {
    "AddPlugin": lambda x, valueToAdd: x + valueToAdd,
    "customScaledTanh": lambda x, k, a: k * torch.tanh(a * x),
    "customGatedTanh": lambda x, y, a, b: torch.tanh(a * x) * torch.sigmoid(b * y),
    "customMaxPool": lambda x: torch.max_pool2d(x, 2),
}

Attributes = dict[str, float]
Apply = Callable[[str, Attributes, Sequence[Tensor]], Tensor]


def compute(op: str, attributes: Attributes, inputs: Sequence[Tensor]) -> Tensor:
    return FORMULAS[op](*inputs, **attributes)


def keep_for_dynamo(op: str, attributes: Attributes, inputs: Sequence[Tensor]) -> Tensor:
    """The newer exporter takes an autograd.Function apart, and keeps only a symbolic node."""
    like = compute(op, attributes, inputs)
    return torch.onnx.ops.symbolic(
        f"custom::{op}", inputs, attributes, dtype=like.dtype, shape=like.shape, version=1
    )


def keep_for_torchscript(op: str, attributes: Attributes, inputs: Sequence[Tensor]) -> Tensor:
    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(_: Any, *tensors: Tensor) -> Tensor:
            return compute(op, attributes, tensors)

        # A parameter must become an attribute, whose suffix gives its type. As one more input,
        # the operator's schema would refuse it.
        @staticmethod
        def symbolic(graph: Any, *values: Any) -> Any:
            typed = {f"{name}_f": value for name, value in attributes.items()}
            return graph.op(f"custom::{op}", *values, **typed)

    return Custom.apply(*inputs)


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.value = nn.Conv2d(3, 8, 3, padding=1)
        self.gate = nn.Conv2d(3, 8, 3, padding=1)
        self.custom: Apply = compute

    def forward(self, image: Tensor) -> Tensor:
        # The newer exporter writes `a` as an integer attribute.
        x = self.custom(
            "customGatedTanh", {"a": 1, "b": 1.5}, [self.value(image), self.gate(image)]
        )
        x = self.custom("customMaxPool", {}, [x])
        x = self.custom("customScaledTanh", {"k": 2.0, "a": 1.5}, [x])
        return self.custom("AddPlugin", {"valueToAdd": 0.25}, [x])


def write_case(folder: Path, exporter: str) -> None:
    """The exported model and PyTorch's answers, in ONNX's test layout."""
    torch.manual_seed(0)
    network = Network().eval()

    for index, batch in enumerate(BATCHES):
        image = torch.randn(batch, 3, 10, 12)
        data = folder / f"test_data_set_{index}"
        data.mkdir(parents=True, exist_ok=True)
        for name, tensor in (("input", image), ("output", network(image))):
            proto = onnx.numpy_helper.from_array(tensor.detach().numpy(), name)
            onnx.save_tensor(proto, data / f"{name}_0.pb")

    options: dict[str, Any]
    if exporter == "dynamo":
        network.custom = keep_for_dynamo
        options = {"dynamo": True, "dynamic_shapes": [{0: "batch"}], "external_data": False}
    else:
        network.custom = keep_for_torchscript
        options = {"dynamo": False, "dynamic_axes": {"input": {0: "batch"}}}
        options["autograd_inlining"] = False

    path = folder / "model.onnx"
    names = {"input_names": ["input"], "output_names": ["output"]}
    torch.onnx.export(
        network, (image,), path, opset_version=OPSET, verbose=False, **names, **options
    )

    kept = {node.op_type for node in onnx.load(path).graph.node if node.domain == "custom"}
    if kept != set(FORMULAS):
        sys.exit(f"{exporter} lost the nodes {sorted(set(FORMULAS) - kept)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pack_dirs", nargs="+", help="the folders of the four example packs")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--output-dir", type=Path, help="keep the exported cases here")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        cases = [(args.output_dir or Path(scratch)) / name for name in ("dynamo", "torchscript")]
        for case in cases:
            write_case(case, exporter=case.name)

        command = ["mini-infer", "verify", "--device", args.device, "--precision", args.precision]
        command += [f"--pack-dir={folder}" for folder in args.pack_dirs]
        sys.exit(subprocess.run([*command, *cases], check=False).returncode)


if __name__ == "__main__":
    main()
