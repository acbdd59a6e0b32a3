"""The decorators with which a pack is written in Python."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from numpy.typing import DTypeLike

from mini_infer._pack_builder import Example, Rewrite
from mini_infer._pack_graph import Node, code_of
from mini_infer._pack_loading import define
from mini_infer._pack_operator import Operator
from mini_infer._pack_signature import UNBOUNDED, Signature, with_wanted_fields

Function = TypeVar("Function", bound=Callable[..., Any])

# The ABI's MI_PHASE_*.
_PHASES = {"translate": -1000, "simplify": 100, "recognise": 200, "fuse": 300, "decompose": 500}


def operator(
    domain: str,
    op_type: str,
    *,
    infer: Callable[..., Any] | None = None,
    outputs: int = 1,
    device: str = "cpu",
    arrays: Callable[[Any], Any] | None = None,
    types: Iterable[DTypeLike] | None = None,
    declines: Callable[[Node], str | None] | None = None,
    state: Callable[..., Any] | None = None,
    random: bool = False,
    versions: tuple[int, int | None] = (1, None),
    defines: bool = True,
) -> Callable[[Function], Function]:
    """Makes a function an operator. Its keyword-only parameters are the node's attributes.

    - `infer`: gives the outputs' shapes from the inputs'. By default each is like the first input.
    - `outputs`: how many arrays the function returns.
    - `device`: "cpu", or "cuda" for tensors that come through DLPack, on the engine's stream.
    - `arrays`: makes each argument from a DLPack tensor, as `torch.from_dlpack` does.
    - `types`: those that the first input may have. By default, any.
    - `declines`: gives a reason to leave a node to the next pack, or None to take it.
    - `state`: gives the shape of the array `state`, which lasts from one run to the next.
    - `random`: equal inputs may give different results, so the node is never computed in advance.
    - `versions`: the first and the last opset of the domain.
    - `defines`: False to implement an operator that another pack defines.
    """
    if device not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu' or 'cuda', not {device!r}")
    if outputs < 1:
        raise ValueError("an operator needs at least one output")

    def decorate(function: Function) -> Function:
        signature = Signature.of(function)
        if ("state" in signature.keywords) != (state is not None):
            raise TypeError("`state=` and a keyword-only parameter `state` go together")
        if signature.inputs[1] == 0 and infer is None and defines:
            raise TypeError("an operator without inputs needs `infer=`")

        definition = Operator(
            domain="" if domain == "ai.onnx" else domain,
            op_type=op_type,
            versions=(versions[0], versions[1] or UNBOUNDED),
            device=device,
            function=function,
            signature=signature,
            outputs=outputs,
            infer=with_wanted_fields(infer) if infer else None,
            state=with_wanted_fields(state) if state else None,
            types=None if types is None else frozenset(map(code_of, types)),
            declines=declines,
            arrays=arrays,
            is_random=random or state is not None,
            defines=defines,
        )
        define((definition.domain, op_type, definition.versions, device), definition)
        return function

    return decorate


def rewrite(
    domain: str, op_type: str, *, phase: str = "recognise", device: str = ""
) -> Callable[[Function], Function]:
    """Calls `function(node, build)` for each node of an operator, while a model is planned.

    The function gets a `Node` and a `Builder`, and returns what is to replace the node's output, or
    None. The phases are, in their order, translate, simplify, recognise, fuse and decompose. With a
    device, the rewrite fires only in plans for that device.
    """
    if phase not in _PHASES:
        raise ValueError(f"phase must be one of {', '.join(_PHASES)}, not {phase!r}")

    def decorate(function: Function) -> Function:
        own_domain = "" if domain == "ai.onnx" else domain
        definition = Rewrite(own_domain, op_type, _PHASES[phase], device, function)
        define((Rewrite, own_domain, op_type, device, _key_of(function)), definition)
        return function

    return decorate


def example(function: Function) -> Function:
    """`function(build)` writes a small model, on which `mini-infer check` tries the pack."""
    define((Example, _key_of(function)), Example(function))
    return function


def _key_of(function: Callable[..., Any]) -> object:
    """Only a function that is defined again under its own name replaces an earlier one."""
    name = getattr(function, "__qualname__", "_")
    return function if name == "_" or "<" in name else (function.__module__, name)
