"""The rules that keep the host, the packs and the kernels apart."""

import re
import subprocess

import onnx
import pytest
from support import PACK_DIR, PREFIX, ROOT

CORE_LIBRARY = PREFIX / "lib/libmini_infer_core.so"
HOST = [CORE_LIBRARY, PREFIX / "lib/libmini_infer.so", PREFIX / "bin/mini-infer"]
HOST += PREFIX.glob("python/mini_infer/_core*.so")
PACKS = sorted([*PACK_DIR.glob("*.so"), *PREFIX.glob("examples/packs/*/*.so")])

CORE = ["core", "backends", "graph", "registry", "planner", "runtime"]
ABI = r"mini_infer/(abi|sdk)[./]"


def tool(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def needed(binary):
    return re.findall(r"\(NEEDED\).*\[(.*)\]", tool("readelf", "-d", binary))


def sources(*folders):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    found = [path for path in paths if path.suffix in (".c", ".cpp", ".h", ".cu", ".cuh")]
    assert found
    return found


def our_includes(*folders):
    pattern = r'#include ["<]((?:mini_infer|host|frontends|kernels|plugin_packs|abi)/[^">]*)'
    return [
        (str(path.relative_to(ROOT)), header)
        for path in sources(*folders)
        for header in re.findall(pattern, path.read_text())
    ]


@pytest.mark.parametrize("binary", HOST, ids=lambda path: path.name)
def test_the_host_links_no_cuda_library(binary):
    libraries = tool("ldd", binary)
    assert "libstdc++" in libraries
    assert not re.search(r"\blib(cuda|cublas|cudnn|nv)", libraries)


def test_the_host_names_no_operator_but_the_graphs_own():
    operators = {schema.name for schema in onnx.defs.get_all_schemas()}
    operators -= {"Constant", "If", "Loop", "Scan"}

    # Generation must read a decoder's graph, to tell how it may be batched. It computes nothing.
    named = [
        (str(path.relative_to(ROOT)), text)
        for path in sources("host", "frontends")
        if path.name not in ("graph_traits.cpp", "decoder_graph.cpp")
        for text in re.findall(r'"(\w+)"', re.sub(r"//.*", "", path.read_text()))
        if text in operators
    ]
    assert named == []


def test_the_host_folder_holds_the_core_alone():
    assert {path.name for path in (ROOT / "host").iterdir() if path.is_dir()} == {*CORE, "include"}


def test_the_core_needs_no_library_for_a_file_format():
    libraries = {re.match(r"[\w+]+", name)[0] for name in needed(CORE_LIBRARY)}
    assert "libstdc++" in libraries
    runtime = {"ld", "libc", "libm", "libgcc_s", "libstdc++", "libclang_rt"}
    assert libraries - runtime == {"libfmt"}


def test_the_core_includes_no_header_of_a_frontend():
    def is_there(header):
        return any((ROOT / top / header).exists() for top in ("abi/include", "host/include"))

    public = [item for item in our_includes("host") if item[1].startswith("mini_infer/")]
    assert [item for item in public if not is_there(item[1])] == []


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("abi", ABI),
        ("host", "host/|mini_infer/"),
        ("frontends", "frontends/|host/|mini_infer/"),
        ("kernels", "kernels/"),
        *(
            (f"plugin_packs/{path.name}", f"{ABI}|kernels/|plugin_packs/(common|{path.name})/")
            for path in sorted((ROOT / "plugin_packs").iterdir())
            if path.is_dir()
        ),
        ("examples/packs", ABI),
    ],
)
def test_a_folder_includes_only_what_it_may(folder, allowed):
    assert [item for item in our_includes(folder) if not re.match(allowed, item[1])] == []


def test_the_packs_were_built():
    assert {"onnx_ops", "cpu_basic", "cpu_conv", "cpu_matmul"} <= {pack.stem for pack in PACKS}


@pytest.mark.parametrize("pack", PACKS, ids=lambda path: path.stem)
def test_a_pack_does_not_link_the_host(pack):
    assert not any("mini_infer" in library for library in needed(pack))
    assert "mini_infer" not in tool("nm", "-D", "--undefined-only", "-j", pack)


@pytest.mark.parametrize("pack", PACKS, ids=lambda path: path.stem)
def test_a_pack_exports_one_symbol(pack):
    assert tool("nm", "-D", "--defined-only", "-j", pack).split() == ["mini_infer_pack_init"]


def test_the_library_exports_only_what_the_public_headers_declare():
    headers = "".join(path.read_text() for path in sources("host/include", "frontends/include"))
    symbols = tool("nm", "-DC", "--defined-only", "-j", PREFIX / "lib/libmini_infer.so")
    public = [line for line in symbols.splitlines() if "MINI_INFER_PRIVATE" not in line]
    names = {re.search(r"mini_infer::(\w+)|$", line)[1] or line for line in public}

    assert "OnnxParser" in names
    declared = set(re.findall(r"MINI_INFER_API (?:[\w:<>]+ )?(\w+)(?:\(| \{| :)", headers))
    assert names - declared == {"MINI_INFER_1"}
