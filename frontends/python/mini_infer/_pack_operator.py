"""An operator that is written in Python, as a schema and a creator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from mini_infer import _core
from mini_infer._pack_arrays import ON_HOST, DlpackArrays, NumpyArrays
from mini_infer._pack_cuda import current_gpu, on_engines_stream
from mini_infer._pack_dims import raw_dim
from mini_infer._pack_graph import Node, TensorType, code_of, dtype_of
from mini_infer._pack_plugin import ConfiguredPlugin, Port
from mini_infer._pack_signature import Signature
from mini_infer._types import CODES

DECLINED = 8  # The ABI's status.

Rule = Callable[[Sequence[Any], dict[str, Any]], Any]

# What else the host may store a type as, the faster first.
_HALVES = [CODES["float16"], CODES["bfloat16"]]
_STORED_AS = {CODES["float32"]: [*_HALVES, CODES["float32"]]} | {
    half: [half, CODES["float32"]] for half in _HALVES
}


def _type_and_shape(described: Any, inputs: Sequence[Any]) -> tuple[int, Sequence[Any]]:
    """Of what a rule has returned: an input, a TensorType, or a bare shape."""
    if isinstance(described, tuple | list):
        described = TensorType(described)
    if not hasattr(described, "shape"):
        raise TypeError(f"a rule must give an input, a shape or a TensorType, not {described!r}")

    if described.dtype is not None:
        return code_of(described.dtype), described.shape
    if not inputs or inputs[0] is None:
        raise TypeError("without a first input, a rule must give a TensorType with a dtype")
    return code_of(inputs[0].dtype), described.shape


@dataclass(frozen=True)
class Operator:
    domain: str
    op_type: str
    versions: tuple[int, int]
    device: str
    function: Callable[..., Any]
    signature: Signature
    outputs: int
    infer: Rule | None
    state: Rule | None
    types: frozenset[int] | None
    declines: Callable[[Node], str | None] | None
    arrays: Callable[[Any], Any] | None
    is_random: bool
    defines: bool

    def _fields_of(self, node: Node) -> dict[str, Any]:
        fields = {}
        for field in self.signature.fields:
            if (value := node.field(field.name)) is not None:
                fields[field.name] = field.convert(value)
            elif not field.is_required:
                fields[field.name] = field.default
        return fields

    def infer_outputs(self, access: _core.GraphAccess, handle: int) -> None:
        node = Node(access, handle)
        inputs = node.inputs
        if self.infer is None:
            outputs = [inputs[0]] * self.outputs
        else:
            outputs = self.infer(inputs, self._fields_of(node))
            outputs = [outputs] if self.outputs == 1 else list(outputs)
        if len(outputs) != self.outputs:
            raise TypeError(f"its rule gives {len(outputs)} outputs, not {self.outputs}")

        for index, output in enumerate(outputs):
            code, shape = _type_and_shape(output, inputs)
            if "out" in self.signature.keywords and (
                code == CODES["string"] or any(size is None for size in shape)
            ):
                raise TypeError("`out` cannot hold strings, or a size that the data decides")
            dims = [access.late_dim() if size is None else raw_dim(access, size) for size in shape]
            access.set_output(index, code, dims)

    def create(self, access: _core.GraphAccess, handle: int) -> tuple[list[list[int]], object]:
        """Returns the node's formats, and the function that configures it."""
        node = Node(access, handle)
        fewest, most = self.signature.inputs
        if not fewest <= len(node.inputs) <= most or len(node.outputs) > self.outputs:
            raise _core.Refusal(DECLINED, b"its function has other inputs or outputs")
        if self.declines and (reason := self.declines(node)):
            raise _core.Refusal(DECLINED, reason.encode() if isinstance(reason, str) else b"")

        codes = [value._code if value else 0 for value in node.inputs + node.outputs]
        formats = [codes]
        if self.types is not None:
            typed = next(filter(None, codes))
            stored = [each for each in _STORED_AS.get(typed, [typed]) if each in self.types]
            formats = [[each if code == typed else code for code in codes] for each in stored]
        return formats, partial(self._configure, self._fields_of(node), len(node.inputs))

    def _configure(
        self, fields: dict[str, Any], input_count: int, call: _core.CallAccess
    ) -> Callable[[_core.CallAccess], None]:
        ports = [port and (port[0], tuple(port[1])) for port in call.describe_ports()]
        inputs, outputs = ports[:input_count], ports[input_count:]
        outputs += [None] * (self.outputs - len(outputs))

        state: Port | None = None
        if self.state:
            types = [port and TensorType(port[1], dtype_of(port[0])) for port in inputs]
            code, shape = _type_and_shape(self.state(types, fields), types)
            if code == CODES["string"]:
                raise TypeError("a state cannot hold strings")
            state = code, tuple(shape)
            call.reserve_state(*state)

        gpu = current_gpu() if self.device == "cuda" else ON_HOST
        arrays = DlpackArrays(self.arrays, gpu) if self.arrays or gpu != ON_HOST else NumpyArrays()
        takes_out = "out" in self.signature.keywords
        run = ConfiguredPlugin(self.function, fields, arrays, inputs, outputs, state, takes_out).run
        return run if gpu == ON_HOST else on_engines_stream(run, gpu)


def register_operators(operators: Sequence[Operator], registrar: _core.Registrar) -> None:
    """An operator's functions for several devices share one schema: that of one with a rule."""
    families: dict[tuple[str, str, tuple[int, int]], list[Operator]] = {}
    for each in operators:
        if each.defines:
            families.setdefault((each.domain, each.op_type, each.versions), []).append(each)

    registrar.accept_strings(True)
    for name, family in families.items():
        head = max(family, key=lambda each: each.infer is not None)
        fields = [field.for_schema() for field in head.signature.fields]
        is_random = any(each.is_random for each in family)
        inputs, outputs = head.signature.inputs, (1, head.outputs)
        if head.infer is None:
            inputs = max(inputs[0], 1), inputs[1]
        registrar.add_schema(*name, inputs, outputs, fields, is_random, head.infer_outputs)

    for each in operators:
        registrar.accept_strings(each.device == "cpu" and each.arrays is None)
        registrar.add_creator(each.domain, each.op_type, each.versions, each.device, each.create)
    registrar.accept_strings(True)
