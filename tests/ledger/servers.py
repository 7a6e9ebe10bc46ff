"""redis-server processes of the tests' own, on free loopback ports."""

import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

SLOTS = 16_384


class Server:
    """One process, with persistence on. With `certificate`, a file that also holds its key, it speaks only TLS."""

    def __init__(self, folder, *lines, password=None, certificate=None, is_sentinel=False):
        self._redis = pytest.importorskip("redis", reason="the redis package is not installed")
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not installed")
        self.port, self.password, self.certificate = free_port(), password, certificate
        home = Path(tempfile.mkdtemp(dir=folder))
        lines = ["bind 127.0.0.1", f'dir "{home}"', *lines]
        if not is_sentinel:
            lines += ['save ""', "appendonly yes", "repl-diskless-sync-delay 0", f'masterauth "{password or ""}"']
        if password:
            lines.append(f'requirepass "{password}"')
        if certificate:
            lines += [
                "port 0",
                f"tls-port {self.port}",
                "tls-auth-clients no",
                "tls-replication yes",
                "tls-cluster yes",
            ]
            lines += [f'tls-{part}-file "{certificate}"' for part in ("cert", "key", "ca-cert")]
        else:
            lines.append(f"port {self.port}")
        (home / "redis.conf").write_text("\n".join(lines) + "\n")
        self._command = ["redis-server", home / "redis.conf", *["--sentinel"] * is_sentinel]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def command(self, *words):
        with socket.create_connection(("127.0.0.1", self.port)):
            pass  # Fails at once, where redis-py would retry with a backoff.
        tls = {"ssl": True, "ssl_ca_certs": self.certificate} if self.certificate else {}
        with self._redis.Redis("127.0.0.1", self.port, password=self.password, protocol=2, **tls) as client:
            return client.execute_command(*words)

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def is_primary(self):
        try:
            return self.command("INFO")["role"] == "master"
        except self._redis.ConnectionError:  # Sentinels drop every client of a replica as they promote it.
            return False

    def _answers(self):
        try:
            return self.command("PING")
        except (OSError, self._redis.ConnectionError):
            return False


def replica_of(primary, folder, priority=100, **settings):
    replica = Server(folder, f"replicaof 127.0.0.1 {primary.port}", f"replica-priority {priority}", **settings)
    eventually(lambda: replica.command("INFO")["master_link_status"] == "up")

    def is_online():
        listed = (each for each in primary.command("INFO").values() if isinstance(each, dict))
        return any((each.get("port"), each.get("state")) == (replica.port, "online") for each in listed)

    eventually(is_online)  # The primary learns a little later that the first copy has arrived.
    return replica


def sentinels(folder, primary, replicas, password):
    """Three that replace `primary` a second after it dies, or without replicas one that only says where it is."""
    lines = [f"sentinel monitor budgets 127.0.0.1 {primary.port} 2"]
    if replicas:
        lines += ["sentinel down-after-milliseconds budgets 1000", "sentinel failover-timeout budgets 3000"]
    if primary.password:
        lines.append(f'sentinel auth-pass budgets "{primary.password}"')
    settings = {"password": password, "certificate": primary.certificate, "is_sentinel": True}
    group = [Server(folder, *lines, **settings) for _ in range(3 if replicas else 1)]

    def is_ready(sentinel):
        state, known = sentinel.command("SENTINEL MASTER", "budgets"), sentinel.command("SENTINEL SLAVES", "budgets")
        return state["num-other-sentinels"] == 2 and [each["flags"] for each in known] == ["slave"] * replicas

    if replicas:
        eventually(lambda: all(map(is_ready, group)))
    return group


class ClusterNode(Server):
    """A server in cluster mode, which talks to the other nodes on a second port."""

    def __init__(self, folder, epoch, **settings):
        self.bus_port = free_port()
        super().__init__(folder, "cluster-enabled yes", f"cluster-port {self.bus_port}", **settings)
        self.command("CLUSTER", "SET-CONFIG-EPOCH", epoch)
        self.id = self.command("CLUSTER", "MYID")

    def join(self, *others):
        for other in others:
            self.command("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus_port)
        eventually(lambda: all(self._works_with(other) and other._works_with(self) for other in others))

    def _works_with(self, other):
        return other.id in self.command("CLUSTER", "NODES") and b"cluster_state:ok" in self.command("CLUSTER", "INFO")


def cluster(folder, key, **settings):
    """Two primaries, the first of which has the slot of `key` and no other."""
    first, second = nodes = [ClusterNode(folder, epoch, **settings) for epoch in (1, 2)]
    slot = first.command("CLUSTER", "KEYSLOT", key)
    first.command("CLUSTER", "ADDSLOTS", slot)
    second.command("CLUSTER", "ADDSLOTSRANGE", 0, slot - 1, slot + 1, SLOTS - 1)
    second.join(first)
    return nodes


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result
