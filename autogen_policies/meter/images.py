"""The most that one image in a prompt can cost."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Mapping

from .models import ModelFacts

_PATCH_PIXELS = 32
_TOKENS_A_PATCH = 1.2


def image_tokens(image: object, facts: ModelFacts) -> int:
    """`image` is the `image_url` of a message's part. Only an image that is in the request has a known size."""
    url = image.get("url") if isinstance(image, Mapping) else image
    if not (facts.bills_every_patch and isinstance(url, str) and url.startswith("data:")):
        return facts.image_tokens
    import imagesize  # type: ignore[import-untyped]

    try:
        width, height = imagesize.get(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    except ValueError:
        return facts.image_tokens
    if min(width, height) <= 0:
        return facts.image_tokens
    patches = math.ceil(width / _PATCH_PIXELS) * math.ceil(height / _PATCH_PIXELS)
    return min(math.ceil(patches * _TOKENS_A_PATCH), facts.image_tokens)
