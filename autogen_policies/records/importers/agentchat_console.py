"""AgentChat's messages as `Console` or `print` writes them.

`Console` prints a banner for each message, then its text. A banner names the source, and since 0.5 the type too. Only
`output_stats=True` marks the end of a run. `print` writes each message or result on one line.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..messages import is_agentchat_message
from .agentchat_messages import Dumped, chats_of_runs
from .boundaries import split_into_runs
from .chat import Chat, Problems, mapping, mappings, string
from .documents import parse_repr

_BANNER = re.compile(r"---------- (?:([\w\[\].]{1,100}) \((.{1,100})\)|([\w.-]{1,100})) -{10}[ \t]*$", re.M)
_USAGE = re.compile(r"^\[Prompt tokens: (\d{1,12}), Completion tokens: (\d{1,12})\][ \t]*$", re.M)
_SUMMARY = re.compile(r"\s*Number of (inner )?messages: (\d{1,12})")
_HEADING = re.compile(r"[A-Z](?:[a-z]+|[A-Z]+)")
_PROMPT = "Enter your response: "
_HANDOFF = re.compile(r"Transferred to (\S+), adopting the role")
_TRANSFER = re.compile(r"name='transfer_to_\w+'\)")
_EXIT_CODE = re.compile(r"The script ran, then exited with an error \(POSIX exit code: (-?\d{1,9})\)")
_TYPES_BY_OPENING = {
    "[FunctionCall(": "ToolCallRequestEvent",
    "[FunctionExecutionResult(": "ToolCallExecutionEvent",
    "[MemoryContent(": "MemoryQueryEvent",
}
_CHUNKS = "ModelClientStreamingChunkEvent"
_PRINTED_LINE = re.compile(
    r"(?:(?:\bTaskResult\()?\bmessages=\[[\w\[\]]{1,100}\((?:id='[^'\n]{0,100}', )?source='[^'\n]{0,100}', "
    r"|\bsource='[^'\n]{0,100}' )models_usage=.*"
)


@dataclass
class _Section:
    """A banner and what follows it."""

    type: str
    source: str
    text: str = ""
    was_asked: bool = False
    """A person was prompted just before it."""


def count_banners(text: str) -> int:
    """Zero if all of them read like a program's own headings, such as "Results"."""
    banners = list(filter(_begins_a_line, _BANNER.finditer(text)))
    is_chat = _USAGE.search(text) or not all(_HEADING.fullmatch(banner[3] or "") for banner in banners)
    return len(banners) if is_chat else 0


def read_agentchat_console(text: str, problems: Problems) -> list[Chat]:
    sections = _sections(text)
    if not any(section.source == "user" for section in sections):
        problems.guess(f"no task was printed, so a chat begins at {sections[0].source}'s", sections[0].text)
    return chats_of_runs(_console_runs(sections, problems), problems)


def read_agentchat_prints(text: str, problems: Problems) -> list[Chat]:
    """A message that is printed by itself, as an agent's last one often is, makes no chat."""
    runs = _printed_runs(text, problems) if "models_usage=" in text else ()
    return chats_of_runs((run for run in runs if len(run) > 1), problems)


def _printed_runs(text: str, problems: Problems) -> Iterator[list[Dumped]]:
    streamed: list[Dumped] = []
    for line in _PRINTED_LINE.finditer(text):
        try:
            printed = mapping(parse_repr(line[0]))
        except ValueError as error:
            problems.add(f"a printed AgentChat message or result was skipped: {error}")
            continue
        if "messages" not in printed:
            streamed.append(printed)
            continue
        result = [item for item in mappings(printed["messages"]) if is_agentchat_message(item)]
        # A stream ends with its result, which repeats all of it but the chunks.
        streamed = [item for item in streamed if item.get("type") != _CHUNKS]
        if result and streamed and streamed[-1].get("content") == result[-1].get("content"):
            del streamed[-len(result) :]
        yield from (*split_into_runs(streamed, problems), result)
        streamed = []
    yield from split_into_runs(streamed, problems)


def _begins_a_line(banner: re.Match[str]) -> bool:
    return not banner.start() or banner.string[banner.start() - 1] == "\n"


def _sections(text: str) -> list[_Section]:
    banners = list(_BANNER.finditer(text))
    typed = {banner[2] for banner in banners if banner[1]}
    sources = {"Summary", *typed, *(banner[3] for banner in banners if not typed and _begins_a_line(banner))}
    # Among typed banners, a bare one is an agent's closing `Response`, or else a heading inside a message.
    banners = [banner for n, banner in enumerate(banners) if banner[1] or banner[3] in sources or not n]
    sections = [_Section(banner[1] or "", banner[2] or banner[3]) for banner in banners]
    for number, section in enumerate(sections):
        following = banners[number + 1] if number + 1 < len(banners) else None
        printed = text[banners[number].end() : following.start() if following else len(text)]
        # `input` ends its prompt with no newline, and may run ahead of the printing.
        lines, _, last = printed.rpartition("\n")
        has_prompt = following is not None and last.endswith(": ")
        if following and (has_prompt or _PROMPT in printed):
            sections[number + 1].was_asked = True
        section.text = (lines if has_prompt else printed).strip("\n")
    for section, reply in zip(sections, [*sections[1:], _Section("", "")], strict=True):
        section.text = section.text.removesuffix(f"\n{_PROMPT}{reply.text}").replace(_PROMPT, "")
    return sections


def _console_runs(sections: list[_Section], problems: Problems) -> Iterator[list[Dumped]]:
    pending: list[_Section] = []
    for section in sections:
        summary = _SUMMARY.match(section.text) if section.source == "Summary" and not section.type else None
        if summary is None:
            pending.append(section)
            continue
        is_one_run = sum(earlier.type != _CHUNKS for earlier in pending) <= int(summary[2]) + bool(summary[1])
        dumped = list(_dumped(pending, problems))
        yield from [dumped] if is_one_run else split_into_runs(dumped, problems)
        pending = []
    yield from split_into_runs(_dumped(pending, problems), problems)


def _type_of(section: _Section) -> str:
    opening = section.text[: section.text.find("(") + 1]
    return section.type or _TYPES_BY_OPENING.get(opening, "TextMessage")


def _dumped(run: list[_Section], problems: Problems) -> Iterator[Dumped]:
    """Each section as its message's `dump()`."""
    previous: Dumped = {}
    for place, (section, following) in enumerate(zip(run, [*run[1:], None], strict=False)):
        kind, text = _type_of(section), section.text
        if section.was_asked:
            yield {"type": "UserInputRequestedEvent", "source": section.source, "content": ""}
        item: dict[str, Any] = {"source": section.source}
        usage = list(_USAGE.finditer(text))
        if usage:
            item["models_usage"] = {"prompt_tokens": int(usage[-1][1]), "completion_tokens": int(usage[-1][2])}
            text = text[: usage[-1].start()].rstrip("\n")
        item["content"] = text
        if kind == _CHUNKS:
            # The chunks stand for their message, unless that is a thought or is printed again.
            goes_on = following and following.source == section.source and not usage
            is_spare = following and (_type_of(following) == "ToolCallRequestEvent" or not following.type)
            kind = _CHUNKS if goes_on and is_spare else "TextMessage"
        elif kind in ("ToolCallRequestEvent", "ToolCallExecutionEvent"):
            try:
                item["content"] = parse_repr(text.partition("\n")[0])
            except ValueError as error:
                problems.add(f"a {kind} of {section.source} was read as text: {error}")
                kind = "TextMessage"
        elif kind == "CodeExecutionEvent":
            failure = _EXIT_CODE.match(text)
            item["result"] = {"exit_code": int(failure[1]) if failure else 0, "output": text}
        elif kind == "HandoffMessage" or (not section.type and _repeats_results(text, previous)):
            target = _HANDOFF.match(text)
            transfer = _TRANSFER.search(run[place - 2].text) if place > 1 and not section.type else None
            kind = "HandoffMessage" if section.type or target or transfer else "ToolCallSummaryMessage"
            # A run that ends on a handoff has gone back to its user.
            item["target"] = target[1] if target else following.source if following else "user"
        elif kind == "TextMessage" and not (section.type or usage) and _is_beside_billed_calls(run, place):
            kind = "ToolCallSummaryMessage"  # Or a thought: a reply would have had its usage printed.
        previous = item | {"type": kind}
        yield previous


def _repeats_results(text: str, previous: Dumped) -> bool:
    if previous.get("type") != "ToolCallExecutionEvent":
        return False
    results = [string(result.get("content")).strip("\n") for result in mappings(previous["content"])]
    return text.split() == "\n".join(results).split() or text in results


def _is_beside_billed_calls(run: list[_Section], place: int) -> bool:
    """Whether that section comes just before its agent's tool calls, or just after their results."""
    return any(
        _type_of(run[at]) == "ToolCallRequestEvent"
        and run[at].source == run[place].source
        and _USAGE.search(run[at].text)
        for at in (place + 1, place - 2)
        if 0 <= at < len(run)
    )
