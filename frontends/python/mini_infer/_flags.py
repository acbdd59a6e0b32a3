"""The flags with which every command changes a config, as keywords for a session."""

import argparse
from typing import Any

from mini_infer._config import Yaml


def add_setting_flags(parser: argparse.ArgumentParser) -> None:
    def setting(text: str) -> tuple[str, Yaml]:
        key, equals, value = text.partition("=")
        if not equals:
            raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
        return key, Yaml(value)

    add = parser.add_argument
    add("--device", help="cpu, cuda, cuda:N, or a device that a pack registers")
    add("--precision", help="fp32, tf32, fp16 or bf16")
    add("--threads", help="CPU threads; by default every core that may be used")
    add("--pack-dir", action="append", metavar="DIR", help="Search here for packs first")
    add("--packs", help="Load exactly these packs, separated by commas")
    add(
        "--set",
        action="append",
        type=setting,
        metavar="KEY=VALUE",
        help="Set any key of the config",
    )


def settings_in(flags: argparse.Namespace) -> dict[str, Any]:
    settings = {
        "device": flags.device,
        "precision": flags.precision,
        "threads": flags.threads,
        "pack_dirs": flags.pack_dir,
        "packs": flags.packs and flags.packs.replace(",", " ").split(),
    }
    return {key: value for key, value in settings.items() if value is not None} | dict(
        flags.set or ()
    )
