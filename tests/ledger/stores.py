"""Real stores for the tests, which can be stopped, frozen and restarted, and the ledger's side of a guard."""

import sqlite3
import time
from contextlib import closing, contextmanager
from decimal import Decimal

import pytest

from autogen_policies.core.judge import Judge
from autogen_policies.core.limits import Quote
from autogen_policies.core.usage import LiveMeter
from autogen_policies.ledger import keeper, ledger_at
from autogen_policies.ledger.address import parse_address
from autogen_policies.ledger.entries import Account
from autogen_policies.wording.progress import Progress
from tests.ledger.servers import Server, cluster, replica_of, sentinels

# gpt-4o with a short prompt: $0.0025 and up to $0.16384 more.
CALL = Quote(1000, 16_384, 16, prompt_usd=Decimal("0.0025"), usd_per_output_token=Decimal("0.00001"))


class Store:
    url: str

    @property
    def ledger(self):
        return ledger_at(parse_address(self.url))

    def balance(self, key="default", per="day"):
        return self.ledger.balance(Account.current(key, per))


class SqliteStore(Store):
    def __init__(self, folder):
        self.path = folder / "spend.db"
        self.url = f"sqlite:///{self.path}"

    def execute(self, script):
        with closing(sqlite3.connect(self.path)) as db:
            db.executescript(script)

    def dump(self):
        with closing(sqlite3.connect(self.path)) as db:
            return list(db.iterdump())

    def set_format(self, version):
        self.execute(f"UPDATE ledger_format SET version = {version}")
        self.ledger.close()

    def lose_everything(self):
        for file in self.path.parent.glob("spend.db*"):
            file.unlink()

    @contextmanager
    def frozen(self):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE")
            yield


class RedisStore(Store):
    """A redis-server of the test's own. `server` is the one that keeps the ledger."""

    prefix = "autogen_policies:"

    def __init__(self, folder, password=None):
        self.server = Server(folder, password=password)
        self.servers = [self.server]
        self.url = f"redis://127.0.0.1:{self.server.port}/0"

    def start(self):
        self.server.start()

    def kill(self):
        for server in self.servers:
            server.kill()

    def close(self):
        self.ledger.close()
        self.kill()

    def command(self, *words):
        return self.server.command(*words)

    def dump(self):
        return {key: self.command("DUMP", key) for key in self.command("KEYS", "*")}

    def set_format(self, version):
        self.command("SET", f"{self.prefix}format", version)

    def lose_everything(self):
        self.command("FLUSHALL")
        self.command("SCRIPT", "FLUSH")

    def frozen(self):
        return self.server.frozen()


class SentinelStore(RedisStore):
    """A primary that Sentinels watch. It can fail over to the first of its replicas, if it has any."""

    def __init__(self, folder, *, replicas=0, sentinel_password=None, **settings):
        self.server = Server(folder, **settings)
        self.replicas = [replica_of(self.server, folder, priority + 1, **settings) for priority in range(replicas)]
        self.sentinels = sentinels(folder, self.server, replicas, sentinel_password)
        self.servers = [self.server, *self.replicas, *self.sentinels]
        self.url = f"redis+sentinel://{','.join(f'127.0.0.1:{each.port}' for each in self.sentinels)}/budgets"


class ClusterStore(RedisStore):
    """Two primaries. The URL names only the one that does not keep the ledger."""

    prefix = "{autogen_policies}:"

    def __init__(self, folder, **settings):
        self.server, other = self.servers = cluster(folder, self.prefix, **settings)
        self.url = f"redis+cluster://127.0.0.1:{other.port}"


def nothing_is_kept(store):
    """Whether this process has no lease left to renew or to settle in `store`."""
    return not keeper._leases_in(store.ledger)


def limit_of(policy, **tags):
    """What a guard would ask before each model call of a new run."""
    [limit] = Judge(policy, progress=Progress(), meter=LiveMeter(), live=True, tags=tags).requirements.spend_limits
    return limit


def wait(seconds):
    time.sleep(seconds)
    return True


def never_wait(seconds):
    pytest.fail("the call had to wait")
