"""A tokenizer.json, through either interface of `tokenizers`: Transformers 4 needs the old one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from mini_infer._errors import Error
from mini_infer._extras import naming_missing_extras


class TokenizerFile:
    """Whatever the file says, it never pads, and cuts a text only if it is given `max_tokens`."""

    def __init__(
        self, path: Path, max_tokens: int | None = None, hides_special: bool = False
    ) -> None:
        """With `hides_special`, the name of a special token is plain text."""
        with naming_missing_extras():
            import tokenizers

        try:
            library: Any = tokenizers
            source = library.Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
            is_new = hasattr(source, "compile")
            self._tokenizer = source.compile() if is_new else source
        except Exception as error:  # The library has no class of its own.
            raise Error(f"{path}: is no tokenizer.json: {error}") from None

        self.encode_batch: Callable[..., list[Any]]
        if is_new:
            self.encode_batch = partial(
                self._tokenizer.encode_batch,
                padding=None,
                truncation=library.Truncation(max_tokens) if max_tokens else None,
                encode_special_tokens=hides_special,
            )
            self._added = self._tokenizer.added_tokens
        else:
            source.no_padding()
            source.no_truncation()
            if max_tokens:
                source.enable_truncation(max_tokens)
            source.encode_special_tokens = hides_special
            self.encode_batch = source.encode_batch_fast
            self._added = source.get_added_tokens_decoder()

    def decode(self, tokens: list[int]) -> str:
        if not all(0 <= token < 2**32 for token in tokens):
            raise Error("a token's id must be 0 or more, and below 2^32")
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True))

    def special_tokens(self) -> dict[str, Any]:
        return {token.content: token for token in self._added.values() if token.special}

    def longest_token(self) -> int:
        return max(map(len, self._tokenizer.get_vocab()))
