"""`report` beside DuckDB's grouped percentiles on the same log, `runs` and `show` beside `report`, and its memory.

    pip install duckdb
    python benchmarks/report.py [RUNS]

Each command is a process of its own, and counts for the least CPU time of five rounds. Memory is measured on five
times the runs, which by default needs about 1 GB in the temporary folder.
"""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from autogen_policies import Budget, Keyword, Loop, MaxTurns, replay
from autogen_policies.fleet.run_line import parse_time
from autogen_policies.fleet.run_log import RunLog, time_text

MOST_TIMES_DUCKDB = 3
MOST_MB = 500
ROUNDS = 5

DUCKDB = """
import sys, duckdb
duckdb.execute("set enable_progress_bar = false")
measures = "usage.usd", "usage.tokens", "turns", "seconds"
percentiles = ", ".join(f"quantile_disc({measure}, [0.5, 0.9, 0.99])" for measure in measures)
query = f"select count(*), tags.prompt, status, reason.code, {percentiles} from read_json(?) group by all"
print(sum(row[0] for row in duckdb.execute(query, [sys.argv[1]]).fetchall()))
"""


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def write_log(path: Path, runs: int) -> str:
    """Variations on a line that the real writer wrote, with costs and times that seldom repeat. Returns the last id."""
    chat = [{"name": name, "content": "TERMINATE" if name == "critic" else "Text."} for name in ("user", "w", "critic")]
    policy = Keyword() | Loop() | Budget(usd=0.5) | MaxTurns(30)
    RunLog(path, with_messages=False).write(replay(chat, policy, model="gpt-4o"))
    record = json.loads(path.read_text())
    began = parse_time("2026-03-01")
    chance = random.Random(0)
    with path.open("w") as file:
        for run in range(runs):
            turns = min(30, 2 + int(chance.lognormvariate(1.6, 0.8)))
            looped = chance.random() < 0.1
            code = "max_turns" if turns == 30 else "tool_loop" if looped else "keyword"
            prompt, completion = int(turns**2 * chance.uniform(80, 160)), int(turns * chance.uniform(100, 300))
            record["reason"].update(code=code, details={"tools": ["search"]} if looped else {"word": "TERMINATE"})
            record["usage"].update(prompt_tokens=prompt, completion_tokens=completion, tokens=prompt + completion)
            record["usage"].update(usd=prompt * 2.5e-6 + completion * 1e-5, calls=turns, estimated=False)
            record.update(status="success" if code == "keyword" else "fuse", turns=turns)
            record.update(run_id=f"{chance.getrandbits(128):032x}", time=time_text(began + run * 2.5))
            record.update(message_count=turns + 1, seconds=turns * chance.uniform(1, 4), tags={"prompt": f"v{run % 3}"})
            file.write(json.dumps(record, separators=(",", ":")) + "\n")
    return str(record["run_id"])


def measure(*arguments: str) -> Measured:
    with tempfile.TemporaryFile("w+") as output:
        _, status, usage = os.wait4(subprocess.Popen([sys.executable, *arguments], stdout=output).pid, 0)
        if status:
            sys.exit(f"{arguments} failed")
        output.seek(0)
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        return Measured(usage.ru_utime + usage.ru_stime, megabytes, output.read())


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "runs.jsonl")
        last_id = write_log(log, runs)
        commands = {
            "DuckDB": ["-c", DUCKDB, str(log)],
            "report": ["-m", "autogen_policies", "report", str(log), "--by", "prompt", "--json"],
            "runs": ["-m", "autogen_policies", "runs", str(log), "--sort", "cost"],
            "show": ["-m", "autogen_policies", "show", last_id, str(log)],
        }
        # In turn, so that a busy spell of the machine falls on them all.
        rounds = [{name: measure(*command) for name, command in commands.items()} for _ in range(ROUNDS)]
        best = {name: min(each[name] for each in rounds) for name in commands}
        print(f"{runs:,} runs, {log.stat().st_size / 1e6:.0f} MB of log")
        log.unlink()
        write_log(log, runs * 5)
        large = measure(*commands["report"])
    counted = int(best["DuckDB"].output), json.loads(best["report"].output)["runs"], json.loads(large.output)["runs"]
    if counted != (runs, runs, runs * 5):
        sys.exit(f"runs were missed: {counted}")
    times = {name: each.seconds / best["DuckDB"].seconds for name, each in best.items()}
    for name, each in best.items():
        print(f"{name:<7} {each.seconds:5.2f} s  {times[name]:4.1f} times DuckDB  {each.megabytes:4.0f} MB")
    print(f"target: report at most {MOST_TIMES_DUCKDB} times DuckDB, and runs and show no slower than report")
    print(f"report on {runs * 5:,} runs: {large.seconds:.1f} s, {large.megabytes:.0f} MB (target: under {MOST_MB})")
    is_fast = max(times["runs"], times["show"]) <= times["report"] <= MOST_TIMES_DUCKDB
    sys.exit(not is_fast or large.megabytes >= MOST_MB)


if __name__ == "__main__":
    main()
