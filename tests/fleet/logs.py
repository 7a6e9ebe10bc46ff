"""Logs for tests. Every line is the real writer's, for an outcome with the figures that a test asks for."""

import gzip
import json
import uuid
from dataclasses import replace
from decimal import Decimal

from click.testing import CliRunner
from freezegun import freeze_time

from autogen_policies import Keyword, MaxTurns, Reason, replay
from autogen_policies.cli import main
from autogen_policies.core.usage import Amount, Charge
from autogen_policies.fleet.run_log import RunLog

_BLANK = replay([{"content": "Task."}], Keyword() | MaxTurns(100))


def outcome(code="keyword", *, status=None, turns=4, usd=0.01, tokens=1000, estimated=False, details=(), **fields):
    """A run of `turns` turns, billed as one call with no prompt."""
    amount = Amount(0, tokens, 1, None if usd is None else Decimal(str(usd)))
    return replace(
        _BLANK,
        **{"seconds": 2.0, "run_id": uuid.uuid4().hex, **fields},
        status=status or ("success" if code == "keyword" else "fuse"),
        reason=Reason(code, turns, "writer", "it stopped", dict(details)),
        turns=turns,
        messages=[{"content": "Text."}] * (turns + 1),
        _charges=lambda: (Charge(1, "writer", "gpt-4o", amount, estimated),),
    )


def group(prompt, successes, fuses=0, code="max_turns", **figures):
    tags = {"prompt": prompt}
    return [outcome(tags=tags, **figures)] * successes + [outcome(code, tags=tags, **figures)] * fuses


def write_log(path, outcomes, with_messages=False):
    log = RunLog(path, with_messages)
    for each in outcomes:
        log.write(each)
    return path


def write_log_at(path, runs_by_time):
    """Each list of outcomes ends at its time."""
    for time, outcomes in runs_by_time.items():
        with freeze_time(time):
            write_log(path, outcomes)
    return path


def resaved_log(text):
    """As `resaved`, and as a log is rotated."""
    return {
        **resaved(text),
        "gzip": gzip.compress(text.encode()),
        "gzip of utf-16": gzip.compress(text.encode("utf-16")),
    }


def lines_of(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in path.read_text().splitlines()]


def run_cli(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def cli_json(*arguments):
    result = run_cli(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def warning_codes(data):
    return [warning["code"] for warning in data["warnings"]]


def resaved(text):
    """`text` as editors and shells save it, by name."""
    return {
        "crlf": text.replace("\n", "\r\n").encode(),
        "bom": text.encode("utf-8-sig"),
        "powershell": text.replace("\n", "\r\n").encode("utf-16"),
        "utf-16-be": ("\ufeff" + text).encode("utf-16-be"),
        "colours": "".join(f"\x1b[32m{line}\x1b[0m\n" for line in text.splitlines()).encode(),
        "blank lines": ("\n \n" + text.replace("\n", "\n\n")).encode(),
        "no last newline": text.rstrip("\n").encode(),
    }


SAVED_AS = list(resaved(""))
