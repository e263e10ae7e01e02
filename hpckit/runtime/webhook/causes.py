"""A failure's cause on the node: the rules of `why`, with the plain cases of how diagnosis/failures.py weighs them."""

import re
from typing import Any

_LONGEST_LINE = 400
_WARNING = r"(?i:\bwarn(ing)?\b)|\w+Warning:|(^|: )W\d* "
_EXCEPTION = r"(?:\[[^]]*\](?:<stderr>)?: ?| *\d+: )*((?:[A-Za-z_]\w*\.)*[A-Z]\w*)(?::.*)?"
_LIBRARY = r"(?:^|/)(?:site|dist)-packages/|/lib(?:64)?/python\d[\d.]*t?/|^<|/bin/[\w-]+$"


def first_rule(rules: "list[dict[str, Any]]", line: str) -> "dict[str, Any] | None":
    """With its cause filled in."""
    for rule in rules:
        for pattern in rule["patterns"]:
            match = pattern.search(line)
            if match:
                return {**rule, "cause": rule["cause"].format(*match.groups(), run="RUN")}
    return None


def compiled(rules: "list[dict[str, Any]]") -> "list[dict[str, Any]]":
    return [{**rule, "patterns": list(map(re.compile, rule["patterns"]))} for rule in rules]


def cause_in_log(rules: "dict[str, list[dict[str, Any]]]", reason: str, log: str, notes: str, code: str) -> str:
    plain = re.split(r"[\r\n]+", re.sub(r"\x1b\[[0-9;]*m", "", log))
    own = [reason, *(line[:_LONGEST_LINE].rstrip() for line in plain if line.strip())]
    lines = own + [line[:_LONGEST_LINE] for line in notes.splitlines() if not line.startswith("hpckit: ")]
    weak: dict[int, dict[str, Any]] = {}
    for number, line in enumerate(lines):
        rule = first_rule(rules["log"], line)
        if rule and (rule["despite_warning"] or not re.search(_WARNING, line)):
            if not rule["weak"]:
                return str(rule["cause"])
            weak[number] = rule
    raised = _exceptions(own)
    if raised:
        ends = [end for end in raised if end not in weak or (weak[end].get("at_end") and end == max(raised))]
        end = max(ends) if ends else min(raised)
        return str(weak[end]["cause"]) if end in weak else raised[end]
    candidates = [rule for number, rule in weak.items() if number >= len(own) - rule["at_end"] and rule["at_end"]]
    candidates += [rule for rule in weak.values() if not rule.get("at_end") and "GPU" not in rule["cause"]]
    rule = candidates[0] if candidates else first_rule(rules["exit_code"], code)
    return str(rule["cause"]) if rule else reason or "hpckit doesn't know this failure"


def _exceptions(lines: "list[str]") -> "dict[int, str]":
    """By the number of the line that ends each traceback. Those that pass through the user's code go first."""
    found: dict[bool, dict[int, str]] = {True: {}, False: {}}
    frames: list[str] = []
    for number, line in enumerate(lines):
        frame, name = re.search(r'File "(.*)", line (\d+)', line), re.fullmatch(_EXCEPTION, line)
        if frame:
            frames.append(re.sub(r".*/runs/\w+/(shared|points/[^/]+/\d+)/|^\./", "", frame[1]) + f":{frame[2]}")
        elif frames and name and not line.endswith("Traceback"):
            own = [each for each in frames if not re.search(_LIBRARY, each.rpartition(":")[0])]
            place = re.sub(r".*/(site|dist)-packages/", "", (own or frames)[-1])
            found[bool(own)][number], frames = f"Python raised {name[1]} at {place}", []
    return found[True] or found[False]
