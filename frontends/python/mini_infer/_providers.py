"""ONNX Runtime's execution providers, as names for devices."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mini_infer import _core
from mini_infer._config import make_config
from mini_infer._errors import Error
from mini_infer._nvidia import load_wheel_libraries

Provider = str | tuple[str, Mapping[str, Any]]

CPU = "CPUExecutionProvider"
_SUFFIX = "ExecutionProvider"


def provider_of(device: str) -> str:
    return device.partition(":")[0].upper() + _SUFFIX


def _problem_with(device: str, pack_dirs: list[Path]) -> str:
    if device.partition(":")[0] == "cpu":
        return ""
    load_wheel_libraries()
    return _core.device_problem(make_config(None, {"device": device, "pack_dirs": pack_dirs}))


def get_available_providers() -> list[str]:
    """The providers that work on this machine, the fastest first."""
    return [provider_of(device) for device in ("cuda", "cpu") if not _problem_with(device, [])]


def choose_device(
    providers: Sequence[Provider],
    provider_options: Sequence[Mapping[str, Any]] | None,
    pack_dirs: list[Path],
) -> str:
    """The device of the first provider that is available, or else the CPU."""
    if isinstance(providers, str):
        raise Error(f"providers must be a list, such as ['{providers}']")
    if provider_options is not None and len(provider_options) != len(providers):
        raise Error("provider_options must have one entry for each of the providers")

    for index, provider in enumerate(providers):
        listed = provider_options[index] if provider_options else {}
        name, options = (provider, listed) if isinstance(provider, str) else provider

        device = f"{name.removesuffix(_SUFFIX).lower()}:{options.get('device_id', 0)}"
        problem = _problem_with(device, pack_dirs)
        if not problem:
            return device
        warnings.warn(f"{name} is not available, and gives way: {problem}", stacklevel=3)
    return "cpu"
