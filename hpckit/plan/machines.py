"""The machines that a profile lists, and those of them that a job's `nodelist` names."""

import re

from hpckit.config.profile import Profile


def of(profile: Profile) -> list[str]:
    return list(dict.fromkeys((*profile.nodes, *profile.mpi_nodes)))


def short_name(machine: str) -> str:
    """gpu1 for me@gpu1.example.edu:22. An address stays whole."""
    match = re.fullmatch(r"(?:.*@)?([A-Za-z][^.:]*)[^:]*(?::\d+)?", machine)
    return match[1] if match else machine


def is_listed(machine: str, nodelist: str) -> bool:
    return not {machine, machine.rpartition("@")[2], short_name(machine)}.isdisjoint(expand(nodelist))


def expand(nodelist: str) -> list[str]:
    """The names in a hostlist such as `gpu[01-03,07],big`."""
    names = []
    for item in re.findall(r"(?:[^,\[]|\[[^\]]*\]?)+", nodelist):
        match = re.fullmatch(r"([^\[]*)\[(\d{1,4}(?:[-,]\d{1,4}){0,50})\]([^\[]*)", item, re.ASCII)
        if not match:
            names.append(item)
            continue
        for first, last in re.findall(r"(\d+)-?(\d*)", match[2]):
            low, high = sorted((int(first), int(last or first)))
            names += [f"{match[1]}{number:0{len(first)}}{match[3]}" for number in range(low, high + 1)]
    return names
