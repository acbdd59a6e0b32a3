"""End-to-end testing of the built engine: make a model, run it, and compare with a peer.

    model = make_model([node("Add", "x w", "y")], {"x": ["batch", 3]}, constants={"w": randn(3)})
    check(model, [{"x": randn(1, 3)}, {"x": randn(5, 3)}], **target)

Keyword settings are the config's keys, such as `device`, `precision`, `optimize` and `packs`.
"""

from support.compare import TOLERANCES, assert_close, check, expected_outputs, relative_error
from support.devices import (
    CPU_TARGETS,
    CUDA_TARGETS,
    INSTRUCTION_SETS,
    TARGETS,
    has_gpu,
    needs_gpu,
)
from support.engine import (
    PACK_DIR,
    PREFIX,
    ROOT,
    cli,
    cli_json,
    inspect,
    operators,
    refusal,
    run,
    run_sets,
    verify,
)
from support.models import ints, make_model, node, randn, reseed, write_case
from support.sanitizers import PLAIN_PYTHON, PRELOAD, SANITIZER, measures_memory

__all__ = [
    "CPU_TARGETS",
    "CUDA_TARGETS",
    "INSTRUCTION_SETS",
    "PACK_DIR",
    "PLAIN_PYTHON",
    "PREFIX",
    "PRELOAD",
    "ROOT",
    "SANITIZER",
    "TARGETS",
    "TOLERANCES",
    "assert_close",
    "check",
    "cli",
    "cli_json",
    "expected_outputs",
    "has_gpu",
    "inspect",
    "ints",
    "make_model",
    "measures_memory",
    "needs_gpu",
    "node",
    "operators",
    "randn",
    "refusal",
    "relative_error",
    "reseed",
    "run",
    "run_sets",
    "verify",
    "write_case",
]
