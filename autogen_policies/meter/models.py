"""What a model accepts, and how it bills. The table has only what genai-prices does not list."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from .catalog import listing


@dataclass(frozen=True)
class ModelFacts:
    """What is known of a model by its name."""

    output_ceiling: int | None = None
    context_window: int | None = None
    reasons: bool = False
    """It bills hidden reasoning as output, and takes `max_completion_tokens` in place of `max_tokens`."""
    reasons_past_limit: bool = False
    """Its output limit covers only what is visible, and its reasoning is billed on top."""
    image_tokens: int = 16_384
    """The most that one image can cost."""
    bills_every_patch: bool = False
    """It does not shrink an image, so the image's size says what it costs."""
    is_openai: bool = False


# The first match wins.
_OPENAI = (
    (r"gpt-4o-mini", ModelFacts(16_384, image_tokens=48_169)),
    (r"gpt-4o-2024-05-13", ModelFacts(4_096, image_tokens=1_445)),
    (r"(chat)?gpt-4o", ModelFacts(16_384, image_tokens=1_445)),
    (r"gpt-4\.?1\b", ModelFacts(32_768, image_tokens=3_779)),
    (r"gpt-4-(turbo|vision|1106|0125)", ModelFacts(4_096, image_tokens=1_445)),
    (r"gpt-4(-32k|-0314|-0613|$)", ModelFacts()),
    (r"gpt-3\.?5", ModelFacts(4_096)),
    (r"gpt-5.*-chat", ModelFacts(16_384, reasons=True)),
    (r"gpt-(5\.?[6-9]|[6-9])", ModelFacts(reasons=True, image_tokens=36_000, bills_every_patch=True)),
    (r"gpt-5", ModelFacts(128_000, reasons=True)),
    (r"o1-mini", ModelFacts(65_536, reasons=True)),
    (r"o1-preview", ModelFacts(32_768, reasons=True)),
    (r"o[134]\b", ModelFacts(100_000, reasons=True, image_tokens=3_779)),
)
_GROK_THAT_REASONS = re.compile(r"(x-?ai/)?grok-(?!2|beta|vision|3(?!-mini)|.*non-reasoning)")


@lru_cache(maxsize=512)
def facts_about(model: str, seller: str | None = None) -> ModelFacts:
    name = model.removeprefix("ft:").partition(":")[0].removeprefix("openai/")
    known = (replace(facts, is_openai=True) for pattern, facts in _OPENAI if re.match(pattern, name))
    listed = listing(model, seller) or listing(name)
    return replace(
        next(known, ModelFacts(reasons_past_limit=bool(_GROK_THAT_REASONS.match(name)))),
        context_window=listed.context_window if listed else None,
    )
