"""A profile's `determined` section."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DeterminedOptions:
    pass
