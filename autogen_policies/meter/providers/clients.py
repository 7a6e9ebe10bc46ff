"""AutoGen's model clients by name, and the provider behind each."""

from __future__ import annotations

from .anthropic import ANTHROPIC
from .bedrock import BEDROCK
from .cohere import COHERE
from .gemini import GEMINI
from .mistral import MISTRAL
from .native import Native
from .ollama import OLLAMA
from .openai_shaped import AZURE_AI, CEREBRAS, GROQ, TOGETHER

CHAT = ("chat.completions.create",)
_RESPONSES = ("responses.create", "responses.parse")

OPENAI_CLIENTS: dict[str | None, tuple[str, tuple[str, ...]]] = {
    "OpenAIClient": ("_oai_client", CHAT),
    "OpenAICompletionsClient": ("client", (*CHAT, "chat.completions.parse")),
    "OpenAIResponsesClient": ("_oai_client", _RESPONSES),
    "OpenAIResponsesV2Client": ("client", _RESPONSES),
}
"""Classic AutoGen's clients that are built on openai's: the attribute that holds it, and the methods that they call."""

NATIVE_CLIENTS: dict[str | None, tuple[Native, str | None]] = {
    "AnthropicClient": (ANTHROPIC, "_client"),
    "AnthropicV2Client": (ANTHROPIC, "_client"),
    "BaseAnthropicChatCompletionClient": (ANTHROPIC, "_client"),
    "AzureAIChatCompletionClient": (AZURE_AI, "_client"),
    "BedrockClient": (BEDROCK, "bedrock_runtime"),
    "BedrockV2Client": (BEDROCK, "bedrock_runtime"),
    "CerebrasClient": (CEREBRAS, None),
    "CohereClient": (COHERE, None),
    "GeminiClient": (GEMINI, None),
    "GroqClient": (GROQ, None),
    "MistralAIClient": (MISTRAL, "_client"),
    "OllamaClient": (OLLAMA, None),
    "BaseOllamaChatCompletionClient": (OLLAMA, "_client"),
    "TogetherClient": (TOGETHER, None),
}
"""The others, each with the attribute that holds its SDK, unless it builds one for each call."""


def stock_name(client: object) -> str | None:
    """The name of AutoGen's own class whose `create` a client has. Any other may send its requests anyhow."""
    for kind in type(client).__mro__:
        if "create" in vars(kind):
            return kind.__name__ if kind.__module__.startswith(("autogen.", "autogen_ext.")) else None
    return None
