"""A profile's `spool` section."""

from dataclasses import dataclass

from hpckit.plugin import COUNT, SchedulerOptions, key


@dataclass(frozen=True)
class SpoolOptions(SchedulerOptions):
    section = "spool"

    at_once: int = key(COUNT, "The most jobs of one array that may run side by side.", 8)


OPTIONS = SpoolOptions
