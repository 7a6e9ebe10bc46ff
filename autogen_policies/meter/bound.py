"""The most tokens that one request can be billed for, and the params that keep it to that."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..core.stop import Stop
from .pricer import KnownModel, unlimited_output
from .prompts import Prompt
from .providers import Quirks, mistral
from .receipt import Receipt
from .requests import ModelRequest


class Bound:
    """One attempt's size. `has_notice` says that the guard has put a message of its own into the request."""

    def __init__(self, request: ModelRequest, model: KnownModel, has_notice: bool) -> None:
        self.model = model
        self.quirks = model.quirks
        self.limit = self._given_limit = request.provider.own_limit(request.params)
        """The output limit to send."""
        self.hidden_output = 0
        self.is_enforced = False
        self._request = request
        self._has_notice = has_notice
        self._max_output: int | None = None
        self._measured: Prompt | None = None
        self._kept = 0

    @property
    def limit_is_ours(self) -> bool:
        return self.limit != self._given_limit

    @property
    def prompt_tokens(self) -> int:
        return self._prompt.bound + self._kept

    @property
    def completion_tokens(self) -> int:
        return ((self.limit or 0) + self.hidden_output) * self._request.choices

    def enforce(self, max_output: int | None) -> None:
        """Take the limit to ask for if money were no object. Raises if no limit would bound the output."""
        self.hidden_output = unlimited_output(self._request, self.model.facts, max_output)
        self.is_enforced, self._max_output = True, max_output
        self.limit = self._wanted(self.quirks)

    def trust_name(self) -> bool:
        changed = self.model.sizer.trust_name()
        if changed:
            self._measured = None
        return changed

    def params(self) -> dict[str, Any]:
        request, limit = self._request, self.limit if self.is_enforced else None
        params = request.provider.prepared(request.params, limit, self.model.facts, self.quirks)
        if self._has_notice and not self.quirks.takes_user_after_tool and "messages" in params:
            params["messages"] = mistral.with_replies_to_results(params["messages"])
        return params

    def billed(self, receipt: Receipt) -> tuple[int, int]:
        """The tokens of the prompt and the completion. What was not reported is estimated, and never too low."""
        prompt, completion = receipt.prompt_tokens, receipt.completion_tokens
        if prompt is None:
            self.trust_name()
            prompt = self.prompt_tokens
        elif self._measured and not self._kept:
            self.model.sizer.learn(self._measured, prompt)
        if completion is None:
            completion = self.model.sizer.count("".join(receipt.written)) + self._request.choices
            if self.limit is not None:
                is_unseen = self.model.facts.reasons or self.hidden_output or not receipt.written
                most = self.completion_tokens
                completion = most if is_unseen or receipt.cut_by == "limit" else min(completion, most)
        return prompt, completion

    def learn_from(self, rejection: str, sent: dict[str, Any]) -> bool:
        """Whether the provider objected to something of ours that the next attempt will put right."""
        request, quirks = self._request, self.quirks
        if self._has_notice and quirks.takes_user_after_tool and mistral.REFUSAL in rejection:
            taught: Quirks | None = replace(quirks, takes_user_after_tool=False)
        else:
            taught = request.provider.lesson(rejection, request.params, sent, quirks) or self._refitted(rejection)
        if taught:
            self.model.quirks = taught
        return taught is not None

    def explained(self, refusal: Stop) -> Stop:
        if not self.hidden_output or self._max_output or refusal.details.get("event") != "refused":
            return refusal
        cause = f"{self._request.model} may bill {self.hidden_output:,} tokens of reasoning on top of any limit"
        return replace(refusal, sentence=f"{refusal.sentence}: {cause}, unless max_output= states less")

    @property
    def _prompt(self) -> Prompt:
        # Not a cached_property: before Python 3.12 that has one lock for all instances.
        if self._measured is None:
            request = self._request
            self._kept = request.provider.kept_prompt(request.params, request.sdk, self.model.facts)
            self._measured = self.model.sizer.measure(request.agent, request.prompt)
        return self._measured

    def _wanted(self, quirks: Quirks) -> int:
        preferred = self._max_output or self._request.provider.default_limit
        likely_prompt = self._prompt.likely + self._kept
        return self._request.own_limit or quirks.wanted_output(self.model.facts, preferred, likely_prompt)

    def _refitted(self, rejection: str) -> Quirks | None:
        """The quirks that move the output limit as the provider asks, if it is ours to move."""
        if not (self.limit and self.limit_is_ours):
            return None
        taught = self.quirks.refitted(rejection, self.limit, self._prompt.likely + self._kept)
        if taught is None or (wanted := self._wanted(taught)) < taught.floor:
            return None
        return taught if taught.floor > self.limit or wanted < self.limit else None
