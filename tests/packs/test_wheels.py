"""The packs that wheels bring, for the native command and for Python."""

import os
import subprocess
import sys

import pytest
from pack_support import fixture
from support import cli, cli_json


def install(site, name, entry_points):
    record = site / f"{name}-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(entry_points)


@pytest.fixture
def site(tmp_path):
    site = tmp_path / "lib/python3.12/site-packages"
    install(site, "good", "[console_scripts]\na = b:c\n\n[mini_infer.packs]\ngood = acme.packs\n")
    install(site, "mistyped", "[mini_infer.packs]\nmistyped = acme.pakcs\n")
    (site / "acme/packs").mkdir(parents=True)
    (site / "acme/packs/manners.so").symlink_to(fixture("manners") / "manners.so")
    return site


def test_the_native_command_sees_the_active_environments_wheels(site, tmp_path):
    def names(**environment):
        return {pack["name"] for pack in cli_json("packs", env=environment)["packs"]}

    assert "manners" not in names()
    assert "manners" in names(VIRTUAL_ENV=str(tmp_path))
    assert "manners" in names(PYTHONPATH=str(site))


def test_a_damaged_record_stops_no_other(site):
    install(site, "damaged", "[mini_infer.packs\n")
    done = cli("packs", env={"PYTHONPATH": str(site)})
    assert "damaged-1.0.dist-info are left out" in done.stderr
    assert "manners" in done.stdout


def test_a_mistyped_entry_point_stops_no_other(site):
    done = subprocess.run(
        [sys.executable, "-m", "mini_infer", "packs"],
        env=os.environ | {"PYTHONPATH": f"{site}:{os.environ['PYTHONPATH']}"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "the entry point 'mistyped' of mini_infer.packs is left out" in done.stderr
    assert "manners 1.0.0" in done.stdout
