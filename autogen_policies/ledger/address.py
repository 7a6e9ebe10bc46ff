"""Where a store is. Its URL may hold a password, so only `shown` is ever printed."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Literal, cast
from urllib.parse import parse_qsl, unquote, urlsplit

Kind = Literal["sqlite", "redis", "sentinel", "cluster"]

_CURE = "pass 'sqlite:///spend.db' or 'redis://host:6379/0'"
_REDIS_SCHEME = re.compile(r"rediss?(?:\+(sentinel|cluster))?://")
_URL_PASSWORD = re.compile(rf"(?P<kept>{_REDIS_SCHEME.pattern}(?:[^:/@\s]*:)?).*@", re.DOTALL)
_QUERY_PASSWORD = re.compile(r"([?&]\w*password=)[^&\s]*", re.IGNORECASE)

# For each kind of Redis: how its URL is written, a pattern for the URL's path, and the default port.
_REDIS_FORMS = {
    "redis": ("redis://[user:password@]host[:port][/database]", r"/?(?P<database>[0-9]*)", 6379),
    "sentinel": (
        "redis+sentinel://[user:password@]host[:port],.../SERVICE[/database]",
        r"/(?P<service>[^/@]+)(?:/(?P<database>[0-9]*))?",
        26379,
    ),
    "cluster": ("redis+cluster://[user:password@]host[:port],...", r"/?0?", 6379),
}


@dataclass(frozen=True)
class Address:
    kind: Kind
    location: str = field(repr=False)
    """An absolute path, or a plain Redis URL with the login, the first of `nodes`, the database and the options."""
    shown: str = field(compare=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    nodes: tuple[tuple[str, int], ...] = ()
    """The host and port of each server that the URL names."""
    service: str = ""
    """The name under which Sentinels know the primary."""

    def scrubbed(self, text: str) -> str:
        """`text` without the password, which a server may quote in an error."""
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text


def parse_address(url: object) -> Address:
    if not isinstance(url, str):
        raise ValueError(f"url is a {type(url).__name__}; {_CURE}")
    if url.startswith("sqlite:///"):
        return _sqlite_address(url)
    if scheme := _REDIS_SCHEME.match(url):
        kind = cast(Kind, scheme[1] or "redis")
        try:
            return _redis_address(url, kind)
        except ValueError:
            raise ValueError(f"url is not {_REDIS_FORMS[kind][0]}; percent-encode any password") from None
    # There is no telling where a password sits in text that cannot be parsed.
    quotable = re.fullmatch(r"(sqlite:)?[\w ./\\~-]*", url)
    raise ValueError(f"url {f'is {url!r}, which ' if quotable else ''}names no SQLite or Redis store; {_CURE}")


def without_passwords(text: str) -> str:
    """`text` less the password of any store's URL in it."""
    if not _REDIS_SCHEME.search(text):
        return text
    return _URL_PASSWORD.sub(r"\g<kept>***@", _QUERY_PASSWORD.sub(r"\1***", text))


def _sqlite_address(url: str) -> Address:
    path = url.removeprefix("sqlite:///")
    if not path or path == ":memory:" or "\0" in path:
        raise ValueError(f"url is {url!r}, which names no file that processes could share; {_CURE}")
    if "?" in path:
        raise ValueError(f"url has options after ?, and a SQLite ledger takes none; {_CURE}")
    # Resolved now: a tool that changes directory must not start a second ledger.
    return Address("sqlite", os.path.abspath(os.path.expanduser(path)), url)


def _redis_address(url: str, kind: Kind) -> Address:
    _, path_pattern, default_port = _REDIS_FORMS[kind]
    # urlsplit takes one host, so each is split on its own.
    scheme, authority, rest = re.split(r"://([^/?#]*)", url, maxsplit=1)
    login, at, hosts = authority.rpartition("@")
    servers = [urlsplit(f"//{host}") for host in hosts.split(",")]
    parts = urlsplit(f"//{login}{at}{servers[0].netloc}{rest}")
    options = parse_qsl(parts.query, strict_parsing=bool(parts.query))
    path = re.fullmatch(path_pattern, parts.path)
    nodes = tuple((each.hostname, each.port or default_port) for each in servers if each.hostname and each.port != 0)
    if not path or "#" in url or "@" in parts.query or len(nodes) < len(servers) or (kind == "redis" and nodes[1:]):
        raise ValueError
    named = path.groupdict("")
    location = f"{scheme.partition('+')[0]}:{parts._replace(path=named.get('database', '')).geturl()}"
    shown_login = at and (f"{parts.username}:***@" if ":" in login else "***@")
    query = "&".join(f"{name}={'***' if 'password' in name.lower() else value}" for name, value in options)
    secrets = [unquote(parts.password or ""), *(value for name, value in options if "password" in name.lower())]
    shown = f"{scheme}://{shown_login}{hosts}{parts.path}{query and '?'}{query}"
    return Address(kind, location, shown, tuple(filter(None, secrets)), nodes, unquote(named.get("service", "")))
