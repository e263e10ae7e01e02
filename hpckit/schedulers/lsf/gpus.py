"""Free GPUs by queue and model, from bhosts and bqueues."""

import re

from hpckit.errors import HpckitError
from hpckit.gpus import Gpus, summed
from hpckit.runtime import protocol

QUERY = """echo @cards; ask_lsf bhosts -w -gpu
echo @hosts; ask_lsf bhosts -w -X
echo @queues; ask_lsf bqueues -l -u "$USER" | grep -E '^(QUEUE|HOSTS):'
echo @groups; ask_lsf bmgroup -w -r"""
# HOST_NAME (blank after a host's first card), GPU_ID, MODEL, MUSED, MRSV, NJOBS
_CARD = re.compile(r"^(\S*) +\d+ +(\S+) +\S+ +\S+ +(\d{1,9}) ", re.ASCII | re.MULTILINE)


def parse(reply: str) -> list[Gpus]:
    sections = protocol.sections(reply)
    if "HOST_NAME" not in sections["cards"]:
        raise HpckitError(f"this LSF doesn't list its GPUs: {sections['cards'].strip()[:300]}")
    open_hosts = set(re.findall(r"(?m)^(\S+) +ok\b", sections["hosts"]))
    cards, host = [], ""
    for name, model, jobs in _CARD.findall(sections["cards"]):
        host = name or host
        cards.append(Gpus(host, model, int(host in open_hosts and not int(jobs)), 1))
    groups = {columns[0]: set(columns[1:]) for columns in map(str.split, sections["groups"].splitlines()) if columns}
    rows = []
    for queue, hosts in re.findall(r"(?m)^QUEUE: +(\S+).*\nHOSTS: +(.*)", sections["queues"]):
        members = _members(hosts, groups, {card.place for card in cards})
        rows += [card._replace(place=queue) for card in cards if card.place in members]
    return summed(rows or cards)


def _members(hosts: str, groups: dict[str, set[str]], everyone: set[str]) -> set[str]:
    """From text such as `gpus/+10 node7 ~node3`."""
    members: set[str] = set()
    for entry in hosts.split():
        name = re.split(r"[/+!]", entry.lstrip("~"))[0]
        named = groups.get(name, {name})
        named = everyone if named & {"all", "others"} else named
        members = members - named if entry.startswith("~") else members | named
    return members
