"""OpenAI's client gets what a Generator gives, whole or streamed."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from support.serving import Server
from support.tiny_decoders import write_folder

import mini_infer

# The client has marked completions so.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

CONTEXT = 60_000
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello there"}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("models") / "tiny", context=CONTEXT)


@pytest.fixture(scope="module")
def generator(folder):
    return mini_infer.Generator(folder, threads=1)


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder, "--max-new-tokens", CONTEXT) as server:
        yield server


@pytest.fixture
def ai(server):
    return openai.OpenAI(base_url=f"http://{server.address}/v1", api_key="none", max_retries=0)


def test_a_completion(ai, generator):
    stream = generator.stream("Once upon", max_new_tokens=16)
    answer = ai.completions.create(model="tiny", prompt="Once upon")
    assert answer.choices[0].text == "".join(stream) != ""
    assert answer.choices[0].finish_reason == stream.finish_reason
    assert answer.usage.total_tokens == len(stream.prompt_tokens) + len(stream.tokens)

    chunks = list(ai.completions.create(model="tiny", prompt=["Once upon"], stream=True))
    assert "".join(chunk.choices[0].text for chunk in chunks) == answer.choices[0].text


def test_a_chat(ai, generator):
    options = {"temperature": 0.9, "top_p": 0.8, "seed": -5}
    expected = generator.generate(CHAT, max_new_tokens=30, **options)
    in_parts = [CHAT[0], {"role": "user", "content": [{"type": "text", "text": "Hello there"}]}]

    answer = ai.chat.completions.create(model="tiny", messages=in_parts, max_tokens=30, **options)
    assert (answer.choices[0].message.role, answer.choices[0].message.content) == (
        "assistant",
        expected,
    )

    with ai.chat.completions.stream(
        model="tiny",
        messages=CHAT,
        max_completion_tokens=30,
        stream_options={"include_usage": True},
        **options,
    ) as stream:
        streamed = stream.until_done().current_completion_snapshot
    assert streamed.choices[0].message.content == expected
    assert streamed.choices[0].finish_reason == answer.choices[0].finish_reason
    assert streamed.usage == answer.usage


def test_a_stop_text(ai, generator):
    text = generator.generate("Once upon", max_new_tokens=16)
    (choice,) = ai.completions.create(model="tiny", prompt="Once upon", stop=[text[4:6]]).choices
    assert (choice.text, choice.finish_reason) == (text[: text.index(text[4:6])], "stop")


def test_requests_join_and_leave_a_running_batch(server, ai, generator):
    tokens = server.metric("tokens_total", kind="generated")
    endless = {"max_tokens": CONTEXT - 100, "extra_body": {"min_tokens": CONTEXT - 100}}
    prompts = [f"Story {number} " * number for number in range(1, 21)]

    def complete(prompt):
        return ai.completions.create(model="tiny", prompt=prompt, max_tokens=8).choices[0].text

    with ai.completions.create(model="tiny", prompt="Go", stream=True, **endless) as running:
        next(running)
        with ThreadPoolExecutor(len(prompts)) as pool:
            texts = list(pool.map(complete, prompts))

    assert texts == [generator.generate(prompt, max_new_tokens=8) for prompt in prompts]
    server.wait_for("active_requests", 0)
    assert server.metric("requests_total", status=499) == 1
    assert server.metric("tokens_total", kind="generated") < tokens + CONTEXT - 100


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ({"n": 2}, 400, "n: "),
        ({"logprobs": 0}, 400, "logprobs"),
        ({"echo": True}, 400, "only false"),
        ({"presence_penalty": 0.5}, 400, "presence_penalty"),
        ({"prompt": [1, 2]}, 400, "valid string"),
        ({"max_tokens": CONTEXT + 1}, 413, "--max-new-tokens"),
        ({"prompt": "q1 " * CONTEXT, "stream": True}, 413, "context length"),
        ({"prompt": "q" * 10**6}, 413, "context length"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_honoured_is_refused(ai, arguments, status, cause):
    with pytest.raises(openai.APIStatusError, match=cause) as refusal:
        ai.completions.create(**{"model": "tiny", "prompt": "Once"} | arguments)
    assert refusal.value.status_code == status


def test_the_other_pages_know_it(server):
    assert b"<h2>tiny</h2>" in server.call("/").body
    assert server.call("/v2/models/tiny/config").json()["settings"]["model"] == "tiny"
    assert "takes /v1/completions" in server.call("/v2/models/tiny/infer", {"inputs": []}).error[1]
