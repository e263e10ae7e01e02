"""What a running job has used so far, and whether its GPUs are idle. runtime/supervisor/sampling.sh samples it."""

import re
from typing import NamedTuple

from hpckit.config.job import Resources
from hpckit.diagnosis import efficiency
from hpckit.diagnosis.rules import Finding
from hpckit.formatting import roughly
from hpckit.records import JobKey
from hpckit.schedulers.accounting import Details

_LINE = re.compile(
    r"^([\w-]+)/(\d{1,9})\.use:attempt=(\d{1,9}) seconds=(\d{1,9}) cpu=(\d{0,15}) memory=(\d{1,15})"
    r" gpu=(\d{0,9}) gpu_memory=(\d{0,15}) idle=((?:\d{1,9}:\d{1,9},)*);",
    re.MULTILINE | re.ASCII,
)
# A sample shows a card for under a second, so one that waits for its data often reads 0%.
_IDLE_SECONDS, _IDLE_SAMPLES = 300, 10
_FRESH_SECONDS = 300


class Lull(NamedTuple):
    """How long a card has read 0% in every sample."""

    seconds: int
    samples: int


class Sample(NamedTuple):
    attempt: int
    seconds: int  # Into the attempt.
    used: efficiency.Sampled
    lulls: tuple[Lull, ...]  # One for each card.

    def is_fresh(self, seconds: float) -> bool:
        return seconds - self.seconds <= _FRESH_SECONDS


def parse(reply: str) -> dict[JobKey, Sample]:
    """From lines of STEP/POINT.use, each after its file's name and a colon."""
    found = {}
    for step, point, attempt, seconds, *figures, idle in _LINE.findall(reply):
        lulls = tuple(Lull(*map(int, card.split(":"))) for card in idle.split(",")[:-1])
        found[step, int(point)] = Sample(int(attempt), int(seconds), efficiency.Sampled.of(figures), lulls)
    return found


def idle_gpus(sample: Sample | None, seconds: float, resources: Resources) -> Finding | None:
    """`seconds`: how long the attempt has run by now."""
    if not (sample and sample.is_fresh(seconds)):
        return None
    cards = len(sample.lulls)
    idle = [lull for lull in sample.lulls if lull.seconds >= _IDLE_SECONDS and lull.samples >= _IDLE_SAMPLES]
    # Where it sees more cards than it asked for, the idle ones need not be its own.
    if not idle or (len(idle) < cards and cards > resources.node_gpus):
        return None
    which = f"{len(idle)} of its {cards} GPUs" if len(idle) < cards else "its GPUs" if cards > 1 else "its GPU"
    where = " on the first node" if (resources.nodes or 1) > 1 else ""
    cause = f"{which}{where} {'have' if len(idle) > 1 else 'has'} been idle for {roughly(min(idle).seconds)}"
    if len(idle) < cards:
        return Finding(cause, "start a rank for each GPU, as `launcher: torchrun` does, or ask for fewer")
    return Finding(cause, "check that the program uses the GPU, and doesn't hang or wait for data or a download")


def describe(sample: Sample | None, seconds: float, resources: Resources, details: Details) -> list[str]:
    if not sample:
        use = efficiency.combine(seconds, resources, details, efficiency.Sampled())
        lacking = "its GPUs" if resources.total_gpus and use.memory_mib else "" if use.memory_mib else "its use"
        return efficiency.describe(use) + [f"there are no samples of {lacking} so far"] * bool(lacking)
    # Its CPU time is that of the sample's moment, up to a minute ago.
    cpu = sample.used.cpu_seconds
    used = sample.used._replace(cpu_seconds=cpu and cpu * seconds / max(1, sample.seconds))
    lines = efficiency.describe(efficiency.combine(seconds, resources, details, used))
    if not sample.is_fresh(seconds):
        lines.append(f"its last sample is {roughly(seconds - sample.seconds)} old")
    elif resources.total_gpus and used.gpu_percent is None:
        lines.append("there are no samples of its GPUs so far")
    elif sample.lulls and all(lull.samples for lull in sample.lulls) and not idle_gpus(sample, seconds, resources):
        lines.append(f"no GPU was busy in the last {roughly(min(sample.lulls).seconds)}, which is too short to judge")
    return lines
