"""Compiles the Triton kernels of a file into a C++ header, for sdk/triton.h. It needs no GPU."""

import argparse
import importlib.util
import itertools
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

try:
    import triton
    from triton.backends.compiler import GPUTarget
except ImportError:
    sys.exit(
        f"{sys.executable} has no Triton. Run `pip install triton` with it, or name another Python "
        "with -DPython_EXECUTABLE"
    )

WARP_SIZE = 32
MOST_ARGUMENTS = 64

# The types that sdk/triton.h can pass, and the mark of one that is often a multiple of 16.
ARGUMENT = re.compile(r"(\*?(?:i1|[iu](?:8|16|32|64)|fp(?:16|32|64)|bf16))(:16)?")


@dataclass
class Kernel:
    function: Any
    configs: list[Any]

    @staticmethod
    def of(decorated: Any) -> "Kernel":
        is_tuned = isinstance(decorated, triton.runtime.Autotuner)
        function = decorated.fn if is_tuned else decorated
        if not isinstance(function, triton.JITFunction):
            sys.exit(
                "SIGNATURES has a key that is no @triton.jit function, alone or right under "
                "@triton.autotune. @triton.heuristics would need Python at run time"
            )

        kernel = Kernel(function, decorated.configs if is_tuned else [triton.Config({})])
        if any(config.pre_hook for config in kernel.configs):
            kernel.refuse("a configuration's pre_hook would need Python at run time")
        return kernel

    @property
    def name(self) -> str:
        return str(self.function.__name__)

    def refuse(self, reason: str) -> NoReturn:
        sys.exit(f"the kernel {self.name}: {reason}")

    def constants(self, config: Any) -> dict[str, Any]:
        parameters = [each for each in self.function.params if each.is_constexpr]
        values = {each.name: each.default for each in parameters if each.has_default}
        values |= config.kwargs
        for each in parameters:
            if each.name not in values:
                self.refuse(f"{each.name} has neither a default nor a value in each configuration")
        return values

    def arguments(self, signature: str, config: Any) -> tuple[dict[str, str], list[str]]:
        """The type of each argument that is no constant, and the names of those that are marked."""
        names = [name for name in self.function.arg_names if name not in self.constants(config)]
        parts = [part.strip() for part in signature.split(",")]
        if len(parts) != len(names) or len(names) > MOST_ARGUMENTS:
            self.refuse(
                f'"{signature}" must have a type for each of {", ".join(names)}, '
                f"and at most {MOST_ARGUMENTS}"
            )

        types, marked = {}, []
        for name, part in zip(names, parts, strict=True):
            match = ARGUMENT.fullmatch(part)
            if match is None:
                self.refuse(f'"{part}" is no type, such as *fp16, *fp32:16, i64 or fp32')
            types[name] = match[1]
            marked += [name] if match[2] else []
        return types, marked

    def compile(self, config: Any, types: dict[str, str], marked: list[str], gpu: int) -> Any:
        names = self.function.arg_names
        source = triton.compiler.ASTSource(
            self.function,
            {name: types.get(name, "constexpr") for name in names},
            self.constants(config),
            {(names.index(name),): [["tt.divisibility", 16]] for name in marked},
        )
        compiled = triton.compile(source, GPUTarget("cuda", gpu, WARP_SIZE), options_of(config))

        needs = compiled.metadata
        if needs.num_ctas > 1 or needs.global_scratch_size or needs.profile_scratch_size:
            self.refuse("num_ctas above 1, and tensor descriptors, are not supported")
        return compiled


def options_of(config: Any) -> dict[str, Any]:
    return {name: value for name, value in config.all_kwargs().items() if name not in config.kwargs}


def literal(data: bytes) -> str:
    """Compilers read a string much faster than a list of numbers."""
    plain = re.sub(rb"[^\w ,=*]", lambda match: b"\\%03o" % match[0][0], data)
    return f'"{plain.decode()}"'


def config_row(kernel: Kernel, config: Any) -> str:
    settings = config.kwargs | options_of(config)
    del settings["num_ctas"]
    tactic = ",".join(f"{name}={value}" for name, value in settings.items())
    constants = ", ".join(
        f'{{"{name}", {int(value)}}}'
        for name, value in kernel.constants(config).items()
        if isinstance(value, int)
    )
    return f"{{{literal(tactic.encode())}, {{{constants}}}}}"


def binaries(kernel: Kernel, signatures: list[str], gpus: list[int]) -> Iterator[tuple[str, bytes]]:
    """The start of a TritonBinary, and its cubin."""
    for (index, config), signature, gpu in itertools.product(
        enumerate(kernel.configs), signatures, sorted(gpus, reverse=True)
    ):
        types, marked = kernel.arguments(signature, config)

        # A mark is only a hint, so there is always code that does without it.
        for assumed in [marked, []] if marked else [[]]:
            compiled = kernel.compile(config, types, assumed, gpu)
            bits = sum(1 << place for place, name in enumerate(types) if name in assumed)
            threads, shared = compiled.metadata.num_warps * WARP_SIZE, compiled.metadata.shared
            row = f'{index}, "{", ".join(types.values())}", {bits}U, {gpu}, {threads}, {shared}'
            yield row, compiled.asm["cubin"]


def definition(kernel: Kernel, signatures: list[str], gpus: list[int]) -> str:
    text, rows = "", []
    for number, (row, cubin) in enumerate(binaries(kernel, signatures, gpus)):
        array = f"{kernel.name}_cubin_{number}"
        text += f"alignas(16) inline constexpr char {array}[] = {literal(cubin)};\n"
        rows.append(f"{{{row}, {array}}}")

    configs = [config_row(kernel, config) for config in kernel.configs]
    lists = ", ".join("{\n  " + ",\n  ".join(each) + "}" for each in (configs, rows))
    declaration = f"inline const mini_infer::sdk::TritonKernel {kernel.name}"
    return f'{text}{declaration}("{kernel.name}", {lists});\n'


def load(path: Path) -> ModuleType:
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("header", type=Path)
    parser.add_argument("architectures", type=int, nargs="+", help="such as 90 for sm_90")
    options = parser.parse_args()

    listed = getattr(load(options.source), "SIGNATURES", None)
    if not isinstance(listed, dict) or not all(isinstance(x, list) and x for x in listed.values()):
        sys.exit(f"{options.source} needs SIGNATURES: a dict with a list of them for each kernel")

    kernels = "\n".join(
        definition(Kernel.of(decorated), signatures, options.architectures)
        for decorated, signatures in listed.items()
    )
    namespace = re.sub(r"\W|^(?=\d)", "_", options.source.stem)
    options.header.write_text(
        f"// Compiled by Triton {triton.__version__}.\n#pragma once\n\n"
        f'#include "mini_infer/sdk/triton.h"\n\nnamespace {namespace} {{\n\n{kernels}\n}}\n'
    )


if __name__ == "__main__":
    main()
