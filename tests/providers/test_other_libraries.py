"""Tracers, recorders and mocks that wrap httpx see a guarded request as they do any other, and it is still metered."""

import asyncio
from contextlib import contextmanager

import httpx
import pytest

from autogen_policies import Budget
from tests.providers.teams import job

GPT = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Tell me."}]}


@contextmanager
def opentelemetry(model, folder):
    from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    HTTPXClientInstrumentor().instrument(tracer_provider=provider)
    try:
        with provider.get_tracer("app").start_as_current_span("request") as caller:
            yield lambda: sum(span.parent == caller.get_span_context() for span in spans.get_finished_spans())
    finally:
        HTTPXClientInstrumentor().uninstrument()


@contextmanager
def sentry(model, folder):
    import sentry_sdk
    from sentry_sdk.integrations.httpx import HttpxIntegration

    crumbs = []
    only_httpx = {"integrations": [HttpxIntegration()], "default_integrations": False}
    with sentry_sdk.isolation_scope() as scope:
        # With no DSN it reports to nobody.
        scope.set_client(
            sentry_sdk.Client(dsn="", before_breadcrumb=lambda crumb, _: crumbs.append(crumb), **only_httpx)
        )
        yield lambda: len(crumbs)


@contextmanager
def respx(model, folder):
    import respx

    with respx.mock() as router:
        route = router.post(f"{model.base_url}/chat/completions").pass_through()
        yield lambda: route.call_count


@contextmanager
def vcr(model, folder):
    import vcr

    with vcr.use_cassette(str(folder / "cassette.yaml")) as cassette:
        yield lambda: len(cassette)


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("library", [opentelemetry, sentry, respx, vcr])
def test_a_library_that_wraps_httpx_keeps_working(model, tmp_path, library, is_async, streams):
    model.llm_config(script="Hello.")
    url, body = f"{model.base_url}/chat/completions", GPT | {"stream": streams}

    async def a_post():
        async with httpx.AsyncClient() as client:
            return await client.post(url, json=body)

    def post():
        response = asyncio.run(a_post()) if is_async else httpx.post(url, json=body)
        assert '"stop"' in response.text
        return requests_seen()

    with library(model, tmp_path) as requests_seen:
        unguarded = post()
        with job(Budget(completion_tokens=100)) as block:
            assert post() == 2 * unguarded > 0
    assert (2 * block.usage.tokens, block.usage.estimated) == (model.bill.tokens, False)
    assert [request.output_limit for request in model.requests] == [None, 100]
