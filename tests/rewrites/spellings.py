"""Activations, normalisations and attention, as exporters spell them out."""

import math

import numpy as np
from support import randn

ROOT_2 = math.sqrt(2)
TANH_SCALE = math.sqrt(2 / math.pi)
LOWEST = float(np.finfo(np.float32).min)


def erf_gate(g, x, divisor=ROOT_2, one=1.0):
    return g.Add(g.Erf(g.Div(x, divisor)), one)


def tanh_gate(g, x, cubic=0.044715):
    return g.Add(1.0, g.Tanh(g.Mul(TANH_SCALE, g.Add(x, g.Mul(cubic, g.Pow(x, 3.0))))))


def factored_tanh_gate(g, x):
    inner = g.Add(1.0, g.Mul(g.Mul(x, 0.044715), x))
    return g.Add(g.Tanh(g.Mul(g.Mul(x, 0.7978845608), inner)), 1.0)


# Each name gives the operator that it is recognised as, and the spelling.
SPELLED_ACTIVATIONS = {
    "gelu_half_last": ("Gelu", lambda g, x: g.Mul(g.Mul(x, erf_gate(g, x)), 0.5)),
    "gelu_half_gate": ("Gelu", lambda g, x: g.Mul(x, g.Mul(0.5, erf_gate(g, x)))),
    "gelu_half_first": ("Gelu", lambda g, x: g.Mul(erf_gate(g, x), g.Mul(x, 0.5))),
    "gelu_halved": ("Gelu", lambda g, x: g.Div(g.Mul(erf_gate(g, x), x), 2.0)),
    "gelu_tanh": ("Gelu", lambda g, x: g.Mul(g.Mul(0.5, x), tanh_gate(g, x))),
    "gelu_tanh_factored": ("Gelu", lambda g, x: g.Mul(g.Mul(0.5, x), factored_tanh_gate(g, x))),
    "silu": ("Swish", lambda g, x: g.Mul(g.Sigmoid(x), x)),
    "hard_swish": ("HardSwish", lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6))),
    "hard_swish_clip": (
        "HardSwish",
        lambda g, x: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0),
    ),
}

PLAIN_ACTIVATIONS = {
    "relu": lambda g, x: g.Relu(x),
    "relu6": lambda g, x: g.Clip(x, 0.0, 6.0),
    "upper_bound": lambda g, x: g.Clip(x, None, 0.5),
    "leaky_relu": lambda g, x: g.LeakyRelu(x, alpha=0.2),
    "sigmoid": lambda g, x: g.Sigmoid(x),
    "tanh": lambda g, x: g.Tanh(x),
    "hard_sigmoid": lambda g, x: g.HardSigmoid(x, alpha=0.3, beta=0.4),
}

ACTIVATIONS = PLAIN_ACTIVATIONS | {name: spell for name, (_, spell) in SPELLED_ACTIVATIONS.items()}


def mean(g, x, axes=(-1,), **attributes):
    if g.opset < 18:
        return g.ReduceMean(x, axes=list(axes), **attributes)
    return g.ReduceMean(x, list(axes), **attributes)


def root_mean_square(g, x, axes=(-1,)):
    return g.Sqrt(g.Add(mean(g, g.Pow(x, 2.0), axes), 0.01))


def normalize(g, x, axes=(-1,)):
    deviation = g.Sub(x, mean(g, x, axes))
    return g.Div(deviation, root_mean_square(g, deviation, axes))


def layer_norm(g, x, width):
    return g.Add(g.Mul(normalize(g, x), randn(width)), randn(width))


def linear(g, x, rows, columns, bias=True):
    product = g.MatMul(x, randn(rows, columns) / np.float32(math.sqrt(rows)))
    return g.Add(randn(columns), product) if bias else product


def split_heads(g, x, size, perm=(0, 2, 1, 3)):
    shape = g.Concat(g.Shape(x, end=2), [-1], [size], axis=0)
    return g.Transpose(g.Reshape(x, shape), perm=perm)


def merge_heads(g, x):
    rows = g.Transpose(x, perm=[0, 2, 1, 3])
    return g.Reshape(rows, g.Concat(g.Shape(rows, end=2), [-1], axis=0))


def swap_last_axes_in_3d(g, x):
    """How the dynamo exporter transposes the keys."""
    rows, columns = g.Shape(x, start=2, end=3), g.Shape(x, start=3)
    swapped = g.Transpose(g.Reshape(x, g.Concat([-1], rows, columns, axis=0)), perm=[0, 2, 1])
    return g.Reshape(swapped, g.Concat(g.Shape(x, end=2), columns, rows, axis=0))


def eager_attention(g, query, transposed_key, value, mask=None):
    scores = g.Div(g.MatMul(query, transposed_key), 2.5)
    return g.MatMul(g.Softmax(g.Add(scores, mask) if mask else scores, axis=-1), value)


def sdpa_attention(g, query, transposed_key, value, mask=None, nan_becomes=0.0):
    scores = g.MatMul(g.Mul(query, 0.6), g.Mul(transposed_key, 0.6))
    weights = g.Softmax(g.Add(scores, mask) if mask else scores, axis=-1)
    return g.MatMul(g.Where(g.IsNaN(weights), nan_becomes, weights), value)


def self_attention(g, x, heads, size, core=eager_attention, mask=None):
    width = heads * size
    query, key, value = (linear(g, x, width, width) for _ in range(3))
    if core is sdpa_attention:
        key = swap_last_axes_in_3d(g, split_heads(g, key, size))
    else:
        key = split_heads(g, key, size, perm=(0, 2, 3, 1))
    query, value = split_heads(g, query, size), split_heads(g, value, size)
    return merge_heads(g, core(g, query, key, value, mask))
