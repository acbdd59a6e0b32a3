"""`mini-infer run` for a task of text. The native command has checked the flags already."""

import argparse
from collections.abc import Sequence

from mini_infer._errors import Error, printable
from mini_infer._flags import add_setting_flags, settings_in
from mini_infer.tasks._batch_run import TextRun
from mini_infer.tasks._result_files import Result, to_json
from mini_infer.tasks._text_files import Line

_VALUE_FLAGS = ("--text", "--query")


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="mini-infer run")
    parser.add_argument("target")
    parser.add_argument("--input", action="append", default=[])
    parser.add_argument("--text", action="append", default=[])
    parser.add_argument("--query", action="append", default=[])
    parser.add_argument("-o", "--results")
    parser.add_argument("--json", action="store_true")
    add_setting_flags(parser)

    # A text may start with a dash, and is then no flag.
    words = iter(arguments)
    return parser.parse_args([f"{w}={next(words)}" if w in _VALUE_FLAGS else w for w in words])


def _say(text: str) -> None:
    print(printable(text))


def _show(lines: Sequence[Line], results: Sequence[Result]) -> None:
    for line, result in zip(lines, results, strict=True):
        if "embedding" in result:
            first = " ".join(f"{value:.6g}" for value in result["embedding"][:8])
            _say(f"{line.place}: float32[{len(result['embedding'])}] {first} ...")
        elif "score" in result:
            _say(f"{line.place}: {result['score']:9.4f}  {line.fields()['text'][:80]}")
        elif "text" in result:
            _say(f"{line.place}: {result['text']}")


def main(arguments: list[str]) -> int:
    flags = _parse(arguments)
    if len(flags.input) + bool(flags.text) > 1:
        raise Error("give one --input, which may be a folder or a pattern, or else --text")
    if len(flags.query) > 1:
        raise Error('give one --query, or else JSON lines that each have their "query"')

    files = {"texts": next(iter(flags.input), None), "results": flags.results}
    settings = settings_in(flags) | {key: path for key, path in files.items() if path}
    run = TextRun(flags.target, settings, next(iter(flags.query), None))
    results = run.run(flags.text, show=None if flags.json else _show)

    path = run.settings.get("results")
    if flags.json:
        print(to_json({"file": str(path)} if path else {"results": results}))
    elif path:
        _say(f"Wrote the results to {path}")
    return 0
