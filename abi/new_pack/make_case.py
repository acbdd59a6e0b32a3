"""Writes case/: a model with the operator, an input and the answer. It needs the onnx package."""

from pathlib import Path

import numpy as np
import onnx

MODEL = """
<ir_version: 10, opset_import: ["" : 21, "custom" : 1]>
soft_clip (float[batch, 4] x) => (float[batch, 4] y) {
  y = custom.SoftClip <limit = 2.0> (x)
}
"""

x = np.array([[-8, -1, 0, 0.5], [1, 2, 4, 8]], np.float32)
y = 2 * np.tanh(x / 2)

case = Path(__file__).parent / "case"
(case / "test_data_set_0").mkdir(parents=True, exist_ok=True)
onnx.save(onnx.parser.parse_model(MODEL), case / "model.onnx")
onnx.save_tensor(onnx.numpy_helper.from_array(x, "x"), case / "test_data_set_0/input_0.pb")
onnx.save_tensor(onnx.numpy_helper.from_array(y, "y"), case / "test_data_set_0/output_0.pb")
