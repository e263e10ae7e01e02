"""Reads what survey.sh printed."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from hpckit.config.schema.yaml_writer import Commented
from hpckit.config.units import Duration, Memory
from hpckit.errors import InputError
from hpckit.schedulers.survey import Survey, settings, whole


def parse(sections: Mapping[str, str]) -> Survey:
    associations = [line.split("|") for line in sections.get("associations", "").splitlines() if "|" in line]
    accounts = list(dict.fromkeys(row[0] for row in associations))
    default = next((line for line in sections.get("account", "").splitlines() if line in accounts), "")
    nodes = [row for line in sections.get("nodes", "").splitlines() if len(row := line.split("|")) == 4]
    listed = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in sections.get("partitions", "").splitlines()]
    groups = sections.get("groups", "").split()
    partitions = {}
    for fields in sorted(listed, key=lambda fields: fields.get("Default") != "YES"):
        name = fields.get("PartitionName", "")
        if (own := [row for row in nodes if row[0] == name]) and _is_open(fields, groups):
            partitions[name] = _partition(fields, own, accounts)
    config = settings(sections.get("config", ""))
    caps = [whole(row[1]) for row in associations]
    keys = {
        "max_jobs": max(filter(None, caps)) if caps and all(caps) else None,
        "max_array_size": (whole(config.get("MaxArraySize")) or 1) - 1 or None,  # Its own figure is one too high.
        # --gpus needs cons_tres.
        "slurm": {"gpus": "gres"} if re.search("linear|cons_res", config.get("SelectType", "")) else None,
        "partitions": partitions,
    }
    return Survey(keys, accounts, default)


def _is_open(fields: Mapping[str, str], groups: Collection[str]) -> bool:
    allowed = fields.get("AllowGroups", "ALL").split(",")
    return fields.get("RootOnly") != "YES" and bool({"ALL", *groups} & set(allowed))


def _partition(fields: Mapping[str, str], nodes: list[list[str]], accounts: Collection[str]) -> Any:
    """The limits are those of its largest node, so that nothing is refused that could run."""
    cards = [_cards(row[3]) for row in nodes]
    cpus = max(whole(row[1]) or 0 for row in nodes)
    memory = max(whole(row[2]) or 0 for row in nodes)
    limits: dict[str, Any] = {
        "gpus_per_node": max(sum(node.values()) for node in cards),
        "gpu_type": sorted({model for node in cards for model in node if model}),
        "cpus": min(cpus, whole(fields.get("MaxCPUsPerNode")) or cpus),
        # A site that doesn't count memory says that a node has 1 MB.
        "memory": memory > 1 and str(Memory(min(memory, whole(fields.get("MaxMemPerNode")) or memory))),
        "max_nodes": whole(fields.get("MaxNodes")),
    }
    with suppress(InputError):
        limits["max_time"] = str(Duration.parse(fields.get("MaxTime", "")))
    limits = {name: value for name, value in limits.items() if value or name == "gpus_per_node"}
    caveat = _caveat(fields, accounts)
    return Commented(limits | {"auto": False}, caveat) if caveat else limits


def _cards(gres: str) -> dict[str, int]:
    """`gpu:a100:4(S:0-1),shard:8` as {a100: 4}."""
    found = re.findall(r"(?:^|,)gpu(?::([\w.-]+))??(?::no_consume)?:(\d{1,4})(?=[(,]|$)", gres, re.ASCII)
    return {model: int(count) for model, count in found}


def _caveat(fields: Mapping[str, str], accounts: Collection[str]) -> str:
    """Why a job shouldn't land here unless it asks to."""
    allowed = set(fields.get("AllowAccounts", "ALL").split(","))
    if fields.get("State", "UP") != "UP":
        return f"It was {fields['State'].lower()}."
    if fields.get("Default") == "YES":
        return ""
    if not allowed & {"ALL", *accounts}:  # One of them may be the parent of the user's.
        return "For other accounts."
    return "" if fields.get("PreemptMode", "OFF") in ("OFF", "GANG") else "Jobs may be preempted."
