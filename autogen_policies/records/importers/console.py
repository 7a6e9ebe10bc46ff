"""What classic AutoGen prints: a header for each message, its body, and a rule. Anything else is passed over."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from .boundaries import Delivery, sort_into_chats
from .chat import Chat, MessageDict, Problems, tool_results

_HEADER = re.compile(
    r"^(?:[^\n]{0,400}to (?:end|stop) the conversation: )?(\S.{0,99}?) \(to (.{1,100})\):[ \t]*$", re.M
)
_RULE = re.compile(r"^-{80}[ \t]*$", re.M)
_SHORTENED_RULE = re.compile(r"^-{20,}[ \t]*$", re.M)
_LAST_DASHES = re.compile(r"\n\n-{10,}\Z")
_NOTICE = re.compile(r"^(?:>{8} |Next speaker: |\*{80}\s*Start(?:ing)? a new chat)", re.M)
_SIGN = re.compile(
    r"^(?P<start>Start(?:ing)? a new chat)|^Next speaker: (?P<called>.+)$"
    r"|>{8} (?:(?P<ending>TERMINATING RUN)|(?P<no_input>NO HUMAN INPUT)|(?P<auto_reply>USING AUTO REPLY)"
    r"|(?P<tool>EXECUTING (?:ASYNC )?FUNCTION))"
    r"|feedback to (?P<asked>.{1,100}?)\. Press enter .{0,80} the conversation:(?! ?exit)",
    re.M,
)
_CALL = re.compile(r"^\*{5} Suggested (?:tool [Cc]all \((.{0,200}?)\)|function [Cc]all): (.{0,200}) \*{5}[ \t]*$", re.M)
_RESPONSE = re.compile(r'^\*{5} Response from calling (tool|function) [("](.{0,200})[)"] \*{5}[ \t]*$', re.M)
_STARS = re.compile(r"^\*{20,}[ \t]*$", re.M)


def count_headers(text: str) -> int:
    return sum(1 for _ in _HEADER.finditer(text)) if "):" in text else 0


def read_console(text: str, problems: Problems) -> list[Chat]:
    deliveries: list[Delivery] = []
    calls_on: dict[tuple[str, str], list[Delivery]] = defaultdict(list)
    before, marks_endings = "", ">>>>>>>> TERMINATING RUN" in text
    for printed, delivery in _printed_messages(text, problems):
        before += printed
        if delivery.is_selection:
            continue
        previous, route = deliveries[-1] if deliveries else None, (delivery.sender, delivery.recipient)
        called, before = _note_signs(delivery, before, previous), ""
        if marks_endings and "tool_calls" in delivery.message and not delivery.follows_an_ending:
            delivery.prompted = True  # AG2 would have said so if the chat had ended before this call.
        if previous and called:
            calls_on[called, previous.recipient].append(previous)
        if calls_on.get(route):  # A stack, since a nested group may have the same names.
            delivery.announced, delivery.called_after = True, calls_on[route].pop()
        batch = previous and route == (previous.sender, previous.recipient) and previous.message.get("tool_responses")
        if batch and "tool_responses" in delivery.message:  # AutoGen 0.2 prints each result as a message of its own.
            batch += delivery.message["tool_responses"]
        else:
            deliveries.append(delivery)
    for delivery in deliveries:
        if "tool_responses" in delivery.message:
            delivery.message = tool_results(delivery.sender, delivery.message["tool_responses"])
    if not deliveries:
        raise ValueError("it has the look of a console transcript, but no message in it")
    managers = {delivery.recipient for delivery in deliveries if delivery.announced}
    return sort_into_chats(deliveries, managers, has_calls=False, problems=problems)


def _note_signs(delivery: Delivery, printed: str, previous: Delivery | None) -> str:
    """Mark `delivery` with what was printed before it. Returns the next speaker, if one was named."""
    called, started, is_replying, is_asked = "", 0, False, False
    for sign in _SIGN.finditer(printed):
        kind = sign.lastgroup
        if kind == "called":
            called = sign[kind].strip()
        elif kind == "start":
            started += 1
        elif kind == "tool":
            delivery.in_a_tool = delivery.message["role"] not in ("tool", "function")
        elif kind == "asked":
            is_asked = sign[kind] == delivery.recipient
        elif kind == "auto_reply":
            is_replying, delivery.follows_an_ending = True, False
        elif started:  # A chat that starts and ends between two messages was silent.
            started -= kind == "ending"
        elif not is_replying:  # No input from a person ends the chat too, unless an automatic reply follows.
            is_asked, delivery.follows_an_ending = False, True
    delivery.follows_a_start = started > 0
    # These marks are printed by the agent whose turn it is, which may run other chats before it replies.
    is_in_turn = previous is not None and previous.recipient in (delivery.sender, delivery.recipient)
    delivery.prompted = (is_replying or is_asked) and is_in_turn and not delivery.in_a_tool
    return called


def _printed_messages(text: str, problems: Problems) -> Iterator[tuple[str, Delivery]]:
    """Each message, after all that was printed since the one before."""
    rule = _RULE if _RULE.search(text) else _SHORTENED_RULE
    has_rules = rule.search(text) is not None
    printed_from = 0
    for header, following in pairwise([*_headers(text, rule, problems), None]):
        assert header is not None
        start, limit = header.end(), following.start() if following else len(text)
        if first_rule := rule.search(text, start, limit):
            # A message may hold rules of its own, so it ends at the last one before AutoGen speaks again.
            notice = _NOTICE.search(text, first_rule.end(), limit)
            end = list(rule.finditer(text, first_rule.start(), notice.start() if notice else limit))[-1].start()
            body = text[start:end]
            if inside := _NOTICE.search(text, start, first_rule.start()):
                problems.guess(f"{header[1]}'s message goes on past", text[inside.start() : first_rule.start()])
        else:
            notice = _NOTICE.search(text, start, limit)
            end = notice.start() if notice else limit
            body, shortened = _LAST_DASHES.subn("", text[start:end].rstrip())
            if has_rules and not shortened and following:
                problems.guess(f"no rule closes {header[1]}'s message, so it ends at the next header:", body)
            elif has_rules and not shortened:
                problems.add("the last message is torn: it has no closing rule, and was read as far as it goes")
        yield text[printed_from:start], Delivery(header[1], header[2], _message(header[1], body))
        printed_from = end


def _headers(text: str, rule: re.Pattern[str], problems: Problems) -> Iterator[re.Match[str]]:
    """Those that AutoGen printed. One with no rule before it is quoted in a message, or else the rule was lost."""
    headers = [
        header
        for header, again in pairwise([*_HEADER.finditer(text), None])
        # AutoGen 0.2 prints the header twice before tool results.
        if header and not (again and again.groups() == header.groups() and not _between(header, again).strip())
    ]
    is_ruled = [True, *(rule.search(text, one.end(), two.start()) is not None for one, two in pairwise(headers))]
    if not rule.search(text):
        yield from headers
        return
    listeners = {header[2] for header in headers} - {header[1] for header in headers}

    def answers(one: re.Match[str], two: re.Match[str] | None) -> bool:
        return two is not None and (two[1] == one[2] or (two[2] == one[2] and one[2] in listeners))

    ruled = (header for header, has_rule in zip(headers, is_ruled, strict=True) if has_rule)
    current, next_ruled, fences = headers[0], next(ruled, None), 0
    for number, header in enumerate(headers):
        if is_ruled[number]:
            current, next_ruled, fences = header, next(ruled, None), 0
            yield header
            continue
        before = _between(headers[number - 1], header)
        fences += before.count("```")
        following = headers[number + 1] if number + 1 < len(headers) else None
        # Which reading leaves the fewer messages out of turn?
        gain = answers(current, header) + answers(header, following) - answers(current, following)
        fits = answers(current, header) or answers(header, next_ruled)
        is_result = _RESPONSE.match(text, header.end() + 2)
        if not fences % 2 and (_NOTICE.search(before) or is_result or (fits and gain > 0)):
            current, fences = header, 0
            yield header
        elif fits and not fences % 2:
            problems.guess(f"a header with no rule before it is quoted in {current[1]}'s message:", header[0])


def _between(one: re.Match[str], two: re.Match[str]) -> str:
    return one.string[one.end() : two.start()]


def _message(speaker: str, body: str) -> MessageDict:
    body = body.strip("\n")
    if _RESPONSE.match(body):
        found = list(_sections(_RESPONSE, body))
        if found[0][0][1] == "function":
            return {"role": "function", "name": found[0][0][2], "content": found[0][1]}
        responses = [{"role": "tool", "tool_call_id": title[2], "content": output} for title, output in found]
        return {"role": "tool", "tool_responses": responses}
    calls = list(_sections(_CALL, body))
    if not calls:
        return {"role": "user", "name": speaker, "content": body if body.strip() else ""}
    content = body[: calls[0][0].start()].rstrip("\n")
    message: MessageDict = {"role": "assistant", "name": speaker, "content": content or None}
    for title, section in calls:
        function = {"name": title[2], "arguments": section.removeprefix("Arguments:").strip()}
        if title[1] is None:
            message["function_call"] = function
        else:
            message.setdefault("tool_calls", []).append({"id": title[1], "type": "function", "function": function})
    return message


def _sections(title: re.Pattern[str], body: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each title, and the text between it and its closing line of stars."""
    titles = list(title.finditer(body))
    for this, following in pairwise([*titles, None]):
        assert this is not None
        end = following.start() if following else len(body)
        closings = list(_STARS.finditer(body, this.end(), end))
        yield this, body[this.end() : closings[-1].start() if closings else end].strip("\n")
