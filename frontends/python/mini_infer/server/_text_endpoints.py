"""OpenAI's list of models and its embeddings, and reranking as Cohere and Jina have it."""

import asyncio
import base64
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field
from starlette.responses import Response

from mini_infer.server._call import Call, Endpoint, Schema
from mini_infer.server._responses import check_limit, json_response
from mini_infer.server._served import ServedModel
from mini_infer.tasks._reranker import best_first
from mini_infer.tasks._texts import Numbers, TextModel, Tokenized
from mini_infer.tasks._tokenizer import Text

# So few are tokenized sooner than another thread wakes up.
_FEW_CHARACTERS = 4096

# A large request takes turns with the others, and does not fill the queue ahead of them.
_BATCHES_AT_ONCE = 4

Texts = Annotated[list[str], Field(min_length=1, fail_fast=True)]


class Model(Schema):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    task: str | None


class ModelList(Schema):
    object: Literal["list"]
    data: list[Model]


class Usage(Schema):
    prompt_tokens: int
    total_tokens: int


class EmbeddingRequest(Schema):
    model: str
    input: str | Texts = Field(description="Texts. Another tokenizer's ids would mean nothing")
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = Field(None, ge=1)


class Embedding(Schema):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str
    truncated: int = Field(0, description="The tokens that were cut off the text's end")


class EmbeddingResponse(Schema):
    object: Literal["list"]
    model: str
    data: list[Embedding]
    usage: Usage


class Document(Schema):
    text: str


class RerankRequest(Schema):
    model: str
    query: str
    documents: list[str | Document] = Field(min_length=1, fail_fast=True)
    top_n: int | None = Field(None, ge=1)
    return_documents: bool | None = None


class RankedDocument(Schema):
    index: int
    relevance_score: float
    document: Document | None = None
    truncated: int = Field(0, description="The tokens that were cut off the query and the text")


class RerankResponse(Schema):
    model: str
    results: list[RankedDocument]
    usage: Usage


def _described(served: ServedModel) -> dict[str, Any]:
    return {
        "id": served.name,
        "object": "model",
        "created": served.loaded_at,
        "owned_by": "mini-infer",
        "task": served.task_name,
    }


async def models(call: Call) -> Response:
    """The models that are served."""
    served = call.service.repository.models.values()
    return json_response({"object": "list", "data": list(map(_described, served))})


async def model(call: Call) -> Response:
    """One model that is served."""
    return json_response(_described(call.find(call.request.path_params["name"])))


async def _compute(
    call: Call, served: ServedModel, texts: Sequence[Text]
) -> tuple[Tokenized, Numbers]:
    check_limit("texts", call.limits.texts, len(texts), "the texts")
    characters = sum(len(text) if isinstance(text, str) else sum(map(len, text)) for text in texts)
    check_limit("characters", call.limits.characters, characters, "the characters")

    task: TextModel = served.task
    if characters + len(texts) <= _FEW_CHARACTERS:
        tokenized = task.tokenize(texts)
    else:
        tokenized = await asyncio.to_thread(task.tokenize, texts)

    results: dict[int, Numbers] = {}
    batches = enumerate(tokenized.batches)

    async def take_batches() -> None:
        assert served.queue
        for index, batch in batches:
            results[index] = task.read_outputs(
                batch, await served.queue.run(task.output_names, batch.feed)
            )

    if len(tokenized.batches) == 1:
        await take_batches()
    else:
        takers = [asyncio.create_task(take_batches()) for _ in range(_BATCHES_AT_ONCE)]
        try:
            await asyncio.gather(*takers)
        finally:
            for taker in takers:
                taker.cancel()

    call.count_tokens("prompt", sum(tokenized.tokens))
    return tokenized, task.in_order(tokenized, [results[index] for index in sorted(results)])


def _usage(tokenized: Tokenized) -> dict[str, int]:
    return dict.fromkeys(("prompt_tokens", "total_tokens"), sum(tokenized.tokens))


async def embeddings(call: Call) -> Response:
    """A vector for each text."""
    request = call.parse(EmbeddingRequest)
    served = call.admit(request.model, "embed")
    texts = [request.input] if isinstance(request.input, str) else request.input

    tokenized, vectors = await _compute(call, served, texts)
    if request.dimensions:
        vectors = served.task.shorten(vectors, request.dimensions)

    data = []
    for index, (vector, lost) in enumerate(zip(vectors, tokenized.lost, strict=True)):
        embedding = (
            base64.b64encode(vector).decode() if request.encoding_format == "base64" else vector
        )
        item = {"object": "embedding", "index": index, "embedding": embedding}
        data.append(item | {"truncated": lost} if lost else item)
    return json_response(
        {"object": "list", "model": served.name, "data": data, "usage": _usage(tokenized)}
    )


async def rerank(call: Call) -> Response:
    """The documents, ordered by how well they answer the query."""
    request = call.parse(RerankRequest)
    served = call.admit(request.model, "rerank")
    texts = [text if isinstance(text, str) else text.text for text in request.documents]
    tokenized, scores = await _compute(call, served, [(request.query, text) for text in texts])

    results = []
    for index, score in best_first(scores)[: request.top_n]:
        result: dict[str, Any] = {"index": index, "relevance_score": score}
        if request.return_documents:
            result["document"] = {"text": texts[index]}
        if tokenized.lost[index]:
            result["truncated"] = tokenized.lost[index]
        results.append(result)
    return json_response({"model": served.name, "results": results, "usage": _usage(tokenized)})


ENDPOINTS = [
    Endpoint("GET", "/v1/models", models, ModelList),
    Endpoint("GET", "/v1/models/{name}", model, Model),
    Endpoint("POST", "/v1/embeddings", embeddings, EmbeddingResponse, EmbeddingRequest),
    Endpoint("POST", "/v1/rerank", rerank, RerankResponse, RerankRequest),
]
