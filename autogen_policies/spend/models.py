"""What OpenAI's models accept. Prices are in genai-prices, which does not list these."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache


@dataclass(frozen=True)
class ModelFacts:
    output_ceiling: int | None = None
    context_window: int | None = None
    reasons: bool = False
    """It bills hidden reasoning as output, and takes `max_completion_tokens` in place of `max_tokens`."""
    image_tokens: int = 16_384
    """The most that one image can cost."""
    is_openai: bool = False


# The first match wins.
_OPENAI = (
    (r"gpt-4o-mini", ModelFacts(16_384, 128_000, image_tokens=48_169)),
    (r"gpt-4o-2024-05-13", ModelFacts(4_096, 128_000, image_tokens=1_445)),
    (r"(chat)?gpt-4o", ModelFacts(16_384, 128_000, image_tokens=1_445)),
    (r"gpt-4\.?1\b", ModelFacts(32_768, 1_000_000, image_tokens=3_779)),
    (r"gpt-4-(turbo|vision|1106|0125)", ModelFacts(4_096, 128_000, image_tokens=1_445)),
    (r"gpt-4-32k", ModelFacts(32_768, 32_768)),
    (r"gpt-4(-0314|-0613)?$", ModelFacts(8_192, 8_192)),
    (r"gpt-3\.?5-turbo-(0301|0613|instruct)", ModelFacts(4_096, 4_096)),
    (r"gpt-3\.?5", ModelFacts(4_096, 16_385)),
    (r"gpt-5.*-chat", ModelFacts(16_384, 128_000, reasons=True)),
    (r"gpt-5", ModelFacts(128_000, 400_000, reasons=True)),
    (r"o1-mini", ModelFacts(65_536, 128_000, reasons=True)),
    (r"o1-preview", ModelFacts(32_768, 128_000, reasons=True)),
    (r"o[134]\b", ModelFacts(100_000, 200_000, reasons=True, image_tokens=3_779)),
)


@lru_cache(maxsize=512)
def facts_about(model: str) -> ModelFacts:
    name = model.removeprefix("ft:").partition(":")[0].removeprefix("openai/")
    return next((replace(facts, is_openai=True) for pattern, facts in _OPENAI if re.match(pattern, name)), ModelFacts())
