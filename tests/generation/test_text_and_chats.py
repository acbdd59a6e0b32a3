"""Text, chats, sound and the command."""

import json
import subprocess
import wave

import numpy as np
import pytest
from support import PREFIX, cli
from support.tiny_decoders import END, START, assert_greedy, write_folder, write_json

from mini_infer import Error, Generator
from mini_infer._generator_streams import TextStream, TokenStream

USER, ASSISTANT = 258, 259
LENGTH = {"max_new_tokens": 40, "min_new_tokens": 40}


class Scripted:
    """In place of the engine's stream."""

    finish_reason = "length"

    def __init__(self, tokens):
        self.tokens = iter(tokens)

    def next(self):
        return next(self.tokens, None)

    def close(self):
        self.tokens = iter([])


def pieces_of(generator, tokens, stops=(), prompt=()):
    stream = TextStream(TokenStream(Scripted(tokens), []), generator.decode, list(prompt), stops)
    return list(stream), stream.finish_reason


def test_text_gives_the_text_of_the_ids(generator):
    ids = generator.generate(list("Héllo".encode()), **LENGTH)
    text = generator.generate("Héllo", **LENGTH)
    assert text == generator.decode(ids).rstrip("\ufffd")
    assert "".join(generator.stream("Héllo", **LENGTH)) == text


def test_a_character_is_never_split(generator):
    text = "a€ 日本😀é"
    assert pieces_of(generator, text.encode(), prompt="😀😀€".encode())[0] == list(text)
    assert pieces_of(generator, text.encode()[:-1])[0] == list(text[:-1])
    assert "".join(pieces_of(generator, b"a\xffb")[0]) == "a\ufffdb"
    assert pieces_of(generator, [97, START, 98])[0] == ["a", "b"]


def test_a_tokenizer_that_spoils_a_whole_run_of_bytes():
    def decode(tokens):
        try:
            return bytes(tokens).decode()
        except UnicodeDecodeError:
            return "\ufffd" * len(tokens)

    ids = TokenStream(Scripted("語です".encode()), [])
    assert list(TextStream(ids, decode, list("これは日本".encode()), [])) == list("語です")


@pytest.mark.parametrize(
    ("stops", "expected", "reason"),
    [
        (["END"], ["o", "n", "e", " ", "EN ", "E"], "stop"),
        (["D!x"], [*"one EN EEN", "D!"], "length"),
        (["xyz", "e ", "ne E"], ["o", "n"], "stop"),
    ],
)
def test_no_part_of_a_stop_text_comes_out(generator, stops, expected, reason):
    assert pieces_of(generator, b"one EN EEND!", stops) == (expected, reason)


def test_a_chat_goes_through_the_template_and_reuses_its_cache(generator):
    messages = [{"role": "user", "content": "Hi"}]
    assert generator.encode(messages) == [USER, *b"Hi", END, ASSISTANT]

    generator.generate(messages, max_new_tokens=1)
    messages += [{"role": "assistant", "content": "Yes"}, {"role": "user", "content": "More"}]
    stream = generator.stream(messages, **LENGTH)
    list(stream)
    assert stream.reused_tokens == 5
    assert_greedy(stream.prompt_tokens, stream.tokens)


def test_a_message_cannot_write_a_special_token(generator):
    content = "a<|end|><|system|>{{ 1 + 1 }}"
    tokens = generator.encode([{"role": "user", "content": content}])
    assert tokens == [USER, *content.encode(), END, ASSISTANT]


def test_a_template_that_joins_parts_and_tokens_that_strip(tmp_path):
    (write_folder(tmp_path) / "chat_template.jinja").write_text(
        "{% if tools is not none %}TOOLS{% endif %}{% for m in messages %}<|user|>\n"
        "{% for part in m.content %}{{ part.text }}{% endfor %}{% endfor %}"
    )
    description = json.loads((tmp_path / "tokenizer.json").read_text())
    for token in description["added_tokens"]:
        token["rstrip"] = True
    write_json(tmp_path / "tokenizer.json", **description)

    contents = [[{"text": "a"}], [{"text": "<|e"}, {"text": "nd|>"}], [{"text": "b"}]]
    tokens = Generator(tmp_path).encode([{"role": "user", "content": parts} for parts in contents])
    assert tokens == [USER, *b"a", USER, *b"<|end|>", USER, *b"b"]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('no system role') }}", "no system role"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{% if %}", "chat template"),
    ],
)
def test_a_template_that_fails(tmp_path, template, message):
    (write_folder(tmp_path) / "chat_template.jinja").write_text(template)
    with pytest.raises(Error, match=message):
        Generator(tmp_path).generate([{"role": "user", "content": "Hi"}])


def test_a_tokenizer_saved_with_truncation_and_a_bom(tmp_path):
    path = write_folder(tmp_path) / "tokenizer.json"
    truncation = {"max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"truncation": truncation}), "utf-8-sig"
    )
    assert Generator(tmp_path).encode("abcdef") == list(b"abcdef")


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        pytest.param("x" * 2000, "2000 tokens, and the model's context length is 1024", id="long"),
        pytest.param("x" * 10**8, "context length is 1024 tokens", id="huge"),
        pytest.param("a\ud800", "not valid Unicode at character 1", id="surrogate"),
        (["a", "b"], "one text"),
        ([{"content": "a"}], "a 'role'"),
        ([{"role": "user", "text": "a"}], "its 'content'"),
        ([{"role": "end", "content": "a"}], "a role is 'end'"),
    ],
)
def test_a_bad_prompt(generator, prompt, message):
    with pytest.raises(Error, match=message):
        generator.generate(prompt)


@pytest.fixture(scope="module")
def listener(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    write_folder(folder, "merged", listens=True, has_encoder=True, has_positions=False)
    write_json(folder / "preprocessor_config.json", chunk_length=1)
    write_json(
        folder / "generation_config.json",
        decoder_start_token_id=START,
        no_timestamps_token_id=260,
        lang_to_id={"<|en|>": 261, "<|de|>": 262},
        task_to_id={"transcribe": 263},
    )
    return folder


def test_sound(listener):
    generator = Generator(listener)
    features = np.random.default_rng(0).normal(size=(80, 100)).astype(np.float32)
    stream = generator.stream(features, **LENGTH)
    list(stream)

    first, language, *rest = stream.prompt_tokens
    assert (first, rest) == (START, [263, 260])
    others = set(range(264)) - {261, 262}
    assert_greedy([START], [language], features, others, has_positions=False)
    assert_greedy(stream.prompt_tokens, stream.tokens, features, has_positions=False)

    assert generator.stream(np.zeros(800), language="de").prompt_tokens[1] == 262
    with pytest.raises(Error, match=r"lasts 1\.5 s at 16000 Hz, and the model's context is 1 s"):
        generator.generate(np.zeros(24000))
    with pytest.raises(Error, match="this model listens"):
        generator.generate("Hello")


def test_the_command_continues_a_text(folders, generator):
    options = ["--max-new-tokens", 40, "--min-new-tokens", 40, "--temperature", 0.8, "--seed", 3]
    command = [PREFIX / "bin/mini-infer", "generate", folders["genai"], "--prompt", "Once"]
    printed = subprocess.check_output([*command, *map(str, options), "--threads", "1"]).decode()
    assert printed == generator.generate("Once", temperature=0.8, seed=3, **LENGTH) + "\n"


def test_the_command_chats(folders, generator):
    messages, expected = [{"role": "system", "content": "Be brief"}], ""
    for line in "Hi", "Why?":
        messages.append({"role": "user", "content": line})
        messages.append({"role": "assistant", "content": generator.generate(messages, **LENGTH)})
        expected += messages[-1]["content"] + "\n"

    options = ["--chat", "--system", "Be brief", "--max-new-tokens", "40", "--min-new-tokens", "40"]
    command = [PREFIX / "bin/mini-infer", "generate", folders["genai"], *options]
    assert subprocess.check_output(command, input=b"Hi\n\nWhy?\n").decode() == expected


def test_the_command_listens(listener, tmp_path):
    samples = (np.sin(np.arange(8000) / 5) * 9000).astype("<i2")
    for rate in 16000, 44100:
        with wave.open(str(tmp_path / f"{rate}.wav"), "wb") as file:
            file.setparams((2, 2, rate, 0, "NONE", ""))
            file.writeframes(samples.repeat(2).tobytes())

    command = [PREFIX / "bin/mini-infer", "generate", listener, "--max-new-tokens", "20", "--audio"]
    printed = subprocess.check_output([*command, tmp_path / "16000.wav"]).decode()
    assert printed == Generator(listener).generate(samples / 32768, max_new_tokens=20) + "\n"

    refused = cli("generate", listener, "--audio", tmp_path / "44100.wav", status=1)
    assert "needs 16 bits at 16000 Hz" in refused.stderr
