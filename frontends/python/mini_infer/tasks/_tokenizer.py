"""A model's tokenizer, and the files beside it in which its makers say how to use it."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mini_infer import _core
from mini_infer._errors import Error, NoSuchFile
from mini_infer._extras import naming_missing_extras

Text = str | tuple[str, str]
_Encode = Callable[[list[Text]], list[Any]]

_USUAL_MAX_TOKENS = 512


def find_tokenizer(model: Path) -> Path:
    """Exporters put the model beside it, or into a folder `onnx`."""
    folders = [model.parent, model.parent.parent] if model.parent.name == "onnx" else [model.parent]
    for folder in folders:
        if (folder / "tokenizer.json").is_file():
            return folder / "tokenizer.json"
    raise NoSuchFile(f"{model}: has no tokenizer.json beside it: set `tokenizer`")


def read_description(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    if not path.is_file():
        return {}
    try:
        return dict(json.loads(_core.read_file(path)))
    except (TypeError, ValueError) as error:
        raise Error(f"{path}: is no JSON object: {error}") from None


def trained_length(folder: Path) -> int:
    """That in tokenizer.json is often left over from training, and Transformers ignores it too."""
    for file, key in [
        ("sentence_bert_config.json", "max_seq_length"),
        ("tokenizer_config.json", "model_max_length"),
    ]:
        # A huge number stands for "not known".
        length = read_description(folder / file).get(key)
        if isinstance(length, int) and 0 < length < 2**31:
            return length
    return _USUAL_MAX_TOKENS


def _encoder(description: str, max_tokens: int | None) -> _Encode:
    """Version 1 of the library has a new interface, and Transformers 4 needs the old one."""
    import tokenizers

    tokenizer: Any = tokenizers.Tokenizer.from_str(description)
    if hasattr(tokenizer, "compile"):
        truncation = tokenizers.Truncation(max_tokens) if max_tokens else None
        return partial(tokenizer.compile().encode_batch, padding=None, truncation=truncation)

    tokenizer.no_padding()
    tokenizer.no_truncation()
    if max_tokens:
        tokenizer.enable_truncation(max_tokens)
    return partial(tokenizer.encode_batch_fast)


class Tokenizer:
    def __init__(self, path: Path, max_tokens: int) -> None:
        self.max_tokens = max_tokens
        content = _core.read_file(path)
        with naming_missing_extras():
            import tokenizers  # noqa: F401

        try:
            self._encode_whole = _encoder(content.decode("utf-8-sig"), None)
            self._encode_cut = _encoder(content.decode("utf-8-sig"), max_tokens)
        except Exception as error:  # The library has no class of its own.
            raise Error(f"{path}: is no tokenizer.json: {error}") from None

        if max_tokens <= len(self._encode_whole([("", "")])[0]):
            raise Error(f"max_tokens is {max_tokens}, which leaves no room for a text")

    def encode(self, texts: Sequence[Text]) -> tuple[list[Any], list[int]]:
        """The encodings, and for each the number of tokens that were cut off."""
        encodings = self._encode_whole(list(texts))
        lost = [max(len(encoding) - self.max_tokens, 0) for encoding in encodings]

        if too_long := [index for index, count in enumerate(lost) if count]:
            cut = self._encode_cut([texts[index] for index in too_long])
            for index, encoding in zip(too_long, cut, strict=True):
                encodings[index] = encoding
        return encodings, lost
