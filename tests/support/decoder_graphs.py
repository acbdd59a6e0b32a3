"""Tiny decoders with random weights, in the forms that exporters write."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from support.models import ints, make_model, node, randn

LAYERS, HEADS, KEY_HEADS, HEAD_SIZE, VOCABULARY = 2, 4, 2, 16, 264
WIDTH = HEADS * HEAD_SIZE
TOKENS = (np.int64, ["batch_size", "sequence_length"])


@dataclass
class Form:
    grouped: bool = False  # With GroupQueryAttention, as onnxruntime-genai writes it.
    has_past: bool = True
    has_positions: bool = True
    has_encoder: bool = False
    window: int = 0
    long_from: int = 0  # Grouped only: a mask wider than this takes other angles.


class DecoderWriter:
    """The weights depend only on their names, so that all forms compute the same."""

    def __init__(self, form, context, prefix=""):
        self.form, self.context, self.prefix = form, context, prefix
        self.nodes, self.constants, self.inputs, self.outputs = [], {}, {}, ["logits"]

    def op(self, op, *inputs, output=None, **fields):
        names = [name if isinstance(name, str) else self.constant(name) for name in inputs]
        output = output or f"{self.prefix}{op}_{len(self.nodes)}"
        self.nodes.append(node(op, names, output, **fields))
        return output.split()[0]

    def constant(self, value):
        name = f"{self.prefix}constant_{len(self.constants)}"
        self.constants[name] = np.float32(value) if isinstance(value, float) else np.asarray(value)
        return name

    def weights(self, name, *shape):
        random = np.random.default_rng(list(name.encode()))
        self.constants[name] = (random.normal(size=shape) * 2 / shape[0] ** 0.5).astype(np.float32)
        return name

    def linear(self, name, x, columns, depth=WIDTH):
        return self.op("MatMul", x, self.weights(name, depth, columns))

    def norm(self, x):
        squares = self.op("ReduceMean", self.op("Pow", x, 2.0), ints([-1]))
        normalised = self.op("Div", x, self.op("Sqrt", self.op("Add", squares, 1e-5)))
        return self.op("Mul", normalised, np.linspace(0.5, 1.5, WIDTH, dtype=np.float32))

    def gated(self, layer, x):
        gate = self.linear(f"gate{layer}", x, 96)
        activated = self.op("Mul", gate, self.op("Sigmoid", gate))
        hidden = self.op("Mul", activated, self.linear(f"up{layer}", x, 96))
        return self.linear(f"down{layer}", hidden, WIDTH, 96)

    def size(self, x, axis):
        return self.op("Gather", self.op("Shape", x), ints(axis))

    def split(self, rows):
        heads = self.op("Reshape", rows, ints([0, 0, -1, HEAD_SIZE]))
        return self.op("Transpose", heads, perm=[0, 2, 1, 3])

    def rotate(self, x):
        halves = [self.op("Slice", x, ints([a]), ints([a + 8]), ints([3])) for a in (0, 8)]
        turned = self.op("Concat", self.op("Neg", halves[1]), halves[0], axis=-1)
        return self.op("Add", self.op("Mul", x, self.cos), self.op("Mul", turned, self.sin))

    def share(self, x):
        wide = self.op("Expand", self.op("Unsqueeze", x, ints([2])), ints([1, 1, 2, 1, 1]))
        shape = self.op("Mul", self.op("Shape", x), ints([1, 2, 1, 1]))
        return self.op("Reshape", wide, shape)

    def attend(self, query, keys, values, mask=None):
        keys = self.op("Transpose", self.share(keys), perm=[0, 1, 3, 2])
        scores = self.op("MatMul", self.op("Mul", query, 0.5), self.op("Mul", keys, 0.5))
        weights = self.op("Softmax", self.op("Add", scores, mask) if mask else scores)
        heads = self.op("MatMul", weights, self.share(values))
        return self.op("Reshape", self.op("Transpose", heads, perm=[0, 2, 1, 3]), ints([0, 0, -1]))

    def cache_names(self, layer, kind="decoder"):
        middle = f"{layer}.{kind}" if self.form.has_encoder else layer
        names = [
            (f"past_key_values.{middle}.{p}", f"present.{middle}.{p}") for p in ("key", "value")
        ]
        for past, present in names:
            if self.form.has_past:
                length = "past_sequence_length" if kind == "decoder" else "encoder_sequence_length"
                self.inputs[past] = ["batch_size", KEY_HEADS, length, HEAD_SIZE]
            self.outputs.append(present)
        return names

    def prepare_spelled(self):
        first_cache = "past_key_values.0" + ".decoder" * self.form.has_encoder + ".key"
        past = self.size(first_cache, 2) if self.form.has_past else self.constant(ints(0))
        total = self.op("Add", past, self.size("input_ids", 1))
        places = self.op("Range", past, total, ints(1))
        distances = self.op(
            "Sub",
            self.op("Unsqueeze", places, ints([1])),
            self.op("Range", ints(0), total, ints(1)),
        )
        seen = self.op("GreaterOrEqual", distances, ints(0))
        if self.form.window:
            seen = self.op("And", seen, self.op("Less", distances, ints(self.form.window)))
        if not self.form.has_encoder:
            given = self.op("Cast", self.op("Unsqueeze", "attention_mask", ints([1, 2])), to=9)
            seen = self.op("And", seen, given)
        self.mask = self.op("Where", seen, 0.0, float(np.finfo(np.float32).min))

        positions = self.op("Unsqueeze", places, ints([0]))
        if self.form.has_positions:
            self.inputs["position_ids"], positions = TOKENS, "position_ids"
        row = self.op("Cast", self.op("Unsqueeze", positions, ints([1])), to=1)
        batch = self.op("Unsqueeze", self.size(positions, 0), ints([0]))
        shape = self.op("Concat", batch, ints([1, 1]), axis=0)
        column = self.op("Expand", frequencies()[None, :, None], shape)
        angles = self.op("Transpose", self.op("MatMul", column, row), perm=[0, 2, 1])
        angles = self.op("Concat", angles, angles, axis=-1)
        self.cos = self.op("Unsqueeze", self.op("Cos", angles), ints([1]))
        self.sin = self.op("Unsqueeze", self.op("Sin", angles), ints([1]))

    def spelled_attention(self, layer, query, key, value):
        caches = []
        added = self.rotate(self.split(key)), self.split(value)
        for (past, present), new in zip(self.cache_names(layer), added, strict=True):
            parts = [past, new] if self.form.has_past else [new]
            caches.append(self.op("Concat", *parts, axis=-2, output=present))
        return self.attend(self.rotate(self.split(query)), *caches, self.mask)

    def prepare_grouped(self):
        counts = self.op("ReduceSum", "attention_mask", ints([1]), keepdims=0)
        self.last = self.op("Cast", self.op("Sub", counts, ints([1])), to=6)
        width = self.size("attention_mask", 1)
        self.longest = self.op("Cast", width, to=6)

        def tables(factor):
            angles = np.arange(self.context, dtype=np.float32)[:, None] * frequencies() * factor
            return np.cos(angles), np.sin(angles)

        def branch(factor):
            nodes = [
                node("Constant", "", f"table{factor}{i}", value=table)
                for i, table in enumerate(tables(factor))
            ]
            outputs = [
                helper.make_tensor_value_info(n.output[0], 1, [self.context, 8]) for n in nodes
            ]
            return helper.make_graph(nodes, "angles", [], outputs)

        self.cos, self.sin = tables(1)
        if self.form.long_from:
            is_long = self.op("Greater", width, ints(self.form.long_from))
            self.op("If", is_long, output="cos sin", then_branch=branch(0.5), else_branch=branch(1))
            self.cos, self.sin = "cos", "sin"

    def grouped_attention(self, layer, query, key, value):
        (past_key, present_key), (past_value, present_value) = self.cache_names(layer)
        return self.op(
            "GroupQueryAttention",
            *(query, key, value, past_key, past_value, self.last, self.longest, self.cos, self.sin),
            output=f"attended{layer} {present_key} {present_value}",
            domain="com.microsoft",
            num_heads=HEADS,
            kv_num_heads=KEY_HEADS,
            do_rotary=1,
            local_window_size=self.form.window or -1,
        )

    def cross_attention(self, layer, x):
        caches = []
        for past, present in self.cache_names(layer, "encoder"):
            source = past
            if not self.form.has_past:
                source = self.split(self.linear(past + "_w", "encoder_hidden_states", WIDTH // 2))
            caches.append(self.op("Identity", source, output=present))
        return self.attend(self.split(self.linear(f"cross{layer}", x, WIDTH)), *caches)

    def write(self):
        form = self.form
        self.inputs["input_ids"] = TOKENS
        if not form.has_encoder:
            self.inputs["attention_mask"] = (np.int64, ["batch_size", "total_sequence_length"])
        elif not form.has_past:
            self.inputs["encoder_hidden_states"] = ["batch_size", "encoder_sequence_length", WIDTH]
        self.prepare_grouped() if form.grouped else self.prepare_spelled()
        attention = self.grouped_attention if form.grouped else self.spelled_attention

        x = self.op("Gather", self.weights("embedding", VOCABULARY, WIDTH), "input_ids")
        for layer in range(LAYERS):
            normed = self.norm(x)
            widths = {"q": WIDTH, "k": WIDTH // 2, "v": WIDTH // 2}
            operands = [self.linear(f"{part}{layer}", normed, n) for part, n in widths.items()]
            x = self.op("Add", x, self.linear(f"o{layer}", attention(layer, *operands), WIDTH))
            if form.has_encoder:
                x = self.op("Add", x, self.cross_attention(layer, self.norm(x)))
            x = self.op("Add", x, self.gated(layer, self.norm(x)))

        self.op("MatMul", self.norm(x), self.weights("head", WIDTH, VOCABULARY), output="logits")
        return self


def frequencies():
    return 100 ** -np.linspace(0, 1, HEAD_SIZE // 2, dtype=np.float32)


def model_of(writer):
    writer.write()
    return make_model(writer.nodes, writer.inputs, writer.outputs, constants=writer.constants)


def decoder_model(form, context):
    return model_of(DecoderWriter(form, context))


def feed_of(model, batch, past, length):
    feed = {
        "input_ids": (np.abs(randn(batch, length)) * 50).astype(np.int64),
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.arange(past, past + length) + np.arange(batch)[:, None],
    }
    return {
        port.name: feed.get(port.name, randn(batch, KEY_HEADS, past, HEAD_SIZE))
        for port in model.graph.input
    }


def merged_model(form, context):
    """Both graphs as the branches of an If, as Optimum merges them."""
    inputs, constants, branches = {"use_cache_branch": (bool, [1])}, {}, {}
    for role, has_past in ("then_branch", True), ("else_branch", False):
        writer = DecoderWriter(Form(**vars(form) | {"has_past": has_past}), context, role).write()
        inputs |= writer.inputs
        constants |= writer.constants
        outputs = [onnx.ValueInfoProto(name=name) for name in writer.outputs]
        branches[role] = helper.make_graph(writer.nodes, role, [], outputs)

    choice = node("If", "use_cache_branch", writer.outputs, **branches)
    return make_model(choice, inputs, constants=constants)


def encoder_model(listens):
    writer = DecoderWriter(Form(), 0)
    if listens:
        inputs = {"input_features": ["batch_size", 80, 100]}
        frames = writer.op("Transpose", "input_features", perm=[0, 2, 1])
        x = writer.linear("sound", frames, WIDTH, 80)
    else:
        inputs = {"input_ids": TOKENS, "attention_mask": TOKENS}
        x = writer.op("Gather", writer.weights("source", VOCABULARY, WIDTH), "input_ids")
    writer.op("Identity", writer.norm(x), output="last_hidden_state")
    return make_model(writer.nodes, inputs, constants=writer.constants)
