"""`hf://` names, against a cache of the hub's client that is made here and used offline."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, assert_close, cli, cli_json, tiny_decoders
from support.tiny_encoders import vectors_for, write_folder

import mini_infer

COMMIT = "0123456789" * 4


@pytest.fixture
def hub(tmp_path):
    repository = tmp_path / "models--acme--tiny"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(COMMIT)

    files = repository / "snapshots" / COMMIT
    write_folder(files)
    shutil.copytree(ROOT / "models/lenet5", files / "lenet")
    tiny_decoders.write_folder(files / "decoder")

    # As in a real cache, each file is a link to one of another name in another folder.
    (repository / "blobs").mkdir()
    for number, file in enumerate([path for path in files.rglob("*") if path.is_file()]):
        file.symlink_to(file.rename(repository / f"blobs/{number}"))
    return {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}


@pytest.mark.parametrize("name", ["hf://acme/tiny/model.onnx", f"hf://acme/tiny@{COMMIT}"])
def test_a_model_of_text_brings_its_tokenizer(hub, name):
    (result,) = cli_json("run", name, "--text", "w1 w2", task="embed", env=hub)["results"]
    assert_close(np.float32([result["embedding"]]), vectors_for(["w1 w2"]))


def test_the_native_command_has_python_fetch_for_it(hub, tmp_path):
    (tmp_path / "config.yaml").write_text(
        "model: hf://acme/tiny/lenet/lenet5.onnx\n"
        "task: classify\n"
        "labels: hf://acme/tiny/lenet/classes.txt\n"
        "inputs: {input: {mean: 0.286, std: 0.353}}\n"
    )
    picture = ROOT / "models/lenet5/samples/bag.png"
    done = cli("run", tmp_path / "config.yaml", "--input", picture, env=hub)
    assert done.stdout.splitlines()[1].endswith(" bag")


def test_a_language_model_comes_from_the_hub(hub, tmp_path):
    folder = tiny_decoders.write_folder(tmp_path / "local")
    expected = mini_infer.Generator(folder).generate("Once", max_new_tokens=4)
    flags = ["--prompt", "Once", "--max-new-tokens", 4]
    assert cli("generate", "hf://acme/tiny/decoder", *flags, env=hub).stdout == expected + "\n"


def test_a_session_opens_a_model_on_the_hub_and_pickles(hub):
    program = """if True:
        import mini_infer, pickle
        session = mini_infer.InferenceSession("hf://acme/tiny/lenet/lenet5.onnx")
        print(pickle.loads(pickle.dumps(session)).get_outputs()[0].name)
    """
    command = [sys.executable, "-c", program]
    assert subprocess.check_output(command, env=os.environ | hub) == b"logits\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hf://acme/tiny/other.onnx", "has no other.onnx"),
        ("hf://acme/absent/model.onnx", "cannot be fetched"),
        ("hf://acme/tiny/../../refs/main", "expected hf://owner/repo/file"),
        ("hf://acme", "expected hf://owner/repo/file"),
    ],
)
def test_what_is_not_there_is_named(hub, name, cause):
    assert cause in cli("inspect", name, status=1, env=hub).stderr
