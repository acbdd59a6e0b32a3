"""The usual clients work unchanged, and a wrong request is told what is wrong."""

import gzip
import io
import json
import random

import numpy as np
import onnx
import openai
import pytest
import tritonclient.http as triton
from PIL import Image
from support import ROOT, assert_close, make_model, node, randn, tiny_detectors
from support.serving import Server
from support.tiny_encoders import (
    WORDS,
    feed_for,
    outputs_for,
    scores_for,
    sentences,
    vectors_for,
    write_folder,
)
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ARRAYS = {
    "f32": randn(2, 3),
    "f16": randn(2, 3, dtype=np.float16),
    "f64": randn(2, 3, dtype=np.float64),
    "u8": np.uint8([[0, 255, 7]]),
    "i64": np.int64([[-(2**63), 2**63 - 1, 0]]),
    "u64": np.uint64([[2**64 - 1, 1, 0]]),
    "flag": np.array([[True, False, True]]),
    "none": np.zeros((0, 3), np.int32),
    "text": np.array([["", "né", "a\0b"]], object),
}
TEXTS = sentences(40)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    specs = {name: (array.dtype, [f"{name}_rows", 3]) for name, array in ARRAYS.items()}
    nodes = [node("Identity", name, f"{name}_out") for name in ARRAYS]
    onnx.save(make_model(nodes, specs, [f"{name}_out" for name in ARRAYS]), folder / "echo.onnx")
    onnx.save(make_model(node("Abs", "x", "y"), {"x": (np.int8, ["n", 2])}), folder / "abs.onnx")
    zipped = node("ZipMap", "x", "y", domain="ai.onnx.ml", classlabels_strings=["no", "yes"])
    onnx.save(make_model(zipped, {"x": ["n", 2]}), folder / "map.onnx")

    configs = [write_folder(folder / "embedder"), write_folder(folder / "ranker", "rerank")]
    (folder / "lenet.yaml").write_text(
        (ROOT / "configs/lenet5.yaml").read_text().replace("..", str(ROOT))
    )
    tiny_detectors.write_config(folder, "detr")
    with Server(
        *configs, folder, *(folder / f"{name}.onnx" for name in ("echo", "abs", "map"))
    ) as server:
        yield server


@pytest.fixture
def client(server):
    return triton.InferenceServerClient(server.address)


@pytest.fixture
def ai(server):
    return openai.OpenAI(base_url=f"http://{server.address}/v1", api_key="none", max_retries=0)


def triton_inputs(arrays, is_binary=lambda name: True):
    inputs = [triton.InferInput(n, a.shape, np_to_triton_dtype(a.dtype)) for n, a in arrays.items()]
    return [
        each.set_data_from_numpy(arrays[each.name()], is_binary(each.name())) for each in inputs
    ]


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("lenet") and client.is_model_ready("lenet", "1")
    assert not client.is_model_ready("absent") and not client.is_model_ready("lenet", "2")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert {"name": "echo", "version": "1", "state": "READY"} in client.get_model_repository_index()

    metadata, config = client.get_model_metadata("lenet"), client.get_model_config("lenet")
    assert metadata["inputs"] == [{"name": "input", "datatype": "FP32", "shape": [-1, 1, 28, 28]}]
    assert config["output"] == [{"name": "logits", "data_type": "TYPE_FP32", "dims": [-1, 10]}]
    assert config["batching"]["rows"] and config["settings"]["model"] == "lenet5.onnx"
    assert str(ROOT) not in json.dumps(config)


@pytest.mark.parametrize("form", ["binary", "json", "mixed", "gzip", "deflate"])
def test_every_type_comes_back_as_it_went(client, form):
    def is_binary(name):
        return len(name) == 3 if form == "mixed" else form != "json"

    wanted = [triton.InferRequestedOutput(f"{name}_out", is_binary(name)) for name in ARRAYS]
    result = client.infer(
        "echo",
        triton_inputs(ARRAYS, is_binary),
        outputs=None if form == "binary" else wanted[::-1],
        request_id="mine",
        request_compression_algorithm=form if form in ("gzip", "deflate") else None,
    )

    assert result.get_response()["id"] == "mine"
    for name, array in ARRAYS.items():
        answer = result.as_numpy(f"{name}_out")
        if name == "text" and is_binary(name):
            answer = np.vectorize(bytes.decode, otypes=[object])(answer)
        np.testing.assert_array_equal(answer, array, strict=array.size > 0)


def test_requests_of_unequal_lengths_get_their_own_lengths_back(server):
    client = triton.InferenceServerClient(server.address, concurrency=len(TEXTS))
    pending = [client.async_infer("embedder", triton_inputs(feed_for(text))) for text in TEXTS]
    for request, expected in zip(pending, outputs_for(TEXTS), strict=True):
        assert_close(request.get_result().as_numpy("last_hidden_state")[0], expected)


def test_the_client_raises_the_cause(client):
    with pytest.raises(InferenceServerException, match="is FP64, and the model takes FP32"):
        client.infer("lenet", triton_inputs({"input": np.zeros((1, 1, 28, 28))}))


def test_a_map_comes_as_its_values(server):
    given = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [[0.25, 0.75]]}
    (output,) = server.call("/v2/models/map/infer", {"inputs": [given]}).json()["outputs"]
    assert (output["data"], json.loads(output["parameters"]["keys"])) == (
        [0.25, 0.75],
        ["no", "yes"],
    )


GOOD = {"name": "x", "datatype": "INT8", "shape": [1, 2], "data": [-1, 2]}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "z"}, "input 'z': the model has only: x"),
        ({"data": [1, 128]}, "do not fit INT8"),
        ({"data": [1, 2.5]}, "is not all INT8"),
        ({"data": [1, True]}, "is not all INT8"),
        ({"data": [1, [2]]}, "is not all INT8"),
        ({"data": [1]}, "has 1 elements"),
        ({"data": None}, "needs either"),
        ({"shape": [2, 1]}, "[2, 1]"),
        ({"shape": [-1, 2]}, "inputs.0.shape.0"),
        ({"shape": [2**40, 2**40]}, "has 2 elements"),
        ({"shape": [0, 2**62, 2**62], "data": []}, "too large"),
        ({"parameters": {"binary_data_size": 2}}, "announce 2 bytes, and 0 follow"),
        ({"parameters": {"shared_memory_region": "/dev/shm/x"}}, "shared_memory_region"),
    ],
)
def test_a_wrong_tensor(server, change, cause):
    status, message = server.call("/v2/models/abs/infer", {"inputs": [GOOD | change]}).error
    assert status == 400 and cause in message


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (b"{", {}, "not JSON"),
        (b"[" * 100_000, {}, "not JSON"),
        ([], {}, "the body"),
        ({"inputs": []}, {}, "'x'"),
        ({"inputs": [GOOD, GOOD]}, {}, "given twice"),
        ({"inputs": [GOOD], "outputs": [{"name": "z"}]}, {}, "no output 'z'"),
        ({"inputs": [GOOD], "parameters": {"sequence_id": 1}}, {}, "sequence_id"),
        ({"inputs": [GOOD]}, {"Inference-Header-Content-Length": "999"}, "must be a number"),
        ({"inputs": [GOOD]}, {"Content-Encoding": "gzip"}, "is not gzip"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_request(server, body, headers, cause):
    status, message = server.call("/v2/models/abs/infer", body, headers).error
    assert status == 400 and cause in message


def test_damaged_requests_never_fail_the_server(server):
    body, length = triton.InferenceServerClient.generate_request_body(
        triton_inputs(ARRAYS, lambda n: n != "u8")
    )
    chance, statuses = random.Random(0), set()
    for _ in range(600):
        damaged = bytearray(body)
        places = [at for at, byte in enumerate(body) if at >= length or chr(byte).isdigit()]
        for place in chance.sample(places, chance.randint(1, 3)):
            damaged[place] = chance.choice(b"0123456789-e\xff\0")
        headers = {"Inference-Header-Content-Length": str(length), "Content-Encoding": "gzip"}
        statuses.add(server.call("/v2/models/echo/infer", gzip.compress(damaged), headers).status)
    assert statuses == {200, 400}


def test_openai_lists_models(ai):
    assert {"embedder", "ranker", "lenet"} <= {model.id for model in ai.models.list()}
    assert ai.models.retrieve("embedder").task == "embed"
    with pytest.raises(openai.NotFoundError, match="there is no model"):
        ai.embeddings.create(model="../embedder/model.onnx", input="w1")


@pytest.mark.parametrize("encoding", [openai.omit, "float"])
def test_openai_embeddings(ai, encoding):
    answer = ai.embeddings.create(model="embedder", input=TEXTS, encoding_format=encoding)
    assert_close(np.float32([item.embedding for item in answer.data]), vectors_for(TEXTS))
    assert answer.usage.prompt_tokens == sum(len(text.split()) + 2 for text in TEXTS)


def test_shorter_vectors_and_truncation(ai):
    (item,) = ai.embeddings.create(model="embedder", input=" ".join(WORDS[:50]), dimensions=5).data
    expected = vectors_for([" ".join(WORDS[:46])])[0, :5]
    assert_close(np.float32(item.embedding), expected / np.linalg.norm(expected))
    assert item.truncated == 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"input": [[1, 2]]}, "valid string"),
        ({"input": []}, "at least 1"),
        ({"dimensions": 17}, "the model gives 16"),
        ({"model": "ranker"}, "does not have the task embed"),
    ],
)
def test_openai_gets_the_cause(ai, arguments, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        ai.embeddings.create(**{"model": "embedder", "input": "w1"} | arguments)


def test_rerank(server):
    documents = [{"text": TEXTS[0]}, *TEXTS[1:]]
    request = {
        "model": "ranker",
        "query": "w1",
        "documents": documents,
        "top_n": 3,
        "return_documents": True,
    }
    results = server.call("/v1/rerank", request).json()["results"]

    expected = scores_for([("w1", text) for text in TEXTS])
    assert results == [
        {
            "index": i,
            "relevance_score": pytest.approx(expected[i], rel=1e-4),
            "document": {"text": TEXTS[i]},
        }
        for i in np.argsort(-expected)[:3]
    ]


def test_pictures(server, tmp_path):
    bag = (ROOT / "models/lenet5/samples/bag.png").read_bytes()
    assert server.call("/v1/classify?model=lenet", bag).json()["top"][0]["label"] == "bag"
    assert "damaged" in server.call("/v1/classify?model=lenet", bag[:99]).error[1]

    photo = tiny_detectors.picture(tmp_path / "a.png", (192, 64), (0, 10, 40, 50)).read_bytes()
    (box,) = server.call("/v1/detect?model=detector", photo).json()["boxes"]
    assert (box["label"], box["box"]) == ("red thing", pytest.approx([0, 10, 40, 50], abs=2))

    drawn = server.call("/v1/detect?model=detector", photo, {"Accept": "image/jpeg"}).body
    assert Image.open(io.BytesIO(drawn)).size == (192, 64)


def test_the_api_document_is_whole(server):
    document = server.call("/openapi.json").json()
    assert {"/v1/embeddings", "/v2/models/{name}/infer"} <= document["paths"].keys()
    for reference in json.dumps(document).split('"#/components/schemas/')[1:]:
        assert reference.partition('"')[0] in document["components"]["schemas"]
