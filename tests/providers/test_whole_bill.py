"""What a tool or a job spends through clients of its own is metered and capped like an agent's calls."""

import asyncio
import base64
import binascii
import importlib.util
import json
import struct
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import openai
import pytest
import requests

from autogen_policies import Budget, Incomplete, Keyword, MaxTurns
from autogen_policies.testing import ScriptedModel, tool_call
from tests.providers import native_dialects as native
from tests.providers import openai_dialects
from tests.providers.clients import CLAUDE, CLAUDE_ON_AWS, GPT_4O, KEY, SONNET, SONNET_ON_AWS, compatible
from tests.providers.mock import tokens_in
from tests.providers.teams import AUTOGEN, Team, job

ASK = [{"role": "user", "content": "Tell me."}]
PROSE = "Some words. " * 100
DOCUMENTS = [f"Document {number}. {PROSE}" for number in range(40)]
GPT = {"model": "gpt-4o", "messages": ASK}
CLAUDES = {"model": CLAUDE, "messages": ASK, "max_tokens": 4096}
EMBED = {"model": "text-embedding-3-large", "input": DOCUMENTS}
AWS = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}


def embeddings(raw):
    texts = json.loads(raw)["input"]
    tokens = sum(len(text) if isinstance(text, list) else tokens_in(text) for text in texts)
    data = [{"object": "embedding", "index": index, "embedding": [1.0, index]} for index in range(len(texts))]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "model": EMBED["model"], "data": data, "usage": usage}, tokens, tokens * 0.13e-6


def langchain(name="ChatOpenAI", model="gpt-4o", **options):
    return getattr(importlib.import_module("langchain_openai"), name)(model=model, api_key=KEY, **options)


def chroma():
    import chromadb
    from chromadb.utils.embedding_functions import OpenAIEmbeddingFunction

    store = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    embed = OpenAIEmbeddingFunction(api_key=KEY, model_name=EMBED["model"])
    collection = store.get_or_create_collection("documents", embedding_function=embed)
    collection.upsert(ids=[str(number) for number in range(len(DOCUMENTS))], documents=DOCUMENTS)


def boto(operation, **params):
    import boto3

    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
    return getattr(boto3.client("bedrock-runtime", **keys), operation)(modelId=CLAUDE_ON_AWS, **params)


def claude_by_boto(operation):
    body = {"anthropic_version": "bedrock-2023-05-31", "messages": ASK, "max_tokens": 4096}
    return list(boto(operation, body=json.dumps(body))["body"])


def claude_stream():
    with anthropic.Anthropic(api_key=KEY).messages.stream(**CLAUDES) as stream:
        return stream.get_final_text()


async def read(stream):
    return [chunk async for chunk in await stream]


async def read_langchain():
    return [chunk async for chunk in langchain().astream("Tell me.")]


class ClaudeOnAws(native.Anthropic):
    """A stream is asked for by its path, and has each event in a binary frame."""

    stream_type = "application/vnd.amazon.eventstream"

    def read(self, path, body):
        return super().read(path, {**body, "stream": path.endswith("stream")})

    def frame(self, event):
        names = {":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"}
        head = b"".join(
            b"%c%s\x07%s%s" % (len(k), k.encode(), struct.pack(">H", len(v)), v.encode()) for k, v in names.items()
        )
        payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
        prelude = struct.pack(">II", 16 + len(head) + len(payload), len(head))
        message = prelude + struct.pack(">I", binascii.crc32(prelude)) + head + payload
        return message + struct.pack(">I", binascii.crc32(message))


def gpt(kind=openai.OpenAI):
    return kind(api_key=KEY)


def on_aws(**options):
    return anthropic.AnthropicBedrock(**AWS).messages.create(**CLAUDES | {"model": CLAUDE_ON_AWS}, **options)


CALLERS = {
    "openai": lambda: gpt().chat.completions.create(**GPT),
    "openai-stream": lambda: [chunk.choices[0] for chunk in gpt().chat.completions.create(**GPT, stream=True)],
    "openai-dropped": lambda: next(iter(gpt().chat.completions.create(**GPT, stream=True))),
    "openai-async": lambda: gpt(openai.AsyncOpenAI).chat.completions.create(**GPT),
    "openai-async-stream": lambda: read(gpt(openai.AsyncOpenAI).chat.completions.create(**GPT, stream=True)),
    "embeddings": lambda: gpt().embeddings.create(**EMBED),
    "embeddings-async": lambda: gpt(openai.AsyncOpenAI).embeddings.create(**EMBED),
    "anthropic": lambda: anthropic.Anthropic(api_key=KEY).messages.create(**CLAUDES),
    "anthropic-stream": claude_stream,
    "anthropic-async": lambda: anthropic.AsyncAnthropic(api_key=KEY).messages.create(**CLAUDES),
    "aws-anthropic-stream": lambda: list(on_aws(stream=True)),
    "aws-boto3": lambda: claude_by_boto("invoke_model"),
    "aws-boto3-stream": lambda: claude_by_boto("invoke_model_with_response_stream"),
    "httpx": lambda: httpx.post("https://api.openai.com/v1/chat/completions", json=GPT | {"stream": True}).text,
}
if AUTOGEN != "ag2":  # Whose openai is too old for them.
    CALLERS |= {
        "langchain": lambda: langchain().invoke("Tell me."),
        "langchain-async-stream": read_langchain,
        "langchain-embeddings": lambda: langchain("OpenAIEmbeddings", EMBED["model"]).embed_documents(DOCUMENTS),
    }
if AUTOGEN == "agentchat":
    CALLERS["chroma"] = chroma


@pytest.fixture(params=CALLERS)
def spend(request, mock):
    """Makes one call of the mock, or gives a coroutine that does."""
    name = request.param
    if name == "langchain-embeddings":
        request.getfixturevalue("encodings")
    mock.dialect = native.Anthropic(*SONNET) if name.startswith("anthropic") else openai_dialects.OpenAI(*GPT_4O)
    mock.dialect = ClaudeOnAws(*SONNET_ON_AWS) if name.startswith("aws") else mock.dialect
    mock.script, mock.services = [PROSE], {"/embeddings": embeddings}
    return name, CALLERS[name]


def test_a_tool_is_charged_for_its_own_calls_and_stopped_at_the_cap(spend, mock):
    name, call = spend

    def search(query: str) -> str:
        call()
        return "Found."

    async def a_search(query: str) -> str:
        await call()
        return "Found."

    a_search.__name__ = "search"
    with ScriptedModel(tool_call("search", query="x")) as model:
        mock.other_servers.append(model.base_url)
        team = Team({"api_key": KEY, **compatible("free", model.base_url)})
        team.is_async = "async" in name
        prices = {"free": {"usd_per_million_input": 0, "usd_per_million_output": 0}}
        outcome = team.run(Budget(usd=0.015) | MaxTurns(60), tools=a_search if team.is_async else search, prices=prices)
    usage = outcome.usage
    assert (outcome.status, outcome.reason.code, usage.estimated) == ("fuse", "budget", False)
    assert (usage.usd, usage.tokens) == (pytest.approx(mock.usd), mock.tokens + model.bill.tokens)
    assert usage.by_agent["agent" if AUTOGEN == "agentchat" else "user"].usd == usage.usd
    assert 0.007 < mock.usd <= 0.015


def test_a_job_is_charged_for_direct_calls_and_a_refusal_raises_incomplete(spend, mock):
    name, call = spend

    async def spend_it_all():
        for _ in range(60):
            await call() if "async" in name else await asyncio.to_thread(call)

    with job(Budget(usd=0.015)) as block, pytest.raises(Incomplete) as refusal:
        asyncio.run(spend_it_all())
    assert (refusal.value.outcome.reason.code, block.outcomes[0].reason.code) == ("budget", "direct_call")
    assert (block.usage.usd, block.usage.tokens, block.usage.estimated) == (pytest.approx(mock.usd), mock.tokens, False)
    assert 0.007 < mock.usd <= 0.015


@pytest.mark.parametrize("call", [on_aws, lambda: claude_by_boto("invoke_model")], ids=["anthropic", "boto3"])
def test_a_request_to_aws_is_signed_again_once_its_limit_is_lowered(mock, call):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    mock.dialect = ClaudeOnAws(*SONNET_ON_AWS)
    with job(Budget(completion_tokens=300)):
        call()
    path, headers, body = mock.latest
    names, signature = (part.partition("=")[2] for part in headers["Authorization"].split(", ")[1:])
    received = AWSRequest("POST", f"http://{headers['Host']}{path}", {n: headers[n] for n in names.split(";")}, body)
    received.context["timestamp"] = headers["X-Amz-Date"]
    auth = SigV4Auth(Credentials("dummy", "dummy"), "bedrock", "us-east-1")
    assert auth.signature(auth.string_to_sign(received, auth.canonical_request(received)), received) == signature
    assert mock.asks[-1].limit == 300


@pytest.mark.parametrize("library", [httpx, requests], ids=["httpx", "requests"])
def test_a_request_that_its_caller_has_signed_is_metered_and_left_as_it_is(mock, library):
    mock.dialect, body = openai_dialects.OpenAI(*GPT_4O), GPT | {"max_tokens": 50, "stream": True}
    with job(Budget(completion_tokens=100)) as block:
        library.post(f"{mock.url}/v1/chat/completions", json=body, headers={"Authorization": "AWS4-HMAC-SHA256 x"})
    assert (json.loads(mock.latest[2]), block.usage.calls) == (body, 1)


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("library", ["requests", "aiohttp"])
def test_a_request_by_hand_is_metered_and_capped(mock, library, streams):
    import aiohttp

    async def by_aiohttp(url, body):
        async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
            return await response.text()

    def by_requests(url, body):
        return b"".join(requests.post(url, json=body, stream=streams).iter_lines()).decode()

    mock.dialect, mock.script = openai_dialects.OpenAI(*GPT_4O), [PROSE]
    post = by_requests if library == "requests" else lambda *arguments: asyncio.run(by_aiohttp(*arguments))
    with job(Budget(completion_tokens=100)) as block:
        text = post(f"{mock.url}/v1/chat/completions", GPT | {"stream": streams})
    assert ("Some words." in text, "usage" in text) == (True, not streams)
    assert (block.usage.tokens, block.usage.completion_tokens, block.reason.code) == (mock.tokens, 100, "budget")


def test_no_limit_is_sent_where_openais_own_ceiling_is_easily_afforded(mock):
    mock.dialect, mock.script = openai_dialects.OpenAI(*GPT_4O), ["It is Paris. TERMINATE"]
    outcome = Team({"api_key": KEY, **compatible("gpt-4o")}).run(Keyword() | Budget(usd=5))
    assert (outcome.usage.tokens, mock.asks[0].limit) == (mock.tokens, None)


def test_a_limit_is_sent_where_less_than_the_ceiling_is_held(mock):
    mock.dialect = openai_dialects.OpenAI(*GPT_4O)
    with job(Budget(usd=50)):
        gpt().chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": "word " * 68_500}])
    assert 10_000 < mock.asks[0].limit < 16_384


if AUTOGEN == "ag2":

    @pytest.mark.parametrize("streams", [False, True])
    def test_gemini_is_metered_and_capped_through_aiohttp(mock, streams):
        from google import genai

        async def ask():
            models = (client := genai.Client(api_key=KEY, http_options={"base_url": mock.url})).aio.models
            asked = {"model": "gemini-2.5-flash", "contents": "Tell me."}
            parts = (
                await read(models.generate_content_stream(**asked))
                if streams
                else [await models.generate_content(**asked)]
            )
            await client.aio.aclose()
            return "".join(part.text for part in parts)

        mock.dialect, mock.script = native.Gemini(0.3, 2.5), [PROSE]
        with job(Budget(completion_tokens=100)) as block:
            assert asyncio.run(ask()) == PROSE[:400]
        assert (block.usage.tokens, block.usage.usd) == (mock.tokens, pytest.approx(mock.usd))


if AUTOGEN == "0.2":

    @pytest.mark.parametrize("method", ["generate_content", "stream_generate_content"])
    @pytest.mark.parametrize("is_async", [False, True])
    def test_gemini_is_metered_and_capped_over_grpc(method, is_async):
        import grpc
        from google.ai import generativelanguage_v1beta as glm

        def reply(raw, context):
            written = glm.GenerateContentRequest.deserialize(raw).generation_config.max_output_tokens
            usage = {"prompt_token_count": 3, "candidates_token_count": written, "total_token_count": 3 + written}
            response = glm.GenerateContentResponse(candidates=[{"finish_reason": "MAX_TOKENS"}], usage_metadata=usage)
            return glm.GenerateContentResponse.serialize(response)

        async def ask():
            kind = glm.GenerativeServiceAsyncClient if is_async else glm.GenerativeServiceClient
            channel = (grpc.aio if is_async else grpc).insecure_channel(f"127.0.0.1:{port}")
            transport = kind.get_transport_class("grpc_asyncio" if is_async else "grpc")(channel=channel)
            result = getattr(kind(transport=transport), method)(
                model="models/gemini-2.5-flash", contents=[{"role": "user"}]
            )
            if "stream" in method:
                return await read(result) if is_async else list(result)
            return [await result if is_async else result]

        server = grpc.server(ThreadPoolExecutor(1))
        methods = {
            "GenerateContent": grpc.unary_unary_rpc_method_handler(reply),
            "StreamGenerateContent": grpc.unary_stream_rpc_method_handler(lambda *given: iter([reply(*given)])),
        }
        service = "google.ai.generativelanguage.v1beta.GenerativeService"
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, methods)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            with job(Budget(completion_tokens=100)) as block:
                (response,) = asyncio.run(ask())
        finally:
            server.stop(0)
        assert (response.usage_metadata.total_token_count, block.usage.tokens, block.reason.code) == (
            103,
            103,
            "budget",
        )
