"""Prints docs/operators.md from what the packs register. It needs a build with the CUDA packs.

python3 scripts/operator_table.py build/release/bin/mini-infer > docs/operators.md
"""

import json
import subprocess
import sys

INTRODUCTION = """\
# Operators

The operators of ONNX, from opset 7 to 29, and those of ONNX Runtime, with the packs that run them.
`scripts/operator_table.py` writes this page from `mini-infer packs --json`.

- The host itself runs Constant, If, Loop and Scan, and inlines local functions that no pack has.
- An operator with no pack under CPU becomes other operators, or a constant, while planning.
- One with a pack under CPU and none under CUDA runs on the CPU in a CUDA plan, unless a rewrite
  removes it. OneHot becomes a formula, and DeformConv a step that gathers its taps and a Conv.
- A pack may decline a type or a form. On CUDA that node then runs on the CPU, with a warning that
  names it. `mini-infer inspect MODEL` shows where each node runs, and every missing operator.
- Withdrawn operators, such as ImageScaler, mean what they mean in ONNX Runtime. So do the fourth
  and fifth outputs of an early BatchNormalization: the batch's mean and inverse deviation.
- Resize reads a scale as the simple fraction that it was rounded from: 0.33333334 is 1/3.
- Gradients, optimisers, Dropout in training mode, SequenceMap, ImageDecoder and DequantizePacked
  are refused. So is FlexAttention with a body, and an AffineGrid or a Col2Im whose list of sizes
  has an open length.

[conformance.md](conformance.md) has the results of ONNX's test suite, and
[detection-ops.md](detection-ops.md) the plugins of TensorRT, mmdeploy and MMCV.

## Strings and small types

Most operators that only move elements take strings and 8-bit floats. Integers of 2 and 4 bits and
4-bit floats can be reshaped and transposed. All the small types can be cast, quantised and
dequantised, also with a scale for each block. Strings are only ever on the CPU.

| Case | Result |
| --- | --- |
| A float cast to an integer of 2 or 4 bits | The nearest, with ties to even, or 0 if that is \
out of range. ONNX Runtime rounds ties away from zero, and keeps the low bits |
| A NaN cast to a 4-bit float | 0, as in ONNX's test cases. Its notes on the type say 6 |
| A float cast to a string | Eight significant digits, as in ONNX Runtime |
| A string cast to a number | An error unless all of it, but for whitespace, is a number |
| StringSplit without a delimiter | It splits at all ASCII whitespace. \
ONNX Runtime splits only at spaces |
| StringNormalizer's `locale` | Case follows Unicode, a character at a time. \
Only a Turkic locale must be installed |"""

# The default domain's name is empty.
DOMAINS = {
    "": "## The default domain",
    "ai.onnx.ml": "## ai.onnx.ml\n\nSee [classic-ml.md](classic-ml.md).",
    "ai.onnx.preview": "## ai.onnx.preview",
    "com.microsoft": "## com.microsoft\n\nSee [microsoft-ops.md](microsoft-ops.md).",
}


def main() -> None:
    printed = subprocess.check_output([sys.argv[1], "packs", "--json", "--device", "cuda"])
    packs = json.loads(printed)["packs"]
    packs = [pack for pack in packs if pack["name"] != "detection_ops"]
    names = sorted({name for pack in packs for name in pack["schemas"]})

    print(INTRODUCTION)
    for domain, heading in DOMAINS.items():
        print(f"\n{heading}\n\n| Operator | CPU | CUDA |\n| --- | --- | --- |")
        for name in names:
            its_domain, _, op_type = name.rpartition("::")
            if its_domain != domain:
                continue
            runners = [pack for pack in packs if name in pack["plugins"]]
            cpu, cuda = (
                ", ".join(pack["name"] for pack in runners if pack["device"] == device)
                for device in ("cpu", "cuda")
            )
            print(f"| {op_type} | {cpu} | {cuda} |")


if __name__ == "__main__":
    main()
