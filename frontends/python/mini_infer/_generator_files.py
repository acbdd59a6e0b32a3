"""The JSON files beside a model that only Python reads, such as its tokenizer's settings."""

import json
from pathlib import Path
from typing import Any

from mini_infer._errors import Error


def read_settings(path: Path) -> dict[str, Any]:
    """A file that does not exist has no settings."""
    try:
        settings = json.loads(path.read_bytes()) if path.exists() else {}
    except (OSError, ValueError, RecursionError) as error:
        raise Error(f"{path} cannot be read: {error}") from None
    if not isinstance(settings, dict):
        raise Error(f"{path} must hold a JSON object")
    return settings
