"""Where a store is. Its URL may hold a password, so only `shown` is ever printed."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import parse_qsl, unquote, urlsplit

_CURE = "pass 'sqlite:///spend.db' or 'redis://host:6379/0'"


@dataclass(frozen=True)
class Address:
    kind: Literal["sqlite", "redis"]
    location: str = field(repr=False)
    """An absolute path, or a Redis URL."""
    shown: str = field(compare=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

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
    if url.startswith(("redis://", "rediss://")):
        return _redis_address(url)
    # There is no telling where a password sits in text that cannot be parsed.
    quotable = re.fullmatch(r"(sqlite:)?[\w ./\\~-]*", url)
    raise ValueError(f"url {f'is {url!r}, which ' if quotable else ''}names no SQLite or Redis store; {_CURE}")


def _sqlite_address(url: str) -> Address:
    path = url.removeprefix("sqlite:///")
    if not path or path == ":memory:" or "\0" in path:
        raise ValueError(f"url is {url!r}, which names no file that processes could share; {_CURE}")
    if "?" in path:
        raise ValueError(f"url has options after ?, and a SQLite ledger takes none; {_CURE}")
    # Resolved now: a tool that changes directory must not start a second ledger.
    return Address("sqlite", os.path.abspath(os.path.expanduser(path)), url)


def _redis_address(url: str) -> Address:
    try:
        parts = urlsplit(url)
        options = parse_qsl(parts.query, strict_parsing=bool(parts.query))
        is_sound = bool(parts.hostname) and parts.port != 0 and re.fullmatch(r"/?[0-9]*", parts.path)
    except ValueError:
        is_sound = False
    if not is_sound or "#" in url or "@" in parts.query:
        raise ValueError("url is not redis://[user:password@]host[:port][/database]; percent-encode any password")
    user, at, host = parts.netloc.rpartition("@")
    login = at and (f"{parts.username}:***@" if ":" in user else "***@")
    query = "&".join(f"{name}={'***' if 'password' in name.lower() else value}" for name, value in options)
    secrets = [unquote(parts.password or ""), *(value for name, value in options if "password" in name.lower())]
    shown = f"{parts.scheme}://{login}{host}{parts.path}{query and '?'}{query}"
    return Address("redis", url, shown, tuple(filter(None, secrets)))
