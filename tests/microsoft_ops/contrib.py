"""Checks one node of the domain com.microsoft against ONNX Runtime."""

import numpy as np
from support import check, expected_outputs, make_model, node, randn, refusal, run

DOMAIN = "com.microsoft"


def contrib_model(op, inputs, outputs="y", *, fed=None, domain=DOMAIN, **fields):
    """Returns the model and its feed.

    `inputs` are the node's, in order, with None for one that it leaves out. Those named in `fed`,
    or else the first, are the model's inputs, and the rest are constants.
    """
    given = {name: np.asarray(value) for name, value in inputs.items() if value is not None}
    fed = fed.split() if fed else list(given)[:1]
    feed = {name: given[name] for name in fed if name in given}
    constants = {name: value for name, value in given.items() if name not in fed}

    names = [name if name in given else "_" for name in inputs]
    while names[-1] == "_":
        names.pop()
    tested = node(op, names, outputs, name="tested", domain=domain, **fields)
    return make_model(tested, feed, constants=constants), feed


def pack_codes(codes, bits):
    """Packs along the last axis, low bits first, and pads that to whole bytes."""
    per_byte = 8 // bits
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % per_byte)])
    grouped = padded.reshape(*codes.shape[:-1], -1, per_byte)
    return (grouped << bits * np.arange(per_byte)).sum(-1).astype(np.uint8)


def random_codes(bits, *shape):
    return (np.abs(randn(*shape)) * 1e4).astype(np.int64) % 2**bits


def check_contrib(settings, op, inputs, outputs="y", *, expected=None, **fields):
    """`expected` is for the operators that ONNX Runtime has no CPU kernel for."""
    model, feed = contrib_model(op, inputs, outputs, **fields)
    check(model, feed, peer="ort", expected=expected, **settings)


def check_steps(settings, op, inputs, **fields):
    """For a quantised result. Two engines may round a value that lies near a tie differently."""
    model, feed = contrib_model(op, inputs, **fields)
    expected = expected_outputs(model, [feed], "ort")[0]["y"]
    actual = run(model, feed, **settings)["y"]
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert len(np.unique(expected)) > 5, "the case's scales hide its result"

    steps = np.abs(actual.astype(np.int64) - expected)
    assert steps.max() <= 1
    assert steps.mean() <= 0.02


def refusal_of(op, inputs, outputs="y", **fields):
    message = refusal(contrib_model(op, inputs, outputs, **fields)[0])
    assert "tested" in message
    return message
