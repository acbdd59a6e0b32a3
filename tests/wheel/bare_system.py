"""The oldest system that the wheels promise to run on, with no shell, compiler or network."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT

DIST = Path(os.environ.get("MINI_INFER_DIST", ""))
DOWNLOADS = ROOT / "build/wheel/downloads"

needs_dist = pytest.mark.skipif(not DIST.name, reason="run scripts/wheel and scripts/test-wheel")


def call(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def install_from_conda_forge(folder, *packages):
    call(
        "micromamba",
        "create",
        "-qy",
        "--override-channels",
        "-cconda-forge",
        "-p",
        folder,
        *packages,
    )


def make_libraries(folder):
    """Returns a folder of glibc 2.28, zlib, and the C++ library of GCC 8."""
    packages = ["sysroot_linux-64=2.28", "libgcc-ng=8.5.0", "libstdcxx-ng=8.5.0", "libzlib=1.2.11"]
    install_from_conda_forge(folder, "--no-deps", *packages)

    libraries = folder / "x86_64-conda-linux-gnu/sysroot/lib64"
    for name in ("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1"):
        shutil.copy(folder / "lib" / name, libraries)
    return libraries


class BareSystem:
    """It sees its own folder, and of this project the models, the configs and dist/."""

    def __init__(self, libraries, folder):
        self.libraries = libraries
        self.folder = folder
        self.bin = folder / "python/bin"

    def install_python(self, version):
        install_from_conda_forge(self.bin.parent, f"python={version}", "pip")

        # Conda's newer ones would hide the system's.
        for pattern in ("libstdc++.so*", "libgcc_s.so*"):
            for library in (self.bin.parent / "lib").glob(pattern):
                library.unlink()

    def pip_install(self, *requirements):
        platforms = [f"--platform=manylinux_2_{minor}_x86_64" for minor in range(5, 29)]
        platforms += [f"--platform=manylinux{name}_x86_64" for name in (1, 2010, 2014)]
        download = ["download", "--only-binary=:all:", *platforms, "--dest", DOWNLOADS]
        call(self.bin / "pip", *download, "--find-links", DIST, *requirements)
        for wheel in DOWNLOADS.glob("mini_infer-*"):
            wheel.unlink()

        folders = ["--find-links", DIST, "--find-links", DOWNLOADS]
        self.run("pip", "install", "--no-index", "--no-compile", *folders, *requirements)

    def run(self, *command, status=0):
        options = ["--unshare-all", "--clearenv", "--setenv", "PATH", self.bin, "--chdir", ROOT]
        options += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        options += ["--ro-bind", self.libraries, "/lib64", "--bind", self.folder, self.folder]
        for shared in (ROOT / "models", ROOT / "configs", DIST, DOWNLOADS):
            options += ["--ro-bind-try", shared, shared]
        return call("bwrap", *options, *command, status=status)

    def python(self, program):
        return self.run("python", "-c", program)
