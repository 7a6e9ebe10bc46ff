"""Chats to show, and a reader for the HTML that shows them."""

import json
from html.parser import HTMLParser

MARKUP = (
    '<script>document.title = "ran"</script><img src="pixel.png" onerror="document.title = \'ran\'">'
    '</style></title></div>"><link rel="stylesheet" href="sheet.css">'
)


def said(name, content, tokens=100):
    return {"role": "user", "name": name, "content": content, "usage": {"completion_tokens": tokens}}


def chat_of(count):
    """A task, and then two agents in turn, at 100 tokens a message."""
    replies = (said(("critic", "writer")[index % 2], f"Message {index}.") for index in range(1, count))
    return [{"role": "user", "name": "user", "content": "The task."}, *replies]


def looping_chat(tool="search", query="AI safety", result="No results."):
    call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": json.dumps({"query": query})}}
    lap = [
        {"role": "assistant", "name": "researcher", "tool_calls": [call]},
        {"role": "tool", "name": "user", "tool_call_id": "1", "content": result},
    ]
    return [{"role": "user", "name": "user", "content": "Find it."}, *lap * 3]


class Page(HTMLParser):
    """`page["stop"]` is the text of each element of the class "ap-stop"."""

    def __init__(self, html):
        super().__init__()
        self.elements = []
        self._open = []
        self.feed(html)

    def __getitem__(self, name):
        return [" ".join("".join(text).split()) for _, _, text in self._of(name)]

    def attributes(self, name):
        return [attributes for _, attributes, _ in self._of(name)]

    @property
    def tags(self):
        return {tag for tag, _, _ in self.elements}

    def rows(self):
        return [" ".join("".join(text).split()) for tag, _, text in self.elements if tag == "tr"]

    def numbers(self, name):
        """The indexes of the messages of that class."""
        return [int(text.split()[0]) for text in self[name]]

    def handle_starttag(self, tag, attrs):
        self.handle_data(" ")
        self.elements.append((tag, dict(attrs), []))
        if tag not in ("meta", "link"):
            self._open.append(self.elements[-1])

    def handle_endtag(self, tag):
        assert self._open.pop()[0] == tag

    def handle_data(self, data):
        for _, _, text in self._open:
            text.append(data)

    def _of(self, name):
        return [element for element in self.elements if f"ap-{name}" in element[1].get("class", "").split()]


def shown(outcome):
    return Page(outcome._repr_html_())
