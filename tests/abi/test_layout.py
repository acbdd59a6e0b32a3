"""All that a released ABI declares is still there, in the same place, of the same type."""

import re
import shutil
import subprocess

import pytest
from support import PREFIX, ROOT

FROZEN = ROOT / "tests/abi/v1/include"
CURRENT = ROOT / "abi/include"
LATER = PREFIX / "tests/abi/later/include"

PROGRAM = """
#include <cstddef>
#include <iostream>
#include <typeinfo>

#include "mini_infer/abi.h"

#define SIZE(S) std::cout << "sizeof(" #S ") " << sizeof(S) << "\\n";
#define VALUE(NAME) std::cout << #NAME " " << NAME << "\\n";
#define MEMBER(S, m) \\
  std::cout << #S "." #m " " << offsetof(S, m) << " " << sizeof(S::m) << " " \\
            << typeid(decltype(S::m)).name() << "\\n";
"""

# These embed a struct that may grow, or count the additions.
MAY_CHANGE = {"MI_ABI_MINOR", "mi_manifest_note.manifest"}


def declarations(folder):
    text = "".join(path.read_text() for path in sorted((folder / "mini_infer/abi").rglob("*.h")))
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.S)

    for name in re.findall(r'\b(MI_\w+)(?: =| +")', text):
        yield f"VALUE({name})"
    for struct, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.S):
        yield f"SIZE({struct})"
        for member in body.split(";")[:-1]:
            name = re.search(r"\(\*(\w+)\)|(\w+)(?:\[\d+\])?$", member)
            yield f"MEMBER({struct}, {name[1] or name[2]})"


@pytest.fixture
def facts(tmp_path):
    """What the compiler makes of one folder's declarations, given a folder of headers."""

    def compiled(declared, headers):
        source = PROGRAM + "int main() {\n" + "\n".join(declarations(declared)) + "\n}\n"
        program = tmp_path / "facts"
        command = ["c++", "-I", headers, "-x", "c++", "-", "-o", program]
        subprocess.run(command, input=source, text=True, check=True)
        lines = subprocess.check_output([program], text=True).splitlines()
        return dict(line.split(" ", 1) for line in lines)

    return compiled


def breaks(old, new):
    def has_grown(name):
        struct = re.fullmatch(r"sizeof\((\w+)\)", name)
        return struct and struct[1] != "mi_dim" and int(new[name]) > int(old[name])

    return [
        name for name in old.keys() - MAY_CHANGE if old[name] != new[name] and not has_grown(name)
    ]


@pytest.mark.parametrize("release", ["v1", "v1.1"])
def test_nothing_of_a_release_has_changed(facts, release):
    headers = ROOT / "tests/abi" / release / "include"
    frozen = facts(headers, headers)
    assert frozen["mi_tensor.dims"] == "16 8 PKl"
    assert frozen["MI_EXT_WEIGHTS"] == "mini_infer.weights"
    assert breaks(frozen, facts(headers, CURRENT)) == []


def test_no_struct_ends_in_padding(facts):
    current = facts(CURRENT, CURRENT)
    ends = {}
    for name, fact in current.items():
        if "." in name:
            offset, size, _ = fact.split()
            ends[name.partition(".")[0]] = int(offset) + int(size)
    assert ends == {struct: int(current[f"sizeof({struct})"]) for struct in ends}


def test_the_simulated_later_version_has_larger_structs_and_breaks_nothing(facts):
    current, later = facts(CURRENT, CURRENT), facts(CURRENT, LATER)
    sizes = [name for name in current if name.startswith("sizeof")]
    never_growing = {"sizeof(mi_dim)", "sizeof(mi_string)"}
    assert {name for name in sizes if current[name] == later[name]} == never_growing
    assert breaks(current, later) == []


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("  int32_t rank;\n", "  int64_t rank;\n", "mi_tensor.rank"),
        ("  const char* layout;\n", "  void* extra;\n  const char* layout;\n", "mi_tensor.data"),
        ("MI_CANCELLED = 6", "MI_CANCELLED = 9", "MI_CANCELLED"),
    ],
)
def test_a_break_would_be_noticed(facts, tmp_path, old, new, broken):
    changed = shutil.copytree(FROZEN, tmp_path / "include")
    header = changed / "mini_infer/abi/base.h"
    header.write_text(header.read_text().replace(old, new))
    assert broken in breaks(facts(FROZEN, FROZEN), facts(FROZEN, changed))
