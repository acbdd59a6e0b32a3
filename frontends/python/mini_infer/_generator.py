"""Text generation. The loop and the sampling are the engine's; this adds text and sound."""

import operator
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mini_infer import _core
from mini_infer._config import Target, make_config
from mini_infer._errors import Error, WrongType
from mini_infer._extras import naming_missing_extras
from mini_infer._generator_options import NAMES, engine_options, stop_texts
from mini_infer._generator_sound import Listener
from mini_infer._generator_streams import TextStream, TokenStream
from mini_infer._nvidia import load_wheel_libraries

if TYPE_CHECKING:
    from mini_infer._generator_text import Vocabulary

Messages = Sequence[Mapping[str, Any]]
Prompt = str | Messages | Sequence[int] | np.ndarray[Any, Any]


def _is_chat(prompt: object) -> bool:
    return isinstance(prompt, list | tuple) and any(isinstance(item, Mapping) for item in prompt)


def _token_ids(prompt: Any) -> list[int]:
    try:
        if not isinstance(prompt, bytes | Mapping):
            return np.array([operator.index(token) for token in prompt], np.int64).tolist()  # type: ignore[no-any-return]
    except (TypeError, OverflowError):
        pass
    raise WrongType("a prompt is one text, one list of messages, or one list of token ids")


class Generator:
    """A language model, from its folder, one of its decoder's files, or a config that names either.

    The keywords are a config's settings, such as `device`, and defaults for `generate`. Any number
    of threads may share it, and the streams that are open at one time run as a batch.
    """

    def __init__(self, target: Target, **settings: Any) -> None:
        self._defaults = {name: settings.pop(name) for name in NAMES if name in settings}
        config = make_config(target, settings)
        if config.uses_cuda:
            load_wheel_libraries()
        self._engine = _core.Generator(config)

    @property
    def context_length(self) -> int:
        """The most tokens that a prompt and its continuation may have together."""
        return self._engine.context_length

    @property
    def sampling_rate(self) -> int:
        """The samples a second of the sound that a speech model takes."""
        return self._listener.rate

    def encode(self, prompt: str | Messages) -> list[int]:
        """The ids of a text, or of messages up to where the model's reply begins."""
        if isinstance(prompt, str):
            return self._vocabulary.encode(prompt)
        return self._vocabulary.encode_chat(prompt)

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of these ids, without the special tokens."""
        return self._vocabulary.decode(_token_ids(tokens))

    def generate(self, prompt: Prompt, **options: Any) -> Any:
        """What follows the prompt: ids for ids, and otherwise text. See `stream`."""
        with self.stream(prompt, **options) as stream:
            return "".join(stream) if isinstance(stream, TextStream) else list(stream)

    def stream(self, prompt: Prompt, **options: Any) -> TokenStream | TextStream:
        """Yields ids for ids. For a text, messages or sound, it yields pieces of text.

        The options are max_new_tokens, min_new_tokens, temperature, top_k, top_p,
        repetition_penalty, seed and stop, and for speech also language and task.
        """
        options = self._defaults | {
            key: value for key, value in options.items() if value is not None
        }
        if self._engine.listens:
            return self._listen(prompt, options)

        is_text = isinstance(prompt, str) or _is_chat(prompt)
        texts = stop_texts(options)
        if texts and not is_text:
            raise WrongType("a prompt of ids stops only at ids, and `stop` has a text")

        tokens = self.encode(prompt) if is_text else _token_ids(prompt)  # type: ignore[arg-type]
        source = self._engine.stream(tokens, None, engine_options(self._engine, options))
        stream = TokenStream(source, tokens)
        if not is_text:
            return stream

        # Some tokenizers drop the space before a text's first word, which a continuation needs.
        continues = isinstance(prompt, str) and not self._engine.has_encoder
        return TextStream(stream, self._vocabulary.decode, tokens if continues else [], texts)

    def _listen(self, sound: Prompt, options: dict[str, Any]) -> TextStream:
        language, task = options.pop("language", None), options.pop("task", "transcribe")
        settings, texts = engine_options(self._engine, options), stop_texts(options)
        features = self._listener.features(sound)
        tokens = self._listener.start_tokens(features, language, task)
        stream = TokenStream(self._engine.stream(tokens, features, settings), tokens)
        return TextStream(stream, self._vocabulary.decode, [], texts)

    @cached_property
    def _listener(self) -> Listener:
        if not self._engine.listens:
            raise Error("this model reads text, and no sound")
        return Listener(self._engine)

    @cached_property
    def _vocabulary(self) -> "Vocabulary":
        with naming_missing_extras():
            from mini_infer._generator_text import Vocabulary
        return Vocabulary(self._engine.folder, self.context_length)
