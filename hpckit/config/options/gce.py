"""A profile's `gce` section."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GceOptions:
    pass
