"""Worker processes that each run five guarded chats at once, on one $0.50 key."""

import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

from autogen_policies import Guard, Price, SharedBudget
from autogen_policies.fleet.live import log_killed_runs
from autogen_policies.ledger import keeper
from tests.ledger.teams import endless_group, talk


class Fleet:
    """The workers, which share a scripted model and a run log."""

    def __init__(self, model, folder, lease_seconds=1.0):
        self._lease_seconds = lease_seconds
        self.model, self._log, self.workers = model, folder / "runs.jsonl", []
        self._processes = multiprocessing.get_context("forkserver")
        self._processes.set_forkserver_preload(["autogen", "openai.resources.chat"])

    def start(self, store, scripts, **settings):
        self._ready = self._processes.Barrier(len(scripts))
        for number, script in enumerate(scripts):
            llm_config = self.model.llm_config(f"worker-{number}", script)
            arguments = (
                store.url,
                settings,
                llm_config,
                str(self._log),
                self._ready,
                number % 2 == 1,
                self._lease_seconds,
            )
            self.workers.append(self._processes.Process(target=work, args=arguments))
            self.workers[-1].start()

    def finish(self):
        """The reason of each run that reached the log."""
        for worker in self.workers:
            worker.join(120)
        log_killed_runs(str(self._log))
        text = self._log.read_text()
        assert text.endswith("\n")
        runs = [json.loads(line) for line in text.splitlines()]
        assert len({run["run_id"] for run in runs}) == len(runs)
        return [run["reason"]["code"] for run in runs]

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.join()


def work(url, settings, llm_config, log, everyone_ready, is_async, lease_seconds):
    keeper.LEASE_SECONDS = lease_seconds
    # At a host that is not known, each guard's first call would be held at ten times the list price.
    prices = {"gpt-4o": Price(usd_per_million_input=2.5, usd_per_million_output=10)}
    guards = [Guard(SharedBudget(url, usd=0.50, **settings), log=log, prices=prices) for _ in range(5)]
    teams = [endless_group(llm_config, guard) for guard in guards]
    everyone_ready.wait(120)
    with redirect_stdout(None), ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda team: talk(*team, is_async), teams))
