"""Random models with open sizes, sizes that the data decides, quantisation, If, Loop and Scan."""

import graph_pieces as pieces
import numpy as np
from graph_scope import Scope, Value, is_fixed, typed
from onnx import TensorProto, helper

MAX_DEPTH = 2
INPUT_SETS = 4


def grow(s, x, count, choices):
    """Applies that many pieces, one after another."""
    while count > 0:
        nests = s.depth < MAX_DEPTH and s.chance(0.15)
        keeps_shape = choices is pieces.SAME_SHAPE_PIECES
        piece = s.rng.choice(choices if not nests else [loop] if keeps_shape else CONTROL_PIECES)
        if y := piece(s, x):
            if keeps_shape and y.dims != x.dims:
                continue
            s.pool.append(x := y)
            count -= 1
    return x


def condition(s, x):
    return s.rng.choice(
        [
            lambda: "flag",
            lambda: s.add("Greater", "count", 1),
            lambda: s.add("Greater", s.add("Size", x), 12),
            lambda: s.add("Greater", s.add("ReduceSum", x, keepdims=0), 0.137),
            lambda: s.name_of(s.chance(0.5)),
        ]
    )()


def branches(s, x):
    choices = s.rng.choice([pieces.SAME_SHAPE_PIECES, ALL_PIECES])
    results, bodies = [], []
    for _ in range(2):
        inner = Scope(outer=s)
        results.append(grow(inner, x, s.rng.randint(1, 3), choices))
        bodies.append(inner.body([], [typed(results[-1].name)]))

    y = s.add("If", condition(s, x), then_branch=bodies[0], else_branch=bodies[1])
    if results[0].rank != results[1].rank:
        return Value(s.add("Flatten", y, axis=1), (s.fresh("size"), s.fresh("size")))
    pairs = zip(results[0].dims, results[1].dims, strict=True)
    return Value(y, tuple(a if a == b else s.fresh("size") for a, b in pairs))


def loop(s, x):
    """It carries a state, a tensor that grows, a sequence, and a value that it leaves alone."""
    inner = Scope(outer=s)
    turn, goes_on, items = s.fresh("turn"), s.fresh("goes_on"), s.fresh("items")
    axis = pieces.any_axis(s, x)
    state, kept = Value(s.fresh(), x.dims), Value(s.fresh(), x.dims)
    grown = Value(s.fresh(), x.with_dim(axis, s.fresh("size")))
    inner.pool += [grown, kept, state]

    step = inner.add("Mul", inner.add("Cast", turn, to=TensorProto.FLOAT), 0.25)
    start = Value(inner.add("Add", inner.add("Sub", state, kept), step), x.dims)
    result = grow(inner, start, s.rng.randint(1, 3), pieces.SAME_SHAPE_PIECES)
    stops_early = s.chance(0.3)
    outputs = [
        inner.add("Less", turn, 1) if stops_early else inner.add("Identity", goes_on),
        inner.add("Tanh", result),
        inner.add("Concat", grown, result, axis=axis),
        inner.add("Identity", kept) if s.chance(0.5) else kept.name,
        inner.add("SequenceInsert", items, result),
        inner.add("Neg", result),
    ]

    def sequence(name):
        return helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)

    body = inner.body(
        [
            typed(turn, TensorProto.INT64, ()),
            typed(goes_on, TensorProto.BOOL, ()),
            *(typed(value.name, dims=value.dims) for value in (state, grown, kept)),
            sequence(items),
        ],
        [
            typed(outputs[0], TensorProto.BOOL, ()),
            *map(typed, outputs[1:4]),
            sequence(outputs[4]),
            typed(outputs[5], dims=x.dims),
        ],
    )

    # After no turns, ONNX Runtime gives a stack 0 for each size that is open.
    all_fixed = all(map(is_fixed, x.dims))
    may_skip = all_fixed or s.chance(0.5)
    count = s.rng.choice([2, "count" if may_skip else s.add("Add", "count", 1)])
    unchanged = s.weights(*x.dims) if all_fixed and s.chance(0.5) else s.pick_like(x)
    first_items = s.add("SequenceConstruct", x)
    last, longer, same, last_items, stack = s.add_many(
        5, "Loop", count, np.True_, x, x, unchanged, first_items, body=body
    )

    joined = s.add("ConcatFromSequence", last_items, axis=axis)
    s.pool += [Value(name, x.with_dim(axis, s.fresh("size"))) for name in (longer, joined)]
    s.pool.append(Value(same, x.dims))
    if x.rank < pieces.MAX_RANK and (all_fixed or not may_skip):
        s.pool.append(Value(stack, (s.fresh("size"), *x.dims)))
    return Value(last, x.dims) if s.chance(0.5) else s.rng.choice(s.pool[-3:])


def scan(s, x):
    if x.rank < 2:
        return None
    inner, axis = Scope(outer=s), pieces.any_axis(s, x)
    state, row = (Value(s.fresh(), x.without_dim(axis)) for _ in range(2))
    inner.pool += [state, row]

    total = Value(inner.add("Add", state, row), row.dims)
    result = grow(inner, total, s.rng.randint(1, 2), pieces.SAME_SHAPE_PIECES)
    body = inner.body(
        [typed(value.name, dims=row.dims) for value in (state, row)],
        [typed(inner.add(op, result), dims=row.dims) for op in ("Tanh", "Neg")],
    )
    last, rows = s.add_many(
        2,
        "Scan",
        s.add("ReduceSum", x, [axis], keepdims=0),
        x,
        body=body,
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_output_axes=[axis],
        scan_input_directions=[s.rng.randint(0, 1)],
    )
    s.pool.append(Value(last, row.dims))
    return Value(rows, x.dims)


CONTROL_PIECES = [branches, branches, loop, loop, scan]
ALL_PIECES = [*pieces.PLAIN_PIECES, *[pieces.between_quantizers] * 5]


def random_model(seed):
    """Returns a model, and sets of inputs for it."""
    s = Scope(seed)
    words = ["batch", "length", "other"]
    dims = tuple(s.rng.choice([*words, 1, 3, 4, 8]) for _ in range(s.rng.randint(1, 4)))
    x = Value("x", dims)
    s.pool += [Value("z", x.with_dim(pieces.any_axis(s, x), s.rng.choice(words))), x]

    # An exporter may leave a size unnamed, or give two sizes one name.
    names = {word: s.rng.choice([word, word, word, None, "length"]) for word in words}
    inputs = {value.name: [names.get(dim, dim) for dim in value.dims] for value in s.pool}
    inputs |= {"flag": np.True_, "count": np.int64(0)}

    def feed():
        sizes = {word: s.rng.choice([1, 2, 2, 3, 5]) for word in words}
        tensors = {v.name: s.weights(*(sizes.get(d, d) for d in v.dims)) for v in s.pool[:2]}
        return tensors | {"flag": np.array(s.chance(0.5)), "count": np.array(s.rng.randint(0, 3))}

    for _ in range(s.rng.randint(2, 9)):
        grow(s, s.pick(), 1, ALL_PIECES)
    outputs = [s.pool[-1], *(value for value in s.pool[2:-1] if s.chance(0.25))]
    return s.model(inputs, outputs), [feed() for _ in range(INPUT_SETS)]
