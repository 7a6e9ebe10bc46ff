"""`report` on 1,000,000 runs against 100,000: at most 12 times the time, and under 500 MB.

    python benchmarks/report.py [SMALL_RUNS]

Each report is a process of its own, timed by its CPU time. It needs about 1 GB in the temporary folder.
"""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from autogen_policies import Budget, Keyword, Loop, MaxTurns, replay
from autogen_policies.records.run_log import RunLog

MOST_RATIO = 12
MOST_MB = 500


def write_log(path: Path, runs: int) -> None:
    """Variations on a line that the real writer wrote, with costs and times that seldom repeat."""
    chat = [{"name": name, "content": "TERMINATE" if name == "critic" else "Text."} for name in ("user", "w", "critic")]
    policy = Keyword() | Loop() | Budget(usd=0.5) | MaxTurns(30)
    RunLog(path, with_messages=False).write(replay(chat, policy, model="gpt-4o"))
    record = json.loads(path.read_text())
    chance = random.Random(0)
    with path.open("w") as file:
        for run in range(runs):
            turns = min(30, 2 + int(chance.lognormvariate(1.6, 0.8)))
            looped = chance.random() < 0.1
            code = "max_turns" if turns == 30 else "tool_loop" if looped else "keyword"
            prompt, completion = int(turns**2 * chance.uniform(80, 160)), int(turns * chance.uniform(100, 300))
            record["reason"]["code"] = code
            record["usage"].update(prompt_tokens=prompt, completion_tokens=completion, tokens=prompt + completion)
            record["usage"].update(usd=prompt * 2.5e-6 + completion * 1e-5, calls=turns, estimated=False)
            record.update(status="success" if code == "keyword" else "fuse", run_id=f"{run:032x}", turns=turns)
            record.update(message_count=turns + 1, seconds=turns * chance.uniform(1, 4), tags={"prompt": f"v{run % 3}"})
            file.write(json.dumps(record, separators=(",", ":")) + "\n")


def measure(folder: Path, runs: int) -> tuple[float, float]:
    """The CPU seconds and peak megabytes of one report."""
    log, output = folder / "runs.jsonl", folder / "report.json"
    log.unlink(missing_ok=True)
    write_log(log, runs)
    with output.open("w") as file:
        command = [sys.executable, "-m", "autogen_policies", "report", str(log), "--by", "prompt", "--json"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=file).pid, 0)
    if status or json.loads(output.read_text())["runs"] != runs:
        sys.exit(f"the report on {runs:,} runs failed")
    seconds = usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(f"{runs:>9,} runs  {log.stat().st_size / 1e6:5.0f} MB of log  {seconds:6.1f} s  {megabytes:4.0f} MB peak")
    return seconds, megabytes


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    with tempfile.TemporaryDirectory() as folder:
        small, _ = measure(Path(folder), runs)
        large, megabytes = measure(Path(folder), runs * 10)
    print(f"ten times the runs took {large / small:.1f} times as long (target: at most {MOST_RATIO})")
    print(f"peak memory was {megabytes:.0f} MB (target: under {MOST_MB})")
    sys.exit(large / small > MOST_RATIO or megabytes >= MOST_MB)


if __name__ == "__main__":
    main()
