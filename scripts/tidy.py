"""Runs clang-tidy on the given sources, several to a translation unit.

Most of its time goes to the headers, so sources with the same flags are read together. Sources
that the build leaves out, such as CUDA's on a machine without it, have no flags and are skipped.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build/release"
CLANG_TIDY = Path(sys.executable).with_name("clang-tidy")
LARGEST_UNIT = 12

# The name that a line declares at namespace scope, which two sources of a unit must not share.
DECLARATION = re.compile(
    r"^(?:(?:class|struct|enum class|enum|using(?! namespace)|#define) (\w+)"
    r"|[\w\[][^(={;\n]*[ &*>](\w+)(?:\(|\[| =|\{|;))",
    re.MULTILINE,
)

# Highway includes such a source again for each instruction set.
NEEDS_OWN_UNIT = re.compile(r"HWY_TARGET_INCLUDE|^int main\(", re.MULTILINE)


@dataclass
class Unit:
    flags: list[str]
    sources: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def flags_by_source() -> dict[Path, list[str]]:
    flags = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        compiled = Path(entry["file"]).resolve()
        flags[compiled] = [
            word for word in words[1 : words.index("-o")] if not word.startswith(("-O", "-W"))
        ]
        # A unity build lists only the file that includes the sources.
        if compiled.parent.name == "Unity":
            for name in re.findall(r'#include "(.+)"', compiled.read_text()):
                flags[Path(name).resolve()] = flags[compiled]
    return flags


def group(sources: list[Path]) -> list[Unit]:
    flags = flags_by_source()
    shared: list[Unit] = []
    alone: list[Unit] = []
    for source in filter(flags.__contains__, sources):
        text = source.read_text()
        if source.suffix == ".c" or NEEDS_OWN_UNIT.search(text):
            alone.append(Unit(flags[source], [source]))
            continue

        names = {first or second for first, second in DECLARATION.findall(text)}
        for unit in shared:
            has_room = len(unit.sources) < LARGEST_UNIT
            if has_room and unit.flags == flags[source] and unit.names.isdisjoint(names):
                break
        else:
            unit = Unit(flags[source])
            shared.append(unit)
        unit.sources.append(source)
        unit.names |= names
    return shared + alone


def run(source: Path, flags: list[str]) -> str:
    command = [str(CLANG_TIDY), "--quiet", str(source), "--", "-w", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    return "" if done.returncode == 0 else done.stdout + done.stderr


def findings(sources: list[Path], flags: list[str]) -> str:
    if len(sources) == 1:
        return run(sources[0], flags)

    with tempfile.NamedTemporaryFile("w", dir=BUILD, suffix=".cpp") as unit:
        unit.writelines(f'#include "{source}"  // NOLINT\n' for source in sources)
        unit.flush()
        text = run(Path(unit.name), flags)

    if "clang-diagnostic-error" not in text:
        return text

    # Two of them clash after all.
    half = len(sources) // 2
    return findings(sources[:half], flags) + findings(sources[half:], flags)


def main() -> int:
    units = group([Path(name).resolve() for name in sys.argv[1:]])
    failed = False
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for text in pool.map(lambda unit: findings(unit.sources, unit.flags), units):
            print(text, end="", flush=True)
            failed = failed or bool(text)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
