"""What classic AutoGen prints: a header for each message, its body, and a rule. Anything else is passed over."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from .chat import MessageDict, Problems, Recording, tool_results
from .traffic import Delivery, sort_into_chats

_HEADER = re.compile(
    r"^(?:[^\n]{0,400}to (?:end|stop) the conversation: )?(\S.{0,99}?) \(to (.{1,100})\):[ \t]*$", re.M
)
_RULE = re.compile(r"^-{80}[ \t]*$", re.M)
_SHORTENED_RULE = re.compile(r"^-{20,}[ \t]*$", re.M)
_NOTICE = re.compile(r"^(?:>{8} |Next speaker: |\*{80}\s*Start(?:ing)? a new chat)", re.M)
_NEXT_SPEAKER = re.compile(r"^Next speaker: (.+)$", re.M)
_NEW_CHAT = re.compile(r"^Start(?:ing)? a new chat", re.M)
_PROMPT = re.compile(r"feedback to (.{1,100}?)\. Press enter .{0,80} the conversation:(?! ?exit)")
_CALL = re.compile(r"^\*{5} Suggested (?:tool [Cc]all \((.{0,200}?)\)|function [Cc]all): (.{0,200}) \*{5}[ \t]*$", re.M)
_RESPONSE = re.compile(r'^\*{5} Response from calling (tool|function) [("](.{0,200})[)"] \*{5}[ \t]*$', re.M)
_STARS = re.compile(r"^\*{20,}[ \t]*$", re.M)
# What is left of a colour code when the escape character is lost or shown, as in a paste from a browser or cmd.exe.
_COLOUR_REMAINS = re.compile(r"(?:\^\[|[←␛\ufffd]|\\x1b|\\u001b|\\033)?\[(?:0|3[1-5])m")


@dataclass
class _Block:
    sender: str
    recipient: str
    body: str
    before: str
    """What was printed between the previous message and this one, the header included."""


def has_transcript(text: str) -> bool:
    return "):" in text and _HEADER.search(text) is not None


def read_console(text: str, problems: Problems) -> Recording:
    deliveries: list[Delivery] = []
    managers: set[str] = set()
    called_on: set[tuple[str, str]] = set()
    batch: list[MessageDict] = []
    before = ""
    for block in _blocks(_restored(text), problems):
        before += block.before
        message = _message(block.sender, block.body)
        delivery = Delivery(block.sender, block.recipient, message)
        if delivery.is_selection:
            continue
        if deliveries and (speakers := _NEXT_SPEAKER.findall(before)):
            managers.add(deliveries[-1].recipient)
            called_on.add((speakers[-1].strip(), deliveries[-1].recipient))
        delivery.announced = (block.sender, block.recipient) in called_on
        called_on.discard((block.sender, block.recipient))
        delivery.opens = bool(_NEW_CHAT.search(before))
        delivery.follows_an_ending = ">>>>>>>> TERMINATING RUN" in before
        delivery.prompted = ">>>>>>>> USING AUTO REPLY" in before or block.recipient in _PROMPT.findall(before)
        before = ""
        # AutoGen 0.2 prints each result of a batch as a message of its own.
        responses = message.get("tool_responses", [])
        if batch and responses and (deliveries[-1].sender, deliveries[-1].recipient) == (block.sender, block.recipient):
            batch += responses
        else:
            batch = responses
            deliveries.append(delivery)
    for delivery in deliveries:
        if "tool_responses" in delivery.message:
            delivery.message = tool_results(delivery.sender, delivery.message["tool_responses"])
    if not deliveries:
        raise ValueError("it has the look of a console transcript, but no message in it")
    return Recording(
        "console",
        sort_into_chats(deliveries, managers | _silent_recipients(deliveries), has_calls=False),
        problems.listed(),
    )


def _restored(text: str) -> str:
    """Undo what copying and pasting does to a transcript."""
    if "[0m (to " in text:
        text = _COLOUR_REMAINS.sub("", text)
    text = text.replace("\xa0", " ")
    first = _HEADER.search(text)
    if first and first[0].endswith((" ", "\t")):  # Padded to the width of a terminal.
        text = "\n".join(line.rstrip(" \t") for line in text.split("\n"))
        first = _HEADER.search(text)
    if first and text.startswith("\n" * 4, first.end()) and "\n" not in text.strip("\n").replace("\n\n", ""):
        text = text.replace("\n\n", "\n")  # Double-spaced, as when CRLF is read as two line endings.
    return text


def _blocks(text: str, problems: Problems) -> Iterator[_Block]:
    rule = _RULE if _RULE.search(text) else _SHORTENED_RULE
    has_rules = rule.search(text) is not None
    header, printed_from = _HEADER.search(text), 0
    while header:
        start = header.end()
        following = _HEADER.search(text, start)
        if following and following.groups() == header.groups() and not text[start : following.start()].strip():
            header = following  # AutoGen 0.2 prints the header twice before tool results.
            continue
        first_rule = rule.search(text, start) if has_rules else None
        if first_rule:
            if following and following.start() < first_rule.start():  # That header is quoted in this message.
                following = _HEADER.search(text, first_rule.end())
            limit = following.start() if following else len(text)
            # A message may hold rules of its own, so it ends at the last one before AutoGen speaks again.
            notice = _NOTICE.search(text, first_rule.end(), limit)
            end = list(rule.finditer(text, first_rule.start(), notice.start() if notice else limit))[-1].start()
        else:
            end = following.start() if following else len(text)
            if notice := _NOTICE.search(text, start, end):
                end = notice.start()
            if has_rules:
                problems.add("the last message is torn: it has no closing rule, and was read as far as it goes")
            has_rules = False
        yield _Block(header[1], header[2], text[start:end], text[printed_from:start])
        header, printed_from = following, end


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


def _silent_recipients(deliveries: list[Delivery]) -> set[str]:
    """Where no next speaker is printed, a manager shows by being written to without answering."""
    senders = {delivery.sender for delivery in deliveries}
    twice = [(one, two) for one, two in pairwise(deliveries) if one.recipient == two.recipient and not two.opens]
    never_speak = {two.recipient for _, two in twice} - senders
    return never_speak | {two.recipient for (_, two), (again, _) in pairwise(twice) if two is again}
