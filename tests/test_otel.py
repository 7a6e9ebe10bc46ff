"""`Telemetry`, through the real SDK and OTLP/HTTP exporters to a receiver on loopback."""

import gc
import itertools
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.semconv._incubating.metrics import gen_ai_metrics

from autogen_policies import Approve, Budget, Guard, Keyword, Loop, MaxTurns, ToolLoop
from autogen_policies.otel import Telemetry
from autogen_policies.testing import Fault, Reply, tool_call
from tests.rig import Rig, counting_search

SECRET = "swordfish"
DONE = f"It is {SECRET}. TERMINATE"


class Collector:
    """Providers that export to a receiver. `collect` flushes them and decodes what it was sent."""

    def __init__(self):
        self.bodies = bodies = {"/v1/traces": [], "/v1/metrics": []}

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self):
                bodies[self.path].append(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *args):
                pass

        self.server = HTTPServer(("127.0.0.1", 0), Receiver)
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{self.server.server_port}/v1"
        self.traces = TracerProvider()
        self.traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/traces")))
        self.metrics = MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter(f"{url}/metrics"))])
        self.tracer = self.traces.get_tracer("caller")

    def listener(self):
        return Telemetry(self.traces, self.metrics)

    def collect(self):
        assert self.traces.force_flush()
        assert self.metrics.force_flush()
        sent = [ExportTraceServiceRequest.FromString(body) for body in self.bodies["/v1/traces"]]
        scopes = [scope for each in sent for resource in each.resource_spans for scope in resource.scope_spans]
        spans = [span for scope in scopes for span in scope.spans]
        [resource] = ExportMetricsServiceRequest.FromString(self.bodies["/v1/metrics"][-1]).resource_metrics
        return SimpleNamespace(
            runs=[span for span in spans if span.name == "invoke_workflow"],
            calls=[span for span in spans if span.name.startswith("chat ")],
            named={span.name: span for span in spans},
            points={
                metric.name: getattr(metric, metric.WhichOneof("data")).data_points
                for scope in resource.scope_metrics
                for metric in scope.metrics
            },
            bytes=b"".join(itertools.chain(*self.bodies.values())),
        )


@pytest.fixture
def collector(caplog):
    made = Collector()
    yield made
    made.traces.shutdown()
    made.metrics.shutdown()
    made.server.shutdown()
    made.server.server_close()
    complaints = [each for each in caplog.get_records("call") if each.name.startswith("opentelemetry")]
    assert (complaints, "a listener failed" in str(caplog.get_records("call"))) == ([], False)


@pytest.fixture(params=["sync", "async", "agentchat"])
def converse(request, model):
    """Runs a writer and a critic under a new guard of either kind, and gives the outcome."""
    if request.param != "agentchat":

        def classic(policy, critic, **options):
            guard = Guard(policy, **options)
            Rig(model, is_async=request.param == "async").writer_and_critic(guard, critic, task=SECRET)
            return guard.outcome

        yield classic
        return
    pytest.importorskip("autogen_agentchat", reason="needs the agentchat extra")
    from tests.agentchat.crew import Crew  # isort: split

    from autogen_policies.agentchat import TeamGuard

    def agentchat(policy, critic, **options):
        guard = TeamGuard(policy, **options)
        crew.run(crew.writer_and_critic(guard, critic), SECRET)
        return guard.outcome

    model.served = "gpt-4o-2024-08-06"
    with Crew(model) as crew:
        yield agentchat


def attributes(item):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in item.attributes}


def assert_is_the_bill(got, bill):
    calls = [attributes(span) for span in got.calls]
    assert len(calls) == sum(point.count for point in got.points["gen_ai.client.operation.duration"]) == bill.calls
    for kind, billed in (("input", bill.prompt_tokens), ("output", bill.completion_tokens)):
        points = [each for each in got.points["gen_ai.client.token.usage"] if kind in attributes(each).values()]
        assert sum(call[f"gen_ai.usage.{kind}_tokens"] for call in calls) == sum(each.sum for each in points) == billed
    assert sum(call["autogen_policies.usd"] for call in calls) == pytest.approx(bill.usd())
    assert sum(point.as_double for point in got.points["autogen_policies.cost"]) == pytest.approx(bill.usd())


def test_a_run_is_a_span_under_the_callers_with_a_child_for_each_call(converse, collector, model):
    with collector.tracer.start_as_current_span("request"):
        options = {"on_event": collector.listener(), "tags": {"tenant": "acme", "teams": ["a", 1]}}
        outcome = converse(Keyword(), Reply(DONE, delay_seconds=0.05), **options)
    got = collector.collect()
    [run], request = got.runs, got.named["request"]
    assert (run.trace_id, run.parent_span_id) == (request.trace_id, request.span_id)
    assert attributes(run) == {
        "gen_ai.operation.name": "invoke_workflow",
        "autogen_policies.run_id": outcome.run_id,
        "autogen_policies.tag.tenant": "acme",
        "autogen_policies.tag.teams": "['a', 1]",
        "autogen_policies.status": "success",
        "autogen_policies.reason": "keyword",
        "autogen_policies.tokens": model.bill.tokens,
        "autogen_policies.usd": pytest.approx(model.bill.usd()),
        "autogen_policies.estimated": False,
        "autogen_policies.turns": 2,
    }
    assert [attributes(call)["gen_ai.agent.name"] for call in got.calls] == ["writer", "critic"]
    assert {(call.parent_span_id, call.kind) for call in got.calls} == {(run.span_id, Span.SPAN_KIND_CLIENT)}
    times = [moment for call in got.calls for moment in (call.start_time_unix_nano, call.end_time_unix_nano)]
    assert run.start_time_unix_nano <= times[0] <= times[1] <= times[2] <= times[3] <= run.end_time_unix_nano
    assert times[3] - times[2] >= 0.05e9
    assert_is_the_bill(got, model.bill)
    [ended] = got.points["autogen_policies.runs"]
    assert (ended.as_int, *attributes(ended).values()) == (1, "success", "keyword")
    assert got.points["autogen_policies.run.duration"][0].sum == outcome.seconds
    assert SECRET.encode() not in got.bytes


def test_the_names_are_those_of_the_conventions(converse, collector):
    converse(Keyword(), DONE, on_event=collector.listener())
    got = collector.collect()
    items = [*got.runs, *got.calls, *itertools.chain(*got.points.values())]
    names = {*got.points, *(name for item in items for name in attributes(item))}
    known = {
        each for module in (gen_ai_attributes, gen_ai_metrics) for each in vars(module).values() if type(each) is str
    }
    assert {name.split(".")[0] for name in names - known} == {"autogen_policies", "server"}
    call = attributes(got.calls[0])
    assert call["gen_ai.provider.name"] == gen_ai_attributes.GenAiProviderNameValues.OPENAI.value
    assert got.calls[0].name == f"{call['gen_ai.operation.name']} {call['gen_ai.request.model']}"
    assert got.runs[0].name == gen_ai_attributes.GenAiOperationNameValues.INVOKE_WORKFLOW.value


def test_a_reason_that_quotes_the_chat_gives_only_its_code(either, collector):
    guard = Guard(ToolLoop().nudge() | Budget(calls=1, hard=False).watch(), on_event=collector.listener())
    either.chat(*either.searchers(guard, counting_search(SECRET)[0], tool_call("search", query=SECRET)))
    assert SECRET in str(guard.outcome.to_dict())
    got = collector.collect()
    told = [(each.name.split(".")[1], attributes(each)["autogen_policies.reason"]) for each in got.runs[0].events]
    assert told == [("watched", "budget"), ("nudged", "tool_loop"), *[("refused", "tool_loop")] * 2]
    assert (got.runs[0].status.code, SECRET.encode() in got.bytes) == (Status.STATUS_CODE_UNSET, False)


def test_a_tool_that_the_model_made_up_is_not_named(either, collector):
    guard = Guard(Loop(), on_event=collector.listener())
    either.chat(*either.searchers(guard, counting_search()[0], tool_call(SECRET)))
    got = collector.collect()
    assert [each.name for each in got.runs[0].events] == ["autogen_policies.refused"]
    assert SECRET.encode() not in got.bytes


def test_a_refusal_names_its_tool_but_not_its_text(either, collector):
    guard = Guard(Approve("search", ask=lambda call: SECRET) | MaxTurns(2), on_event=collector.listener())
    either.chat(*either.searchers(guard, counting_search()[0]))
    got = collector.collect()
    assert list(attributes(got.runs[0].events[0]).values()) == ["not_approved", "ann", "search"]
    assert SECRET.encode() not in got.bytes


def test_an_error_gives_its_type_but_not_its_text(converse, collector):
    with pytest.raises(Exception, match=SECRET):
        converse(Keyword(), Fault(401, SECRET), on_event=collector.listener())
    got = collector.collect()
    assert attributes(got.runs[0])["error.type"] == "AuthenticationError"
    assert (got.runs[0].status.code, SECRET.encode() in got.bytes) == (Status.STATUS_CODE_ERROR, False)


def test_a_failed_call_has_its_span_and_a_hold_is_never_token_usage(either, collector):
    done = Reply(DONE, prompt_tokens=90, cached_tokens=40, cache_write_tokens=20, reasoning_tokens=5)
    guard = Guard(Keyword() | Budget(usd=1), on_event=collector.listener())
    either.chat(*either.pair(guard, [Fault(429, SECRET), Fault(504), done]))
    got = collector.collect()
    calls = [attributes(span) for span in got.calls]
    assert [call.get("error.type") for call in calls] == ["429", "504", None]
    assert [span.status.code == Status.STATUS_CODE_ERROR for span in got.calls] == [True, True, False]
    assert [(call["autogen_policies.usd"] > 0, "gen_ai.usage.input_tokens" in call) for call in calls] == [
        (False, False), (True, False), (True, True),
    ]  # fmt: skip
    counts = {name: count for name, count in calls[2].items() if name.startswith("gen_ai.usage.")}
    assert list(counts.values()) == [90, either.model.bill.completion_tokens, 40, 20, 5]
    assert counts.keys() <= {each for each in vars(gen_ai_attributes).values() if type(each) is str}
    assert sum(point.sum for point in got.points["gen_ai.client.token.usage"]) == either.model.bill.tokens
    timed = got.points["gen_ai.client.operation.duration"]
    assert {attributes(point).get("error.type") for point in timed} == {"429", "504", None}
    assert (calls[2]["server.address"], SECRET.encode() in got.bytes) == ("127.0.0.1", False)


def test_an_unknown_cost_is_left_out_and_counted(either, collector):
    guard = Guard(Keyword(), on_event=collector.listener())
    either.chat(*either.pair(guard, DONE, assistant={"config": {"model": "our-own-model"}}))
    got = collector.collect()
    assert ["autogen_policies.usd" in attributes(span) for span in got.runs + got.calls] == [False, False]
    assert "autogen_policies.cost" not in got.points
    assert [point.as_int for point in got.points["autogen_policies.unpriced_calls"]] == [1]


@pytest.mark.parametrize("heard", ["both", "two listeners", "inner", "outer"])
def test_a_nested_runs_calls_count_once(either, collector, heard):
    listener, sync = collector.listener(), Rig(either.model)
    inner = Guard(Keyword(), on_event={"outer": None, "two listeners": collector.listener()}.get(heard, listener))
    outer = Guard(MaxTurns(4), on_event=None if heard == "inner" else listener)

    def search(query: str) -> str:
        return sync.chat(*sync.pair(inner, DONE)).summary

    either.chat(*either.searchers(outer, search, select="round_robin"))
    got = collector.collect()
    nested = [call for call in got.calls if attributes(call)["gen_ai.agent.name"] == "assistant"]
    assert len(nested) == outer.outcome.usage.by_agent["assistant"].calls > 0
    if heard != "inner":
        assert_is_the_bill(got, either.model.bill)
    if heard in ("both", "two listeners"):
        *inside, around = got.runs
        assert [call.parent_span_id for call in nested] == [run.span_id for run in inside]
        assert {run.parent_span_id for run in inside} == {around.span_id}


def test_calls_that_look_alike_in_a_run_and_the_one_inside_it_all_count(model, collector):
    rig, listener = Rig(model), collector.listener()
    alike = {"prompt_tokens": 10, "completion_tokens": 5}

    def search() -> str:
        return rig.chat(*rig.pair(Guard(MaxTurns(3), on_event=listener), Reply("Found.", **alike))).summary

    script = Reply(calls=tool_call("search").calls, **alike)
    user, assistant = rig.pair(Guard(MaxTurns(3), on_event=listener), script)
    rig.tool(search, callers=[assistant], executor=user)
    rig.chat(user, assistant)
    got = collector.collect()
    assert len(got.runs) > 1
    assert_is_the_bill(got, model.bill)


def test_a_chat_that_a_job_and_its_own_guard_both_trace_is_recorded_once(either, collector):
    with Guard(MaxTurns(9), on_event=collector.listener()).job() as job:
        either.writer_and_critic(Guard(Keyword(), on_event=collector.listener()), DONE)
    got = collector.collect()
    assert [attributes(run)["autogen_policies.job_id"] for run in got.runs] == [job.id]
    assert_is_the_bill(got, either.model.bill)


def test_one_listener_serves_concurrent_runs_and_keeps_none(model, collector):
    rig, listener, alive = Rig(model), collector.listener(), []
    together = threading.Barrier(6, timeout=60)

    class Witness(SpanProcessor):
        def on_start(self, span, parent_context=None):
            alive.append(weakref.ref(span))

    def serve(number):
        guard = Guard(MaxTurns(3), on_event=[listener, lambda event: event.kind == "started" and together.wait()])
        with collector.tracer.start_as_current_span(f"request {number}"):
            rig.chat(*rig.pair(guard, "Working."))
        return guard.outcome.run_id

    collector.traces.add_span_processor(Witness())
    with ThreadPoolExecutor(6) as pool:
        run_ids = list(pool.map(serve, range(6)))
    got = collector.collect()
    runs = {attributes(run)["autogen_policies.run_id"]: run for run in got.runs}
    for number, run_id in enumerate(run_ids):
        assert runs[run_id].parent_span_id == got.named[f"request {number}"].span_id
        assert sum(call.parent_span_id == runs[run_id].span_id for call in got.calls) == 2
    assert_is_the_bill(got, model.bill)
    gc.collect()
    assert [span() for span in alive] == [None] * 24


def test_the_processs_own_providers_are_the_default_even_if_set_later():
    program = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from autogen_policies import Guard, Keyword
from autogen_policies.otel import Telemetry
from autogen_policies.testing import ScriptedModel
from tests.rig import Rig
guard, provider = Guard(Keyword(), on_event=Telemetry()), TracerProvider()
console = export.ConsoleSpanExporter(formatter=lambda span: span.name + ";")
provider.add_span_processor(export.SimpleSpanProcessor(console))
trace.set_tracer_provider(provider)
with ScriptedModel() as model:
    Rig(model).writer_and_critic(guard, "Good. TERMINATE")
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=Path(__file__).parents[1])
    assert (printed.count("chat gpt-4o;"), printed.count("invoke_workflow;")) == (2, 1)


def test_without_the_extra_the_import_names_the_cure():
    program = "import sys; sys.modules['opentelemetry'] = None; import autogen_policies.otel"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert "ImportError: Telemetry needs opentelemetry-api; install the otel extra" in result.stderr


def test_a_provider_in_the_wrong_place_is_refused():
    with pytest.raises(TypeError, match=r"tracer_provider is .*MeterProvider"):
        Telemetry(MeterProvider())
    with pytest.raises(TypeError, match=r"meter_provider is .*TracerProvider"):
        Telemetry(meter_provider=TracerProvider())
