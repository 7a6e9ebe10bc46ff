"""Finds the chats in what a program printed, whichever AutoGen it used, and however the text was copied.

Something may stand before every line: a quotation mark, an indent, a container's name or a time.
"""

from __future__ import annotations

import re
from collections import defaultdict

from .agentchat_console import count_banners, read_agentchat_console
from .chat import Chat, Problems, joined
from .console import count_headers, read_console

# What is left of a colour code when the escape character is lost or shown, as in a paste from a browser or cmd.exe.
_COLOUR_REMAINS = re.compile(r"(?:\^\[|[←␛\ufffd]|\\x1b|\\u001b|\\033|#033)?\[(?:0|3[1-5])m")
_LONE_MESSAGES_TO_DOUBT = 3
# How the line that opens a message ends, in classic AutoGen and in AgentChat.
_OPENING = re.compile(r"(?: \(to [^\n]{1,100}\):|---------- [^\n]{1,150} -{10})[ \t]*$", re.M)
_LONGEST_PREFIX = 300
_LINE = re.compile(r"\n([^\n]*)")
# Words that change from line to line of one stream.
_CHANGING = (
    "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun|AM|PM"
    "|DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL|stdout|stderr"
)
_NAME = r"[^\W\d][\w./-]*(?:\[\d+\])?"
_NUMBER = r"[ \t]*\d+(?![\da-f])(?:[TZ]|m?s\b)?"
_PART = re.compile(
    rf"(?P<changing>(?:{_CHANGING})\b)|(?P<name>{_NAME}|(?=\d+[a-f])[\da-f-]{{8,}})"
    rf"|(?P<number>{_NUMBER})|(?P<space>[ \t]+)|."
)


def read_transcripts(text: str, problems: Problems) -> list[Chat]:
    if "[0m (to " in text:
        text = _COLOUR_REMAINS.sub("", text)
    chats: list[Chat] = []
    for stream in map(_restored, _without_prefixes(text.replace("\xa0", " "))):
        # A message of either kind may quote the other.
        headers, banners = count_headers(stream), count_banners(stream)
        if headers or banners:
            joined(chats, (read_agentchat_console if banners > headers else read_console)(stream, problems))
    if len(chats) >= _LONE_MESSAGES_TO_DOUBT and all(len(chat.messages) == 1 for chat in chats):
        problems.add("no message was seen to answer another, so each was read as a chat; do the lines have a prefix?")
    return chats


def _restored(text: str) -> str:
    """Undo what copying and pasting does to a transcript."""
    first = _OPENING.search(text)
    if first and first[0].endswith((" ", "\t")):  # Padded to the width of a terminal.
        text = "\n".join(line.rstrip(" \t") for line in text.split("\n"))
        first = _OPENING.search(text)
    # AutoGen itself prints a blank line after a header, but none after a banner.
    gap = "\n" * (2 if first and first[0].endswith("-") else 4)
    if first and text.startswith(gap, first.end()) and "\n" not in text.strip("\n").replace("\n\n", ""):
        text = text.replace("\n\n", "\n")  # Double-spaced, as when CRLF is read as two line endings.
    return text


def _without_prefixes(text: str) -> list[str]:
    """The text of each stream, such as each container. With no prefix before the first message, only `text`."""
    opening = _OPENING.search(text)
    prefix = _prefix_before(opening) if opening else None
    if prefix is None:
        return [text]
    streams: dict[tuple[str, ...], list[str]] = defaultdict(list)
    stream: list[str] | None = None
    unmarked: list[str] = []
    for line in text.split("\n"):
        if found := prefix.match(line):
            if stream is not None:
                stream += unmarked  # `logging` marks only the first line of a record.
            stream, unmarked = streams[found.groups()], []
            stream.append(line[found.end() :])
        else:
            unmarked.append(line)
    # What follows a log is the rest of its last record. What follows a quotation or an indented block is prose.
    if stream is not None and (prefix.groups or _NUMBER in prefix.pattern):
        stream += unmarked
    return ["\n".join(lines) + "\n" for lines in streams.values()]


def _prefix_before(opening: re.Match[str]) -> re.Pattern[str] | None:
    """The longest start of that line which the lines after it share."""
    text = opening.string
    before = text[text.rfind("\n", 0, opening.start()) + 1 : opening.start()]
    if len(before) > _LONGEST_PREFIX:
        return None
    following = [line[1] for line in _LINE.finditer(text, opening.end(), opening.end() + 2**16)]
    written = next((line for line in following if line.strip()), "")
    # In a header the sender stands here too, and its name may hold spaces.
    ends = [len(before)] if opening[0].startswith("-") else [word.start() for word in re.finditer(r"[\w.-]+", before)]
    for end in filter(None, reversed(ends)):
        pattern = _pattern_of(before[:end])
        own = pattern.match(before)
        if own is None or not pattern.match(written):
            continue
        if not re.search(rf"\b(?!(?:{_CHANGING}) ){_NAME} +$", before[:end]):
            return pattern
        # Any line begins with a word, so a prefix that ends in one must recur exactly.
        if all((found := pattern.match(line)) and found.groups() == own.groups() for line in following[:3]):
            return pattern
    return None


def _pattern_of(prefix: str) -> re.Pattern[str]:
    """Numbers and times may differ from line to line. Names are captured, since they tell streams apart."""
    marks = prefix.rstrip(" \t")
    general = {
        "changing": f"(?:{_CHANGING})",
        "name": r"([\w./-]+(?:\[\d+\])?)",
        "number": _NUMBER,
        "space": r"[ \t]+",
    }
    parts = [general.get(part.lastgroup or "", re.escape(part[0])) for part in _PART.finditer(marks)]
    gap = prefix[len(marks) :]
    if re.search(r"[>|]$", marks):  # Mail leaves the space out before another ">".
        return re.compile(f"{''.join(parts)}(?:{gap})?")
    return re.compile(rf"{''.join(parts)}(?:{gap}|[ \t]*$)")  # A blank line may have lost it.
