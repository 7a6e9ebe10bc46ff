"""A listener that turns a run's events into OpenTelemetry spans and metrics.

Names that begin with `gen_ai.` are those of the GenAI semantic conventions, as of 1.41.0.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

from .core.outcome import Event, Outcome, SettledCall
from .core.stop import Reason
from .runtime.frame import Frame

try:
    from opentelemetry import metrics, trace
except ImportError as error:
    _CURE = 'install the otel extra, with pip install ".[otel]" in a clone of autogen_policies'
    raise ImportError(f"Telemetry needs opentelemetry-api; {_CURE}") from error

__all__ = ["Telemetry"]

_SCHEMA = "https://opentelemetry.io/schemas/1.41.0"
_USAGE = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cache_read_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
    "output_reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
}
_TOKEN_BUCKETS = [4**power for power in range(14)]
_CALL_BUCKETS = [0.01 * 2**power for power in range(14)]
_RUN_BUCKETS = [0.25 * 2**power for power in range(15)]


@dataclass
class _TracedRun:
    """A run whose span is open. `caller` is the span that was current when it began."""

    span: trace.Span
    began_ns: int
    caller: trace.Span
    latest: Event
    recorded_calls: dict[str, Event]
    """By id, shared with the runs nested in this one, which announce the same calls."""

    def time_of(self, event: Event) -> int:
        return self.began_ns + int(event.seconds * 1e9)


# By providers and run id. Listeners share it, so that two of them on the same providers record nothing twice.
_open_runs: dict[tuple[object, str], _TracedRun] = {}


class Telemetry:
    """A listener for `on_event`: a span for each run, a child for each model call, and metrics for both.

    The providers default to the process's own. It serves any number of guards and threads, and records no message
    text. Of a reason it records the code, and of an exception the type.
    """

    def __init__(
        self, tracer_provider: trace.TracerProvider | None = None, meter_provider: metrics.MeterProvider | None = None
    ) -> None:
        if not isinstance(tracer_provider, trace.TracerProvider | None):
            raise TypeError(
                f"tracer_provider is {tracer_provider!r}; pass a TracerProvider, or None for the global one"
            )
        if not isinstance(meter_provider, metrics.MeterProvider | None):
            raise TypeError(f"meter_provider is {meter_provider!r}; pass a MeterProvider, or None for the global one")
        self._providers = (tracer_provider, meter_provider)
        self._tracer = trace.get_tracer("autogen_policies", tracer_provider=tracer_provider, schema_url=_SCHEMA)
        meter = metrics.get_meter("autogen_policies", meter_provider=meter_provider, schema_url=_SCHEMA)

        def histogram(name: str, unit: str, description: str, buckets: list[float]) -> metrics.Histogram:
            return meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=buckets)

        self._tokens = histogram("gen_ai.client.token.usage", "{token}", "Tokens of a model call", _TOKEN_BUCKETS)
        self._call_time = histogram("gen_ai.client.operation.duration", "s", "Time of a model call", _CALL_BUCKETS)
        self._run_time = histogram("autogen_policies.run.duration", "s", "Time of a run", _RUN_BUCKETS)
        self._runs = meter.create_counter("autogen_policies.runs", "{run}", "Runs that have ended")
        self._cost = meter.create_counter("autogen_policies.cost", "{USD}", "Cost of the model calls that have a price")
        self._unpriced = meter.create_counter("autogen_policies.unpriced_calls", "{call}", "Model calls with no price")

    def __call__(self, event: Event) -> None:
        key = (self._providers, event.run_id)
        run = _open_runs.get(key)
        if run is None:
            if event.kind == "started":
                _open_runs[key] = self._begin(event)
        elif run.latest is not event:
            run.latest = event
            if event.outcome:
                self._end(_open_runs.pop(key), event, event.outcome)
            elif event.call:
                self._record_call(run, event, event.call)
            elif event.reason:
                run.span.add_event(f"autogen_policies.{event.kind}", _about(event.reason), run.time_of(event))

    def _begin(self, event: Event) -> _TracedRun:
        frame, caller, now = Frame.current(), trace.get_current_span(), time.time_ns()
        around = (_open_runs.get((self._providers, live.id)) for live in (frame.live.runs if frame else ()))
        outer = next(filter(None, around), None)
        # A listener cannot make its span current, so a nested run finds the outer run's caller in that place.
        parent = outer.span if outer and outer.caller is caller else caller
        attributes = {"gen_ai.operation.name": "invoke_workflow", **_identity(event)}
        span = self._tracer.start_span(
            "invoke_workflow", trace.set_span_in_context(parent), attributes=attributes, start_time=now
        )
        return _TracedRun(span, now, caller, event, outer.recorded_calls if outer else {})

    def _record_call(self, run: _TracedRun, event: Event, call: SettledCall) -> None:
        usage = call.usage
        if run.recorded_calls.setdefault(call.id, event) is not event:
            return
        model = _known(
            {
                "gen_ai.operation.name": call.operation,
                "gen_ai.provider.name": call.provider,
                "gen_ai.request.model": call.model,
                "gen_ai.response.model": call.served,
                "server.address": call.host,
                "server.port": call.port,
            }
        )
        failure, cost = _known({"error.type": call.error}), {"autogen_policies.estimated": usage.estimated}
        # Only what the provider counted is token usage. A hold or an estimate shows in the cost alone.
        details = {name: call.reported.get(unit) for unit, name in _USAGE.items()} | {
            "gen_ai.agent.name": event.speaker,
            "gen_ai.response.finish_reasons": call.finish_reasons or None,
            "autogen_policies.usd": usage.usd,
        }
        ended = run.time_of(event)
        span = self._tracer.start_span(
            f"{call.operation} {call.model}",
            trace.set_span_in_context(run.span),
            trace.SpanKind.CLIENT,
            {**model, **failure, **cost, **_known(details), **_identity(event)},
            start_time=ended - int(call.seconds * 1e9),
        )
        if call.error:
            span.set_status(trace.StatusCode.ERROR)
        span.end(ended)
        for kind in ("input", "output"):
            if (tokens := call.reported.get(f"{kind}_tokens")) is not None:
                self._tokens.record(tokens, {**model, "gen_ai.token.type": kind})
        if call.operation != "purchase":
            self._call_time.record(call.seconds, {**model, **failure})
        if usage.usd is None:
            self._unpriced.add(1, {**model, **cost})
        elif event.kind == "call":
            self._cost.add(usage.usd, {**model, **cost})

    def _end(self, run: _TracedRun, event: Event, outcome: Outcome) -> None:
        reason, usage = outcome.reason, outcome.usage
        ending = {"autogen_policies.status": outcome.status, "autogen_policies.reason": reason.code}
        if outcome.status == "error":
            ending["error.type"] = reason.details.get("type", reason.code)
            run.span.set_status(trace.StatusCode.ERROR)
        # Not `gen_ai.usage.*`, which a backend would add to the same tokens in the children.
        totals = {
            "autogen_policies.tokens": usage.tokens,
            "autogen_policies.usd": usage.usd,
            "autogen_policies.estimated": usage.estimated,
            "autogen_policies.turns": outcome.turns,
            "autogen_policies.job_id": outcome.job_id,
        }
        run.span.set_attributes({**ending, **_known(totals)})
        run.span.end(run.time_of(event))
        self._runs.add(1, ending)
        self._run_time.record(outcome.seconds, ending)


def _identity(event: Event) -> dict[str, Any]:
    """For spans only: on a metric, each new value would be a series that is kept for good."""
    tags = {
        f"autogen_policies.tag.{name}": value if isinstance(value, str | int | float) else str(value)
        for name, value in event.tags.items()
    }
    return {"autogen_policies.run_id": event.run_id, **tags}


def _about(reason: Reason) -> dict[str, Any]:
    """A tool is named only where the policy named it. Any other name is the model's own text."""
    tool = reason.details.get("tool") if reason.code in ("not_approved", "approval_needed") else None
    about = {"autogen_policies.reason": reason.code, "gen_ai.agent.name": reason.speaker, "gen_ai.tool.name": tool}
    return _known(about)


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
