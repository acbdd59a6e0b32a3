"""ONNX Runtime's option objects, and the settings that they stand for."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from mini_infer import _core

_LOG_LEVELS = ("debug", "info", "warning", "error")


def _level_of(severity: int) -> int:
    """ONNX Runtime has one more level, for fatal errors."""
    return min(max(severity, 0), len(_LOG_LEVELS) - 1)


def set_default_logger_severity(severity: int) -> None:
    """From 0 (debug) to 3 (errors only), for the whole process."""
    _core.set_log_level(_level_of(severity))


class GraphOptimizationLevel(IntEnum):
    """Every level but the first turns on all rewrites."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


@dataclass(slots=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0  # Has no effect: steps run one after another.
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    log_severity_level: int = -1

    def settings(self) -> dict[str, Any]:
        """The config's keys for the options that have been changed."""
        settings: dict[str, Any] = {}
        if self.intra_op_num_threads != 0:
            settings["threads"] = self.intra_op_num_threads
        if self.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL:
            settings["optimize"] = False
        if self.log_severity_level >= 0:
            settings["log_level"] = _LOG_LEVELS[_level_of(self.log_severity_level)]
        return settings


class RunOptions(_core.StopFlag):
    """Setting `terminate`, from any thread, cancels the runs that were given these options."""
