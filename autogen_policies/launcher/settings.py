"""What a launcher asks of its command's processes, and the file in which it reaches them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from ..core.policy import Policy
from ..ledger.address import parse_address
from ..policies.policy_data import Data, exact_leaf, to_data

DEFAULT_POLICY: Data = {"any": [{"type": "Finished"}, {"type": "Loop"}]}

_FILE = "settings.json"


class Settings(NamedTuple):
    """One launcher's options. Every path is absolute, since the command may change its directory."""

    policy: Data
    """As in a policy file, so that the launcher need not load the policies that only its command runs."""
    watch: bool
    log: str | None
    log_messages: bool
    tags: dict[str, str]
    otel: bool

    def save(self, folder: str) -> None:
        """A store's password may be among them, so only the owner may read the file."""
        path = Path(folder, _FILE)
        path.touch(0o600)
        path.write_text(json.dumps(self._asdict()))

    @classmethod
    def load(cls, folder: str) -> Settings:
        try:
            return cls(**json.loads(Path(folder, _FILE).read_bytes()))
        except FileNotFoundError:
            raise OSError(
                "its launcher has exited; keep the command in the foreground until its work is done"
            ) from None
        except PermissionError:
            raise OSError("it runs as another user than its launcher; start the launcher as that user") from None


def as_setting(policy: Policy) -> Data:
    return to_data(policy, _anchored)


def _anchored(leaf: Policy) -> Data:
    data = exact_leaf(leaf)
    if "url" in data and (address := parse_address(data["url"])).kind == "sqlite":
        data["url"] = f"sqlite:///{address.location}"
    return data
