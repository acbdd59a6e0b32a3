"""What describes or steers only ONNX Runtime's insides. None of it changes a result."""

from dataclasses import dataclass
from enum import IntEnum

import mini_infer

from . import build_and_package_info


def get_version_string() -> str:
    return build_and_package_info.__version__


def get_build_info() -> str:
    return f"Mini-Infer {mini_infer.__version__}, as ONNX Runtime {get_version_string()}"


def print_debug_info() -> None:
    print(f"{get_build_info()}\nProviders: {', '.join(mini_infer.get_available_providers())}")


def has_collective_ops() -> bool:
    return False


def _accept(*arguments: object, **keywords: object) -> None:
    """Has no effect."""


# There is no telemetry, a session finds its own libraries, and each has its own memory and threads.
create_and_register_allocator = _accept
create_and_register_allocator_v2 = _accept
disable_telemetry_events = _accept
enable_telemetry_events = _accept
preload_dlls = _accept
set_default_logger_verbosity = _accept
set_global_thread_pool_sizes = _accept


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    __init__ = _accept
