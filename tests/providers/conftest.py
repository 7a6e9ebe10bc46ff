"""These tests need every provider's SDK, so they are collected only with TEST_PROVIDERS set, as .ci/matrix does."""

import importlib
import os
import socket

import pytest

from tests.providers.mock import MockProvider
from tests.providers.teams import AUTOGEN

collect_ignore_glob = [] if os.environ.get("TEST_PROVIDERS") else ["test_*.py"]
# These use no AutoGen, so one row of the matrix is enough.
collect_ignore = [] if AUTOGEN == "agentchat" else ["test_fees.py", "test_other_libraries.py"]


@pytest.fixture
def mock(monkeypatch):
    """The provider. SDKs keep their real host names, and their transports bring every request here."""
    provider = MockProvider()
    for library in map(importlib.import_module, ("httpx", "httpx2")):
        _divert(monkeypatch, library.HTTPTransport, "handle_request", provider)
        _divert(monkeypatch, library.AsyncHTTPTransport, "handle_async_request", provider)
    # These two do not always use httpx.
    monkeypatch.setenv("AWS_ENDPOINT_URL", provider.url)
    monkeypatch.setenv("TOGETHER_BASE_URL", f"{provider.url}/v1")
    yield provider
    provider.shutdown()
    provider.server_close()


@pytest.fixture
def client(name):
    from tests.providers.clients import CLIENTS

    return CLIENTS[name]


@pytest.fixture
def team(client, streams, mock, monkeypatch, request):
    if streams:
        request.getfixturevalue("encodings")  # AutoGen 0.2 would download one, to count a stream.
    return client.team(mock, monkeypatch, streams=streams)


def _divert(monkeypatch, transport, method, provider):
    send = getattr(transport, method)

    def diverted(self, request):
        if f"{request.url.scheme}://{request.url.netloc.decode()}/v1" not in provider.other_servers:
            request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=provider.server_port)
        return send(self, request)

    monkeypatch.setattr(transport, method, diverted)


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch, tmp_path):
    """No SDK looks for credentials, and a look-up of any other host fails the test before it is made."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("ANONYMIZED_TELEMETRY", "False")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    resolve, others = socket.getaddrinfo, []

    def resolve_loopback(host, *arguments, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            others.append(host)
            raise socket.gaierror(f"{host} is not the mock")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    yield
    assert others == []
