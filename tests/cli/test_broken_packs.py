"""A file in a pack folder that does not load is named with the reason, and stops nothing else."""

import struct
import subprocess

import pytest
from support import PACK_DIR, ROOT, cli, cli_json

CONFIG = ROOT / "configs/lenet5.yaml"

PACK_SOURCE = """
#include "mini_infer/abi.h"
MI_DEFINE_MANIFEST("1.0", "cpu", "", MI_RANK_DEFAULT);
int helper(void);
mi_status mini_infer_pack_init(const mi_host* host, mi_registrar* registrar) { return helper(); }
"""


def compile_library(path, source, *flags):
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/abi/include", "-o", path, "-x", "c", "-"]
    subprocess.run([*command, *flags], input=source, text=True, check=True)


def text_file(path):
    path.write_text("These are notes, and no library at all. " * 4)
    return "no pack"


def other_library(path):
    compile_library(path, "int answer(void) { return 42; }")
    return "no pack"


def pack_of_the_other_architecture(path):
    x86, arm, machine = 62, 183, 18
    image = bytearray((PACK_DIR / "cpu_conv.so").read_bytes())
    image[machine] = arm if image[machine] == x86 else x86
    path.write_bytes(image)
    return f"was built for {'aarch64' if image[machine] == arm else 'x86-64'}, and this machine is"


def half_a_pack(path):
    whole = (PACK_DIR / "cpu_conv.so").read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    return "cut short"


def tail_of_zeros(path):
    whole = (PACK_DIR / "cpu_conv.so").read_bytes()
    path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    return "still zeros"


def gap_of_zeros(path):
    content = bytearray((PACK_DIR / "cpu_conv.so").read_bytes())
    content[100_000:250_000] = bytes(150_000)
    path.write_bytes(content)
    return "still zeros"


def gap_among_relocations(path):
    pointers = "static int one; int* pointers[] = {[0 ... 20000] = &one};"
    compile_library(path, PACK_SOURCE + pointers + "int helper(void) { return 0; }")
    content = bytearray(path.read_bytes())
    content[100_000:250_000] = bytes(150_000)
    path.write_bytes(content)
    return "still zeros"


def missing_library(path):
    helper = path.with_name("libhelper.so")
    compile_library(helper, "int helper(void) { return 0; }")
    compile_library(path, PACK_SOURCE, f"-L{path.parent}", "-lhelper")
    helper.unlink()
    return "libhelper.so"


def other_major_version(path):
    compile_library(path, PACK_SOURCE + "int helper(void) { return 0; }")
    content = bytearray(path.read_bytes())
    manifest = content.index(b"Mini-Infer\0\0") + 12
    struct.pack_into("<I", content, manifest + 4, 2)
    path.write_bytes(content)
    return "ABI version 2."


@pytest.mark.parametrize(
    "make",
    [
        text_file,
        other_library,
        pack_of_the_other_architecture,
        half_a_pack,
        tail_of_zeros,
        gap_of_zeros,
        gap_among_relocations,
        missing_library,
        other_major_version,
    ],
)
def test_it_is_named_with_the_reason(tmp_path, make):
    reason = make(tmp_path / "broken.so")

    done = cli("run", CONFIG, "--pack-dir", tmp_path)
    assert "sneaker" in done.stdout
    assert "broken.so" in done.stderr
    assert reason in done.stderr

    assert (
        reason in cli("run", CONFIG, "--pack-dir", tmp_path, prefer_packs="broken", status=1).stderr
    )

    packs = {pack["name"]: pack for pack in cli_json("packs", "--pack-dir", tmp_path)["packs"]}
    assert reason in packs["broken"]["problem"]
    assert packs["cpu_conv"]["loaded"]


@pytest.mark.parametrize("filler", [b"", b"\0"], ids=["cut", "zeros"])
def test_a_copy_that_stopped_anywhere_is_refused(tmp_path, filler):
    compile_library(tmp_path / "whole.so", PACK_SOURCE + "int helper(void) { return 0; }")
    whole = (tmp_path / "whole.so").read_bytes()

    # The last section header says nothing that a loader needs.
    for size in range(0, len(whole) - 64, 97):
        (tmp_path / f"part_{size}.so").write_bytes(whole[:size] + filler * (len(whole) - size))

    packs = cli_json("packs", "--pack-dir", tmp_path)["packs"]
    loaded = [pack["name"] for pack in packs if pack["loaded"] and str(tmp_path) in pack["path"]]
    assert loaded == ["whole"]


def test_a_missing_symbol_is_reported_with_the_packs_own_path(tmp_path):
    compile_library(tmp_path / "broken.so", PACK_SOURCE)
    stderr = cli("run", CONFIG, "--pack-dir", tmp_path).stderr
    assert f"{tmp_path}/broken.so: undefined symbol: helper" in stderr
