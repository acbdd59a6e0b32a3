"""On token ids: every layout gives what ONNX Runtime does without a cache, alone and in batches."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PREFIX
from support.interrupts import interrupt
from support.tiny_decoders import END, LAYOUTS, START, assert_greedy, write_folder

from mini_infer import Error, Generator


def prompt_of(length, seed=0):
    return np.random.default_rng([length, seed]).integers(256, size=length).tolist()


def exactly(count):
    return {"max_new_tokens": count, "min_new_tokens": count}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_greedy_tokens(folders, layout, device):
    generator = Generator(folders[layout], device=device)
    for length in 1, 7, 250, 256, 257, 600:
        prompt = prompt_of(length)
        tokens = generator.generate(prompt, **exactly(20))
        assert len(tokens) == 20
        assert_greedy(prompt, tokens)


@pytest.mark.parametrize("layout", ["optimum", "genai"])
def test_without_rewrites(folders, layout):
    prompt = prompt_of(300)
    assert_greedy(prompt, Generator(folders[layout], optimize=False).generate(prompt, **exactly(9)))


@pytest.mark.parametrize(
    ("layout", "form"),
    [
        *((layout, {}) for layout in LAYOUTS),
        ("optimum", {"window": 40}),
        ("genai", {"window": 40}),
        ("optimum", {"has_positions": False}),
    ],
)
def test_sequences_join_and_leave(tmp_path, layout, form, device):
    generator = Generator(write_folder(tmp_path, layout, **form), batch=5, device=device)
    random = np.random.default_rng(1)
    running, done = [], []

    while len(done) < 16:
        if len(running) < 7 and random.random() < 0.3:
            prompt = prompt_of(random.choice([1, 2, 30, 255, 300]), len(done) + len(running))
            running.append(generator.stream(prompt, **exactly(random.integers(1, 40))))
        for stream in list(running):
            if next(stream, None) is None or random.random() < 0.02:
                stream.close()
                running.remove(stream)
                done.append(stream)

    for stream in done:
        assert_greedy(stream.prompt_tokens, stream.tokens, **form)


@pytest.mark.parametrize("layout", ["optimum", "genai"])
def test_threads_share_a_generator(folders, layout):
    generator = Generator(folders[layout], batch=4)
    prompts = [prompt_of(3 + 29 * index) for index in range(12)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda prompt: generator.generate(prompt, **exactly(30)), prompts))
    for prompt, tokens in zip(prompts, results, strict=True):
        assert_greedy(prompt, tokens)


@pytest.mark.parametrize("layout", ["optimum", "genai"])
def test_what_is_reused(folders, layout):
    generator = Generator(folders[layout])

    def reused_by(prompt, **options):
        stream = generator.stream(prompt, **exactly(10), **options)
        assert_greedy(prompt, list(stream))
        return stream.reused_tokens, prompt + stream.tokens

    reused, text = reused_by(prompt_of(300))
    assert reused == 0
    reused, text = reused_by(text + prompt_of(300))
    assert reused == 309
    assert reused_by([*text[:615], 1, 2, 3])[0] == 615

    # The second chunk was not read as one, and then it is.
    assert reused_by(text[:600])[0] == 256
    reused, text = reused_by(text[:590])
    assert reused == 512
    assert reused_by([*text, 1], seed=1)[0] == 512
    assert reused_by(text[:200])[0] == 0


def test_a_model_that_changes_with_the_length(tmp_path):
    generator = Generator(write_folder(tmp_path, "genai", long_from=512))
    streams = [generator.stream(prompt_of(length), **exactly(30)) for length in (500, 20, 600)]
    crossing, short, long = map(list, streams)

    form = {"grouped": True, "long_from": 512}
    assert_greedy(prompt_of(20), short)
    assert_greedy(prompt_of(600), long, **form)
    assert_greedy(prompt_of(500), crossing[:13])
    assert_greedy(prompt_of(500) + crossing[:13], crossing[13:], **form)


@pytest.mark.parametrize("layout", ["merged", "two_files"])
def test_an_encoder_and_a_decoder(tmp_path, layout, device):
    folder = write_folder(tmp_path, layout, has_encoder=True, has_positions=False)
    generator = Generator(folder, device=device)
    sources = [prompt_of(5), prompt_of(40), prompt_of(40), prompt_of(1)]
    streams = [generator.stream(source, **exactly(12)) for source in sources]

    for source, stream in zip(sources, streams, strict=True):
        assert_greedy([START], list(stream), source, has_positions=False)
    assert streams[0].tokens != streams[1].tokens


def test_the_example_in_cpp(folders, generator):
    command = [PREFIX / "examples/generate", folders["optimum"], "5", "6", "7"]
    printed = subprocess.check_output(command, text=True).split()
    assert list(map(int, printed)) == generator.generate([5, 6, 7], max_new_tokens=20) != []


def test_how_a_sequence_ends(generator):
    prompt = prompt_of(9)
    tokens = generator.generate(prompt, **exactly(12))

    stream = generator.stream(prompt, stop=tokens[5])
    assert stream.finish_reason is None
    assert list(stream) == tokens[: tokens.index(tokens[5])]
    assert stream.finish_reason == "stop"

    stream = generator.stream(prompt_of(1020), min_new_tokens=99)
    assert (len(list(stream)), stream.finish_reason) == (4, "length")
    assert generator.generate(prompt, max_new_tokens=0) == []

    later = generator.generate(prompt, stop=[tokens[0]], **exactly(8))
    assert_greedy(prompt, later, banned=[END, tokens[0]])


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([], {}, "the prompt is empty"),
        ([1] * 1024, {}, "1024 tokens, and the model's context length is 1024"),
        ([264], {}, "the token 264, but the model's vocabulary is 0 to 263"),
        ([-1], {}, "the token -1"),
        ([[1, 2]], {}, "one list of token ids"),
        ([2**70], {}, "one list of token ids"),
        ([1], {"temperature": -1}, "temperature is -1"),
        ([1], {"temperature": float("nan")}, "temperature is nan"),
        ([1], {"top_p": 1.5}, "top_p is 1.5"),
        ([1], {"top_k": 1.5}, "top_k cannot be 1.5"),
        ([1], {"repetition_penalty": 0}, "repetition_penalty is 0"),
        ([1], {"max_new_tokens": -1}, "max_new_tokens is -1"),
        ([1], {"max_tokens": 3}, "no option 'max_tokens'"),
        ([1], {"stop": "x"}, "stops only at ids"),
    ],
)
def test_a_bad_request_fails_alone(generator, prompt, options, message):
    good = generator.stream([5, 6], **exactly(6))
    next(good)
    with pytest.raises(Error, match=message):
        generator.generate(prompt, **options)
    list(good)
    assert_greedy([5, 6], good.tokens)


@pytest.mark.parametrize("layout", ["optimum", "genai"])
def test_ctrl_c_interrupts_a_long_prompt_and_it_can_go_on(tmp_path, layout):
    generator = Generator(write_folder(tmp_path, layout, context=100_000), threads=1)
    stream = generator.stream(prompt_of(99_000))
    interrupt(lambda: next(stream), after=0.05)

    stream.close()
    assert_greedy([7, 8], generator.generate([7, 8], **exactly(5)))


def test_ctrl_c_loses_no_token(generator):
    stream = generator.stream([1], **exactly(1000))

    def read_and_wait():
        list(stream)
        time.sleep(60)

    interrupt(read_and_wait, after=0.005)
    list(stream)
    assert len(stream.tokens) == 1000


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_generates(generator):
    expected = generator.generate([1, 2], **exactly(8))
    if (child := os.fork()) == 0:
        os._exit(generator.generate([1, 2], **exactly(8)) != expected)
    assert os.waitpid(child, 0)[1] == 0
