"""A model's tokenizer, and the files beside it in which its makers say how to use it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mini_infer import _core
from mini_infer._errors import Error, NoSuchFile
from mini_infer._generator_files import read_settings
from mini_infer._tokenizer_file import TokenizerFile

Text = str | tuple[str, str]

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
    if path.is_file():
        _core.read_file(path)  # So that a ReadLog knows it.
    return read_settings(path)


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


class Tokenizer:
    def __init__(self, path: Path, max_tokens: int) -> None:
        _core.read_file(path)  # So that a ReadLog knows it.
        self.max_tokens = max_tokens
        self._encode_whole = TokenizerFile(path).encode_batch
        self._encode_cut = TokenizerFile(path, max_tokens).encode_batch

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
