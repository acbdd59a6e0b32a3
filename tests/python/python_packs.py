"""Packs that a test writes in Python. In a file, they stay out of other tests' sessions."""

import textwrap

from support import make_model, node

import mini_infer

IMPORTS = """\
import numpy as np
import mini_infer
from mini_infer import TensorType, example, operator, rewrite
"""


def write_pack(source, folder):
    path = folder / "acme.pack.py"
    path.write_text(IMPORTS + textwrap.dedent(source), encoding="utf-8")
    return path


def custom(inputs, **fields):
    """A model of one acme::Op."""
    return make_model(node("Op", list(inputs), "y", domain="acme", **fields), inputs)


def session_of(source, folder, model, **settings):
    write_pack(source, folder)
    return mini_infer.InferenceSession(model.SerializeToString(), pack_dirs=[folder], **settings)
