"""A session owns what it has loaded, whatever happens to the files that it came from."""

import os
import resource
import shutil
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from cpu_neighbours import (
    FEED,
    SEED,
    in_own_process,
    is_close,
    lookup_model,
    meanwhile,
    store,
    turns,
)
from support import PREFIX, SANITIZER, ints, make_model, node, randn
from support.control_flow import branch, loop

import mini_infer

FORMS = ["model", "external", "plan"]

REPLACEMENTS = {
    "cp": shutil.copyfile,
    "cp -p": shutil.copy2,
    "mv": os.replace,
    "truncate": lambda _, file: os.truncate(file, 100),
    "rm": lambda _, file: file.unlink(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("way", REPLACEMENTS)
def test_replacing_the_weights_changes_no_answer(tmp_path, form, way):
    (old, old_answer), (new, new_answer) = lookup_model(0), lookup_model(1)
    path, weights = store(old, tmp_path / "old", form)
    _, new_weights = store(new, tmp_path / "new", form)

    session = mini_infer.InferenceSession(path)
    REPLACEMENTS[way](new_weights, weights)
    assert is_close(session.run(None, FEED)[0], old_answer)

    if way in ("cp", "cp -p", "mv"):
        assert is_close(mini_infer.InferenceSession(path).run(None, FEED)[0], new_answer)


def untaken_branch(weights):
    choice = branch(
        "flag", "y", [node("MatMul", "x w", "product")], [node("Identity", "x", "same")]
    )
    then_branch = next(each.g for each in choice.attribute if each.name == "then_branch")
    then_branch.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return make_model(choice, {"x": ["n", 40], "flag": (bool, [])}), {"flag": np.bool_(True)}


def rank_that_the_sizes_decide(weights):
    nodes = [node("Squeeze", "x", "squeezed"), node("MatMul", "squeezed w", "y")]
    return make_model(nodes, {"x": ["n", 40]}, constants={"w": weights}), {}


def loop_whose_rank_grows(weights):
    nodes = [node("MatMul", "value w", "product"), node("Unsqueeze", "product first", "next")]
    growing = loop("turns _ x", "y", nodes, "value", "next", w=weights, first=ints([0]))
    return make_model(growing, {"x": ["n", 40], "turns": (np.int64, [])}), {"turns": ints(1)}


def one_name_for_two_sizes(weights):
    nodes = [node("MatMul", "x w", "y"), node("Neg", "other", "z")]
    model = make_model(nodes, {"x": ["n", 40], "other": ["n"]}, "y z", constants={"w": weights})
    return model, {"other": randn(7)}


def pack_that_packs_late(weights):
    product = node("SparseMatMul", "x w", "y", domain="custom")
    return make_model(product, {"x": ["n", 40]}, constants={"w": weights}), {}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "make",
    [
        untaken_branch,
        rank_that_the_sizes_decide,
        loop_whose_rank_grows,
        one_name_for_two_sizes,
        pack_that_packs_late,
    ],
)
def test_weights_that_only_a_run_asks_for(tmp_path, form, make):
    x, weights = randn(3, 40), randn(40, 40)
    model, feed = make(weights)
    packs = {"pack_dirs": [PREFIX / "examples/packs/sparse_matmul"]}
    path, file = store(model, tmp_path / "model", form, **packs)

    session = mini_infer.InferenceSession(path, **packs)
    os.truncate(file, 0)
    assert is_close(session.run(None, feed | {"x": x})[0], x @ weights)


def load_while_overwritten(folder, form):
    dice = np.random.default_rng(SEED)
    models, answers = zip(lookup_model(0), lookup_model(1), strict=True)
    path, weights = store(models[0], Path(folder, "live"), form)
    sources = [store(model, Path(folder, str(n)), form)[1] for n, model in enumerate(models)]

    def overwrite():
        shutil.copyfile(sources[dice.integers(2)], weights)
        time.sleep(dice.exponential(0.4 if SANITIZER else 0.02))

    loaded = 0
    with meanwhile(overwrite):
        for _ in turns():
            try:
                session = mini_infer.InferenceSession(path)
            except mini_infer.Error as error:
                assert str(folder) in str(error)
                time.sleep(0.002)
                continue
            (answer,) = session.run(None, FEED)
            assert any(is_close(answer, each) for each in answers)
            loaded += 1
    assert loaded > 0


@pytest.mark.parametrize("form", FORMS)
def test_a_load_beside_a_writer_gives_one_whole_version_or_an_error(tmp_path, form):
    in_own_process(load_while_overwritten, tmp_path, form)


def load_with_few_descriptors(path):
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
    (answer,) = mini_infer.InferenceSession(path).run(None, {"x": np.zeros(300, np.float32)})
    assert (answer == sum(range(200))).all()


def test_more_data_files_than_descriptors(tmp_path):
    terms = {f"w{n}": np.full(300, n, np.float32) for n in range(200)}
    model = make_model(node("Sum", ["x", *terms], "y"), {"x": [300]}, constants=terms)
    onnx.save(
        model, tmp_path / "model.onnx", save_as_external_data=True, all_tensors_to_one_file=False
    )
    in_own_process(load_with_few_descriptors, tmp_path / "model.onnx")
