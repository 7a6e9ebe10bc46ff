"""The most that one request can be billed for, and the output limit that keeps it to that.

A high limit is felt even when the reply is short: it counts against rate quotas, its hold makes other calls wait, and
it is what a lost reply is charged. So we send no limit where the model's own ceiling is known and easily afforded.
Otherwise we start modestly, and a reply that our limit cuts is asked for again with all that the budget affords.
A stream cannot be asked for again, so it gets all of that at once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from ..core.limits import Quote
from ..core.stop import Stop
from ..core.usage import Amount
from .allowance import Limits
from .dialects import CHAT, COMPLETIONS, RESPONSES, last
from .pricer import LEAST_USEFUL_OUTPUT, KnownModel, unlimited_output
from .rates import Counts, Params
from .receipt import Receipt
from .requests import ModelRequest, Quirks, with_replies_to_results
from .tokens import Prompt

_DOUBT = 10
"""How many times the list price a gateway is feared to charge, until its first bill."""

_MODEST_OUTPUT, _MODEST_REASONING, _SHORT_OUTPUT = 2_048, 8_192, 256
_CEILINGS_TO_SPARE = 20
# With less than this left, a reply that is cut and thrown away would take too much of it.
_MODEST_CALLS_TO_SPARE = 4
_DOUBTED_CALLS_AT_ONCE = 8
_CALLS_A_MINUTE, _LONG_CALLS_A_MINUTE = 16, 3
_LONG_PROMPT = 10_000
_LARGEST_WINDOW = 1_050_000
_MOST_REMEMBERED = 10_000
_READ_BOTH_LIMIT_KEYS = ("openai", "azure", "groq", "cerebras")
_STREAM_USAGE_UNASKED = ("groq", "cerebras", "together", "mistral")

# The size of each stored response, by id. It is the process's, because a client's history outlasts a run.
_stored_sizes: dict[str, int] = {}


class Room(NamedTuple):
    """What one budget has left, as far as is known without asking a store."""

    quote: Quote
    caps: Limits
    spent: Amount
    is_shared: bool
    """Other chats draw on it too."""

    def affords(self, amount: Amount, times: int) -> bool:
        return all(getattr(amount, unit) * times + getattr(self.spent, unit) <= cap for unit, cap in self.caps.items())

    @property
    def counts_output(self) -> bool:
        by_tokens = "tokens" in self.caps or "completion_tokens" in self.caps
        return by_tokens or ("usd" in self.caps and bool(self.quote.usd_per_output_token))

    @property
    def doubted_output(self) -> int | None:
        """The output at which several first calls to a gateway can be held side by side."""
        if not (self.is_shared and "usd" in self.caps and self.quote.usd_per_output_token):
            return None
        share = (self.caps["usd"] - (self.spent.usd or 0)) / Decimal(_DOUBT * _DOUBTED_CALLS_AT_ONCE)
        return max(int((share - (self.quote.prompt_usd or 0)) / self.quote.usd_per_output_token), _SHORT_OUTPUT)


class Ask(NamedTuple):
    """An output limit to hold money for."""

    output: int
    least: int = 0
    doubted_prompt: int = 0
    """If not zero, this many tokens of the prompt, and all the output, are held at `_DOUBT` times the price."""

    def priced(self, quote: Quote) -> Quote:
        if not self.doubted_prompt or quote.prompt_usd is None or quote.usd_per_output_token is None:
            return quote
        prompt_usd = max(quote.prompt_usd, quote.prompt_usd * _DOUBT * self.doubted_prompt / quote.prompt_tokens)
        return quote._replace(prompt_usd=prompt_usd, usd_per_output_token=quote.usd_per_output_token * _DOUBT)


class Bound:
    """One attempt's size. `has_notice` says that the guard has put a message of its own into the request."""

    def __init__(self, request: ModelRequest, model: KnownModel, has_notice: bool) -> None:
        self.model = model
        self.limit = request.given_limit
        """The output limit to send."""
        self.most = self.held_output = request.given_limit or 0
        """The highest limit that is of any use, and the one that the budgets have granted."""
        self.hidden_output = request.fees.output_tokens
        self.is_enforced = False
        thinking = last(request.params, "thinking.budget_tokens additionalModelRequestFields.*.budget_tokens")
        self.floor = max(model.quirks.floor, thinking + 1 if isinstance(thinking, int) else 0)
        """A lower limit would be rejected."""
        self._request = request
        self._quirks = model.quirks
        self._has_notice = has_notice
        self._max_output: int | None = None
        self._measured: Prompt | None = None
        self._unseen_prompt = self._cut_at = 0

    @property
    def limit_is_ours(self) -> bool:
        return self.limit != self._request.given_limit

    @property
    def started_low(self) -> bool:
        """Whether a reply that the limit cuts may be asked for again with a higher one."""
        return self.limit_is_ours and self.held_output < self.most and self._request.can_repeat

    @property
    def prompt_tokens(self) -> int:
        return 0 if self._request.fees.is_the_bill else self._prompt.bound + self._unseen_prompt

    @property
    def completion_tokens(self) -> int:
        return (self.held_output + self.hidden_output) * self._request.choices

    @property
    def counts(self) -> Counts:
        """The most of each unit that is not text."""
        audio, fees = self._prompt.audio, self._request.fees.counts
        return {**fees, "input_audio_tokens": audio} if audio else fees

    def enforce(self, max_output: int | None) -> None:
        """Work out the most to ask for. Raises if no limit would bound the output."""
        self.hidden_output = unlimited_output(self._request, self.model.facts, max_output)
        self.is_enforced, self._max_output = True, max_output
        self.most = self._wanted(self._quirks) if self._request.dialect.limits else 0

    def asks(self, rooms: Sequence[Room], is_in_doubt: bool, cut_at: int) -> list[Ask]:
        """What to hold money for, best first. `cut_at` is the limit that cut the last reply to this request."""
        if not (self._max_output or any(room.counts_output for room in rooms)):
            self.most = self._request.given_limit or 0
        first, self._cut_at = self.most, cut_at
        may_start_low = first and self._request.can_repeat and self._quirks.keeps_to_limit and not self.floor
        if may_start_low and not self._is_stated and not self._ceiling_is_to_spare(rooms):
            modest = self._modest_output()
            if cut_at < modest / 2 and all(
                room.affords(room.quote.amount(modest), _MODEST_CALLS_TO_SPARE) for room in rooms
            ):
                first = min(first, modest)
        if cut_at or not (may_start_low and is_in_doubt):
            return [Ask(first, least=cut_at + cut_at // 4)]
        wary, prompt = min(filter(None, [first, *(room.doubted_output for room in rooms)])), self._prompt.likely
        # The second ask is for a prompt that only just fits. The third has no doubt, which alone must refuse no call.
        return [Ask(wary, 0, prompt), Ask(min(first, LEAST_USEFUL_OUTPUT), 0, prompt // 2), Ask(first)]

    def grant(self, output: int) -> None:
        """Every budget has held `output`."""
        self.held_output, quota = output, self.model.habits.quota
        if self._is_stated:
            self.limit = output or None
        elif output and not (output == self.model.facts.output_ceiling and self._ceiling_binds):
            self.limit = output
            if quota:  # A reply that has been cut may take the whole minute.
                share = quota - self.prompt_tokens if self._cut_at else quota // _LONG_CALLS_A_MINUTE
                self.limit = min(output, max(share, self.floor, _SHORT_OUTPUT))

    def trust_name(self) -> bool:
        """Size the prompt again, with the tokenizer that the model's name suggests. False if nothing changes."""
        if changed := self.model.sizer.trust_name():
            self._measured = None
        return changed

    def params(self) -> Params:
        """What to send. It is the request's own object if nothing is changed."""
        request, quirks = self._request, self._quirks
        params = request.params
        if self.limit and self.is_enforced and request.can_be_changed:
            params = request.with_limit(self.limit, self._places())
        if request.streams and request.dialect in (CHAT, COMPLETIONS) and request.can_be_changed:
            options = params.get("stream_options") or {}
            if not quirks.takes_stream_options:
                params = {key: value for key, value in params.items() if key != "stream_options"}
            elif not options.get("include_usage") and self.model.seller not in _STREAM_USAGE_UNASKED:
                params = {**params, "stream_options": {**options, "include_usage": True}}
        is_bridged = self._has_notice and not quirks.takes_user_after_tool and request.dialect is CHAT
        return with_replies_to_results(params) if is_bridged else params

    def billed(self, receipt: Receipt, is_lost: bool) -> tuple[Amount, Counts]:
        """The tokens, and all else that was counted. What was not reported is estimated, and never too low."""
        request, prompt, completion = self._request, receipt.prompt_tokens, receipt.completion_tokens
        if request.fees.is_the_bill:
            return Amount(0, 0, request.calls), request.fees.certain
        counts = {**request.fees.certain, **receipt.counts}
        if prompt is None:
            if not is_lost:
                self.trust_name()
            prompt = self.prompt_tokens
        elif self._measured and not self._unseen_prompt:
            self.model.sizer.learn(self._measured, prompt)
        if completion is None:
            completion = self.model.sizer.count("".join(receipt.written)) + request.choices
            if most := self.completion_tokens:
                is_unseen = is_lost or self.model.facts.reasons or self.hidden_output or not receipt.written
                completion = most if is_unseen or receipt.cut_by == "limit" else min(completion, most)
        else:
            self._learn_from_reply(receipt, prompt, completion)
        if not receipt.is_complete:
            counts = {**self.counts, **counts}
            counts |= {request.fees.output_unit: completion} if request.fees.output_unit else {}
        return Amount(prompt, completion if request.dialect.limits or self.hidden_output else 0, 1), counts

    def learn_from_headers(self, status: int, headers: Mapping[str, str]) -> bool:
        """Whether a high limit of ours has met the account's quota, and the next attempt will ask for less of it."""
        habits, quota = self.model.habits, headers.get("x-ratelimit-limit-tokens", "")
        habits.quota = int(quota) if quota.isdecimal() and int(quota) else habits.quota
        if status != 429 or not (self.limit and self.limit_is_ours) or self._is_stated:
            return False
        habits.is_rationed |= self.limit > self._modest_output()
        sent, self.limit = self.limit, None
        self.grant(self.held_output)
        return (self.limit or 0) < sent

    def learn_from(self, rejection: str, sent: Params) -> bool:
        """Whether the provider objected to something of ours that the next attempt will put right."""
        request, quirks, taught = self._request, self._quirks, None
        places = request.limits_in(sent).keys()
        if self._has_notice and quirks.takes_user_after_tool and "after role 'tool'" in rejection:
            taught = replace(quirks, takes_user_after_tool=False)
        elif "stream_options" in sent and "stream_options" in rejection and quirks.takes_stream_options:
            taught = replace(quirks, takes_stream_options=False)
        elif request.dialect is CHAT and places - request.given_limits.keys():
            taught = quirks.rekeyed(rejection, CHAT.limits, places)
        if taught := taught or self._refitted(rejection):
            self.model.quirks = taught
        return taught is not None

    def explained(self, refusal: Stop) -> Stop:
        """Say why, if the call was refused for a worst case that is far above its likely cost."""
        if refusal.details.get("event") != "refused" or not self.is_enforced:
            return refusal
        if self.model.facts.reasons_past_limit and not self._max_output:
            cause = f"{self._request.model} may bill {self.hidden_output:,} tokens of reasoning on top of any limit"
            return replace(refusal, sentence=f"{refusal.sentence}: {cause}, unless max_output= states less")
        if self.prompt_tokens > max(2 * self._prompt.likely, _LONG_PROMPT):
            cause = f"its prompt cannot be counted beforehand, and may be up to {self.prompt_tokens:,} tokens"
            return replace(refusal, sentence=f"{refusal.sentence}: {cause}; raise the limit, or pass hard=False")
        return refusal

    @property
    def _prompt(self) -> Prompt:
        if self._measured is None:
            self._unseen_prompt = self._request.fees.prompt_tokens + self._stored_history()
            self._measured = self.model.sizer.measure(self._request)
        return self._measured

    @property
    def _is_stated(self) -> bool:
        """Whether the user, or AutoGen's client, has said how long a reply may be."""
        return bool(self._request.given_limit or self._max_output)

    @property
    def _ceiling_binds(self) -> bool:
        """Whether to rely on the ceiling and send no limit. Away from OpenAI a name may lie, so only after a 429."""
        return bool(self.model.facts.output_ceiling) and (self.model.is_at_openai or self.model.habits.is_rationed)

    def _ceiling_is_to_spare(self, rooms: Sequence[Room]) -> bool:
        amounts = ((room, room.quote.amount(self.most)._replace(calls=0)) for room in rooms if room.counts_output)
        return self._ceiling_binds and all(room.affords(amount, _CEILINGS_TO_SPARE) for room, amount in amounts)

    def _modest_output(self) -> int:
        """The first limit to try. It grows with the prompt, since a long one is dear to send twice."""
        habits, usual = self.model.habits, _MODEST_REASONING if self.model.facts.reasons else _MODEST_OUTPUT
        if habits.quota:
            usual = min(usual, max(habits.quota // _CALLS_A_MINUTE, _SHORT_OUTPUT))
        return max(usual, 2 * habits.needs.get(self._request.agent, 0), self._prompt.likely // 4)

    def _wanted(self, quirks: Quirks) -> int:
        preferred = self._max_output or self._request.default_limit
        likely_prompt = self._prompt.likely + self._unseen_prompt
        return self._request.own_limit or quirks.wanted_output(self.model.facts, preferred, likely_prompt)

    def _places(self) -> list[str]:
        """Where the limit goes: where the user put one, or else where the model needs it."""
        request, places = self._request, self._request.dialect.limits
        if self._quirks.limit_key in places:
            return [self._quirks.limit_key]
        used = [*request.given_limits]
        beside = [place for place in places if "." in place and place.partition(".")[0] in request.params]
        used = used or beside or [places[0 if self.model.facts.reasons else -1]]
        # Some servers, such as Ollama and llama-cpp-python, silently ignore `max_completion_tokens`.
        is_imitation = request.dialect is CHAT and request.url and self.model.seller not in _READ_BOTH_LIMIT_KEYS
        return [*used, "max_tokens"] if is_imitation and "max_tokens" not in used else used

    def _refitted(self, rejection: str) -> Quirks | None:
        """The quirks that move the output limit as the provider asks, if it is ours to move."""
        if not (self.limit and self.limit_is_ours):
            return None
        taught = self._quirks.refitted(rejection, self.limit, self._prompt.likely + self._unseen_prompt)
        if taught is None or (wanted := self._wanted(taught)) < taught.floor:
            return None
        return taught if taught.floor > self.limit or wanted < self.limit else None

    def _learn_from_reply(self, receipt: Receipt, prompt: int, completion: int) -> None:
        request, needs = self._request, self.model.habits.needs
        needs[request.agent] = max(completion // request.choices, needs.get(request.agent, 0) * 3 // 4)
        if request.dialect is RESPONSES and receipt.response_id:
            _stored_sizes[receipt.response_id] = prompt + completion
            if len(_stored_sizes) > _MOST_REMEMBERED:
                _stored_sizes.pop(next(iter(_stored_sizes.copy())), None)

    def _stored_history(self) -> int:
        """The most tokens of history that the Responses API keeps, and bills again as part of this prompt."""
        request, worst = self._request, self.model.facts.context_window or _LARGEST_WINDOW
        if request.dialect is not RESPONSES:
            return 0
        if not (previous := request.params.get("previous_response_id")):
            return worst if request.params.get("conversation") else 0
        if previous not in _stored_sizes and request.look_up and self.is_enforced:  # It was made with no guard.
            _stored_sizes[previous] = last(request.look_up(previous), "usage.total_tokens") or worst
        return _stored_sizes.get(previous, worst)
