"""`mini-infer generate`."""

import argparse
import sys
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mini_infer._errors import Error, printable
from mini_infer._flags import add_setting_flags, settings_in
from mini_infer._generator import Generator, Prompt

_OPTIONS: dict[str, dict[str, Any]] = {
    "max_new_tokens": {
        "type": int,
        "metavar": "N",
        "help": "by default, until the context is full",
    },
    "min_new_tokens": {"type": int, "metavar": "N"},
    "temperature": {"type": float, "metavar": "T", "help": "0 always takes the likeliest token"},
    "top_k": {"type": int, "metavar": "K"},
    "top_p": {"type": float, "metavar": "P"},
    "repetition_penalty": {"type": float, "metavar": "R"},
    "seed": {"type": int, "metavar": "N"},
    "stop": {"action": "append", "metavar": "TEXT", "help": "ends before this; may be repeated"},
    "language": {"metavar": "CODE", "help": "of the speech, such as de; by default it is detected"},
    "task": {"choices": ["transcribe", "translate"], "help": "for speech"},
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "mini-infer generate", description="Continues a text, chats, or writes down speech."
    )
    parser.add_argument("target", help="a model's folder, its decoder's file, or a config")
    parser.add_argument("--prompt", metavar="TEXT", help="with --chat, the only message")
    parser.add_argument("--chat", action="store_true", help="replies to each line of the input")
    parser.add_argument("--system", metavar="TEXT", help="a chat's system message")
    parser.add_argument("--audio", type=Path, metavar="FILE", help="a WAV file of 16-bit samples")
    for name, details in _OPTIONS.items():
        parser.add_argument("--" + name.replace("_", "-"), **details)
    add_setting_flags(parser)
    return parser


def _read_wav(path: Path, rate: int) -> Prompt:
    try:
        with path.open("rb") as file, wave.open(file) as sound:
            if sound.getsampwidth() != 2 or sound.getframerate() != rate:
                raise Error(
                    f"{path} has {8 * sound.getsampwidth()} bits at {sound.getframerate()} Hz, "
                    f"and the model needs 16 bits at {rate} Hz"
                )
            samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2")
            return np.asarray(samples.reshape(-1, sound.getnchannels()).mean(axis=1) / 32768)
    except (OSError, EOFError, ValueError, wave.Error) as error:
        raise Error(f"{path} cannot be read as a WAV file: {error}") from None


def _write(
    generator: Generator, prompt: Prompt, options: dict[str, Any], pieces: list[str]
) -> None:
    """Adds to `pieces` as it goes, so that an interrupted reply is kept."""
    with generator.stream(prompt, **options) as stream:
        try:
            for piece in map(str, stream):
                pieces.append(piece)
                if sys.stdout.isatty():
                    piece = "\t".join(map(printable, piece.split("\t")))
                print(piece, end="", flush=True)
        finally:
            print(flush=True)


def _user_lines() -> Iterator[str]:
    while True:
        try:
            line = input("> " if sys.stdin.isatty() and sys.stdout.isatty() else "")
        except EOFError:
            return
        if line.strip():
            yield line


def _chat(generator: Generator, arguments: argparse.Namespace, options: dict[str, Any]) -> None:
    messages = [{"role": "system", "content": arguments.system}] if arguments.system else []
    is_interactive = arguments.prompt is None and sys.stdin.isatty()

    for line in _user_lines() if arguments.prompt is None else [arguments.prompt]:
        messages.append({"role": "user", "content": line})
        reply: list[str] = []
        try:
            _write(generator, messages, options, reply)
        except KeyboardInterrupt:
            if not is_interactive:
                raise
        messages.append({"role": "assistant", "content": "".join(reply)})


def _run(arguments: argparse.Namespace) -> None:
    generator = Generator(arguments.target, **settings_in(arguments))
    options = {name: getattr(arguments, name) for name in _OPTIONS}

    if arguments.chat:
        _chat(generator, arguments, options)
    elif arguments.audio:
        _write(generator, _read_wav(arguments.audio, generator.sampling_rate), options, [])
    else:
        _write(generator, arguments.prompt, options, [])


def main(args: list[str]) -> int:
    parser = _parser()
    arguments = parser.parse_args(args)
    if (arguments.prompt is not None or arguments.chat) == (arguments.audio is not None):
        parser.error("give --prompt or --chat, or else --audio")
    if arguments.system and not arguments.chat:
        parser.error("--system needs --chat")

    _run(arguments)
    return 0
