"""The example operators, against formulas in NumPy."""

import numpy as np
import onnx
import pytest
from pack_support import EXAMPLE_SOURCES, example, steps
from support import check, cli, make_model, node, operators, randn, refusal

TYPES = [np.float32, np.float16]


def custom(op, inputs, outputs="y", **attributes):
    return node(op, inputs, outputs, name="mine", domain="custom", **attributes)


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def check_formula(model, sets, formula, folder, target):
    expected = [
        {"y": formula(*(x.astype(np.float64) for x in one.values())).astype(one["x"].dtype)}
        for one in sets
    ]
    settings = {"pack_dirs": [example(folder)], "cpu_fallback": "error", **target}
    check(model, sets, expected=expected, **settings)


@pytest.mark.parametrize("dtype", TYPES)
def test_add(target, dtype):
    x = randn(2, 3, 17, 19, dtype=dtype)
    model = make_model(custom("AddPlugin", "x", valueToAdd=2.5), {"x": x})
    check_formula(model, [{"x": x}], lambda x: x + 2.5, "add", target)


@pytest.mark.parametrize("dtype", TYPES)
def test_scaled_tanh(target, dtype):
    x = randn(3, 301, dtype=dtype)
    model = make_model(custom("customScaledTanh", "x", k=2.0, a=1.5), {"x": x})
    check_formula(model, [{"x": x}], lambda x: 2 * np.tanh(1.5 * x), "scaled_tanh", target)


@pytest.mark.parametrize("dtype", TYPES)
def test_gated_tanh(target, dtype):
    spec = (dtype, ["n"])
    model = make_model(custom("customGatedTanh", "x g", a=2.0, b=1.5), {"x": spec, "g": spec})
    sets = [{"x": randn(n, dtype=dtype), "g": randn(n, dtype=dtype)} for n in (1, 33, 40001, 0)]
    check_formula(model, sets, lambda x, g: np.tanh(2 * x) * sigmoid(1.5 * g), "gated_tanh", target)


def test_gated_tanh_is_right_at_every_scale():
    model = make_model(custom("customGatedTanh", "x g"), {"x": ["n"], "g": ["n"]})
    sets = [{"x": randn(99) * 10.0**power, "g": randn(99) * 8} for power in range(-30, 31, 2)]
    special = np.array([np.inf, -np.inf, np.nan, 0, 1, 1, 1], np.float32)
    sets.append({"x": special, "g": special[::-1]})
    check_formula(model, sets, lambda x, g: np.tanh(x) * sigmoid(g), "gated_tanh", {})


def test_gated_tanh_takes_at_most_30_lines():
    source = (EXAMPLE_SOURCES / "gated_tanh/cpu.cpp").read_text()
    assert len(source[source.index("struct GatedTanh") :].splitlines()) <= 30


@pytest.mark.parametrize("dtype", TYPES)
def test_max_pool_follows_its_input(target, dtype):
    def pool(x):
        n, c, h, w = x.shape
        return x[:, :, : h // 2 * 2, : w // 2 * 2].reshape(n, c, h // 2, 2, w // 2, 2).max((3, 5))

    model = make_model(custom("customMaxPool", "x"), {"x": (dtype, ["n", 2, "h", "w"])})
    shapes = [(1, 2, 4, 6), (3, 2, 9, 7), (1, 2, 2, 2), (1, 2, 4, 6)]
    check_formula(model, [{"x": randn(*s, dtype=dtype)} for s in shapes], pool, "max_pool", target)


def test_max_pool_refuses_a_run_with_too_small_an_image():
    model = make_model(custom("customMaxPool", "x"), {"x": [1, 2, "h", "w"]})
    message = refusal(model, {"x": randn(1, 2, 1, 8)}, pack_dirs=[example("max_pool")])
    assert "smaller than the window" in message
    assert "mine" in message


def test_a_pack_in_plain_c():
    x = randn(5, 7)
    model = make_model(custom("HardShrink", "x", **{"lambda": 0.7}), {"x": x})
    check_formula(model, [{"x": x}], lambda x: np.where(abs(x) > 0.7, x, 0), "plain_c", {})


def test_the_data_decides_an_outputs_size():
    nodes = [
        custom("KeepAbove", "x", "kept", threshold=0.5),
        node("Concat", "kept kept", "y", axis=0),
    ]
    model = make_model(nodes, {"x": [4, 9]})
    sets = [{"x": randn(4, 9) + shift} for shift in (0, 1, -99, 99, 0)]
    check_formula(model, sets, lambda x: np.tile(x[x > 0.5], 2), "keep_above", {})


def test_weights_are_packed_late_and_a_plan_file_keeps_a_plugins_state(tmp_path):
    weights = randn(9, 13) * (randn(9, 13) > 1)
    model = make_model(custom("SparseMatMul", "x w"), {"x": ["n", 9]}, constants={"w": weights})
    onnx.save(model, tmp_path / "model.onnx")

    settings = {"pack_dirs": [example("sparse_matmul")], "log_level": "info"}
    built = cli("build", tmp_path / "model.onnx", "-o", tmp_path / "model.plan", **settings)
    assert f"counted {np.count_nonzero(weights)} weights" in built.stderr
    assert "counted" not in cli("inspect", tmp_path / "model.plan", **settings).stderr

    sets = [{"x": randn(n, 9)} for n in (1, 5, 1, 0)]
    for source in (model, tmp_path / "model.plan"):
        check_formula(source, sets, lambda x: x @ weights, "sparse_matmul", {})


class TestWhatExportersWrite:
    settings = {"pack_dirs": [example("scaled_tanh")]}  # noqa: RUF012

    def test_an_integer_serves_for_a_float_field(self):
        x = randn(8)
        model = make_model(custom("customScaledTanh", "x", k=2, a=3), {"x": x})
        check(model, {"x": x}, expected={"y": 2 * np.tanh(3 * x)}, **self.settings)

    def test_invented_dims_give_way_to_the_schema(self):
        x = randn(2, 8)
        model = make_model(custom("customScaledTanh", "x"), {"x": x})
        declared = model.graph.output[0].type.tensor_type
        declared.elem_type = 1
        declared.shape.dim.add(dim_param="customScaledTanhy_dim_0")
        check(model, {"x": x}, expected={"y": np.tanh(x)}, **self.settings)

    def test_a_parameter_passed_as_an_input_is_refused(self):
        model = make_model(
            custom("customScaledTanh", "x k"), {"x": [8]}, constants={"k": np.float32(2)}
        )
        message = refusal(model, **self.settings)
        assert "'mine'" in message
        assert "2 inputs" in message

    def test_a_misspelt_attribute_is_refused(self):
        model = make_model(custom("customScaledTanh", "x", alpha=2.0), {"x": [8]})
        assert "no attribute 'alpha'" in refusal(model, **self.settings)


class TestGatedTanhRewrite:
    settings = {"pack_dirs": [example("gated_tanh")]}  # noqa: RUF012

    @staticmethod
    def spelled_out(x, g, outputs="y", last="t s", b=(1.5,)):
        nodes = [
            node("Mul", "x a", "p"),
            node("Tanh", "p", "t"),
            node("Mul", "b g", "q"),
            node("Sigmoid", "q", "s"),
            node("Mul", last, "y"),
        ]
        constants = {"a": np.float32(2), "b": np.array(b, np.float32)}
        return make_model(nodes, {"x": x, "g": g}, outputs, constants=constants)

    @pytest.mark.parametrize("last", ["t s", "s t"])
    def test_it_makes_five_steps_one(self, target, last):
        model = self.spelled_out(["n", 7], ["n", 7], last=last)
        (step,) = [s for s in steps(model, **self.settings, **target) if s["kind"] == "operator"]
        assert step["op"] == "custom::customGatedTanh"
        assert len(step["source_nodes"]) == 5
        check(model, {"x": randn(3, 7), "g": randn(3, 7)}, **self.settings, **target)

    @pytest.mark.parametrize("gate", [[3, 1], ["m", 7]])
    def test_it_leaves_what_may_broadcast(self, target, gate):
        model = self.spelled_out([3, 7], gate)
        inputs = {"x": randn(3, 7), "g": randn(*(1 if dim == "m" else dim for dim in gate))}
        assert "customGatedTanh" not in operators(model, **self.settings, **target)
        check(model, inputs, **self.settings, **target)

    @pytest.mark.parametrize(
        "change", [{"outputs": "y t"}, {"outputs": "y q"}, {"b": range(7)}, {"b": [[[3]]]}]
    )
    def test_near_misses_stay_right(self, change):
        model = self.spelled_out([3, 7], [3, 7], **change)
        check(model, {"x": randn(3, 7), "g": randn(3, 7)}, **self.settings)
