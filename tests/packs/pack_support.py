"""Where the build puts the example packs and the tests' own, and small models for them."""

import json
import os
import subprocess
from pathlib import Path

from support import PREFIX, ROOT, inspect, make_model, node, randn

EXAMPLE_SOURCES = ROOT / "examples/packs"

# tests/abi names others, which are built against the headers of other versions.
EXAMPLE_PACKS = Path(os.environ.get("MINI_INFER_EXAMPLE_PACKS", PREFIX / "examples/packs"))


def example(name):
    """The folder that holds one example's packs."""
    return EXAMPLE_PACKS / name


def fixture(name):
    return PREFIX / "tests/packs" / name


def findings(pack, *arguments, status=0):
    """What `mini-infer check` says, by subject and check."""
    command = [PREFIX / "bin/mini-infer", "check", pack, "--json", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    checks = json.loads(done.stdout)["checks"]
    assert done.returncode == status, "\n".join(
        "{subject} ({check}): {message}".format(**each) for each in checks if each["message"]
    )
    return {(each["subject"], each["check"]): each for each in checks}


def passed(report, subject):
    return {
        check
        for (name, check), each in report.items()
        if name.endswith(subject) and each["outcome"] == "passed"
    }


def steps(model, **settings):
    return inspect(model, **settings)["steps"]


def convolutions(*between):
    """Conv, the given nodes from `a` to `b`, and Conv."""
    nodes = [
        node("Conv", "x w1 bias", "a", name="first", pads=[1, 1, 1, 1]),
        *between,
        node("Conv", "b w2", "y", name="second", strides=[2, 1]),
    ]
    constants = {"w1": randn(11, 3, 3, 3) / 5, "bias": randn(11), "w2": randn(6, 11, 2, 3) / 8}
    return make_model(nodes, {"x": ["batch", 3, "height", "width"]}, constants=constants)
