"""HTML in which every string is text, unless it was built here."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable
from importlib.resources import files
from typing import TypeAlias

# Control characters, the overrides that reverse a line, and lone surrogates, which no file or kernel can encode.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")

BASE, CHAT, REPORT = (
    files(__package__).joinpath(f"{name}.css").read_text(encoding="utf-8") for name in ("base", "chat", "report")
)

_PAGE = """<!doctype html>
<html lang="en" class="ap-page">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
{title}
{style}
</head>
<body>
{body}
</body>
</html>
"""


class Html(str):
    """Markup that is safe to insert as it is."""


Content: TypeAlias = "str | Iterable[Content] | None"


def join(*content: Content) -> Html:
    return Html("".join(map(_markup, content)))


def element(name: str, classes: str, *content: Content, **attributes: str | None) -> Html:
    """Each of `classes` gets the prefix "ap-", which keeps our styles and the notebook's apart."""
    attributes = {"class": " ".join(f"ap-{word}" for word in classes.split()) or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{_escaped(value)}"' for key, value in attributes.items() if value is not None
    )
    return Html(f"<{name}{written}>{join(*content)}</{name}>")


def div(classes: str, *content: Content, **attributes: str | None) -> Html:
    return element("div", classes, *content, **attributes)


def span(classes: str, *content: Content, **attributes: str | None) -> Html:
    """Followed by a space, so that words stay apart where a viewer strips the styles."""
    return Html(element("span", classes, *content, **attributes) + " ")


def root(*content: Content) -> Html:
    """What every view stands in. MathJax must keep out, or it reads the text between two prices as a formula."""
    return Html(f'<div class="ap tex2jax_ignore mathjax_ignore">{join(*content)}</div>')


def stylesheet(*sheets: str) -> Html:
    return Html(f"<style>{''.join(sheets)}</style>")


def page(title: str, subtitle: Content, *content: Content) -> str:
    """A page that stands alone: it follows the reader's theme, and may load and run nothing."""
    masthead = div("masthead", div("title", title, role="heading", aria_level="1"), div("row", subtitle))
    return _PAGE.format(
        title=element("title", "", title), style=stylesheet(BASE, CHAT, REPORT), body=root(masthead, *content)
    )


def _markup(content: Content) -> str:
    if content is None:
        return ""
    if isinstance(content, str):
        return content if isinstance(content, Html) else _escaped(content)
    return join(*content)


def _escaped(text: str) -> str:
    return html.escape(_UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n")))
