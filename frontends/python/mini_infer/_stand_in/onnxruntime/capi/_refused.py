"""What Mini-Infer cannot honour. These can be imported and named in annotations, but not used."""

from collections.abc import Callable
from typing import NoReturn

from mini_infer._errors import unsupported


def _refusal(name: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise unsupported(name, reason)

    return refuse


class AdapterFormat:
    __init__ = read_adapter = _refusal("AdapterFormat", "feed an adapter's weights as inputs")


class LoraAdapter:
    __init__ = _refusal("LoraAdapter", "feed an adapter's weights as inputs")


class ModelCompiler:
    __init__ = _refusal("ModelCompiler", "`mini-infer build` writes a plan file")


class SparseTensor:
    __init__ = _refusal("SparseTensor", "tensors must be dense")
    sparse_coo_from_numpy = sparse_csr_from_numpy = __init__


register_execution_provider_library = _refusal(
    "register_execution_provider_library", "its devices come from packs"
)
