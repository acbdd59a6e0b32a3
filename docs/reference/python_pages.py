"""Has pdoc write the Python package's pages into the folder that is named."""

import sys
from pathlib import Path
from unittest.mock import MagicMock

import pdoc
from pdoc.doc import Class, Doc, Function, Module

MODULES = [f"mini_infer{name}" for name in ("", ".tasks", ".server", ".ray", ".backend")]

# A method that takes or gives one of these is called only by the package itself.
INSIDES = ("_core.GraphAccess", "_core.Placement", "_core.State", "_core.TokenStream")


def is_internal(member: Doc[object]) -> bool:
    return isinstance(member, Function) and any(name in str(member.signature) for name in INSIDES)


def main() -> None:
    # They are large, and no signature names them.
    for name in ("pyarrow", "ray", "ray.data"):
        sys.modules[name] = MagicMock()

    for name in MODULES:
        for each in Module.from_name(name).members.values():
            if isinstance(each, Class):
                each.own_members = [
                    member for member in each.own_members if not is_internal(member)
                ]

    pdoc.render.configure(docformat="markdown")
    pdoc.pdoc(*MODULES, output_directory=Path(sys.argv[1]))


if __name__ == "__main__":
    main()
