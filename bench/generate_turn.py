"""One engine's process for generate.py. For each prompt on its input, it prints one measurement."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from measuring import memory_bytes

# From a prompt and a count to so many greedy tokens, none of them the end of the text.
Engine = Callable[[list[int], int], Iterator[int]]


def open_ours(model: str, threads: int, context: int) -> Engine:
    import mini_infer

    generator = mini_infer.Generator(model, threads=threads)
    return lambda prompt, count: generator.stream(  # type: ignore[return-value]
        prompt, max_new_tokens=count, min_new_tokens=count, temperature=0
    )


def open_genai(model: str, threads: int, context: int, chunk: int) -> Engine:
    """It computes logits for all that it reads at once, so chunks save memory and cost time."""
    import onnxruntime_genai as genai

    config = genai.Config(model)
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    loaded = genai.Model(config)

    parameters = genai.GeneratorParams(loaded)
    parameters.set_search_options(max_length=context, min_length=context - 1)
    generator = genai.Generator(loaded, parameters)

    def generate(prompt: list[int], count: int) -> Iterator[int]:
        for start in range(0, len(prompt), chunk):
            generator.append_tokens(prompt[start : start + chunk])
        for _ in range(count):
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])
        generator.rewind_to(0)

    return generate


def open_llama(model: str, threads: int, context: int, flash: bool) -> Engine:
    import llama_cpp

    # It repacks the weights, so a mapped file would be in memory twice.
    llama = llama_cpp.Llama(
        model,
        n_ctx=context,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=flash,
        use_mmap=False,
        verbose=False,
    )
    vocabulary, end = llama.n_vocab(), llama.token_eos()

    def generate(prompt: list[int], count: int) -> Iterator[int]:
        llama.reset()
        for _ in range(count):
            llama.eval(prompt)
            logits = np.ctypeslib.as_array(
                llama_cpp.llama_get_logits_ith(llama.ctx, -1), [vocabulary]
            )
            logits[end] = -np.inf
            prompt = [int(logits.argmax())]
            yield prompt[0]

    return generate


ENGINES: dict[str, Callable[[str, int, int], Engine]] = {
    "Mini-Infer": open_ours,
    "onnxruntime-genai": partial(open_genai, chunk=sys.maxsize),
    "onnxruntime-genai, in chunks": partial(open_genai, chunk=64),
    "llama.cpp": partial(open_llama, flash=False),
    "llama.cpp, flash attention": partial(open_llama, flash=True),
}


def main() -> None:
    name, model, threads, context, count = sys.argv[1:]
    engine = ENGINES[name](model, int(threads), int(context))

    for line in sys.stdin:
        prompt = json.loads(line)
        tokens, times = [], [time.perf_counter()]
        for token in engine(prompt, int(count)):
            times.append(time.perf_counter())
            tokens.append(token)

        measurement = {
            "tokens": tokens,
            "reading": len(prompt) / (times[1] - times[0]),
            "writing": (len(tokens) - 1) / (times[-1] - times[1]),
            "memory": memory_bytes("VmHWM") / 2**20,
        }
        print(json.dumps(measurement), flush=True)


if __name__ == "__main__":
    main()
