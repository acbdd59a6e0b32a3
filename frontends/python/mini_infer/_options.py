"""ONNX Runtime's option objects, and the settings that they stand for."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

from mini_infer import _core
from mini_infer._errors import Error, unsupported
from mini_infer._ort_value import OrtValue
from mini_infer._providers import OrtEpDevice, Provider, get_available_providers

_LOG_LEVELS = ("debug", "info", "warning", "error")

# The entries that write a file or change what a session means, each with the value that does not.
# All others steer ONNX Runtime's insides, or allow it to be less exact.
_REFUSED_ENTRIES = {
    "ep.context_enable": "0",
    "session.collect_node_memory_stats_to_file": "",
    "session.compile_only": "0",
    "session.debug_layout_transformation": "0",
    "session.gqa_value_layout": "BNSH",
    "session.load_model_format": "ONNX",
    "session.moe_expert_counter_state_file": "",
    "session.save_model_format": "ONNX",
}

_process_settings: dict[str, Any] = {}


def _level_of(severity: int) -> int:
    """ONNX Runtime has one more level, for fatal errors."""
    return min(max(severity, 0), len(_LOG_LEVELS) - 1)


def set_default_logger_severity(severity: int) -> None:
    """Sets what is logged, from 0 (debug) to 3 (errors only), for the whole process."""
    _core.set_log_level(_level_of(severity))


def set_seed(seed: int) -> None:
    """Makes the random operators of later sessions repeat."""
    _process_settings["seed"] = int(seed) % 2**63


def _entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise Error(f"the options have no entry '{key}'")
    return entries[key]


class GraphOptimizationLevel(IntEnum):
    """Every level but the first turns on all rewrites."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Has no effect: a run's steps always come one after another."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """Has no effect: the planner orders the steps."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


@dataclass(slots=True, eq=False)
class SessionOptions:
    """ONNX Runtime's options for a session. New code can give the session keywords instead.

    | Attribute | Effect |
    | --- | --- |
    | `intra_op_num_threads` | The config's `threads`, unless it is 0 |
    | `graph_optimization_level` | `ORT_DISABLE_ALL` turns the rewrites off |
    | `log_severity_level` | From 0 (debug) to 3 (errors only), for the whole process |
    | `enable_profiling`, `profile_file_prefix` | See `InferenceSession.end_profiling` |
    | `optimized_model_filepath` | Gets a copy of the model as it is |

    The other attributes have no effect.
    """

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0  # Has no effect: steps run one after another.
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    log_severity_level: int = -1
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    # These steer only ONNX Runtime's insides.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _dims: dict[str, int] = field(default_factory=dict, init=False)
    _initializers: dict[str, NDArray[Any]] = field(default_factory=dict, init=False, repr=False)
    _providers: list[Provider] = field(default_factory=list, init=False)
    _cancels_loading: bool = field(default=False, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Refuses an entry that would write a file or change a result. Most have no effect."""
        if value != _REFUSED_ENTRIES.get(key, value):
            raise unsupported(f"{key} = '{value}'", "it would write a file or change a result")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """The value of an entry that has been added."""
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes a size that the model leaves open under a name, such as "batch"."""
        self._dims[name] = int(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """The size stays open, which changes no result."""

    def add_initializer(self, name: str, ortvalue: OrtValue) -> None:
        """Takes the place of the model's initializer of that name."""
        self._initializers[name] = ortvalue.numpy()

    def add_external_initializers(self, names: object, values: object) -> None:
        """Not supported: keep external data in the model's folder."""
        raise unsupported("add_external_initializers", "keep external data in the model's folder")

    def add_external_initializers_from_files_in_memory(self, *files: object) -> None:
        """Not supported: keep external data in the model's folder."""
        raise unsupported(
            "add_external_initializers_from_files_in_memory",
            "keep external data in the model's folder",
        )

    def register_custom_ops_library(self, path: object) -> None:
        """Not supported: operators come from packs."""
        raise unsupported(f"register_custom_ops_library ({path})", "its operators come from packs")

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        """Adds a provider to try, for a session that is given no `providers`."""
        self._providers.append((name, dict(options)))

    def add_provider_for_devices(
        self, devices: Sequence[OrtEpDevice], options: Mapping[str, Any]
    ) -> None:
        """As `add_provider`, for devices from `onnxruntime.get_ep_devices`."""
        for device in devices:
            self.add_provider(device.ep_name, options)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        """`PREFER_GPU` and `MAX_PERFORMANCE` take the GPU if there is one. Others take the CPU."""
        policies = OrtExecutionProviderDevicePolicy
        if policy in (policies.PREFER_GPU, policies.MAX_PERFORMANCE):
            self._providers += get_available_providers()

    def set_provider_selection_policy_delegate(self, delegate: object) -> None:
        """Not supported: name the providers instead."""
        raise unsupported("set_provider_selection_policy_delegate", "name the providers instead")

    def has_providers(self) -> bool:
        """Whether a provider has been added."""
        return bool(self._providers)

    def set_load_cancellation_flag(self, cancel: bool) -> None:
        """Cancels loading. A session looks at the flag before and after it loads its model."""
        self._cancels_loading = cancel

    def _settings(self) -> dict[str, Any]:
        """The config's keys for the options that have been changed."""
        settings = dict(_process_settings)
        if self.intra_op_num_threads > 0:
            settings["threads"] = self.intra_op_num_threads
        if self.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL:
            settings["optimize"] = False
        if self.log_severity_level >= 0:
            settings["log_level"] = _LOG_LEVELS[_level_of(self.log_severity_level)]
        if self._entries.get("session.disable_cpu_ep_fallback") == "1":
            settings["cpu_fallback"] = "error"
        return settings

    def _snapshot(self) -> "SessionOptions":
        """A copy that shares only the initializers' elements."""
        return copy.deepcopy(self, {id(array): array for array in self._initializers.values()})


class RunOptions(_core.StopFlag):
    """Setting `terminate`, from any thread, cancels the runs that were given these options."""

    # These, and every entry, steer only ONNX Runtime's insides.
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    only_execute_path_to_fetches = False

    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Keeps the entry, which has no effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """The value of an entry that has been added."""
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> None:
        """Not supported: feed the adapter's weights as inputs."""
        raise unsupported("add_active_adapter", "feed the adapter's weights as inputs")
