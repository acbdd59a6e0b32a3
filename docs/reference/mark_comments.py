"""Prints a header with its plain comments marked for Doxygen, which reads only marked ones.

A comment describes the file if it opens it, the code before it on its line, or else the next
declaration. Each line keeps its number, so that links to the source are right.
"""

import re
import sys
from pathlib import Path

COMMENT = re.compile(
    r"""
    "(?:\\.|[^"\\\n])*"                           # A string, which may hold slashes.
    | ^[ ]*(?P<above>//.*(?:\n[ ]*//.*)* | /\*(?s:.*?)\*/)
    | (?P<after>//.* | /\*(?s:.*?)\*/)
    """,
    re.MULTILINE | re.VERBOSE,
)
DELIMITERS = re.compile(r"^ *(?://|/\*|\*(?!/)) ?| *\*/$")
CODE_OR_MARKUP = re.compile(r"(`[^`]*`)|([\\@<>&#%])")
FOR_TOOLS = re.compile(r"NOLINT|clang-format|^// namespace|^/\*\w+=?\*/$")


def as_markdown(line: str) -> str:
    """An indented line is an example."""
    if line.startswith("  "):
        return f"    {line}"
    return CODE_OR_MARKUP.sub(lambda found: found[1] or f"\\{found[2]}", line)


def mark(found: re.Match[str]) -> str:
    comment = found["above"] or found["after"]
    if not comment or FOR_TOOLS.search(comment):
        return found[0]

    lines = [as_markdown(DELIMITERS.sub("", line)) for line in comment.splitlines()]
    if found.start() == 0:
        lines[0] = f"@header {lines[0]}"
    elif found["after"]:
        return "/**< " + "\n".join(lines) + " */"
    elif found.string.startswith("\n\n", found.end()):
        return found[0]  # It is about several declarations.
    return "\n".join(f"/// {line}" for line in lines)


if __name__ == "__main__":
    sys.stdout.write(COMMENT.sub(mark, Path(sys.argv[1]).read_text()))
