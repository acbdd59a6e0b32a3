"""A pack that is rebuilt or overwritten while sessions use it."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from cpu_neighbours import SEED, in_own_process, meanwhile, turns
from support import PREFIX, ROOT, SANITIZER, cli, make_model, node

import mini_infer

SOURCE = (ROOT / "examples/packs/plain_c/hard_shrink.c").read_text()
MODEL = make_model(node("HardShrink", "x", "y", domain="custom"), {"x": [1]}).SerializeToString()


def compile_library(path, source, *flags):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/abi/include", "-o", path, "-x", "c", "-"]
    subprocess.run([*command, *flags], input=source, text=True, check=True)


def build_pack(path, answer, *flags, prelude=""):
    """A pack whose operator gives the value of this C expression."""
    compile_library(path, prelude + SOURCE.replace("? 0 : x[i]", f"? 0 : {answer}"), *flags)


def open_session(folder):
    return mini_infer.InferenceSession(MODEL, pack_dirs=[folder], prefer_packs=["mine"])


def answer_of(session):
    return session.run(None, {"x": np.float32([9])})[0].item()


def rebuild_beside_sessions(folder, way, *flags):
    pack, draft = Path(folder, "packs/mine.so"), Path(folder, "draft.so")
    build_pack(pack, 0, *flags)
    sessions = [open_session(pack.parent)]

    for version in 1, 2, 3:
        build_pack(pack if way == "linker" else draft, version, *flags)
        if way == "cp -p":
            shutil.copystat(pack, draft)
            shutil.copy2(draft, pack)
        elif way != "linker":
            {"cp": shutil.copyfile, "mv": os.replace}[way](draft, pack)
        sessions.append(open_session(pack.parent))
    assert [answer_of(session) for session in sessions] == [0, 1, 2, 3]

    sessions.clear()
    build_pack(pack, 4, *flags)
    last = open_session(pack.parent)
    os.truncate(pack, 0)
    assert answer_of(last) == 4


@pytest.mark.parametrize("way", ["linker", "cp", "cp -p", "mv"])
def test_each_session_runs_the_code_that_it_found(tmp_path, way):
    in_own_process(rebuild_beside_sessions, tmp_path, way)


def test_likewise_for_a_pack_that_cannot_be_unloaded(tmp_path):
    in_own_process(rebuild_beside_sessions, tmp_path, "cp", "-Wl,-z,nodelete,-soname,mine.so")


@pytest.mark.parametrize(("flags", "copies"), [([], 0), (["-Wl,-z,nodelete"], 1)])
def test_sessions_that_come_and_go_leave_no_more_copies(tmp_path, flags, copies):
    build_pack(tmp_path / "mine.so", 1, *flags)
    for _ in range(5):
        assert answer_of(open_session(tmp_path)) == 1

    mappings = Path("/proc/self/maps").read_text().splitlines()
    assert len({line.split()[4] for line in mappings if str(tmp_path) in line}) == copies


def use_and_drop(folder):
    assert answer_of(open_session(folder)) == 1


def test_a_pack_without_the_code_for_unloading_lets_the_process_end(tmp_path):
    """As Zig links a pack that has a static object with a destructor."""
    prelude = """
        int __cxa_atexit(void (*destroy)(void*), void* object, void* library);
        static void destroy(void* object) {}
        __attribute__((constructor)) static void start(void) { __cxa_atexit(destroy, 0, 0); }
    """
    build_pack(tmp_path / "mine.so", 1, "-nostartfiles", prelude=prelude)
    in_own_process(use_and_drop, tmp_path)


def load_while_overwritten(folder):
    dice = np.random.default_rng(SEED)
    pack = Path(folder, "packs/mine.so")
    build_pack(pack, 1)
    for version in 1, 2:
        build_pack(Path(folder, f"{version}.so"), version)

    def overwrite():
        content = Path(folder, f"{dice.integers(1, 3)}.so").read_bytes()
        with pack.open("wb", buffering=0) as file:
            if dice.integers(2):
                file.truncate(len(content))
            for start in range(0, len(content), 4096):
                file.write(content[start : start + 4096])
                time.sleep(dice.exponential(0.001))
        time.sleep(dice.exponential(0.02))

    answers = set()
    with meanwhile(overwrite):
        for _ in turns():
            try:
                answers.add(answer_of(open_session(pack.parent)))
            except mini_infer.Error as error:
                assert str(pack) in str(error)
                time.sleep(0.002)
    assert answers
    assert answers <= {1, 2}


def test_a_load_beside_a_writer_gives_one_whole_version_or_an_error(tmp_path):
    in_own_process(load_while_overwritten, tmp_path)


@pytest.mark.parametrize("folder", ["plain", "a b: c"])
@pytest.mark.parametrize(
    "search_path",
    ["-Wl,-rpath,$ORIGIN/../lib", "-Wl,--disable-new-dtags,-rpath,/nowhere:${ORIGIN}/../lib"],
)
def test_a_pack_finds_its_libraries_by_origin(tmp_path, folder, search_path):
    root, name = tmp_path / folder, f"helper_{tmp_path.name}"
    compile_library(root / f"lib/lib{name}.so", "int helper(void) { return 7; }")
    flags = [f"-L{root}/lib", f"-l{name}", search_path]
    build_pack(root / "packs/mine.so", "helper()", *flags, prelude="int helper(void);")

    session = open_session(root / "packs")
    os.truncate(root / "packs/mine.so", 0)
    assert answer_of(session) == 7


@pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer calls dlopen in the pack's place")
@pytest.mark.parametrize("name", ["$ORIGIN/lib/liblate.so", "liblate.so"])
def test_a_pack_opens_a_library_by_origin_later(tmp_path, name):
    compile_library(tmp_path / "lib/liblate.so", "int late = 8;")
    answer = f'*(int*)dlsym(dlopen("{name}", RTLD_NOW), "late")'
    build_pack(
        tmp_path / "mine.so", answer, "-Wl,-rpath,$ORIGIN/lib", prelude="#include <dlfcn.h>\n"
    )
    (tmp_path / "model.onnx").write_bytes(MODEL)
    np.save(tmp_path / "x.npy", np.float32([9]))
    done = cli("run", tmp_path / "model.onnx", "--input", tmp_path / "x.npy", pack_dirs=[tmp_path])
    assert done.stdout.split()[-1] == "8"


def test_a_pack_is_known_by_its_own_path(tmp_path):
    prelude = f"""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <string.h>
        static int is_at_home(void) {{
          Dl_info info;
          return dladdr(is_at_home, &info) && !strcmp(info.dli_fname, "{tmp_path}/mine.so");
        }}
    """
    build_pack(tmp_path / "mine.so", "is_at_home()", prelude=prelude)
    assert answer_of(open_session(tmp_path)) == 1


@pytest.mark.skipif(not shutil.which("gdb") or bool(SANITIZER), reason="needs gdb")
def test_a_debugger_stops_in_a_pack_and_names_it(tmp_path):
    build_pack(tmp_path / "mine.so", 1)
    commands = ["set breakpoint pending on", "break list_formats", "run", "backtrace 1"]
    (tmp_path / "model.onnx").write_bytes(MODEL)
    program = [PREFIX / "bin/mini-infer", "inspect", "model.onnx", "--pack-dir", tmp_path]
    gdb = ["gdb", "-nx", "-batch", *(f"-ex={each}" for each in commands), "--args", *program]
    done = subprocess.run(gdb, capture_output=True, text=True, cwd=tmp_path, timeout=120)
    assert f"in list_formats () from {tmp_path}/mine.so" in done.stdout
