"""Runs in the real client's venv. Holds the exchanges on its input against Determined's generated types."""

import inspect
import json
import sys

from determined.common.api import bindings


def leaves(value, path=""):
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return {leaf for key, item in pairs for leaf in leaves(item, f"{path}/{key}")}
    return {(path, value)}


def check(kind, data):
    """The types refuse a missing field or a wrong enum, and drop an unknown field, which shows on the way back."""
    lost = leaves(data) - leaves(getattr(bindings, kind).from_json(data).to_json(omit_unset=True))
    assert not lost, f"{kind} has no {lost}"


for exchange in json.load(sys.stdin):
    name = exchange["name"]
    route = getattr(bindings, f"{exchange['method'].lower()}_{name}")
    assert set(exchange["query"]) <= set(inspect.signature(route).parameters), exchange["query"]
    if exchange["body"]:
        check(f"v1{name}Request", exchange["body"])
    for reply in filter(None, exchange["replies"]):
        check(f"v1{name}Response", reply)
    print(name)
