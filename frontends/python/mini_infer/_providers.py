"""ONNX Runtime's execution providers, as names for devices."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

from mini_infer import _core
from mini_infer._config import make_config
from mini_infer._errors import Error
from mini_infer._memory import device_named
from mini_infer._nvidia import load_wheel_libraries

Provider = str | tuple[str, Mapping[str, Any]]

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
_SUFFIX = "ExecutionProvider"

# Programs write "no limit" as the largest size_t, or as the largest that Python calls a size.
_NO_LIMIT = 2**63 - 1


def provider_of(device: str) -> str:
    return device.partition(":")[0].upper() + _SUFFIX


def _problem_with(device: str, pack_dirs: list[Path]) -> str:
    if device == "cpu":
        return ""
    load_wheel_libraries()
    return _core.device_problem(make_config(None, {"device": device, "pack_dirs": pack_dirs}))


def get_all_providers() -> list[str]:
    """The providers of the stock packs, whether or not they work on this machine."""
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    """The providers that work on this machine, the fastest first."""
    return [provider_of(device) for device in ("cuda", "cpu") if not _problem_with(device, [])]


def get_device() -> str:
    """ "GPU" if CUDA works on this machine, and else "CPU"."""
    return "GPU" if CUDA in get_available_providers() else "CPU"


class OrtHardwareDeviceType(IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType
    device_id: int = 0


@dataclass(frozen=True)
class OrtEpDevice:
    ep_name: str
    device: OrtHardwareDevice
    ep_vendor: str = "Mini-Infer"
    ep_options: dict[str, str] = field(default_factory=dict)
    ep_metadata: dict[str, str] = field(default_factory=dict)


def get_ep_devices() -> list[OrtEpDevice]:
    """The first device of each available provider."""
    types = {CPU: OrtHardwareDeviceType.CPU, CUDA: OrtHardwareDeviceType.GPU}
    return [OrtEpDevice(name, OrtHardwareDevice(types[name])) for name in get_available_providers()]


@dataclass(frozen=True)
class Choice:
    """The provider that a session has got."""

    device: str = "cpu"
    options: dict[str, str] = field(default_factory=dict)

    def settings(self) -> dict[str, Any]:
        """The config's keys. The options that are not read here steer ONNX Runtime's insides."""
        settings: dict[str, Any] = {"device": self.device}
        if self.options.get("use_tf32", "0").lower() in ("1", "true"):
            settings["precision"] = "tf32"
        if (limit := self._number("gpu_mem_limit")) and limit < _NO_LIMIT:
            settings["memory_limit"] = limit
        return settings

    def stream(self) -> int | None:
        """The caller's cudaStream_t, which runs must come after."""
        return self._number("user_compute_stream") or None

    def _number(self, option: str) -> int:
        text = self.options.get(option, "0")
        try:
            return int(text, 0)
        except ValueError:
            raise Error(f"the provider option {option} must be an integer, not '{text}'") from None


def choose_provider(
    providers: Sequence[Provider],
    provider_options: Sequence[Mapping[str, Any]] | None,
    pack_dirs: list[Path],
) -> Choice:
    """The first that is available, or else the CPU."""
    if isinstance(providers, str):
        raise Error(f"providers must be a list, such as ['{providers}']")
    if provider_options is not None and len(provider_options) != len(providers):
        raise Error("provider_options must have one entry for each of the providers")

    for index, provider in enumerate(providers):
        listed = provider_options[index] if provider_options else {}
        name, options = (provider, listed) if isinstance(provider, str) else provider
        if name == CPU:
            break

        device = device_named(name.removesuffix(_SUFFIX), options.get("device_id", 0))
        problem = _problem_with(device, pack_dirs)
        if not problem:
            return Choice(device, {str(key): str(value) for key, value in options.items()})
        warnings.warn(f"{name} is not available, and gives way: {problem}", stacklevel=4)
    return Choice()
