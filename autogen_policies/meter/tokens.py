"""Token counts for text, with tiktoken where its encodings are already on disk. Nothing is downloaded."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

Counter = Callable[[str], int]

# tiktoken names each cached file after the address it came from, and has no way to ask whether it has one.
_ENCODING_FILES = {
    "cl100k_base": (
        "9b5ad71b2ce5302211f9c61530b329a4922fc6a4",
        "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    ),
    "o200k_base": (
        "fb374d419588a4632f3f557e76b4b70aebbca790",
        "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
    ),
}
_O200K_MODELS = re.compile(r"(?:ft:)?(?:gpt-4o|chatgpt-4o|gpt-4\.?[15]\b|gpt-5|o[134]\b)")
_CL100K_MODELS = re.compile(r"(?:ft:)?(?:gpt-4\b|gpt-3\.?5|text-embedding-(?:3|ada))")
# tiktoken takes quadratic time over a long run of one character, or overflows its stack.
_PIECE = 4_000


def byte_count(text: str) -> int:
    """A bound that cannot undercount: no tokenizer makes more than one token of a byte."""
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def exact_counter(model: str) -> Counter | None:
    """The model's own tokenizer, if it is one of OpenAI's and is on disk."""
    if _O200K_MODELS.match(model):
        return _counter("o200k_base", _cache_folder())
    return _counter("cl100k_base", _cache_folder()) if _CL100K_MODELS.match(model) else None


def rough_counter(model: str | None = None) -> Counter:
    """A best guess for reports, where nothing is capped: an encoding on disk, else four bytes to a token."""
    counter = exact_counter(model or "") or _counter("o200k_base", _cache_folder())
    return counter or (lambda text: -(-byte_count(text) // 4))


def _cache_folder() -> str:
    default = os.path.join(tempfile.gettempdir(), "data-gym-cache")
    return os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR", default))


def _counter(encoding: str, folder: str) -> Counter | None:
    path = Path(folder, _ENCODING_FILES[encoding][0])
    return _load(encoding, path) if folder and path.is_file() else None


@lru_cache(maxsize=8)
def _load(encoding: str, path: Path) -> Counter | None:
    try:
        # tiktoken would replace a damaged file with a download.
        if hashlib.sha256(path.read_bytes()).hexdigest() != _ENCODING_FILES[encoding][1]:
            return None
    except OSError:
        return None
    import tiktoken

    return partial(_count, tiktoken.get_encoding(encoding))


def _count(encoding: Any, text: str) -> int:
    return sum(len(encoding.encode_ordinary(text[start : start + _PIECE])) for start in range(0, len(text), _PIECE))
