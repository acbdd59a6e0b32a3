"""A model's tokenizer and its chat template. This needs the `text` extra."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from mini_infer._errors import Error, WrongType
from mini_infer._generator_files import read_settings
from mini_infer._tokenizer_file import TokenizerFile

# Some templates make a special token of any role's name.
_ROLES = ["system", "developer", "user", "assistant", "model", "tool", "function", "ipython"]


def _check_message(message: object) -> None:
    if (
        not isinstance(message, Mapping)
        or "role" not in message
        or not message.keys() & {"content", "tool_calls"}
    ):
        raise WrongType("each message must be a dict with a 'role' and its 'content'")
    if message["role"] not in _ROLES:
        raise Error(f"a role is {message['role']!r:.80}, but must be one of {', '.join(_ROLES)}")


def _refuse_messages(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _compile(source: str) -> jinja2.Template:
    """With the settings and the helpers that Transformers gives a template."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse_messages
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)

    # These tags only mark the replies for training.
    source = re.sub(r"(\{%-?\s*)generation(\s*-?%\})", r"\1if true\2", source)
    source = re.sub(r"(\{%-?\s*)endgeneration(\s*-?%\})", r"\1endif\2", source)
    return environment.from_string(source)


class Vocabulary:
    def __init__(self, folder: Path, context_length: int) -> None:
        self._folder = folder
        self._context_length = context_length
        self._path = folder / "tokenizer.json"
        if not self._path.exists():
            raise Error(f"{folder} has no tokenizer.json, so it takes only token ids")
        self._tokenizer = TokenizerFile(self._path)
        self._special = self._tokenizer.special_tokens()

    def encode(self, text: str) -> list[int]:
        return self._encode(self._tokenizer, text, add_special_tokens=True)

    def decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens)

    def encode_chat(self, messages: Sequence[Mapping[str, Any]]) -> list[int]:
        """Only the template can write a special token. In a message, its name is plain text."""
        for message in messages:
            _check_message(message)

        mark = secrets.token_hex(16)
        text = self._render(self._mark_special_names(list(messages), mark))
        parts = self._special_names.split(text)  # Texts, with the template's tokens between them.

        # All but the marked texts keep their neighbours, on which their tokens may depend.
        tokens, start = [], 0
        for index in (index for index, part in enumerate(parts) if mark in part):
            plain = parts[index].replace(mark, "")
            if index > 0 and self._special[parts[index - 1]].rstrip:
                plain = plain.lstrip()
            if index + 1 < len(parts) and self._special[parts[index + 1]].lstrip:
                plain = plain.rstrip()
            tokens += self._encode(self._tokenizer, "".join(parts[start:index]))
            tokens += self._encode(self._plain_tokenizer, plain)
            start = index + 1
        return tokens + self._encode(self._tokenizer, "".join(parts[start:]))

    def _encode(
        self, tokenizer: TokenizerFile, text: str, add_special_tokens: bool = False
    ) -> list[int]:
        is_long = len(text) > 16 * self._context_length
        if is_long and len(text) > self._longest_token * self._context_length:
            raise Error(
                f"the prompt has {len(text)} characters, "
                f"and the model's context length is {self._context_length} tokens"
            )
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise Error(f"the prompt is not valid Unicode at character {error.start}") from None
        return list(tokenizer.encode_batch([text], add_special_tokens=add_special_tokens)[0].ids)

    def _mark_special_names(self, value: Any, mark: str) -> Any:
        """Puts the mark inside each, and after the start of one that the next text could end."""
        if isinstance(value, str):
            marked = self._special_names.sub(lambda name: name[0][:1] + mark + name[0][1:], value)
            return marked + mark if marked.endswith(self._special_starts) else marked
        if isinstance(value, Mapping):
            return {key: self._mark_special_names(item, mark) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._mark_special_names(item, mark) for item in value]
        return value

    def _render(self, messages: object) -> str:
        names = {
            key: value.get("content") if isinstance(value, dict) else value
            for key, value in self._settings.items()
            if key.endswith("_token") and isinstance(value, str | dict)
        }
        try:
            return self._template.render(
                messages=messages, add_generation_prompt=True, tools=None, documents=None, **names
            )
        except (jinja2.TemplateError, ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise Error(f"the chat template of {self._folder} fails: {error}") from None

    @cached_property
    def _plain_tokenizer(self) -> TokenizerFile:
        return TokenizerFile(self._path, hides_special=True)

    @cached_property
    def _special_names(self) -> re.Pattern[str]:
        longest_first = sorted(self._special, key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    @cached_property
    def _special_starts(self) -> tuple[str, ...]:
        starts = {name[:end] for name in self._special for end in range(1, len(name))}
        return tuple(start for start in starts if not start.isalnum())

    @cached_property
    def _longest_token(self) -> int:
        return self._tokenizer.longest_token()

    @cached_property
    def _settings(self) -> dict[str, Any]:
        names = read_settings(self._folder / "special_tokens_map.json")
        return names | read_settings(self._folder / "tokenizer_config.json")

    @cached_property
    def _template(self) -> jinja2.Template:
        path = self._folder / "chat_template.jinja"
        if path.exists():
            return _compile(path.read_text(encoding="utf-8-sig"))

        source = self._settings.get("chat_template")
        if isinstance(source, list):
            source = {item["name"]: item["template"] for item in source}.get("default")
        if not isinstance(source, str):
            raise Error(f"{self._folder} has no chat template: give it a text, not messages")
        return _compile(source)
