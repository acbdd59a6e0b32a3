"""A real Ray cluster of two nodes. scripts/test-cluster runs this in a network of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from support import PREFIX, ROOT, assert_close, make_model, node
from support.tiny_encoders import sentences, vectors_for, write_folder

ray = pytest.importorskip("ray")
pytestmark = pytest.mark.skipif(
    [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] != [],
    reason="this network has more than loopback: run scripts/test-cluster",
)

LENET = ROOT / "models/lenet5"


@pytest.fixture
def cluster():
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 200 << 20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 2, "include_dashboard": False, **small}
    )
    cluster.worker = cluster.add_node(num_cpus=2, **small)
    cluster.wait_for_nodes()
    yield cluster
    ray.shutdown()
    cluster.shutdown()


def test_a_killed_node_loses_and_doubles_no_row(cluster, tmp_path):
    import mini_infer.ray

    shutil.copy(PREFIX / "examples/packs/scaled_tanh/custom_scaled_tanh.so", tmp_path)
    custom = node("customScaledTanh", "x", "y", domain="custom", k=2.0, a=0.001)
    onnx.save(make_model(custom, {"x": [7]}), tmp_path / "model.onnx")
    (tmp_path / "config.yaml").write_text("model: model.onnx\npack_dirs: [.]\n")
    ray.init(cluster.address, runtime_env={"working_dir": str(tmp_path)})

    def add_input(rows):
        return {"id": rows["id"], "x": rows["id"].astype(np.float32)}

    count = 40_000
    # Three replicas do not fit one node, so the second has at least one.
    rows = ray.data.range(count, override_num_blocks=100).map_batches(add_input)
    results = mini_infer.ray.predict(rows, "config.yaml", replicas=3, batch=50)

    seen = {}
    for index, row in enumerate(results.iter_rows()):
        if index == count // 10:
            actors = ray._private.state.actors().values()
            living = [
                actor["Address"]["NodeID"]
                for actor in actors
                if actor["State"] == "ALIVE" and "Predictor" in actor["ActorClassName"]
            ]
            assert cluster.worker.node_id in living
            cluster.remove_node(cluster.worker, allow_graceful=False)
            cluster.add_node(num_cpus=2, object_store_memory=200 << 20, node_ip_address="127.0.0.1")
        assert row["id"] not in seen
        seen[row["id"]] = row["y"]

    assert sorted(seen) == list(range(count))
    expected = 2 * np.tanh(0.001 * np.arange(count))
    np.testing.assert_allclose([seen[index] for index in range(count)], expected, rtol=1e-5)


def test_the_example_classifies_a_folder(cluster, tmp_path):
    deploy, images = tmp_path / "deploy", tmp_path / "images"
    shutil.copytree(LENET, deploy)
    shutil.copytree(LENET / "samples", images)
    config = (ROOT / "configs/lenet5.yaml").read_text().replace("../models/lenet5/", "")
    (deploy / "config.yaml").write_text(config)

    command = [sys.executable, ROOT / "examples/ray_classify.py", deploy / "config.yaml"]
    env = os.environ | {"RAY_ADDRESS": cluster.address}
    subprocess.run([*command, images, tmp_path / "results"], env=env, check=True, timeout=300)

    files = (tmp_path / "results").iterdir()
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    by_name = {row["path"].rpartition("/")[2]: row for row in rows}
    assert len(rows) == len(by_name) == 6
    assert by_name["sneaker.png"]["top"][0]["label"] == "sneaker"
    assert by_name["LICENSE"]["error"] != ""


def test_serving_from_both_nodes(cluster, tmp_path):
    import openai
    from ray import serve

    import mini_infer.ray
    from mini_infer.server import Access

    write_folder(tmp_path / "tiny")
    ray.init(cluster.address, runtime_env={"working_dir": str(tmp_path / "tiny")})
    serve.start(proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": 8000})
    serve.run(mini_infer.ray.application(["tiny.yaml"], access=Access("secret"), replicas=3))

    actors = ray._private.state.actors().values()
    replicas = [actor for actor in actors if "MiniInfer" in actor["ActorClassName"]]
    assert len({actor["Address"]["NodeID"] for actor in replicas}) == 2

    client = openai.OpenAI(base_url="http://127.0.0.1:8000/v1", api_key="secret", max_retries=0)

    def embed(text):
        return client.embeddings.create(model="tiny", input=text).data[0].embedding

    texts = sentences(300)
    with ThreadPoolExecutor(16) as pool:
        assert_close(np.float32(list(pool.map(embed, texts))), vectors_for(texts))
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    serve.shutdown()
