"""What can become of a job."""

from enum import Enum


class State(str, Enum):
    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    PREEMPTED = "preempted"
    UNKNOWN = "unknown"

    def __str__(self) -> str:
        return self.value

    @property
    def active(self) -> bool:
        return self in ("pending", "running")
