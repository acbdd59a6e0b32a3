"""OpenAI's completions and chat completions, whole or streamed."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field
from starlette.responses import Response

from mini_infer._errors import Error
from mini_infer.server._call import Call, Endpoint, Schema
from mini_infer.server._responses import EventStream, Refusal, check_limit, json_response

_MOST_STREAMS = 256  # Of all models together. Further ones wait for a thread.
_USUAL_COMPLETION_TOKENS = 16  # OpenAI's.

# A stream is read by a thread that waits, and streams that are read at once share a running batch.
_readers = ThreadPoolExecutor(_MOST_STREAMS, "stream")

Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Stop = Annotated[str, Field(min_length=1, max_length=256)]
OnlyZero = Annotated[float, Field(ge=0, le=0)]
OnlyOne = Annotated[int, Field(ge=1, le=1)]


def _refuse_true(value: bool) -> bool:
    if value:
        raise ValueError("only false is supported")
    return value


# A Literal would take 0 for False, and `logprobs: 0` asks for the chosen tokens' own.
OnlyFalse = Annotated[bool, AfterValidator(_refuse_true), Field(json_schema_extra={"const": False})]


class StreamOptions(Schema):
    include_usage: bool | None = None


class TextFormat(Schema):
    type: Literal["text"]


class GenerationRequest(Schema):
    model: str
    max_tokens: Count | None = None
    min_tokens: Count | None = None
    temperature: float | None = Field(default=None, ge=0, le=100)
    top_k: Count | None = None
    top_p: float | None = Field(default=None, gt=0, le=1)
    repetition_penalty: float | None = Field(default=None, ge=0.01, le=100)
    seed: int | None = Field(default=None, ge=-(2**63), le=2**63 - 1)
    stop: Stop | Annotated[list[Stop], Field(max_length=16)] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    # To ignore any other value of these would be to give another answer than was asked for.
    n: OnlyOne | None = None
    logprobs: OnlyFalse | None = None
    frequency_penalty: OnlyZero | None = None
    presence_penalty: OnlyZero | None = None
    logit_bias: Annotated[dict[str, Any], Field(max_length=0)] | None = None


class CompletionRequest(GenerationRequest):
    prompt: str | Annotated[list[str], Field(min_length=1, max_length=1)]
    best_of: OnlyOne | None = None
    echo: OnlyFalse | None = None
    suffix: None = None


class TextPart(Schema):
    type: Literal["text"]
    text: str


class Message(Schema):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | Annotated[list[TextPart], Field(fail_fast=True)]

    def for_the_template(self) -> dict[str, str]:
        text = (
            self.content if isinstance(self.content, str) else "".join(p.text for p in self.content)
        )
        return {"role": "system" if self.role == "developer" else self.role, "content": text}


class ChatRequest(GenerationRequest):
    messages: list[Message] = Field(min_length=1, fail_fast=True)
    max_completion_tokens: Count | None = None
    response_format: TextFormat | None = None
    tools: Annotated[list[Any], Field(max_length=0)] | None = None
    functions: None = None


class CompletionUsage(Schema):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Choice(Schema):
    index: int
    finish_reason: Literal["stop", "length"]
    text: str | None = Field(default=None, description="Of a completion")
    message: Message | None = Field(default=None, description="Of a chat")


class Completion(Schema):
    id: str
    object: str
    created: int
    model: str
    choices: list[Choice]
    usage: CompletionUsage


async def _read_in_a_thread(stream: Any) -> AsyncGenerator[str, None]:
    """Closing this closes the stream, which leaves the running batch."""
    loop = asyncio.get_running_loop()
    pieces: asyncio.Queue[str | None] = asyncio.Queue()

    def read() -> None:
        for piece in stream:
            loop.call_soon_threadsafe(pieces.put_nowait, piece)

    reading = loop.run_in_executor(_readers, read)
    reading.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        while (piece := await pieces.get()) is not None:
            yield piece
        await reading
    finally:
        stream.close()


class _Generation:
    """The two endpoints differ in their prompts, and in how they wrap a text."""

    def __init__(self, call: Call, request: GenerationRequest) -> None:
        self._call, self._request = call, request
        self._is_chat = isinstance(request, ChatRequest)
        self._generator = call.admit(request.model, "generate").task
        self._head = {
            "id": f"{'chatcmpl' if self._is_chat else 'cmpl'}-{secrets.token_hex(12)}",
            "object": "chat.completion" if self._is_chat else "text_completion",
            "created": int(time.time()),
            "model": request.model,
        }

    async def answer(self, prompt: object, max_tokens: int | None) -> Response:
        limit = self._call.limits.new_tokens
        check_limit("new_tokens", limit, max_tokens or 0, "the tokens to generate")
        self._stream = await asyncio.to_thread(
            self._open, prompt, limit if max_tokens is None else max_tokens
        )
        if self._request.stream:
            return EventStream(self._events())

        async with aclosing(self._pieces()) as pieces:
            text = "".join([piece async for piece in pieces])
        content = (
            {"message": {"role": "assistant", "content": text}} if self._is_chat else {"text": text}
        )
        choice = _choice(content, self._stream.finish_reason)
        return json_response(self._head | {"choices": [choice], "usage": self._usage()})

    def _open(self, prompt: object, max_tokens: int) -> Any:
        request = self._request
        try:
            return self._generator.stream(
                prompt,
                max_new_tokens=max_tokens,
                min_new_tokens=request.min_tokens,
                temperature=request.temperature,
                top_k=request.top_k,
                top_p=request.top_p,
                repetition_penalty=request.repetition_penalty,
                seed=request.seed,
                stop=request.stop,
            )
        except Error as error:
            if str(error).startswith("the prompt has") and "context length" in str(error):
                raise Refusal(413, str(error)) from None
            raise

    async def _pieces(self) -> AsyncGenerator[str, None]:
        try:
            async with aclosing(_read_in_a_thread(self._stream)) as pieces:
                async for piece in pieces:
                    yield piece
        finally:
            usage = self._usage()
            self._call.count_tokens("prompt", usage["prompt_tokens"])
            self._call.count_tokens("generated", usage["completion_tokens"])

    async def _events(self) -> AsyncGenerator[object, None]:
        head = self._head | ({"object": "chat.completion.chunk"} if self._is_chat else {})

        def event(text: str, reason: str | None = None, **more: str) -> object:
            content = {"delta": {"content": text, **more}} if self._is_chat else {"text": text}
            return head | {"choices": [_choice(content, reason)]}

        if self._is_chat:
            yield event("", role="assistant")
        async with aclosing(self._pieces()) as pieces:
            async for piece in pieces:
                yield event(piece)
        yield event("", self._stream.finish_reason)

        if self._request.stream_options and self._request.stream_options.include_usage:
            yield head | {"choices": [], "usage": self._usage()}

    def _usage(self) -> dict[str, int]:
        read, written = len(self._stream.prompt_tokens), len(self._stream.tokens)
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _choice(content: dict[str, Any], finish_reason: str | None) -> dict[str, Any]:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}


async def completions(call: Call) -> Response:
    """Continues a text."""
    request = call.parse(CompletionRequest)
    prompt = request.prompt if isinstance(request.prompt, str) else request.prompt[0]
    check_limit("characters", call.limits.characters, len(prompt), "the characters")

    max_tokens = request.max_tokens
    if max_tokens is None:
        max_tokens = min(_USUAL_COMPLETION_TOKENS, call.limits.new_tokens)
    return await _Generation(call, request).answer(prompt, max_tokens)


async def chat_completions(call: Call) -> Response:
    """Answers a chat, which goes through the model's template."""
    request = call.parse(ChatRequest)
    check_limit("texts", call.limits.texts, len(request.messages), "the messages")
    messages = [message.for_the_template() for message in request.messages]
    characters = sum(len(message["content"]) for message in messages)
    check_limit("characters", call.limits.characters, characters, "the characters")

    max_tokens = request.max_completion_tokens
    return await _Generation(call, request).answer(
        messages, request.max_tokens if max_tokens is None else max_tokens
    )


_EVENTS = "text/event-stream"

ENDPOINTS = [
    Endpoint(
        "POST", "/v1/completions", completions, Completion, CompletionRequest, other_answer=_EVENTS
    ),
    Endpoint(
        "POST",
        "/v1/chat/completions",
        chat_completions,
        Completion,
        ChatRequest,
        other_answer=_EVENTS,
    ),
]
