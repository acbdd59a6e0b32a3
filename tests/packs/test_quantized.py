"""AddPlugin on int8 in the chw4 layout, and the rewrite that hands a pack a quantised node."""

import numpy as np
import pytest
from pack_support import example, steps
from support import check, make_model, node

ADD = {"pack_dirs": [example("add")]}
VALUE = 1.25


def quantized_add(shape, dtype=np.int8, scales=(0.5,), outputs="y"):
    """Every number is exact in every float type, so no rounding is open to doubt."""
    nodes = [
        node("DequantizeLinear", "x x_scale x_zero", "real"),
        node("AddPlugin", "real", "sum", domain="custom", valueToAdd=VALUE),
        node("QuantizeLinear", "sum y_scale y_zero", "y"),
    ]
    x_scale = np.array(scales, np.float32).squeeze()
    constants = {
        "x_scale": x_scale,
        "x_zero": np.full(x_scale.shape, 3, dtype),
        "y_scale": np.float32(0.25),
        "y_zero": dtype(7),
    }
    model = make_model(nodes, {"x": (dtype, list(shape))}, outputs, constants=constants)

    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max + 1, shape).astype(dtype)
    along_channels = x_scale.reshape(-1, *[1] * (len(shape) - 2))
    total = ((x.astype(np.float32) - 3) * along_channels + VALUE).astype(np.float32)
    y = np.clip(np.rint(total / 0.25) + 7, limits.min, limits.max).astype(dtype)
    answers = {"y": y, "sum": total}
    return model, {"x": x}, {name: answers[name] for name in outputs.split()}


@pytest.mark.parametrize("shape", [(1, 3, 4, 4), (2, 8, 5, 7), (3, 9, 11)])
def test_it_runs_on_the_integers_in_chw4(target, shape):
    model, inputs, expected = quantized_add(shape)
    plan = steps(model, **ADD, **target)

    assert [step["op"] for step in plan] == ["ConvertChw4", "custom::AddPlugin", "ConvertChw4"]
    (result,) = plan[1]["outputs"]
    assert (result["dtype"], result["layout"]) == ("int8", "chw4")
    check(model, inputs, expected=expected, **ADD, **target)


@pytest.mark.parametrize(
    "change",
    [{"dtype": np.uint8}, {"scales": (0.5, 1, 2)}, {"shape": (4, 3)}, {"outputs": "y sum"}],
    ids=["uint8", "a scale for each channel", "a matrix", "the floats are wanted too"],
)
def test_what_the_plugin_cannot_do_stays_a_float_node(change):
    model, inputs, expected = quantized_add(**{"shape": (2, 3, 4, 5)} | change)
    (added,) = (step for step in steps(model, **ADD) if step["op"] == "custom::AddPlugin")
    assert added["outputs"][0]["dtype"] == "float32"
    check(model, inputs, expected=expected, **ADD)
