"""webhook.py EVENT: posts that the run has begun or ended, if it has and nobody else does. Secrets come on stdin.

It lies in a submission's folder. backends/notices/claims.sh takes the same claims for a command.
"""

import json
import os
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from .causes import cause_in_log
from .message import PostError, compose, is_wanted, masked, post
from .outcome import Ending, RunOnNode, tail


def _cause(folder: RunOnNode, ending: Ending) -> str:
    facts = folder.facts
    if ending.state == "failed":
        log = tail(folder.file(ending.step, ending.point, "log"), facts["log_bytes"])
        return cause_in_log(folder.rules, ending.reason, log, ending.notes, ending.code)
    step = next(step for step in facts["steps"] if step["name"] == ending.step)
    return ", and ".join(filter(None, (step["causes"].get(ending.state), ending.reason)))


def _end_text(folder: RunOnNode, secrets: "list[str]") -> "str | None":
    facts, endings = folder.facts, folder.endings()
    if endings is None:
        return None
    for mark in folder.home.glob("notices/ended.*"):
        with suppress(FileNotFoundError):
            mark.unlink()
    counts = Counter(facts["earlier"]) + Counter(each.state for each in endings)
    if not is_wanted(facts["when"], counts):
        return None
    wrong = min((each for each in endings if each.state != "completed"), key=lambda each: each.time, default=None)
    state = wrong.state if wrong else next((each for each in counts if each != "completed"), "completed")
    cause = masked(_cause(folder, wrong), secrets) if wrong else ""
    if wrong and cause and sum(counts.values()) > 1:
        step = next(step for step in facts["steps"] if step["name"] == wrong.step)
        cause = f"{facts['run']}/{step['part'].format(wrong.point)}: {cause}"
    return compose(facts["run"], facts["name"], facts["cluster"], state, counts, cause)


def _post_once(claim: Path, url: str, text: str) -> None:
    try:
        claim.mkdir()
    except FileExistsError:
        return
    try:
        post(url, text)
    except PostError as error:
        claim.rmdir()
        print(f"hpckit: the webhook is left to the next hpckit command, since {error}")
    else:
        (claim / "sent").mkdir()


def main(home: Path, event: str, given: "dict[str, Any]") -> None:
    facts = json.loads((home / "webhook.json").read_text())
    os.environ.update(facts["proxies"])
    if event == "begin":
        text: str | None = compose(facts["run"], facts["name"], facts["cluster"], "started", {})
    else:
        text = _end_text(RunOnNode(home, facts), [given["url"], *given["secrets"]])
    if text:
        with suppress(OSError):  # The disk is full.
            _post_once(home / "notices" / event, given["url"], text)


if __name__ == "__main__":
    main(Path(__file__).parent, sys.argv[1], json.load(sys.stdin))
