"""Metering where requests leave the process, whoever makes them.

Inside a run, a job or a launched program, a request in a dialect that we know becomes a `Flight`, each of whose
`Attempt`s is held and settled. Any other request, and every request outside them, passes straight through.
"""

from __future__ import annotations

import importlib
import sys
import threading
from functools import partial
from typing import Any

from ...runtime import threads
from ...runtime.patching import ClassPatch, Method
from . import http, internals
from .calls import charge

__all__ = ["charge", "install"]

_HTTPX: dict[str, Method] = {"Client.send": http.httpx_send, "AsyncClient.send": http.httpx_a_send}
_BASE_CLIENT: dict[str, Method] = {
    "SyncAPIClient.request": internals.sdk_request,
    "AsyncAPIClient.request": internals.sdk_a_request,
    "SyncAPIClient._sleep_for_retry": internals.sdk_sleep,
    "AsyncAPIClient._sleep_for_retry": internals.sdk_a_sleep,
    "BaseClient._calculate_retry_timeout": internals.sdk_retry_delay,
}
HOOKS: dict[str, dict[str, Method]] = {
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    "requests": {"Session.send": http.requests_send},
    "aiohttp": {"ClientSession._request": http.aiohttp_request},
    "botocore.endpoint": {"Endpoint._do_get_response": internals.botocore_response},
    "google.api_core.gapic_v1.method": {"_GapicCallable.__call__": internals.google_call},
    "anthropic.lib.bedrock._client": {
        "AnthropicBedrock._prepare_request": internals.keep_signer,
        "AsyncAnthropicBedrock._prepare_request": internals.keep_signer,
    },
    **{
        f"{sdk}._base_client": _BASE_CLIENT for sdk in ("openai", "anthropic", "groq", "cerebras.cloud.sdk", "together")
    },
}
"""By module, the methods that we wrap."""

_patches: dict[tuple[type, str], ClassPatch] = {}
_watching = threading.Lock()


def install() -> None:
    """Wrap the libraries that are loaded, and any other as it is imported. Any thread may call it, at any time."""
    threads.install()
    if _watching.acquire(blocking=False):  # For good: only the first caller gets it.
        from wrapt import register_post_import_hook

        for name in HOOKS:
            register_post_import_hook(partial(_wrap, name), name)
    for name in filter(sys.modules.get, HOOKS):
        _wrap(name, importlib.import_module(name))  # This waits for a thread that is still importing it.


def _wrap(name: str, module: Any) -> None:
    for place, around in HOOKS[name].items():
        class_name, _, method = place.partition(".")
        if isinstance(owner := getattr(module, class_name, None), type) and hasattr(owner, method):
            # By class, since `httpx` may be an alias of `httpx2`.
            _patches.setdefault((owner, method), ClassPatch(owner, method, around)).install()
