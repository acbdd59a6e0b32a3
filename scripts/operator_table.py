"""Prints docs/operators.md from what the packs register. It needs a build with the CUDA packs.

python3 scripts/operator_table.py build/release/bin/mini-infer > docs/operators.md
"""

import json
import subprocess
import sys

INTRODUCTION = """\
# Operators

The operators of ONNX's default domain, from opset 7 to the newest, and the packs that run them.
`scripts/operator_table.py` writes this page from `mini-infer packs --json`.

- The host itself runs Constant, If, Loop and Scan, and inlines a model's local functions.
- An operator with no pack under CPU becomes other operators, or a constant, while planning.
- A pack may decline a type or a form. On CUDA that node then runs on the CPU, with a warning that
  names it. `mini-infer inspect MODEL` shows where each node runs, and every missing operator.
- Withdrawn operators, such as ImageScaler, mean what they mean in ONNX Runtime. So do the fourth
  and fifth outputs of an early BatchNormalization: the batch's mean and inverse deviation.
- Resize reads a scale as the simple fraction that it was rounded from: 0.33333334 is 1/3.
- Strings, gradients, Dropout in training mode and SequenceMap are refused. So are 8-bit floats and
  4-bit types, unless [your own pack](packs.md#small-types) takes them.
- So is a list that decides a rank, such as Reshape's shape, if its length is an open size.

[conformance.md](conformance.md) has the results of ONNX's test suite.

| Operator | CPU | CUDA |
| --- | --- | --- |"""


def main() -> None:
    printed = subprocess.check_output([sys.argv[1], "packs", "--json", "--device", "cuda"])
    packs = json.loads(printed)["packs"]
    standard = {name for pack in packs for name in pack["schemas"] if "::" not in name}

    print(INTRODUCTION)
    for name in sorted(standard):
        runners = [pack for pack in packs if name in pack["plugins"]]
        cpu, cuda = (
            ", ".join(pack["name"] for pack in runners if pack["device"] == device)
            for device in ("cpu", "cuda")
        )
        print(f"| {name} | {cpu} | {cuda} |")


if __name__ == "__main__":
    main()
