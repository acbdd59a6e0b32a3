"""Schemathesis makes requests from the OpenAPI document, and checks the answers against it."""

import shutil
import subprocess

import pytest
from support import ROOT, tiny_decoders, tiny_detectors, tiny_encoders
from support.serving import Server

# What the schemas cannot say, such as a model's shapes, makes requests that fit them fail.
SETTINGS = """
checks.positive_data_acceptance.enabled = false
checks.negative_data_rejection.expected-statuses = ["4xx"]
parameters.version = "1"
"""

# Made-up names would all be refused before anything runs.
HOOKS = """
import schemathesis

MODELS = {"embeddings": "embedder", "rerank": "ranker", "completions": "writer"}
MODELS |= {"classify": "lenet5", "detect": "detector"}

@schemathesis.hook
def before_call(context, case, kwargs):
    model = MODELS.get(case.operation.path.rpartition("/")[2], "embedder")
    for place, key in [(case.body, "model"), (case.query, "model"), (case.path_parameters, "name")]:
        if isinstance(place, dict) and isinstance(place.get(key), str) and len(place[key]) != 1:
            place[key] = model
"""


@pytest.mark.skipif(not shutil.which("schemathesis"), reason="needs schemathesis")
def test_the_server_keeps_to_its_document(tmp_path):
    (tmp_path / "schemathesis.toml").write_text('hooks = "hooks.py"' + SETTINGS)
    (tmp_path / "hooks.py").write_text(HOOKS)
    targets = [
        tiny_encoders.write_folder(tmp_path / "embedder"),
        tiny_encoders.write_folder(tmp_path / "ranker", "rerank"),
        tiny_decoders.write_folder(tmp_path / "writer", context=200),
        tiny_detectors.write_config(tmp_path),
        ROOT / "configs/lenet5.yaml",
    ]

    with Server(*targets) as server:
        command = ["schemathesis", "run", f"http://{server.address}/openapi.json", "--seed=1"]
        done = subprocess.run([*command, "--max-examples=50"], cwd=tmp_path, check=False)
        assert done.returncode == 0
        for model in ("embedder", "ranker", "writer"):
            assert server.metric("requests_total", model=model, status=200) > 0
