"""What `Generator.stream` returns."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from mini_infer import _core

Item = TypeVar("Item")
Same = TypeVar("Same")

# So many tokens of a prompt hold its last character, and tell whether a word is the text's first.
_CONTEXT_TOKENS = 8

# Tokenizers write this for bytes that are not yet a whole character.
_UNFINISHED = "\ufffd"


class _Stream(Generic[Item], Iterator[Item]):
    def __init__(
        self, source: _core.TokenStream, prompt_tokens: list[int], tokens: list[int]
    ) -> None:
        self._source = source
        self.prompt_tokens = prompt_tokens
        self.tokens = tokens  # The new ones so far.

    @property
    def finish_reason(self) -> str | None:
        """Once it has ended by itself, "stop" or "length"."""
        return self._source.finish_reason

    @property
    def reused_tokens(self) -> int:
        """How much of the prompt was in the cache already. It is known with the first token."""
        return self._source.reused_tokens

    def close(self) -> None:
        """Ends it early, from any thread. Letting go of it does the same."""
        self._source.close()

    def __enter__(self: Same) -> Same:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class TokenStream(_Stream[int]):
    """Yields new token ids. `Generator.stream` makes one.

    - `prompt_tokens` and `tokens` are the prompt's ids, and the new ones so far.
    - `finish_reason` is "stop" or "length", once it has ended by itself.
    - `reused_tokens` is how much of the prompt was in the cache already.
    - `close()` ends it, from any thread. So does leaving a `with` block, or letting go of it.
    """

    def __init__(self, source: _core.TokenStream, prompt_tokens: list[int]) -> None:
        super().__init__(source, prompt_tokens, [])
        self._given = 0

    def __next__(self) -> int:
        # In one call, so that Ctrl-C cannot come between taking a token and keeping it.
        if self._given == len(self.tokens):
            self.tokens.extend(islice(iter(self._source.next, None), 1))
        if self._given == len(self.tokens):
            raise StopIteration
        self._given += 1
        return self.tokens[self._given - 1]


class TextStream(_Stream[str]):
    """Yields new pieces of text. It also has the attributes of a `TokenStream`.

    A piece is never empty, never ends inside a character, and has no part of a stop text.
    """

    def __init__(
        self,
        ids: TokenStream,
        decode: Callable[[list[int]], str],
        context: list[int],
        stops: list[str],
    ) -> None:
        super().__init__(ids._source, ids.prompt_tokens, ids.tokens)
        self._ids = ids
        self._decode = decode
        self._stops = stops

        # A token's text depends on its neighbours, so the new ones are decoded after known ones.
        self._known = context[-_CONTEXT_TOKENS:]
        while decode(self._known).startswith(_UNFINISHED):
            del self._known[0]  # A part of a character would spoil all the bytes after it.
        self._new: list[int] = []
        self._held = ""  # It may be the start of a stop text.
        self._has_ended = False
        self._has_met_stop = False

    @property
    def finish_reason(self) -> str | None:
        return "stop" if self._has_met_stop else super().finish_reason

    def close(self) -> None:
        self._has_ended = True
        super().close()

    def __next__(self) -> str:
        while not self._has_ended:
            token = next(self._ids, None)
            self._has_ended = token is None
            self._held += self._finished_text(token)
            if piece := self._release():
                return piece
        raise StopIteration

    def _finished_text(self, token: int | None) -> str:
        if token is not None:
            self._new.append(token)
        text = self._decode(self._known + self._new)[len(self._decode(self._known)) :]

        # Bytes that never become a character must not hold the stream up for ever.
        is_unfinished = text.endswith(_UNFINISHED) and len(self._new) < 4 * _CONTEXT_TOKENS
        if token is None:
            return text.rstrip(_UNFINISHED)
        if is_unfinished:
            return ""

        # A special token has no text, and so tells nothing about what follows.
        if text:
            self._known = self._new
        self._new = []
        return text

    def _release(self) -> str:
        found = [place for stop in self._stops if (place := self._held.find(stop)) >= 0]
        if found:
            self._has_met_stop = True
            self.close()
            return self._held[: min(found)]

        length = len(self._held)
        if not self._has_ended:
            may_start = (
                place
                for place in range(length)
                if any(stop.startswith(self._held[place:]) for stop in self._stops)
            )
            length = next(may_start, length)
        piece, self._held = self._held[:length], self._held[length:]
        return piece
